package disk

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
)

// Append implements [filesystem.Appender].
func (d *Disk) Append(ctx context.Context, u filesystem.URI, _ filesystem.AppendOptions) (filesystem.Sink, error) {
	t, err := d.target(u)
	if err != nil {
		return nil, err
	}
	if t.inPlace {
		return d.openInPlace(ctx, t, filesystem.Condition{})
	}
	a := &addition{d.newReplacement(ctx, t, newFileMode, filesystem.IfAbsent(), false)}
	a.writeBehind = a.writeBehind && t.old == nil
	return a, nil
}

// An addition gathers its bytes first, so that the lock is held only to add them.
// If the file is missing they become the file, which so appears whole.
type addition struct{ *replacement }

func (a *addition) Commit() (filesystem.Info, error) {
	defer a.discard() //nolint:errcheck // the commit's error is the one that counts
	var e *entry
	created := false
	made, err := a.disk.inDir(a.dir, false, func() error {
		return a.disk.apply(a.ctx, change{dirs: []string{a.dir}, noSync: true}, func() (err error) {
			if e, err = a.disk.current(a.target); err != nil {
				return err
			}
			if created = e == nil; created {
				e, err = a.create()
			} else if err = e.check(filesystem.Condition{}); err == nil && a.size+int64(len(a.pending)) > 0 {
				e, err = a.extend()
			}
			return err
		})
	})
	if err != nil {
		a.made = append(made, a.made...)
		return filesystem.Info{}, err
	}
	if created {
		err = unsynced(a.disk.syncDir(a.dir))
	}
	return e.info(), err
}

func (a *addition) create() (*entry, error) {
	e, err := a.finish()
	if err == nil {
		e, err = a.publish(e)
	}
	return e, a.explain(err)
}

func (a *addition) extend() (*entry, error) {
	f, err := a.disk.open(a.target, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	old, err := newEntry(f.Stat())
	if err != nil {
		f.Close()
		return nil, err
	}
	err = a.addTo(f)
	if closeErr := translate(f.Close()); err == nil {
		err = closeErr
	}
	var e *entry
	if err == nil {
		e, err = a.disk.lstat(a.target)
	}
	if err != nil {
		return nil, a.undo(old.size, err)
	}
	return e, nil
}

func (a *addition) addTo(f afero.File) error {
	for off := int64(0); off < a.size; off += writeStep {
		if err := a.ctx.Err(); err != nil {
			return err
		}
		n := min(writeStep, a.size-off)
		if _, err := io.CopyN(f, io.NewSectionReader(a.file, off, n), n); err != nil {
			return translate(err)
		}
	}
	if _, err := writeAll(f, a.pending); err != nil {
		return err
	}
	if err := a.disk.stamp(a.target); err != nil {
		return err
	}
	return syncData(f)
}

// undo cuts off what a failed append has added. It opens the file anew, as
// Windows does not truncate through a handle that appends.
func (a *addition) undo(size int64, cause error) error {
	f, err := a.disk.open(a.target, os.O_WRONLY, 0)
	if err == nil {
		defer f.Close()
		if err = f.Truncate(size); err == nil {
			err = syncData(f)
		}
	}
	if err != nil && !missing(err) {
		return fmt.Errorf("%w: %w, and bytes past offset %d may remain: %w", filesystem.ErrOutcomeUnknown, cause, size, err)
	}
	return cause
}
