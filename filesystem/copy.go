package filesystem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// Copy copies one version of the file src onto dst, which changes at once or not
// at all, and describes the result. Storage that can copy by itself does;
// otherwise the bytes stream through this process, checked against every
// checksum that the two sides keep. Copying a file onto itself changes nothing.
// A directory on either side is [ErrIsDir].
func (fsys *FS) Copy(ctx context.Context, src, dst string, opts *CopyOptions) (Info, error) {
	o := orZero(opts)
	t, err := fsys.newTransfer(ctx, "copy", src, dst, o.IfSource, o.If)
	if err != nil {
		return Info{}, err
	}
	if t.ontoItself() {
		return t.checkOnly(ctx)
	}
	return t.copy(ctx, o)
}

// Rename moves the file src onto dst and describes the result. Where the storage
// can move (see [FS.CanMove]) that is atomic. Otherwise, as between schemes, it
// copies and then removes the version that it copied, so a failure may leave both
// files but never neither. Renaming a file onto itself changes nothing. A
// directory on either side is [ErrIsDir].
func (fsys *FS) Rename(ctx context.Context, src, dst string, opts *RenameOptions) (Info, error) {
	o := orZero(opts)
	t, err := fsys.newTransfer(ctx, "rename", src, dst, o.IfSource, o.If)
	if err != nil {
		return Info{}, err
	}
	if t.ontoItself() {
		return t.checkOnly(ctx)
	}
	if m, ok := t.src.plugin.(Mover); ok && samePlugin(t.src.plugin, t.dst.plugin) {
		info, err := m.Rename(ctx, t.src.uri, t.dst.uri, o)
		if !errors.Is(err, errors.ErrUnsupported) {
			return t.doneByPlugin(ctx, info, err, o.Progress)
		}
	}
	if o.Atomic {
		return Info{}, t.failed(fmt.Errorf("%w: the storage cannot move this file atomically", errors.ErrUnsupported))
	}
	return t.copyAndRemove(ctx, o)
}

// CanMove reports whether [FS.Rename] is atomic within the directory at uri. The
// first call for a bucket may cost a request.
func (fsys *FS) CanMove(ctx context.Context, uri string) (bool, error) {
	at, err := fsys.locate(uri)
	can := false
	if m, ok := at.plugin.(Mover); ok {
		if can, err = m.CanMove(ctx, at.uri); errors.Is(err, errors.ErrUnsupported) {
			return false, nil
		}
	}
	return can, pathError("probe", uri, err)
}

// A transfer is a copy or a rename whose arguments have been checked.
type transfer struct {
	fsys               *FS
	op                 string
	src, dst           place
	ifSource, ifTarget Condition
}

func (fsys *FS) newTransfer(ctx context.Context, op, src, dst string, ifSource, ifTarget Condition) (*transfer, error) {
	t := &transfer{fsys: fsys, op: op, ifSource: ifSource, ifTarget: ifTarget}
	var err error
	if t.src, err = fsys.locate(src); err == nil {
		err = t.checkSourceArguments(ctx)
	}
	if err != nil {
		return nil, pathError(op, src, err)
	}
	if t.dst, err = fsys.locate(dst); err == nil {
		err = t.dst.accepts(ifTarget)
	}
	if err == nil && !t.ontoItself() {
		err = t.dst.checkTarget(ctx)
	}
	if errors.Is(err, ErrIsDir) || errors.Is(err, ErrNotDir) {
		// As on a disk, what is wrong with the source comes first.
		if _, sourceErr := t.statSource(ctx); sourceErr != nil {
			return nil, pathError(op, src, sourceErr)
		}
	}
	if err != nil {
		return nil, pathError(op, dst, err)
	}
	return t, nil
}

func (t *transfer) checkSourceArguments(ctx context.Context) error {
	switch {
	case t.ifSource.Absent():
		return fmt.Errorf("%w: a source cannot be required to be absent", fs.ErrInvalid)
	case t.src.spelledAsDir():
		return t.src.whyNoFile(ctx)
	}
	return cmp.Or(ctx.Err(), t.src.accepts(t.ifSource))
}

func (t *transfer) ontoItself() bool {
	return t.src.uri == t.dst.uri
}

func (t *transfer) checkOnly(ctx context.Context) (Info, error) {
	info, err := t.statSource(ctx)
	if err == nil {
		err = t.ifTarget.Check(info.Version, true)
	}
	if err != nil {
		return Info{}, t.failed(err)
	}
	return info, nil
}

func (t *transfer) statSource(ctx context.Context) (Info, error) {
	info, err := t.src.stat(ctx, StatOptions{Fresh: true, FileOnly: t.pinned()})
	switch {
	case err != nil:
		return Info{}, err
	case info.IsDir:
		return Info{}, ErrIsDir
	}
	return info, t.ifSource.Check(info.Version, true)
}

// pinned says that the caller has seen the source as a file, so that a directory
// need not be looked for when it is gone.
func (t *transfer) pinned() bool { return !t.ifSource.IsZero() && t.src.caps.Layout != FlatChecked }

func (t *transfer) copy(ctx context.Context, opts CopyOptions) (Info, error) {
	if c, ok := t.src.plugin.(Copier); ok && samePlugin(t.src.plugin, t.dst.plugin) {
		info, err := c.Copy(ctx, t.src.uri, t.dst.uri, opts)
		if !errors.Is(err, errors.ErrUnsupported) {
			return t.doneByPlugin(ctx, info, err, opts.Progress)
		}
	}
	f, err := t.fsys.open(ctx, t.src, OpenOptions{Fresh: true, FileOnly: t.pinned()})
	if err != nil {
		return Info{}, pathError(t.op, t.src.uri.String(), err)
	}
	defer f.Close()
	if err := opts.IfSource.Check(f.info.Version, true); err != nil {
		return Info{}, pathError(t.op, f.info.URI, err)
	}
	w, err := t.dst.create(ctx, CreateOptions{If: opts.If, Rank: opts.Rank, SizeHint: f.info.Size, NoSync: opts.NoSync})
	if err != nil {
		return Info{}, pathError(t.op, t.dst.uri.String(), err)
	}
	defer w.Abort()
	if _, err := f.NewReader(ctx).WriteTo(progressWriter{w, opts.Progress}); err != nil {
		return Info{}, err
	}
	return w.Commit()
}

func (t *transfer) copyAndRemove(ctx context.Context, opts RenameOptions) (Info, error) {
	source, err := t.statSource(ctx)
	if err != nil {
		return Info{}, pathError(t.op, t.src.uri.String(), err)
	}
	if t.src.caps.Conditions {
		t.ifSource = IfVersion(source.Version)
	}
	info, err := t.copy(ctx, CopyOptions{If: opts.If, IfSource: t.ifSource, Rank: opts.Rank, Progress: opts.Progress})
	if err != nil {
		return Info{}, err
	}
	if err := t.removeSource(ctx, source, opts.Rank); err != nil {
		return Info{}, t.failed(fmt.Errorf("copied, but the source was not removed: %w", err))
	}
	return info, nil
}

// removeSource removes only the version that was copied. Anything else there is
// somebody's newer work, or the copy itself under another name.
func (t *transfer) removeSource(ctx context.Context, copied Info, rank Rank) error {
	if !t.src.caps.Conditions {
		now, err := t.statSource(ctx)
		if err != nil {
			return err
		}
		if now.Version != copied.Version || now.Size != copied.Size || !now.ModTime.Equal(copied.ModTime) {
			return ErrChanged
		}
	}
	err := t.src.remove(ctx, RemoveOptions{If: t.ifSource, Rank: rank, FileOnly: true})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, ErrPrecondition):
		return ErrChanged // ErrPrecondition would promise that nothing changed
	}
	return err
}

func (t *transfer) doneByPlugin(ctx context.Context, info Info, err error, progress func(int64)) (Info, error) {
	if errors.Is(err, ErrNotDir) {
		// Either side may lie below a file, and only the source is then missing.
		if _, sourceErr := t.statSource(ctx); sourceErr != nil {
			err = sourceErr
		}
	} else if err != nil {
		err = t.src.explain(ctx, err, t.pinned())
	}
	if t.ifSource.IsZero() { // or else the plugin must say which condition failed
		err = t.ifTarget.explain(err)
	}
	if err != nil {
		return Info{}, t.failed(err)
	}
	if progress != nil {
		progress(info.Size)
	}
	return t.dst.named(info), nil
}

// failed names both sides, for an error that may concern either.
func (t *transfer) failed(err error) error {
	return pathError(t.op, t.src.uri.String(), fmt.Errorf("to %s: %w", t.dst.uri, cause(err)))
}

type progressWriter struct {
	io.Writer
	report func(int64)
}

func (w progressWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if w.report != nil {
		w.report(int64(n))
	}
	return n, err
}
