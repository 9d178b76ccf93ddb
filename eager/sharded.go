package eager

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/eager/internal/kernel"
	"github.com/tffs/tffs/eager/internal/shapes"
	"github.com/tffs/tffs/tensor"
)

// Load cuts a tensor of the given shape into equal slices along axis, and returns
// a value with one slice in each component. It calls read for all the slices at
// once and waits for them, so the whole tensor is never in one place. It keeps
// what read returns, which the caller must not change afterwards.
func (p *Parallel) Load(c *Context, shape tensor.Shape, axis int, read func(context.Context, tensor.Slice) (*tensor.Tensor, error)) *Handle {
	boxes, err := p.boxes(shape, axis)
	if err != nil {
		return failed(c.refuse("ParallelLoad", err))
	}
	parts := make([]*tensor.Tensor, len(boxes))
	group, ctx := errgroup.WithContext(c.ctx)
	for i, box := range boxes {
		group.Go(func() (err error) {
			if parts[i], err = readBox(ctx, box, read); err != nil {
				return fmt.Errorf("slice %v: %w", box, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return failed(c.refuse("ParallelLoad", err))
	}
	handles := make([]*Handle, len(parts))
	for i, part := range parts {
		handles[i] = c.on(p.components[i]).Share(part)
	}
	return p.Pack(c, handles...)
}

func readBox(ctx context.Context, box tensor.Slice, read func(context.Context, tensor.Slice) (*tensor.Tensor, error)) (t *tensor.Tensor, err error) {
	defer catchPanic(&err)
	if t, err = read(ctx, box); err == nil && (t == nil || !t.Shape().Equal(box.Shape())) {
		err = fmt.Errorf("read did not return shape %v", box.Shape())
	}
	return t, err
}

func (p *Parallel) boxes(shape tensor.Shape, axis int) ([]tensor.Slice, error) {
	if _, err := shape.NumElements(); err != nil {
		return nil, err
	}
	part, err := shapes.Split(shape, int64(axis), int64(len(p.components)))
	if err != nil {
		return nil, err
	}
	along, begin := shapes.Wrap(int64(axis), len(shape)), make([]int64, len(shape))
	boxes := make([]tensor.Slice, len(p.components))
	for i := range boxes {
		boxes[i] = kernel.Box(begin, part)
		begin[along] += part[along]
	}
	return boxes, nil
}

// Sharded views a variable on a parallel device as one large tensor, of which
// each component holds a slice. Package checkpoint can save and restore it.
type Sharded struct {
	v    *Variable
	axis int
}

// Sharded returns the view of v in which its components lie side by side along axis.
func (p *Parallel) Sharded(v *Variable, axis int) (*Sharded, error) {
	if !v.valid() || v.key.device != p.device {
		return nil, &OpError{"Sharded", fmt.Errorf("the variable is not on %s", p.Name())}
	}
	axis, err := shapes.Axis(int64(axis), v.Shape().Rank())
	if err != nil {
		return nil, &OpError{"Sharded", err}
	}
	return &Sharded{v, axis}, nil
}

// Value returns the components joined.
func (s *Sharded) Value() (*tensor.Tensor, error) {
	c := s.v.home
	handles, err := s.v.key.device.parallel().Unpack(c, c.Read(s.v))
	if err != nil {
		return nil, err
	}
	parts := make([]*tensor.Tensor, len(handles))
	for i, h := range handles {
		if parts[i], err = h.Value(); err != nil {
			return nil, err
		}
	}
	shape := slices.Clone(parts[0].Shape())
	shape[s.axis] *= int64(len(parts))
	whole, err := tensor.New(parts[0].DType(), shape)
	if err != nil {
		return nil, &OpError{opRead, err}
	}
	return whole, kernel.Concat(whole, parts, s.axis)
}

// Assign gives each component its slice of t, and waits for the outcome.
func (s *Sharded) Assign(t *tensor.Tensor) error {
	if !holdsValue(t) {
		return &OpError{opAssign, errNoTensor}
	}
	read := func(_ context.Context, box tensor.Slice) (*tensor.Tensor, error) { return t.Slice(box) }
	return s.v.assignNow(s.v.key.device.parallel().Load(s.v.home, t.Shape(), s.axis, read))
}
