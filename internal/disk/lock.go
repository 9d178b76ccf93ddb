package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
)

// errBusy means that an attempt is worth repeating.
var errBusy = errors.New("busy")

// poll repeats try while it is busy. The calls that would wait instead cannot be
// cancelled.
func poll(ctx context.Context, try func() error) error {
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		if err := try(); !errors.Is(err, errBusy) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// turns queues the goroutines of one Disk for each directory, so that only other
// processes are polled for. Directories without an identity share one queue.
type turns struct {
	mu     sync.Mutex
	queues map[fileID]*queue
}

type queue struct {
	turn  chan struct{}
	users int
}

func (t *turns) take(ctx context.Context, id fileID) (release func(), err error) {
	q := t.join(id)
	select {
	case q.turn <- struct{}{}:
		return func() {
			<-q.turn
			t.leave(id, q)
		}, nil
	case <-ctx.Done():
		t.leave(id, q)
		return nil, ctx.Err()
	}
}

func (t *turns) join(id fileID) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues == nil {
		t.queues = map[fileID]*queue{}
	}
	q := t.queues[id]
	if q == nil {
		q = &queue{turn: make(chan struct{}, 1)}
		t.queues[id] = q
	}
	q.users++
	return q
}

func (t *turns) leave(id fileID, q *queue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if q.users--; q.users == 0 {
		delete(t.queues, id)
	}
}

// A directory is open in order to be locked and flushed.
type directory struct {
	afero.File
	id fileID
}

func (d *Disk) openDir(path string) (directory, error) {
	f, err := d.open(path, os.O_RDONLY, 0)
	if err != nil {
		return directory{}, d.whyMissing(path, err)
	}
	e, err := newEntry(f.Stat())
	if err == nil && !e.mode.IsDir() {
		err = filesystem.ErrNotDir
	}
	if err != nil {
		f.Close()
		return directory{}, err
	}
	return directory{f, directoryID(f, e)}, nil
}

// A change is a check and a change of the entries of some directories.
type change struct {
	dirs []string // in the order in which to flush them
	// conditional changes are refused where other processes cannot be locked out.
	// The rest are atomic without a lock, and go ahead.
	conditional bool
	noSync      bool
}

// apply runs do while the directories are locked, and flushes them afterwards,
// when others need not wait for it.
func (d *Disk) apply(ctx context.Context, c change, do func() error) error {
	var dirs []directory
	for _, path := range slices.Compact(c.dirs) {
		dir, err := d.openDir(path)
		if errors.Is(err, fs.ErrPermission) && !c.conditional {
			continue // a drop box, which can be written but not read
		}
		if err != nil {
			return err
		}
		defer dir.Close()
		dirs = append(dirs, dir)
	}
	if err := d.whileLocked(ctx, lockOrder(dirs), c.conditional, do); err != nil || c.noSync {
		return err
	}
	for _, dir := range dirs {
		if err := syncDirectory(dir); err != nil {
			return unsynced(err)
		}
	}
	return nil
}

// lockOrder is the same in every process, so that two renames cannot deadlock,
// and holds a directory once however it was named.
func lockOrder(dirs []directory) []directory {
	dirs = slices.SortedFunc(slices.Values(dirs), func(a, b directory) int {
		return cmp.Or(cmp.Compare(a.id.device, b.id.device), cmp.Compare(a.id.inode, b.id.inode))
	})
	return slices.CompactFunc(dirs, func(a, b directory) bool { return a.id == b.id })
}

func (d *Disk) whileLocked(ctx context.Context, dirs []directory, conditional bool, do func() error) error {
	for _, dir := range dirs {
		release, err := d.turns.take(ctx, dir.id)
		if err != nil {
			return err
		}
		defer release()
		conn := descriptor(dir.File)
		if conn == nil {
			continue
		}
		unlock, err := lockDirectory(ctx, conn)
		switch {
		case err == nil:
			defer unlock()
		case ctx.Err() != nil:
			return ctx.Err()
		case conditional:
			return fmt.Errorf("%w: a conditional change needs a lock on its directory: %w", errors.ErrUnsupported, err)
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return do()
}
