package transaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// A stager is the plugin inside a transaction: an overlay that takes changes.
type stager struct {
	*overlay
	tx *Tx
}

// A Tx is the layer of its stagers.

func (tx *Tx) redirect(_ context.Context, name string) (record.Entry, bool, error) {
	if err := tx.root.checkName(name); err != nil {
		return record.Entry{}, false, fmt.Errorf("%w: %w", fs.ErrInvalid, err)
	}
	e, known := tx.entry(name)
	return e, known && e.Op != record.Read, tx.usable()
}

func (*Tx) overrides(record.Entry, string) bool { return true }

func (tx *Tx) stagedAt(e record.Entry) string { return inFolder(tx.id, e.Staged.Name) }

func (*Tx) lost() error { return fmt.Errorf("%w: the staged file is gone", ErrClosed) }

// target returns the name of a file that may be changed.
func (s *stager) target(u filesystem.URI) (string, error) {
	name, inside := s.nameOf(u)
	return name, s.tx.checkWritable(name, inside)
}

func (s *stager) isMarker(u filesystem.URI) bool {
	return s.caps.Layout != filesystem.Tree && strings.HasSuffix(u.Path, "/")
}

func (s *stager) Create(ctx context.Context, u filesystem.URI, opts filesystem.CreateOptions) (filesystem.Sink, error) {
	if s.isMarker(u) {
		return markerSink{ctx, s, u}, nil
	}
	name, err := s.target(u)
	if err != nil {
		return nil, err
	}
	return s.tx.newSink(ctx, name, opts)
}

func (s *stager) Append(ctx context.Context, u filesystem.URI, opts filesystem.AppendOptions) (filesystem.Sink, error) {
	name, err := s.target(u)
	if err != nil {
		return nil, err
	}
	if _, ok := s.base.(filesystem.Appender); !ok {
		return nil, errors.ErrUnsupported
	}
	if _, err := s.tx.touch(ctx, name, record.Put); err != nil {
		return nil, err
	}
	return &appendSink{ctx: ctx, stager: s, uri: u, name: name, rank: opts.Rank}, nil
}

func (s *stager) Remove(ctx context.Context, u filesystem.URI, opts filesystem.RemoveOptions) error {
	if opts.Dir || s.isMarker(u) {
		return s.removeDir(ctx, u)
	}
	name, err := s.target(u)
	if err != nil {
		return err
	}
	touched, err := s.tx.touch(ctx, name, record.Delete)
	if err != nil {
		return err
	}
	return s.tx.update(ctx, []string{name}, func(bool) ([]record.Entry, error) {
		return s.tx.deletion(touched, opts.If, opts.Rank)
	})
}

func (s *stager) Copy(ctx context.Context, src, dst filesystem.URI, opts filesystem.CopyOptions) (filesystem.Info, error) {
	name, err := s.target(dst)
	if err != nil {
		return filesystem.Info{}, err
	}
	p := put{cond: opts.If, rank: opts.Rank}
	if _, err = s.copyFor(ctx, &p, src, name, opts.IfSource, opts.NoSync); err == nil {
		err = s.tx.stage(ctx, p.staged.Name, []string{name}, func() ([]record.Entry, error) { return p.entries(s.tx) })
	}
	if err != nil {
		return filesystem.Info{}, err
	}
	return p.staged.Info(), nil
}

// copyFor has the storage copy src as the contents of p, a put of name. It returns
// the version that it copied, if src is inside the root.
func (s *stager) copyFor(ctx context.Context, p *put, src filesystem.URI, name string, ifSource filesystem.Condition, noSync bool) (version string, err error) {
	var touchErr error
	err = together(
		func() error { p.touched, touchErr = s.tx.touch(ctx, name, record.Put); return nil },
		func() (err error) { p.staged, version, err = s.copyIn(ctx, src, ifSource, noSync); return err },
	)
	if err == nil && touchErr != nil {
		s.tx.discard(ctx, p.staged.Name)
	}
	return version, cmp.Or(err, touchErr)
}

func (s *stager) copyIn(ctx context.Context, src filesystem.URI, ifSource filesystem.Condition, noSync bool) (_ *record.Staged, version string, err error) {
	from := src.String()
	name, inside := s.nameOf(src)
	if inside {
		if version, err = s.sourceVersion(ctx, src, ifSource); err != nil {
			return nil, "", err
		}
		if e, _ := s.tx.entry(name); e.Staged != nil {
			from = s.root.at(s.tx.stagedAt(e))
		}
		ifSource = at(version)
	}
	data, uri := s.tx.newData()
	info, err := s.root.fsys.Copy(ctx, from, uri, &filesystem.CopyOptions{If: filesystem.IfAbsent(), IfSource: ifSource, NoSync: s.tx.maySkipSync(data, noSync)})
	info, err = s.root.created(ctx, inFolder(s.tx.id, data), info, err)
	switch {
	case inside && (errors.Is(err, filesystem.ErrPrecondition) || errors.Is(err, fs.ErrNotExist)):
		return nil, "", fmt.Errorf("%s: %w", src, filesystem.ErrChanged)
	case err != nil:
		return nil, "", withoutPath(err)
	}
	return record.NewStaged(data, info), version, nil
}

// withoutPath drops the staged file's name from an error, as FS names the caller's.
func withoutPath(err error) error {
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		return named.Err
	}
	return err
}

func (s *stager) sourceVersion(ctx context.Context, src filesystem.URI, ifSource filesystem.Condition) (string, error) {
	info, err := s.Stat(ctx, src, filesystem.StatOptions{FileOnly: true})
	switch {
	case err != nil:
		return "", err
	case info.IsDir:
		return "", filesystem.ErrIsDir
	}
	return info.Version, ifSource.Check(info.Version, true)
}

// CanMove is true because both halves of a rename are staged in one step.
func (s *stager) CanMove(_ context.Context, u filesystem.URI) (bool, error) {
	_, inside := s.nameOf(u)
	return inside, nil
}

func (s *stager) Rename(ctx context.Context, src, dst filesystem.URI, opts filesystem.RenameOptions) (filesystem.Info, error) {
	from, err := s.target(src)
	if err != nil {
		return filesystem.Info{}, err
	}
	to, err := s.target(dst)
	if err != nil {
		return filesystem.Info{}, err
	}
	if from == to {
		info, err := s.Stat(ctx, src, filesystem.StatOptions{FileOnly: true})
		if err == nil && info.IsDir {
			err = filesystem.ErrIsDir
		}
		return info, cmp.Or(err, opts.IfSource.Check(info.Version, true), opts.If.Check(info.Version, true))
	}
	source, err := s.tx.touch(ctx, from, record.Delete)
	if err != nil {
		return filesystem.Info{}, err
	}
	p := put{cond: opts.If, rank: opts.Rank}
	err = errNeedsCopy
	if source.Staged != nil {
		err = s.renameStaged(ctx, &p, source, to, opts.IfSource)
	}
	if errors.Is(err, errNeedsCopy) {
		var version string
		if version, err = s.copyFor(ctx, &p, src, to, opts.IfSource, false); err == nil {
			err = s.tx.stage(ctx, p.staged.Name, []string{from, to}, func() ([]record.Entry, error) { return s.tx.move(p, source, at(version)) })
		}
	}
	if err != nil {
		return filesystem.Info{}, err
	}
	return p.staged.Info(), nil
}

var errNeedsCopy = errors.New("the contents must be copied")

// renameStaged gives staged contents another path. In a shared transaction two
// participants could each do so, and only one of the paths would get them.
func (s *stager) renameStaged(ctx context.Context, p *put, source record.Entry, to string, ifSource filesystem.Condition) (err error) {
	if p.touched, err = s.tx.touch(ctx, to, record.Put); err != nil {
		return err
	}
	return s.tx.update(ctx, []string{source.Path, to}, func(private bool) ([]record.Entry, error) {
		if p.staged = s.tx.current(source).Staged; p.staged == nil || !private {
			return nil, errNeedsCopy
		}
		return s.tx.move(*p, source, ifSource)
	})
}

// move returns both halves of a rename, or the read that refuses it.
func (tx *Tx) move(p put, source record.Entry, ifSource filesystem.Condition) ([]record.Entry, error) {
	deleted, err := tx.deletion(source, ifSource, p.rank)
	if err != nil {
		return deleted, err
	}
	added, err := p.entries(tx)
	if err != nil {
		return added, err
	}
	return append(added, deleted...), nil
}
