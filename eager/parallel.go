package eager

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/tensor"
)

// Parallel is a device made of other devices. A value on it has a component on
// each, all of one dtype and shape, and an op on it runs on all of them at once.
//
// A value copied to it is given to every component, and its gradient is the sum
// of theirs. [Handle.Value] and [Variable.Value] work only if the components are
// equal; otherwise use [Parallel.Unpack] or [Parallel.Sharded].
type Parallel struct {
	device     *device
	components []*device
}

// NewParallel registers a parallel device over the named devices, which must not
// be parallel themselves.
func (c *Context) NewParallel(name string, components ...string) (*Parallel, error) {
	if len(components) == 0 {
		return nil, fmt.Errorf("eager: parallel device %q needs at least one component", name)
	}
	p := &Parallel{}
	for _, component := range components {
		d, err := c.rt.device(component)
		if err == nil && d.parallel() != nil {
			err = fmt.Errorf("component %s is itself parallel", d.name)
		}
		if err != nil {
			return nil, fmt.Errorf("eager: parallel device %q: %w", name, err)
		}
		p.components = append(p.components, d)
	}
	p.device = newDevice(c.rt, name, parallelDevice{p})
	if err := c.rt.addDevice(p.device); err != nil {
		return nil, err
	}
	return p, nil
}

// Name returns the name to use with [Context.On] and [Context.CopyTo].
func (p *Parallel) Name() string { return p.device.name }

// Pack makes one value from a part for each component, copying each part to its
// component's device if it is elsewhere.
func (p *Parallel) Pack(c *Context, parts ...*Handle) *Handle {
	return only(p.apply(c, &opDef{direct: p.pack, OpDef: OpDef{
		Name: "ParallelPack", Inputs: len(p.components), Infer: inferPack,
		Gradient: func(c *Context, op *Backprop) []*Handle { return listGradient(p.Unpack(c, op.Upstream(0))) },
	}}, parts...))
}

func (p *Parallel) apply(c *Context, def *opDef, inputs ...*Handle) ([]*Handle, error) {
	if c.rt != p.device.rt {
		return nil, c.refuse(def.Name, fmt.Errorf("device %s belongs to an unrelated context", p.Name()))
	}
	return c.apply(def, nil, inputs)
}

func inferPack(parts []Spec, _ Attrs) ([]Spec, error) {
	spec := parts[0]
	for i, part := range parts {
		var err error
		if spec, err = spec.merge(part); err != nil {
			return nil, fmt.Errorf("components must have one dtype and shape: part %d: %w", i, err)
		}
	}
	return []Spec{spec}, nil
}

func (p *Parallel) pack(c *Context, call call) ([]*Handle, error) {
	placed := make([]*Handle, len(call.inputs))
	for i, part := range call.inputs {
		copies, err := c.transfer("ParallelPack", part, p.components[i])
		if err != nil {
			return nil, err
		}
		placed[i] = copies[0]
	}
	return c.launch("ParallelPack", p.device, placed, call.outputs, func(buffers []Buffer) ([]Buffer, error) {
		return []Buffer{parallelBuffer(buffers)}, nil
	})
}

// Unpack returns x's components, each on its own device.
func (p *Parallel) Unpack(c *Context, x *Handle) ([]*Handle, error) {
	return p.apply(c, &opDef{direct: p.unpack, OpDef: OpDef{
		Name: "ParallelUnpack", Inputs: 1,
		Infer:    func(inputs []Spec, _ Attrs) ([]Spec, error) { return slices.Repeat(inputs, len(p.components)), nil },
		Gradient: func(c *Context, op *Backprop) []*Handle { return []*Handle{p.Pack(c, op.allUpstream()...)} },
	}}, x)
}

func (p *Parallel) unpack(c *Context, call call) ([]*Handle, error) {
	const op = "ParallelUnpack"
	if x := call.inputs[0]; x.device != p.device {
		return nil, c.refuse(op, fmt.Errorf("the value is on %s, not on %s", x.Device(), p.Name()))
	}
	parts, err := c.launch(op, p.device, call.inputs, call.outputs, func(buffers []Buffer) ([]Buffer, error) {
		return buffers[0].(parallelBuffer), nil
	})
	for i, part := range parts {
		part.device = p.components[i]
	}
	return parts, err
}

// Sum adds x's components, in order, and gives every component the total.
func (p *Parallel) Sum(c *Context, x *Handle) *Handle {
	parts, err := p.Unpack(c, x)
	if err != nil {
		return failed(err)
	}
	return only(c.copyTo(c.unplaced().AddN(parts...), p.device))
}

// parallel returns the Parallel that d is, or nil.
func (d *device) parallel() *Parallel {
	impl, _ := d.Device.(parallelDevice)
	return impl.p
}

// parallelBuffer has a buffer for each component.
type parallelBuffer []Buffer

func (b parallelBuffer) DType() tensor.DType { return b[0].DType() }
func (b parallelBuffer) Shape() tensor.Shape { return b[0].Shape() }

func (b parallelBuffer) String() string {
	return "{" + strings.Join(mapped(b, summarize), ", ") + "}"
}

// parallelDevice is the Device behind a Parallel.
type parallelDevice struct{ p *Parallel }

func (d parallelDevice) Upload(ctx context.Context, t *tensor.Tensor) (Buffer, error) {
	results, err := d.p.onEach(ctx, []Spec{specOf(t)}, func(ctx context.Context, i int) ([]Buffer, error) {
		b, err := d.p.components[i].Upload(ctx, t)
		return []Buffer{b}, err
	})
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

func (d parallelDevice) Download(ctx context.Context, b Buffer) (*tensor.Tensor, error) {
	var value *tensor.Tensor
	for i, part := range b.(parallelBuffer) {
		t, err := d.p.components[i].download(ctx, part)
		if err != nil {
			return nil, err
		}
		if i > 0 && t != value && !t.Equal(value) {
			return nil, errors.New("the components differ: use Unpack or Sharded")
		}
		value = t
	}
	return value, nil
}

func (d parallelDevice) Execute(ctx context.Context, op *Op, inputs []Buffer) ([]Buffer, error) {
	return d.p.onEach(ctx, op.Outputs, func(ctx context.Context, i int) ([]Buffer, error) {
		return d.p.components[i].Execute(ctx, op, mapped(inputs, func(b Buffer) Buffer { return b.(parallelBuffer)[i] }))
	})
}

// onEach does the same work for all components at once, and packs the results.
func (p *Parallel) onEach(ctx context.Context, specs []Spec, do func(ctx context.Context, i int) ([]Buffer, error)) ([]Buffer, error) {
	results := make([][]Buffer, len(p.components))
	group, ctx := errgroup.WithContext(ctx)
	for i, component := range p.components {
		group.Go(func() (err error) {
			results[i], err = work(func([]Buffer) ([]Buffer, error) { return do(ctx, i) }).checked(nil, specs)
			if err != nil {
				return fmt.Errorf("component %d (%s): %w", i, component.name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	packed := make([]Buffer, len(specs))
	for output := range packed {
		parts := mapped(results, func(buffers []Buffer) Buffer { return buffers[output] })
		if _, err := inferPack(mapped(parts, specOf), nil); err != nil {
			return nil, err
		}
		packed[output] = parallelBuffer(parts)
	}
	return packed, nil
}
