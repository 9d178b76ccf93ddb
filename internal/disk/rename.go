package disk

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tffs/tffs/filesystem"
)

// CanMove implements [filesystem.Mover].
func (d *Disk) CanMove(_ context.Context, u filesystem.URI) (bool, error) {
	_, err := d.pathOf(u)
	return err == nil, err
}

// Rename implements [filesystem.Mover]. The file keeps its version, so a reader
// that has it open goes on.
func (d *Disk) Rename(ctx context.Context, src, dst filesystem.URI, opts filesystem.RenameOptions) (filesystem.Info, error) {
	m := move{disk: d, opts: opts}
	var err error
	if m.from, err = d.path(src); err != nil {
		return filesystem.Info{}, err
	}
	if err := m.checkSource(); err != nil {
		return filesystem.Info{}, err
	}
	t, err := d.target(dst)
	if err != nil {
		return filesystem.Info{}, err
	}
	if t.inPlace {
		return filesystem.Info{}, fmt.Errorf("%w: a pipe or device cannot be replaced", errors.ErrUnsupported)
	}
	m.to = t.path
	if err := m.run(ctx); err != nil {
		return filesystem.Info{}, err
	}
	return m.source.info(), nil
}

type move struct {
	disk     *Disk
	from, to string
	opts     filesystem.RenameOptions
	source   *entry
}

func (m *move) checkSource() (err error) {
	if m.source, err = m.disk.lookup(m.from); err != nil {
		return err
	}
	return m.source.check(m.opts.IfSource)
}

func (m *move) run(ctx context.Context) error {
	var sourceErr error
	// The target's directory is flushed first: a power loss in between then leaves
	// two names instead of none.
	made, err := m.disk.inDir(parent(m.to), false, func() error {
		c := change{dirs: []string{parent(m.to), parent(m.from)}, conditional: !m.opts.If.IsZero() || !m.opts.IfSource.IsZero(), noSync: m.opts.NoSync}
		err := m.disk.apply(ctx, c, m.underLock)
		if missing(err) {
			if sourceErr = m.checkSource(); sourceErr != nil {
				return nil
			}
		}
		return err
	})
	if err == nil && sourceErr == nil {
		return nil
	}
	m.disk.unmake(made)
	switch {
	case sourceErr != nil:
		return sourceErr
	case missing(err):
		// Callers take fs.ErrNotExist to be about the source.
		return fmt.Errorf("the target's directory cannot be made: %s", err.Error())
	}
	return err
}

func (m *move) underLock() error {
	if err := m.checkSource(); err != nil {
		return err
	}
	old, err := m.disk.current(m.to)
	if err == nil {
		err = old.check(m.opts.If)
	}
	switch {
	case err != nil:
		return err
	case m.disk.sameFile(m.from, m.to, m.source, old):
		if m.source.viaLink || m.from == m.to || !strings.EqualFold(m.from, m.to) {
			return nil
		} // else only the letter case changes, on storage that ignores it
	case m.source.viaLink:
		err = m.checkLinkSurvives()
	case old != nil && strings.Contains(separator+m.from, separator+filesystem.HiddenPrefix):
		// A staged file is new contents for its target, which keeps its mode.
		err = m.keepMode(old)
	}
	if err != nil {
		return err
	}
	return m.disk.rename(m.from, m.to)
}

func (m *move) keepMode(old *entry) error {
	changed, err := m.disk.inherit(m.from, m.source, old)
	if err == nil && changed {
		err = m.disk.syncFile(m.from)
	}
	return err
}

// checkLinkSurvives leaves a link that would lead elsewhere from its new place to
// be moved by copying.
func (m *move) checkLinkSurvives() error {
	to, err := m.disk.readLink(m.from)
	if err == nil && !filepath.IsAbs(to) && parent(m.from) != parent(m.to) {
		return fmt.Errorf("%w: a relative link would break in another directory", errors.ErrUnsupported)
	}
	return err
}
