package transfer

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction"
)

// Work in flight is counted in slots. A small file in a bucket takes one, as its
// time is all waiting; a large one takes many, as it has requests of its own in
// flight and memory to go with them.
const (
	slots     = 256
	slotBytes = 256 << 10
	mostSlots = slots / 8
	diskSlots = slots / 16
)

// A job is one call's plan and what has come of it.
type job struct {
	fsys *filesystem.FS
	opts Options
	// staged says that fsys is a transaction's.
	staged bool
	// tx is the transaction that an atomic job has begun.
	tx     *transaction.Tx
	moving bool
	// emptying says that the job lists and removes all that its directories hold.
	emptying bool

	puts     stages // by rank
	newDirs  stages // the empty directories to make
	removals stages // by falling rank
	oldDirs  stages // by falling depth

	// blind says that a listing failed, so that nothing may be removed.
	blind bool
	order order

	mu  sync.Mutex
	sum Summary
}

func newJob(fsys *filesystem.FS, opts Options) *job {
	_, staged := transaction.From(fsys)
	return &job{fsys: fsys, opts: opts, staged: staged}
}

// end releases the job, and returns its results.
func (j *job) end(ctx context.Context, err error) (Summary, error) {
	if j.tx != nil {
		err = j.decide(ctx, err)
	}
	for _, s := range []*stages{&j.puts, &j.newDirs, &j.removals, &j.oldDirs} {
		s.close()
	}
	return j.sum, err
}

// planned ends the planning, and fails if the plan is not whole.
func (j *job) planned(ctx context.Context) error {
	j.opts.Observer.Planned()
	return cmp.Or(ctx.Err(), j.puts.err(), j.newDirs.err(), j.removals.err(), j.oldDirs.err())
}

func (j *job) rank(uri string) filesystem.Rank {
	if j.opts.Rank == nil {
		return 0
	}
	return j.opts.Rank(filesystem.Base(uri))
}

// flat reports whether uri is in an object store. A URI that no plugin serves
// fails at its first use.
func (j *job) flat(uri string) bool {
	caps, _ := j.fsys.Capabilities(uri)
	return caps.Layout != filesystem.Tree
}

func (j *job) did(e Event) {
	j.mu.Lock()
	switch e.Action {
	case Copied:
		j.sum.Copied++
		j.sum.Bytes += e.Size
	case Moved:
		j.sum.Moved++
		j.sum.Bytes += e.Size
	case Skipped:
		j.sum.Skipped++
	case Removed:
		j.sum.Removed++
	}
	j.mu.Unlock()
	j.opts.Observer.Did(e)
}

func (j *job) fail(err error) {
	if !errors.Is(err, context.Canceled) {
		j.mu.Lock()
		j.sum.Failed++
		j.mu.Unlock()
	}
	j.opts.Observer.Failed(err)
}

func (j *job) hasFailed() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.sum.Failed > 0
}

// failListing records that a listing failed. Unless that only showed that
// nothing is there, the job no longer knows what it would be removing.
func (j *job) failListing(err error, started bool) {
	missing := !started && errors.Is(err, fs.ErrNotExist)
	j.blind = j.blind || !missing
	if !missing || !j.opts.IgnoreMissing {
		j.fail(err)
	}
}

// run calls do for the items of each stage, many at once.
func (j *job) run(ctx context.Context, s *stages, do func(context.Context, item)) error {
	for stage := range s.inOrder {
		j.runStage(ctx, stage, do)
	}
	return cmp.Or(ctx.Err(), s.err())
}

func (j *job) runStage(ctx context.Context, stage iter.Seq[item], do func(context.Context, item)) {
	free := semaphore.NewWeighted(slots)
	var running sync.WaitGroup
	defer running.Wait()
	for it := range stage {
		n := j.slotsFor(it)
		if free.Acquire(ctx, n) != nil || j.doomed() {
			return
		}
		running.Go(func() {
			defer free.Release(n)
			do(ctx, it)
		})
	}
}

func (j *job) slotsFor(it item) int64 {
	fromBucket, toBucket := j.flat(it.Source), j.flat(it.Target)
	switch {
	case j.opts.DryRun && !it.Compare && !j.opts.NoClobber:
		return slots // with nothing to wait for, the report may as well be in order
	case !fromBucket && !toBucket:
		return diskSlots
	case it.Target == "" || fromBucket && toBucket:
		return 1 // no bytes pass through this process
	}
	return min(1+it.Size/slotBytes, mostSlots)
}

func refuse(op, uri string, cause error) error { return &fs.PathError{Op: op, Path: uri, Err: cause} }
