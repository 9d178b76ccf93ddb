package eager

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// Source is what a gradient can be taken with respect to: a *Handle or a *Variable.
type Source interface {
	// identity is the handle that stands for the source on a tape.
	identity() *Handle
	current(c *Context) *Handle
}

func (h *Handle) identity() *Handle        { return h }
func (h *Handle) current(*Context) *Handle { return h }

func (v *Variable) identity() *Handle {
	if v == nil {
		return nil
	}
	return v.key
}

func (v *Variable) current(c *Context) *Handle { return c.Read(v) }

// Sources turns a list of handles or of variables into a list of sources.
func Sources[S Source](list []S) []Source { return mapped(list, func(s S) Source { return s }) }

func identityOf(s Source) *Handle {
	if s == nil {
		return nil
	}
	return s.identity()
}

// TapeOptions configures a [Tape].
type TapeOptions struct {
	// Persistent allows many gradients. Otherwise the first one lets go of
	// everything that the tape recorded.
	Persistent bool
	// ZeroUnconnected gives zeros for a source that the targets do not depend on.
	// Otherwise that is an error, because it usually means that a source was not
	// watched, or that ops ran outside the tape's context.
	ZeroUnconnected bool
}

// Tape records ops so that their gradients can be computed. It sees only the ops
// run through [Tape.Context], so tapes in other goroutines do not disturb it.
type Tape struct {
	opts             TapeOptions
	outer, recording *Context

	mu      sync.Mutex
	tracked map[*Handle]bool // watched, or computed from something watched; nil once spent
	steps   []step
}

// step is a recorded op.
type step struct {
	def             *opDef
	attrs           Attrs
	inputs, outputs []*Handle
}

// NewTape returns an empty tape. Gradients are computed in c, so if c belongs to
// another tape, that one can differentiate them again. opts may be nil.
func (c *Context) NewTape(opts *TapeOptions) *Tape {
	recording := *c
	const usualSteps = 24
	t := &Tape{
		opts: *cmp.Or(opts, &TapeOptions{}), outer: c, recording: &recording,
		tracked: make(map[*Handle]bool, usualSteps), steps: make([]step, 0, usualSteps),
	}
	recording.tapes = append(slices.Clip(c.tapes), t)
	return t
}

// Context returns the context whose ops the tape records.
func (t *Tape) Context() *Context { return t.recording }

// Watch makes the tape record what is computed from these handles from now on.
// Variables need no watching.
func (t *Tape) Watch(handles ...*Handle) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.track(handles)
}

func (t *Tape) track(handles []*Handle) {
	for _, h := range handles {
		if t.tracked != nil && carriesGradient(h) {
			t.tracked[h] = true
		}
	}
}

// carriesGradient includes complex values, which may lie between two floats.
func carriesGradient(h *Handle) bool { return h.DType().IsFloat() || h.DType().IsComplex() }

func (t *Tape) record(def *opDef, attrs Attrs, inputs, outputs []*Handle) {
	if def.constant || len(outputs) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if def.watches {
		t.track(inputs[:1])
	}
	if slices.ContainsFunc(inputs, func(h *Handle) bool { return t.tracked[h] }) {
		t.track(outputs)
		handles := slices.Concat(inputs, outputs)
		t.steps = append(t.steps, step{def, attrs, handles[:len(inputs):len(inputs)], handles[len(inputs):]})
	}
}

const opGradient = "Gradient"

// Gradient returns the gradient of the sum of target's elements with respect to
// each source, in the source's dtype and shape and on its device.
func (t *Tape) Gradient(target *Handle, sources ...Source) ([]*Handle, error) {
	return t.Gradients([]*Handle{target}, nil, sources...)
}

// Gradients is Gradient for the sum of several targets, each weighted by its
// output gradient. outputGradients, or any of its elements, may be nil for ones.
func (t *Tape) Gradients(targets, outputGradients []*Handle, sources ...Source) ([]*Handle, error) {
	c := t.outer.unplaced()
	keys := mapped(sources, identityOf)
	if err := checkDifferentiable(c, targets, outputGradients, keys); err != nil {
		return nil, err
	}
	seeds := make([]*Handle, len(targets))
	for i, target := range targets {
		if outputGradients == nil || outputGradients[i] == nil {
			seeds[i] = c.OnesLike(target)
		} else {
			seeds[i] = c.gradientFor(opGradient, target, outputGradients[i])
		}
	}
	if err := c.admit(opGradient, seeds); err != nil {
		return nil, err
	}
	steps, keys, ok := t.use(keys)
	if !ok {
		return nil, c.refuse(opGradient, errors.New("the tape has been used: make it Persistent to use it again"))
	}
	pass := newBackwardPass(c, steps, keys)
	for i, target := range targets {
		pass.add(target, seeds[i])
	}
	if err := pass.run(); err != nil {
		return nil, err
	}
	return t.collect(pass, sources)
}

func checkDifferentiable(c *Context, targets, outputGradients, sources []*Handle) error {
	if outputGradients != nil && len(outputGradients) != len(targets) {
		return c.refuse(opGradient, fmt.Errorf("got %d output gradients for %d targets", len(outputGradients), len(targets)))
	}
	all := slices.Concat(targets, sources)
	if err := c.admit(opGradient, all); err != nil {
		return err
	}
	for _, h := range all {
		if !h.DType().IsFloat() {
			return c.refuse(opGradient, fmt.Errorf("targets and sources must be floats, got %v", h.spec))
		}
	}
	return nil
}

// use returns the steps so far and those of the sources that the tape followed,
// or false if it is spent. For other sources it may have only some of the paths.
func (t *Tape) use(sources []*Handle) (steps []step, followed []*Handle, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	steps, ok = t.steps, t.tracked != nil
	followed = slices.DeleteFunc(sources, func(h *Handle) bool { return !t.tracked[h] })
	if !t.opts.Persistent {
		t.steps, t.tracked = nil, nil
	}
	return steps, followed, ok
}

func (t *Tape) collect(pass *backwardPass, sources []Source) ([]*Handle, error) {
	c, gradients := pass.c, make([]*Handle, len(sources))
	for i, source := range sources {
		g := pass.total(source.identity())
		if g == nil && !t.opts.ZeroUnconnected {
			return nil, c.refuse(opGradient, fmt.Errorf(
				"no gradient reaches source %d: watch it and compute in the tape's context, or set ZeroUnconnected", i))
		}
		if g == nil {
			g = c.ZerosLike(source.current(c))
		}
		gradients[i] = g
	}
	if err := c.admit(opGradient, gradients); err != nil {
		return nil, err
	}
	return gradients, nil
}
