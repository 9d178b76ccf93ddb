package filesystem

import (
	"context"
	"errors"
)

// Mkdir makes a directory. Anything already at uri is fs.ErrExist, a missing
// parent fs.ErrNotExist, and a file among the parents [ErrNotDir]. With Parents
// only a file, at uri or above it, is an error: ErrNotDir.
//
// Files do not need it, as creating one makes its parents.
func (fsys *FS) Mkdir(ctx context.Context, uri string, opts *MkdirOptions) error {
	at, err := fsys.locate(uri)
	if err == nil {
		err = at.mkdir(ctx, orZero(opts))
	}
	return pathError("mkdir", uri, err)
}

func (at place) mkdir(ctx context.Context, opts MkdirOptions) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if at.flat() {
		return at.makeFlatDir(ctx, opts)
	}
	if m, ok := at.plugin.(DirMaker); ok {
		return m.Mkdir(ctx, at.uri, opts)
	}
	return errors.ErrUnsupported
}

// SyncDir makes the entries of a directory durable, whoever changed them. Every
// change made without NoSync does this for itself. On storage whose changes are
// durable as soon as they can be seen, it does nothing.
func (fsys *FS) SyncDir(ctx context.Context, uri string, opts *SyncOptions) error {
	at, err := fsys.locate(uri)
	if err == nil {
		err = at.syncDir(ctx, orZero(opts))
	}
	return pathError("sync", uri, err)
}

func (at place) syncDir(ctx context.Context, opts SyncOptions) error {
	if s, ok := at.plugin.(DirSyncer); ok {
		if err := s.SyncDir(ctx, at.uri, opts); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	return nil
}
