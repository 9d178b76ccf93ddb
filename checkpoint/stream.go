package checkpoint

import (
	"cmp"
	"context"
	"io/fs"
	"iter"
	"slices"

	"github.com/tffs/tffs/checkpoint/internal/region"
	"github.com/tffs/tffs/tensor"
)

const (
	defaultBudget = 256 << 20
	// chunksInBudget sizes chunks so that many are in flight even at 16 bytes an element.
	chunksInBudget = 256
	maxChunkLength = 1 << 20
)

// StreamOptions adjust [Reader.Stream], [Reader.Chunks] and [Reader.Digests].
type StreamOptions struct {
	// Names, unless nil, are the tensors to read, in this order. By default all are
	// read in the order they are stored, which is fastest.
	Names []string
	// Filter and Cast are as in [ReadAllOptions].
	Filter func(Entry) bool
	Cast   tensor.DType
	// Budget is how many bytes may be read ahead of the caller, counting what the
	// caller is looking at. 0 means 256 MiB. Casting, decoding and joining
	// partitions take about 32 MiB besides.
	Budget int64
}

// A Named is a tensor and its name.
type Named struct {
	Name   string
	Tensor *tensor.Tensor
}

// Stream yields whole tensors one by one, reading ahead within a budget. The
// caller owns each. A tensor larger than the budget is read alone; use
// [Reader.Chunks] to bound that too.
//
// A tensor that is damaged or unreadable is yielded as its name and a
// [*TensorError], and the stream goes on if the caller does. Any other failure,
// such as [filesystem.ErrChanged], is yielded with no name and ends it.
func (r *Reader) Stream(ctx context.Context, opts *StreamOptions) iter.Seq2[Named, error] {
	return func(yield func(Named, error) bool) {
		targets, budget, err := r.streamTargets(opts)
		if err == nil {
			p := pipeline{r: r, budget: budget}
			err = p.run(ctx, slices.Values(targets), func(t *target) bool {
				if t.err != nil {
					return yield(Named{Name: t.rec.name}, t.err)
				}
				return yield(Named{t.rec.name, t.dst}, nil)
			})
		}
		if err != nil {
			yield(Named{}, err)
		}
	}
}

// A Chunk is a run of a tensor's elements, in row-major order.
type Chunk struct {
	Name string
	// Shape is that of the whole tensor. It is nil with an error that ends the stream.
	Shape tensor.Shape
	// Start is the position of the first element in the whole tensor.
	Start int64
	// Values has one dimension. Its memory is used again once the caller asks for
	// the next chunk, so clone what must outlive that.
	Values *tensor.Tensor
	// Last marks the tensor's final chunk, which arrives only if every checksum of
	// the tensor is right.
	Last bool
}

// Chunks is [Reader.Stream] for tensors of any size: it yields each as one or
// more chunks, in order. Where chunks start depends only on the budget, so those
// of two checkpoints line up whatever their formats, dtypes and partitions.
//
// A checksum is known only at the end of its piece, so an error can follow some
// of a tensor's chunks; they are to be trusted once the Last has come. Pieces that
// have to be decoded whole can exceed the budget: strings, variants, and in V1
// anything but floats of 32 bits or more.
func (r *Reader) Chunks(ctx context.Context, opts *StreamOptions) iter.Seq2[Chunk, error] {
	return func(yield func(Chunk, error) bool) {
		targets, budget, err := r.streamTargets(opts)
		if err == nil {
			length := chunkLength(budget)
			p := pipeline{r: r, budget: budget, reuse: true}
			err = p.run(ctx, cutTargets(targets, length), func(t *target) bool { return yieldChunks(t, length, yield) })
		}
		if err != nil {
			yield(Chunk{}, err)
		}
	}
}

func chunkLength(budget int64) int64 { return min(max(budget/chunksInBudget, 1), maxChunkLength) }

// streamTargets returns the selected tensors, with errors for those that cannot be read.
func (r *Reader) streamTargets(opts *StreamOptions) (targets []*target, budget int64, err error) {
	if opts == nil {
		opts = &StreamOptions{}
	}
	if opts.Budget < 0 {
		return nil, 0, &fs.PathError{Op: "read", Path: r.uri, Err: errorOfKind(fs.ErrInvalid, "the budget is negative")}
	}
	targets, err = r.selectTargets(ReadAllOptions{Names: opts.Names, Filter: opts.Filter, Cast: opts.Cast})
	for _, t := range targets {
		t.err = r.check(t)
	}
	return targets, cmp.Or(opts.Budget, defaultBudget), err
}

// cutTargets splits whole tensors into targets of one chunk, or of as many as it takes
// to decode no piece more than twice.
func cutTargets(targets []*target, length int64) iter.Seq[*target] {
	return func(yield func(*target) bool) {
		for _, whole := range targets {
			step := whole.end
			if whole.err == nil {
				step = (whole.rec.longestEncoded() + length - 1) / length * length
			}
			if !whole.cut(step, yield) {
				return
			}
		}
	}
}

// cut yields t in runs of step elements, and reports whether yield wants more.
func (t *target) cut(step int64, yield func(*target) bool) bool {
	for start := int64(0); ; start += step {
		run := *t
		run.chunk, run.start, run.end = true, start, min(start+step, t.end)
		last := run.end == t.end
		if more := yield(&run); !more || last {
			return more
		}
	}
}

// longestEncoded returns the most elements, and at least 1, over which a piece
// that is decoded whole reaches.
func (rec *record) longestEncoded() int64 {
	longest := int64(1)
	for i := range rec.pieces {
		if p := &rec.pieces[i]; p.layout != layoutRaw && rec.bounds(p).Count() > 0 {
			longest = max(longest, rec.bounds(p).Reach(region.Whole(rec.shape)))
		}
	}
	return longest
}

func yieldChunks(t *target, length int64, yield func(Chunk, error) bool) bool {
	c := Chunk{Name: t.rec.name, Shape: append(tensor.Shape{}, t.rec.shape...)}
	if t.err != nil {
		return yield(c, t.err)
	}
	for c.Start = t.start; ; c.Start += length {
		end := min(c.Start+length, t.end)
		c.Values, c.Last = subvector(t.dst, c.Start-t.start, end-t.start), end == t.rec.count
		if more := yield(c, nil); !more || end == t.end {
			return more
		}
	}
}

// subvector returns a view of some elements of a tensor of one dimension.
func subvector(t *tensor.Tensor, start, end int64) *tensor.Tensor {
	if end-start == int64(t.Len()) {
		return t
	}
	if values, err := tensor.Data[string](t); err == nil {
		return tensor.Vector(values[start:end]...)
	}
	if values, err := tensor.Data[tensor.Opaque](t); err == nil {
		return tensor.Vector(values[start:end]...)
	}
	width := int64(t.DType().Size())
	view, _ := tensor.FromBytes(t.DType(), tensor.Shape{end - start}, t.Bytes()[start*width:end*width]) // the sizes agree
	return view
}
