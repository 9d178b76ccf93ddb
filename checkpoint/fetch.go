package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/tffs/tffs/checkpoint/internal/slab"
	"github.com/tffs/tffs/filesystem"
)

const (
	// scratchSize is the most that one job stages, unless a single piece that has
	// to be decoded whole is larger.
	scratchSize = 4 << 20
	// scratchBudget is how much the jobs of one read or stream stage at once.
	scratchBudget = 32 << 20
)

// A job is parts of one file that are fetched with one call.
type job struct {
	parts  []*part
	staged int64 // the bytes that pass through scratch memory
}

// fetch reads the planned parts of the targets into their memory. Damage is left
// in the parts; any error that it returns ends the whole read. staging holds
// scratchBudget.
func (r *Reader) fetch(ctx context.Context, targets []*target, staging *semaphore.Weighted) error {
	if r.closed.Load() {
		return &fs.PathError{Op: "read", Path: r.uri, Err: fs.ErrClosed}
	}
	g, groupCtx := errgroup.WithContext(ctx)
	g.SetLimit(filesAtOnce)
	if slices.ContainsFunc(targets, r.needsConfirming) {
		g.Go(func() error { return r.confirm(groupCtx) })
	}
	for _, j := range planJobs(targets) {
		weight := min(j.staged, scratchBudget)
		if staging.Acquire(groupCtx, weight) != nil {
			break
		}
		g.Go(func() error {
			defer staging.Release(weight)
			return r.run(groupCtx, j)
		})
	}
	err := cmp.Or(g.Wait(), ctx.Err())
	if failure, ok := errors.AsType[*TensorError](err); ok {
		return r.explain(ctx, failure)
	}
	return err
}

// planJobs gives each file one job for all that goes straight into place, which
// lets the filesystem plan its requests, and jobs of bounded size for the rest.
func planJobs(targets []*target) []job {
	var direct, staged []*part
	for _, t := range targets {
		for i := range t.parts {
			if pt := &t.parts[i]; pt.from == nil {
				direct = append(direct, pt)
			} else {
				staged = append(staged, pt)
			}
		}
	}
	var jobs []job
	for _, parts := range [][]*part{direct, staged} {
		slices.SortFunc(parts, func(a, b *part) int {
			return cmp.Or(a.piece.member.number-b.piece.member.number, cmp.Compare(a.piece.offset+a.offset, b.piece.offset+b.offset))
		})
		for len(parts) > 0 {
			j := nextJob(parts)
			jobs, parts = append(jobs, j), parts[len(j.parts):]
		}
	}
	return jobs
}

func nextJob(parts []*part) job {
	var staged int64
	for i, pt := range parts {
		var more int64
		if pt.from != nil && (i == 0 || !pt.sharesBytes(parts[i-1])) {
			more = slab.Round(pt.size)
		}
		if i > 0 && (pt.piece.member != parts[0].piece.member || more > 0 && staged+more > scratchSize || pt.gaps || parts[0].gaps) {
			return job{parts[:i], staged}
		}
		staged += more
	}
	return job{parts, staged}
}

// sharesBytes reports whether both parts decode the same V1 block.
func (pt *part) sharesBytes(other *part) bool {
	p, q := pt.piece, other.piece
	return p.layout == layoutV1Block && q.layout == layoutV1Block && p.member == q.member && p.offset == q.offset
}

// A landing is where a part's bytes arrive.
type landing struct {
	data       []byte
	firstRange int
	head, tail []byte // of the piece's frame
}

func (r *Reader) run(ctx context.Context, j job) error {
	scratch, release := r.borrow(j.staged)
	defer release()
	landings := make([]landing, len(j.parts))
	ranges := make([]filesystem.Range, 0, len(j.parts))
	for i, pt := range j.parts {
		l := &landings[i]
		switch {
		case i > 0 && pt.sharesBytes(j.parts[i-1]):
			continue
		case pt.from == nil:
			l.data = pt.target.dst.Bytes()[pt.to*int64(pt.target.dtype.Size()):][:pt.size]
		default:
			l.data, scratch = scratch[:pt.size], scratch[slab.Round(pt.size):]
		}
		ranges = pt.appendRanges(ranges, l)
	}
	first := j.parts[0]
	sums, err := first.piece.member.file.ReadRanges(ctx, ranges)
	if err != nil {
		return &TensorError{Tensor: first.target.rec.name, File: first.piece.member.uri, Offset: -1, Err: withoutPath(err)}
	}
	u := unpacker{r: r}
	for i, pt := range j.parts {
		pt.sum = sums[landings[i].firstRange]
		pt.err = u.unpack(pt, landings[i])
	}
	return nil
}

func (pt *part) appendRanges(ranges []filesystem.Range, l *landing) []filesystem.Range {
	p, rec := pt.piece, pt.target.rec
	l.firstRange = len(ranges)
	if pt.gaps {
		width := int64(rec.dtype.Size())
		for run := range pt.from.Runs(rec.bounds(p), pt.from) {
			ranges = append(ranges, filesystem.Range{Offset: p.offset + run.From*width, Data: l.data[run.To*width:][:run.N*width]})
		}
	} else {
		ranges = append(ranges, filesystem.Range{Offset: p.offset + pt.offset, Data: l.data})
	}
	if p.frame != nil && pt.vouchesForFrame() {
		head, tail := p.frame.Sizes()
		l.head, l.tail = make([]byte, head), make([]byte, tail)
		ranges = append(ranges, filesystem.Range{Offset: p.offset - head, Data: l.head}, filesystem.Range{Offset: p.offset + p.size, Data: l.tail})
	}
	return ranges
}

// vouchesForFrame reports whether the part fetches its piece's frame: the last
// part does, for the checksum, and so does any whose piece may not be finished.
func (pt *part) vouchesForFrame() bool {
	return pt.target.unverified || pt.offset+pt.size == pt.piece.size
}

// borrow returns n bytes of scratch memory, and the function that gives it back.
func (r *Reader) borrow(n int64) ([]byte, func()) {
	if n > scratchSize || n < scratchSize/64 {
		return slab.New(n), func() {}
	}
	buffer, ok := r.scratch.Get().(*[scratchSize]byte)
	if !ok {
		buffer = (*[scratchSize]byte)(slab.New(scratchSize))
	}
	return buffer[:n], func() { r.scratch.Put(buffer) }
}
