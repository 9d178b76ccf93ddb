package eager

import (
	"fmt"
	"slices"
)

// place chooses the device for an op, as [Context.On] describes.
func (c *Context) place(inputs []*Handle) *device {
	if c.device != nil {
		return c.device
	}
	if len(inputs) == 0 {
		return c.rt.defaultCPU
	}
	chosen := inputs[0].device
	for _, h := range inputs {
		if h.device.parallel() != nil {
			return h.device // Its values cannot be copied elsewhere.
		}
		if chosen.isCPU() && !h.device.isCPU() {
			chosen = h.device
		}
	}
	return chosen
}

// gather brings an op's inputs to its device, if the policy allows.
func (c *Context) gather(op string, d *device, inputs []*Handle) ([]*Handle, error) {
	if !slices.ContainsFunc(inputs, func(h *Handle) bool { return h.device != d }) {
		return inputs, nil
	}
	moved, policy := slices.Clone(inputs), c.rt.opts.Placement
	if c.copyFreely {
		policy = CopySilently
	}
	for i, h := range inputs {
		if h.device == d {
			continue
		}
		if policy == RefuseCopy {
			return nil, c.refuse(op, fmt.Errorf("input %d is on %s but the op runs on %s: use CopyTo", i, h.Device(), d.name))
		}
		if policy == CopyAndWarn {
			c.rt.opts.Logger.WarnContext(c.ctx, "eager: copying an input between devices",
				"op", op, "input", i, "from", h.Device(), "to", d.name)
		}
		copies, err := c.transfer(op, h, d)
		if err != nil {
			return nil, err
		}
		moved[i] = copies[0]
	}
	return moved, nil
}

// transfer copies h to d, unseen by tapes. Between CPUs the memory is shared.
func (c *Context) transfer(op string, h *Handle, d *device) ([]*Handle, error) {
	if h.device == d {
		return []*Handle{h.alias()}, nil
	}
	if h.device.parallel() != nil {
		return nil, c.refuse(op, fmt.Errorf("cannot copy from parallel device %s to %s: use Unpack", h.Device(), d.name))
	}
	return c.launch(op, d, []*Handle{h}, []Spec{h.spec}, func(inputs []Buffer) ([]Buffer, error) {
		t, err := h.device.download(c.ctx, inputs[0])
		if err != nil {
			return nil, err
		}
		b, err := d.Upload(c.ctx, t)
		return []Buffer{b}, err
	})
}

// CopyTo returns x's value on the named device, whatever the placement policy.
// Copying to a parallel device gives every component the value.
func (c *Context) CopyTo(x *Handle, device string) *Handle {
	d, err := c.rt.device(device)
	if err != nil {
		return failed(c.refuse("Copy", err))
	}
	return only(c.copyTo(x, d))
}

func (c *Context) copyTo(x *Handle, d *device) ([]*Handle, error) {
	return c.apply(&opDef{
		OpDef: OpDef{Name: "Copy", Inputs: 1, Infer: likeFirst, Gradient: passGradient},
		direct: func(c *Context, call call) ([]*Handle, error) {
			return c.transfer("Copy", call.inputs[0], d)
		},
	}, nil, []*Handle{x})
}

// gradientFor checks that g can be a gradient of x, and brings it to x's device.
// If x was copied to every component of a parallel device, its gradient is the
// sum of theirs. While tracing, devices are not yet known, so this is an op.
func (c *Context) gradientFor(op string, x, g *Handle) *Handle {
	if c.graph == nil && g.valid() && g.device == x.device && g.spec.DType == x.spec.DType &&
		slices.Equal(g.spec.Shape.Dims(), x.spec.Shape.Dims()) {
		return g
	}
	return only(c.apply(&opDef{
		OpDef:     OpDef{Name: op, Inputs: 2, Infer: inferGradientFor, Gradient: passGradient},
		direct:    moveGradient,
		composite: true,
	}, nil, []*Handle{g, x}))
}

func inferGradientFor(inputs []Spec, _ Attrs) ([]Spec, error) {
	spec, err := inputs[1].merge(inputs[0])
	if err != nil {
		return nil, fmt.Errorf("gradient does not fit its value: %w", err)
	}
	return []Spec{spec}, nil
}

func moveGradient(c *Context, call call) ([]*Handle, error) {
	g, d := call.inputs[0], call.inputs[1].device
	if g.device == d {
		return []*Handle{g}, nil
	}
	if p := g.device.parallel(); p != nil {
		parts, err := p.Unpack(c, g)
		if err != nil {
			return nil, err
		}
		g = c.addGradients(parts)
	}
	return c.copyTo(g, d)
}
