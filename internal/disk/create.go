package disk

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/tffs/tffs/filesystem"
)

// newFileMode is narrowed by the umask.
const newFileMode = 0o666

// Create implements [filesystem.Plugin].
func (d *Disk) Create(ctx context.Context, u filesystem.URI, opts filesystem.CreateOptions) (filesystem.Sink, error) {
	t, err := d.target(u)
	if err != nil {
		return nil, err
	}
	if t.inPlace {
		return d.openInPlace(ctx, t, opts.If)
	}
	return d.newReplacement(ctx, t, newFileMode, opts.If, opts.NoSync), nil
}

// A replacement is a temporary file that is renamed onto its target.
type replacement struct {
	stage
	target string
	cond   filesystem.Condition
}

func (d *Disk) newReplacement(ctx context.Context, t target, perm fs.FileMode, cond filesystem.Condition, noSync bool) *replacement {
	if t.old != nil {
		perm = t.old.mode.Perm() // a private file's new bytes are never open to others
	}
	s := stage{ctx: ctx, disk: d, dir: parent(t.path), perm: perm, noSync: noSync, writeBehind: d.native}
	return &replacement{s, t.path, cond}
}

func (r *replacement) Abort() error { return r.discard() }

func (r *replacement) Commit() (filesystem.Info, error) {
	defer r.discard() //nolint:errcheck // the commit's error is the one that counts
	e, err := r.finish()
	if err == nil {
		c := change{dirs: []string{r.dir}, conditional: !r.cond.IsZero(), noSync: r.noSync}
		err = r.disk.apply(r.ctx, c, func() (err error) {
			e, err = r.publish(e)
			return err
		})
	}
	if err != nil {
		return filesystem.Info{}, r.explain(err)
	}
	return e.info(), nil
}

// explain keeps the loss of the temporary file from passing for that of the
// target, or of a copy's source.
func (r *replacement) explain(err error) error {
	if missing(err) && r.path != "" {
		return errors.New("somebody removed the temporary file while it was being written")
	}
	return err
}

// finish makes the temporary file whole and durable. It is the slow part, and
// needs no lock.
func (r *replacement) finish() (*entry, error) {
	err := r.spill()
	if err == nil {
		err = r.disk.stamp(r.path)
	}
	if err == nil && !r.noSync {
		err = syncData(r.file)
	}
	if err == nil {
		err = r.closeFile()
	}
	if err != nil {
		return nil, err
	}
	return r.disk.lstat(r.path)
}

func (r *replacement) publish(e *entry) (*entry, error) {
	old, err := r.disk.current(r.target)
	if err == nil {
		err = old.check(r.cond)
	}
	if err == nil && old != nil {
		e, err = r.succeed(e, old)
	}
	if err == nil {
		err = r.disk.rename(r.path, r.target)
	}
	if err == nil {
		r.path, r.made = "", nil
	}
	return e, err
}

// succeed gives the temporary file the mode of the one it replaces, and a later time.
func (r *replacement) succeed(e, old *entry) (*entry, error) {
	changed, err := r.disk.inherit(r.path, e, old)
	if err == nil && !e.modTime.After(old.modTime) {
		changed = true
		e, err = r.disk.stampAfter(r.path, old.modTime)
	}
	if err == nil && changed && !r.noSync {
		err = r.disk.syncFile(r.path)
	}
	return e, err
}

// inherit gives the file at path, which e describes, the mode of old, and its
// owner and group as far as this user may.
func (d *Disk) inherit(path string, e, old *entry) (changed bool, err error) {
	if e.owner != old.owner {
		changed = d.fs.Chown(path, old.owner.user, old.owner.group) == nil ||
			e.owner.group != old.owner.group && d.fs.Chown(path, e.owner.user, old.owner.group) == nil
	}
	if e.mode.Perm() != old.mode.Perm() {
		return true, unlessDeclined(d.fs.Chmod(path, old.mode.Perm()))
	}
	return changed, nil
}

// Copy implements [filesystem.Copier]. On Linux the kernel moves the bytes, or
// shares them between the two files. A new file is no more open than its source.
func (d *Disk) Copy(ctx context.Context, src, dst filesystem.URI, opts filesystem.CopyOptions) (filesystem.Info, error) {
	s, err := d.openSource(src)
	if err != nil {
		return filesystem.Info{}, err
	}
	defer s.Close()
	if err := s.entry.check(opts.IfSource); err != nil {
		return filesystem.Info{}, err
	}
	t, err := d.target(dst)
	switch {
	case err != nil:
		return filesystem.Info{}, err
	case d.sameFile(s.path, t.path, s.entry, t.old):
		return t.old.info(), t.old.check(opts.If)
	case t.inPlace || s.entry.noBlocks && s.entry.size <= maxClaimedSize:
		return filesystem.Info{}, errors.ErrUnsupported
	}
	if err := t.old.check(opts.If); err != nil {
		return filesystem.Info{}, err
	}
	r := d.newReplacement(ctx, t, s.entry.mode.Perm()|0o600, opts.If, opts.NoSync)
	if err := r.fill(s); err != nil {
		_ = r.Abort() // the copy's error is the one that counts
		return filesystem.Info{}, err
	}
	return r.Commit()
}

func (r *replacement) fill(s *source) error {
	if err := r.spill(); err != nil {
		return err
	}
	for r.size < s.entry.size {
		if err := r.ctx.Err(); err != nil {
			return err
		}
		n, err := io.CopyN(r.file, s.file, min(writeStep, s.entry.size-r.size))
		if err != nil {
			return s.whyShort(err)
		}
		r.grew(n)
	}
	return s.checkUnchanged()
}
