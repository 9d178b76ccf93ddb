package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tffs/tffs/checkpoint/internal/history"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/tensor"
)

// ManagerOptions adjust [NewManager].
type ManagerOptions struct {
	// Name starts the name of each checkpoint saved, as in ckpt-100. It is "ckpt"
	// if empty.
	Name string
	// Keep is how many of the newest checkpoints stay. 0 keeps all. A save removes
	// only those of its own Name.
	Keep int
	// KeepEvery, if positive, also keeps one checkpoint for good in each such period.
	KeepEvery time.Duration
	// Background makes a save return as soon as the one before it has finished.
	// Its error comes from the next save, or from [Manager.Flush] or [Manager.Close].
	Background bool
	// PollInterval is how often [Manager.Wait] looks. 0 means once a second.
	PollInterval time.Duration
	// MaxShardSize and NoTransaction are as in [SaveOptions].
	MaxShardSize  int64
	NoTransaction bool
}

// A Manager keeps the numbered checkpoints of one folder and its state file, as
// tf.train.CheckpointManager does, and either can take over from the other. It
// goes by the folder alone, so any number of Managers may find, wait and prune
// there while one saves. It is safe for concurrent use.
type Manager struct {
	fsys *filesystem.FS
	dir  string
	opts ManagerOptions

	life context.Context // of the work in the background
	stop context.CancelFunc
	// sweeps has a unit held by each removal in the background, so that taking
	// every unit waits for them.
	sweeps *semaphore.Weighted

	// turn is held for the whole of a save, and guards the fields below it.
	turn       *semaphore.Weighted
	lastSwept  int64 // the highest step that a sweep has been started for
	hasSaved   bool
	saveFailed error // in the background, and not yet reported

	mu          sync.Mutex
	sweepFailed error
}

const allSweeps = math.MaxInt32

// NewManager returns the Manager of the folder dir, which need not exist yet. It
// does no I/O. A Manager that has saved must be closed.
func NewManager(fsys *filesystem.FS, dir string, opts *ManagerOptions) (*Manager, error) {
	o := orDefault(opts)
	o.Name, o.PollInterval = cmp.Or(o.Name, "ckpt"), cmp.Or(o.PollInterval, time.Second)
	_, err := fsys.Capabilities(dir)
	switch {
	case err != nil:
	case o.Keep < 0 || o.KeepEvery < 0 || o.PollInterval < 0 || o.MaxShardSize < 0:
		err = invalidf("Keep, KeepEvery, PollInterval and MaxShardSize cannot be negative")
	case strings.ContainsAny(o.Name, `/\`) || strings.HasPrefix(o.Name, filesystem.HiddenPrefix) || strings.HasPrefix(o.Name, "._"):
		err = invalidf("the name %q is not that of an ordinary file in the folder", o.Name)
	case o.Background && inTransaction(fsys):
		err = invalidf("a save in the background would race the commit of the transaction")
	}
	if err != nil {
		return nil, &fs.PathError{Op: "manage", Path: dir, Err: withoutPath(err)}
	}
	m := &Manager{
		fsys: fsys, dir: dir, opts: o, lastSwept: history.NoStep,
		turn: semaphore.NewWeighted(1), sweeps: semaphore.NewWeighted(allSweeps),
	}
	m.life, m.stop = context.WithCancel(context.Background())
	return m, nil
}

// Prefix returns the URI at which the checkpoint of a step is saved.
func (m *Manager) Prefix(step int64) string {
	return filesystem.Join(m.dir, fmt.Sprintf("%s-%d", m.opts.Name, step))
}

// Save saves tensors at [Manager.Prefix], makes that the latest checkpoint and
// retires those that retention lets go, all in one transaction. Their data is
// removed afterwards, without holding up this save or the next.
//
// With Background, the tensors are copied first, ending ctx after Save has
// returned does not stop the save, and an error is that of the save before: this
// one has been started all the same.
func (m *Manager) Save(ctx context.Context, step int64, tensors map[string]*tensor.Tensor) error {
	return m.save(ctx, step, func() (saveFunc, error) { return m.writerOf(tensors), nil })
}

// SaveTree is [Manager.Save] for the current values of a tree, stored as by
// [SaveTree]. Its save_counter is step, so TensorFlow's manager goes on from there.
func (m *Manager) SaveTree(ctx context.Context, step int64, tree Tree) error {
	return m.save(ctx, step, func() (saveFunc, error) {
		tensors, _, err := tree.capture(V2, step)
		return m.writerOf(tensors), err
	})
}

// SaveFunc is [Manager.Save] for a checkpoint that write saves at prefix in the FS
// it is given, with a [Writer] or by [Merge]. write runs again if another process
// changes the folder meanwhile.
func (m *Manager) SaveFunc(ctx context.Context, step int64, write func(ctx context.Context, fsys *filesystem.FS, prefix string) error) error {
	return m.save(ctx, step, func() (saveFunc, error) { return write, nil })
}

type saveFunc = func(ctx context.Context, fsys *filesystem.FS, prefix string) error

func (m *Manager) writerOf(tensors map[string]*tensor.Tensor) saveFunc {
	if m.opts.Background {
		copies := make(map[string]*tensor.Tensor, len(tensors))
		for name, t := range tensors {
			if copies[name] = t; t != nil {
				copies[name] = t.Clone()
			}
		}
		tensors = copies
	}
	opts := &SaveOptions{Format: V2, MaxShardSize: m.opts.MaxShardSize, NoTransaction: m.opts.NoTransaction}
	return func(ctx context.Context, fsys *filesystem.FS, prefix string) error {
		return Save(ctx, fsys, prefix, tensors, opts)
	}
}

// save calls prepare only once it has the turn, so that there is never more than
// one copy of the tensors.
func (m *Manager) save(ctx context.Context, step int64, prepare func() (saveFunc, error)) error {
	prefix := m.Prefix(step)
	if step < 0 {
		return saveError(prefix, invalidf("the step is negative"))
	}
	if err := m.turn.Acquire(ctx, 1); err != nil {
		return saveError(prefix, err)
	}
	write, err := prepare()
	if m.life.Err() != nil {
		err = fs.ErrClosed
	}
	if err != nil || !m.opts.Background {
		defer m.turn.Release(1)
		if err == nil {
			err = m.publish(ctx, step, write)
		}
		return saveError(prefix, err)
	}
	earlier := m.saveFailed
	m.inBackground(ctx, m.turn, func(ctx context.Context) {
		if m.saveFailed = m.publish(ctx, step, write); m.saveFailed != nil {
			m.saveFailed = &fs.PathError{Op: "background save", Path: prefix, Err: m.saveFailed}
		}
	})
	return earlier
}

// inBackground runs work until it ends or the Manager is stopped, and then
// releases the unit of held that the caller took.
func (m *Manager) inBackground(ctx context.Context, held *semaphore.Weighted, work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unlink := context.AfterFunc(m.life, cancel)
	go func() {
		defer held.Release(1)
		defer cancel()
		defer unlink()
		work(ctx)
	}()
}

// Flush waits for the work in the background, and returns the errors from it that
// have not been reported yet.
func (m *Manager) Flush(ctx context.Context) error {
	if err := m.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.turn.Release(1)
	if err := m.awaitSweeps(ctx); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	err := errors.Join(m.saveFailed, m.sweepFailed)
	m.saveFailed, m.sweepFailed = nil, nil
	return err
}

func (m *Manager) awaitSweeps(ctx context.Context) error {
	err := m.sweeps.Acquire(ctx, allSweeps)
	if err == nil {
		m.sweeps.Release(allSweeps)
	}
	return err
}

// Close is [Manager.Flush], after which saves fail. If ctx ends first, the work in
// the background is cancelled. Nothing is left running either way.
func (m *Manager) Close(ctx context.Context) error {
	unlink := context.AfterFunc(ctx, m.stop)
	defer unlink()
	defer m.stop()
	return m.Flush(context.WithoutCancel(ctx))
}
