package filesystem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
)

// Remove removes the file at uri; a symbolic link goes, not what it points to.
// A directory is [ErrIsDir], and a missing file [fs.ErrNotExist], except under
// [IfAbsent], which only checks that there is nothing to remove.
//
// With Dir it removes an empty directory instead, or fails with [ErrNotDir] or
// [ErrNotEmpty].
func (fsys *FS) Remove(ctx context.Context, uri string, opts *RemoveOptions) error {
	at, err := fsys.locate(uri)
	if err == nil {
		err = at.remove(ctx, orZero(opts))
	}
	return pathError("remove", uri, err)
}

func (at place) remove(ctx context.Context, opts RemoveOptions) error {
	if err := cmp.Or(ctx.Err(), at.accepts(opts.If)); err != nil {
		return err
	}
	switch {
	case opts.Dir && !opts.If.IsZero():
		return fmt.Errorf("%w: a directory has no version to put a condition on", fs.ErrInvalid)
	case opts.Dir && at.flat():
		return at.removeFlatDir(ctx)
	case opts.Dir:
		return at.explainDir(ctx, at.plugin.Remove(ctx, at.uri, opts))
	case at.spelledAsDir():
		return at.whyNoFile(ctx)
	case opts.If.Absent():
		return at.checkAbsent(ctx, opts.FileOnly)
	}
	return at.explain(ctx, at.plugin.Remove(ctx, at.uri, opts), opts.FileOnly)
}

func (at place) checkAbsent(ctx context.Context, fileOnly bool) error {
	info, err := at.stat(ctx, StatOptions{Fresh: true, FileOnly: fileOnly})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.IsDir:
		return ErrIsDir
	}
	return IfAbsent().Check(info.Version, true)
}
