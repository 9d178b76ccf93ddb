package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction"
)

// A site is the storage that holds a checkpoint, and the folders whose
// transactions can change it.
type site struct {
	fsys    *filesystem.FS
	folders []string
}

// unchanged returns ErrChanged unless the members are what a new Open would find.
//
// It looks for an unfinished commit first and at the files afterwards. A commit
// that had replaced some members when they were opened is then either still
// unfinished, and seen whole, or has replaced the rest.
func (s *site) unchanged(ctx context.Context, members []*member) error {
	var view *filesystem.FS
	err := transaction.ReadThrough(ctx, s.fsys, s.folders, func(fsys *filesystem.FS) error {
		view = fsys
		return nil
	})
	if err != nil {
		return err
	}
	return sameVersions(ctx, view, members)
}

// sameVersions returns ErrChanged unless each member is, in fsys, as it was at Open.
func sameVersions(ctx context.Context, fsys *filesystem.FS, members []*member) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(filesAtOnce)
	for _, m := range members {
		if m.file == nil && !errors.Is(m.err, fs.ErrNotExist) {
			continue
		}
		g.Go(func() error {
			now, err := fsys.Stat(ctx, m.uri, &filesystem.StatOptions{Fresh: true, FileOnly: true})
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			if now.Version != m.info.Version || now.Size != m.info.Size || (err == nil) != (m.file != nil) {
				return &fs.PathError{Op: "read", Path: m.uri, Err: filesystem.ErrChanged}
			}
			return nil
		})
	}
	return g.Wait()
}

// confirm makes sure that the members belong to one version. They were opened at
// different moments, and a writer may have come between.
func (r *Reader) confirm(ctx context.Context) error {
	if r.confirmed.Load() || len(r.members()) < 2 {
		return nil
	}
	err := r.site.unchanged(ctx, r.members())
	if err == nil {
		r.confirmed.Store(true)
	}
	return err
}

// confirmAtOpen confirms at once on a disk, where that is cheap and lets open
// files outlive their names. On an object store it would double the round trips
// of a listing, so it waits for a read that needs it, unless a file looks wrong.
func (r *Reader) confirmAtOpen(ctx context.Context) error {
	caps, err := r.fsys.Capabilities(r.uri)
	suspect := slices.ContainsFunc(r.data, func(m *member) bool { return m.short || m.err != nil })
	if err != nil || caps.Layout != filesystem.Tree && !suspect {
		return err
	}
	return r.confirm(ctx)
}

// needsConfirming reports whether t could mix versions unnoticed. Only a V2 index
// has the checksums of other files.
func (r *Reader) needsConfirming(t *target) bool { return r.format != V2 || t.unverified }

// looksChanged reports whether a writer at work could be the cause of err.
func looksChanged(err error) bool {
	return errors.Is(err, filesystem.ErrCorrupt) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.ErrUnexpectedEOF)
}

// explain returns failure, or ErrChanged in its place if the checkpoint has
// changed since Open: a file is called damaged only once it is known to be still.
func (r *Reader) explain(ctx context.Context, failure *TensorError) error {
	if !looksChanged(failure) {
		return failure
	}
	err := r.site.unchanged(ctx, r.members())
	if err == nil {
		return failure
	}
	if !errors.Is(err, filesystem.ErrChanged) {
		return fmt.Errorf("%s; cannot tell whether the checkpoint has changed: %w", failure.Error(), err)
	}
	changed := r.tensorError(failure.Tensor, withoutPath(err))
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		changed.File = named.Path
	}
	return changed
}
