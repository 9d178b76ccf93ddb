package eager

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tffs/tffs/tensor"
)

// GradientFunc computes, with ops in c, the gradient for each input of an op.
// A gradient that is nil or left off the end is zero. To report a failure,
// return a failed handle.
type GradientFunc func(c *Context, op *Backprop) []*Handle

// Backprop is an op that a tape recorded, as its [GradientFunc] sees it.
type Backprop struct {
	Attrs           Attrs
	Inputs, Outputs []*Handle

	pass     *backwardPass
	upstream []*Handle // nil where no gradient arrived
}

// Upstream returns the gradient of the targets with respect to output i.
func (b *Backprop) Upstream(i int) *Handle {
	if b.upstream[i] == nil {
		b.upstream[i] = b.pass.c.ZerosLike(b.Outputs[i])
	}
	return b.upstream[i]
}

// Needs reports whether the gradient for input i will be used.
func (b *Backprop) Needs(i int) bool { return b.pass.needed[b.Inputs[i]] }

// each computes the gradients that are needed, given the first output's.
func (b *Backprop) each(gradients ...func(g *Handle) *Handle) []*Handle {
	out := make([]*Handle, len(gradients))
	for i, gradient := range gradients {
		if b.Needs(i) {
			out[i] = gradient(b.Upstream(0))
		}
	}
	return out
}

func (b *Backprop) allUpstream() []*Handle {
	for i := range b.upstream {
		b.Upstream(i)
	}
	return b.upstream
}

// passGradient is the gradient of an op that returns its first input.
func passGradient(_ *Context, op *Backprop) []*Handle { return []*Handle{op.Upstream(0)} }

// listGradient adapts a call that returns a list to a GradientFunc's result.
func listGradient(gradients []*Handle, err error) []*Handle {
	if err != nil {
		return []*Handle{failed(err)}
	}
	return gradients
}

// backwardPass carries gradients from targets to sources.
type backwardPass struct {
	c      *Context
	steps  []step
	needed map[*Handle]bool      // the sources, and what depends on them
	parts  map[*Handle][]*Handle // gradients that have arrived, one for each path
	wanted map[*Handle]bool      // the sources
}

func newBackwardPass(c *Context, steps []step, sources []*Handle) *backwardPass {
	p := &backwardPass{
		c:      c,
		steps:  make([]step, 0, len(steps)),
		needed: make(map[*Handle]bool, len(sources)+len(steps)),
		parts:  make(map[*Handle][]*Handle, len(sources)+1),
		wanted: make(map[*Handle]bool, len(sources)),
	}
	for _, h := range sources {
		p.needed[h], p.wanted[h] = true, true
	}
	for _, s := range steps {
		if slices.ContainsFunc(s.inputs, func(h *Handle) bool { return p.needed[h] }) {
			p.steps = append(p.steps, s)
			for _, h := range s.outputs {
				p.needed[h] = carriesGradient(h)
			}
		}
	}
	return p
}

func (p *backwardPass) add(h, gradient *Handle) { p.parts[h] = append(p.parts[h], gradient) }

// total sums the gradients that have arrived at h, and is nil if none has.
func (p *backwardPass) total(h *Handle) *Handle {
	parts := p.parts[h]
	if len(parts) == 0 {
		return nil
	}
	sum := p.c.addGradients(parts)
	if p.wanted[h] {
		p.parts[h] = append(parts[:0], sum)
	} else {
		delete(p.parts, h)
	}
	return sum
}

// addGradients is AddN for floats of any width.
func (c *Context) addGradients(parts []*Handle) *Handle {
	dtype := parts[0].DType()
	switch {
	case len(parts) == 1:
		return parts[0]
	case floats.check(dtype) == nil || dtype.IsComplex(): // refused, where a cast would lose a part
		return c.AddN(parts...)
	}
	wide := mapped(parts, func(h *Handle) *Handle { return c.Cast(h, tensor.Float32) })
	return c.Cast(c.AddN(wide...), dtype)
}

func (p *backwardPass) run() error {
	for _, s := range slices.Backward(p.steps) {
		upstream := mapped(s.outputs, p.total)
		if !slices.ContainsFunc(upstream, func(g *Handle) bool { return g != nil }) {
			continue
		}
		if err := p.propagate(s, upstream); err != nil {
			return err
		}
	}
	return nil
}

func (p *backwardPass) propagate(s step, upstream []*Handle) error {
	op := s.def.Name
	if s.def.Gradient == nil {
		return p.c.refuse(op, errors.New("the op has no gradient: use RegisterGradient or StopGradient"))
	}
	gradients := s.def.Gradient(p.c, &Backprop{s.attrs, s.inputs, s.outputs, p, upstream})
	if len(gradients) > len(s.inputs) {
		return p.c.refuse(op, fmt.Errorf("got %d gradients for %d inputs", len(gradients), len(s.inputs)))
	}
	for i, g := range gradients {
		if g == nil {
			continue
		}
		if p.needed[s.inputs[i]] {
			g = p.c.gradientFor(op, s.inputs[i], g)
			p.add(s.inputs[i], g)
		}
		if err := p.c.admit(op, []*Handle{g}); err != nil {
			return err
		}
	}
	return nil
}
