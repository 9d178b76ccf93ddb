package checkpoint

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/tffs/tffs/checkpoint/internal/slab"
)

const (
	// batchesInBudget is how many batches are in flight or waiting for the caller.
	batchesInBudget = 8
	// Besides its elements, a target takes about this much for each part and string.
	partOverhead   = 256
	stringOverhead = 24
)

// A pipeline fetches targets in batches, ahead of a caller who takes them in order.
type pipeline struct {
	r      *Reader
	budget int64
	// reuse recycles a batch's memory once the caller has moved on.
	reuse bool

	room    *semaphore.Weighted
	staging *semaphore.Weighted
	spare   chan []byte
	workers sync.WaitGroup
}

type batch struct {
	targets []*target
	cost    int64
	memory  []byte // if it is to be used again
	done    chan struct{}
	err     error
}

// run passes each target to visit until that returns false. A tensor's targets
// after a failed one are skipped. No goroutine outlives the call.
func (p *pipeline) run(ctx context.Context, targets iter.Seq[*target], visit func(*target) bool) error {
	p.room, p.staging = semaphore.NewWeighted(p.budget), semaphore.NewWeighted(scratchBudget)
	p.spare = make(chan []byte, batchesInBudget)
	defer p.workers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	queue := make(chan *batch, batchesInBudget)
	p.workers.Go(func() {
		defer close(queue)
		p.produce(ctx, targets, queue)
	})
	sums := tallies{}
	var failed *record
	for b := range queue {
		if err := p.await(ctx, b, sums); err != nil {
			return err
		}
		for _, t := range b.targets {
			if err := ctx.Err(); err != nil {
				return err
			}
			if t.rec != failed && !visit(t) {
				return nil
			}
			if t.dst = nil; t.err != nil {
				failed = t.rec
			}
		}
		if b.memory != nil {
			p.spare <- b.memory
		}
		p.room.Release(p.weight(b))
	}
	return ctx.Err()
}

// await waits for a batch and judges its targets. It fails if the stream must end.
func (p *pipeline) await(ctx context.Context, b *batch, sums tallies) error {
	if <-b.done; b.err != nil {
		return b.err
	}
	for _, t := range b.targets {
		sums.judge(t)
	}
	at := slices.IndexFunc(b.targets, func(t *target) bool { return t.err != nil && looksChanged(t.err) })
	if at < 0 {
		return nil
	}
	if err := p.r.explain(ctx, b.targets[at].err); !errors.Is(err, b.targets[at].err) {
		return err
	}
	return nil
}

func (p *pipeline) batchSize() int64 { return (p.budget + batchesInBudget - 1) / batchesInBudget }

// weight is what a batch takes from the budget. None takes less than its share,
// which bounds their number, and with it the spare buffers.
func (p *pipeline) weight(b *batch) int64 { return min(max(b.cost, p.batchSize()), p.budget) }

func (p *pipeline) produce(ctx context.Context, targets iter.Seq[*target], queue chan<- *batch) {
	b := &batch{}
	for t := range targets {
		if t.err == nil {
			t.plan()
		}
		cost := t.cost()
		if len(b.targets) > 0 && b.cost+cost > p.batchSize() {
			if !p.start(ctx, b, queue) {
				return
			}
			b = &batch{}
		}
		b.targets, b.cost = append(b.targets, t), b.cost+cost
	}
	p.start(ctx, b, queue)
}

// cost estimates the memory that a planned target takes.
func (t *target) cost() int64 {
	if t.err != nil {
		return partOverhead
	}
	cost := slab.Round(t.size()) + int64(1+len(t.parts))*partOverhead
	if !t.dtype.IsNumeric() {
		cost += (t.end - t.start) * stringOverhead
		for _, pt := range t.parts {
			cost += pt.size
		}
	}
	return cost
}

func (p *pipeline) start(ctx context.Context, b *batch, queue chan<- *batch) bool {
	if p.room.Acquire(ctx, p.weight(b)) != nil {
		return false
	}
	b.done = make(chan struct{})
	p.workers.Go(func() {
		defer close(b.done)
		sound := slices.DeleteFunc(slices.Clone(b.targets), func(t *target) bool { return t.err != nil })
		if b.err = p.r.allocate(sound, p.source(b)); b.err == nil {
			b.err = p.r.fetch(ctx, sound, p.staging)
		}
	})
	queue <- b // never full, as each batch in it holds a share of the budget
	return true
}

// source returns the allocator of a batch's memory.
func (p *pipeline) source(b *batch) func([]int64) [][]byte {
	if !p.reuse || b.cost > p.batchSize() || b.cost < p.batchSize()/4 {
		return slab.Many
	}
	select {
	case b.memory = <-p.spare:
	default:
		b.memory = slab.New(p.batchSize())
	}
	return func(sizes []int64) [][]byte {
		buffers, free := make([][]byte, len(sizes)), b.memory
		for i, n := range sizes {
			buffers[i], free = free[:n:n], free[slab.Round(n):]
		}
		return buffers
	}
}
