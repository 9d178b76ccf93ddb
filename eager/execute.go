package eager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tffs/tffs/tensor"
)

// Execute runs the op or function registered under name. attrs may be nil.
//
// A wrong name, dtype, shape, attribute or device is reported at once. A failure
// that depends on values is too, in a synchronous context; in an asynchronous
// one the handles carry it.
func (c *Context) Execute(name string, attrs Attrs, inputs ...*Handle) ([]*Handle, error) {
	def := c.rt.op(name)
	if def == nil {
		return nil, c.refuse(name, errors.New("no such op or function"))
	}
	attrs, err := def.bind(attrs)
	if err != nil {
		return nil, c.refuse(name, err)
	}
	if def.function != nil {
		return c.Call(def.function, inputs...)
	}
	return c.apply(def, attrs, inputs)
}

// Op is Execute for an op with one result. The handle carries any error.
func (c *Context) Op(name string, attrs Attrs, inputs ...*Handle) *Handle {
	outputs, err := c.Execute(name, attrs, inputs...)
	if err == nil && len(outputs) != 1 {
		err = c.refuse(name, fmt.Errorf("the op has %d results: use Execute", len(outputs)))
	}
	return only(outputs, err)
}

func only(outputs []*Handle, err error) *Handle {
	if err != nil {
		return failed(err)
	}
	return outputs[0]
}

// refuse names the op in err. A trace in which anything was refused fails.
func (c *Context) refuse(op string, err error) error { return c.fail(&OpError{op, err}) }

func (c *Context) fail(err error) error {
	if c.graph != nil {
		c.graph.failure.note(err)
	}
	return err
}

// apply is the path of every op: check it, then run or trace it, then record it.
func (c *Context) apply(def *opDef, attrs Attrs, inputs []*Handle) ([]*Handle, error) {
	if err := c.admit(def.Name, inputs); err != nil {
		return nil, err
	}
	specs, err := def.infer(inputs, attrs)
	if err != nil {
		return nil, c.refuse(def.Name, err)
	}
	var outputs []*Handle
	switch {
	case c.graph != nil:
		outputs, err = c.graph.add(c, def, attrs, inputs, specs)
	case def.composite:
		return def.direct(c, call{attrs, inputs, specs})
	case def.direct != nil:
		outputs, err = def.direct(c, call{attrs, inputs, specs})
	default:
		outputs, err = c.runKernel(def, attrs, inputs, specs)
	}
	if err != nil {
		return nil, err
	}
	for _, tape := range c.tapes {
		tape.record(def, attrs, inputs, outputs)
	}
	return outputs, nil
}

// admit checks that the context works and that the handles can be used in it.
// It leaves the failure of queued work to be found by the work that follows.
func (c *Context) admit(op string, handles []*Handle) error {
	if err := cmp.Or(c.err, context.Cause(c.ctx)); err != nil {
		return c.refuse(op, err)
	}
	for i, h := range handles {
		var err error
		switch {
		case !h.valid():
			err = errNilHandle
		case h.graph != nil:
			if h.graph != c.graph {
				err = errSymbolic
			}
		case h.device == nil:
			return c.fail(h.result.err)
		case h.device.rt != c.rt:
			err = errors.New("it belongs to an unrelated context")
		}
		if err != nil {
			return c.refuse(op, fmt.Errorf("input %d: %w", i, err))
		}
	}
	return nil
}

func (def *opDef) infer(inputs []*Handle, attrs Attrs) ([]Spec, error) {
	switch n := len(inputs); {
	case def.InputList && n < def.Inputs:
		return nil, fmt.Errorf("got %d inputs, want at least %d", n, def.Inputs)
	case !def.InputList && n != def.Inputs:
		return nil, fmt.Errorf("got %d inputs, want %d", n, def.Inputs)
	}
	specs := make([]Spec, len(inputs))
	for i, h := range inputs {
		specs[i] = h.spec
	}
	return def.Infer(specs, attrs)
}

func (c *Context) runKernel(def *opDef, attrs Attrs, inputs []*Handle, specs []Spec) ([]*Handle, error) {
	if err := c.checkSizes(inputs, specs); err != nil {
		return nil, c.refuse(def.Name, err)
	}
	d := c.place(inputs)
	inputs, err := c.gather(def.Name, d, inputs)
	if err != nil {
		return nil, err
	}
	op := &Op{Name: def.Name, Attrs: attrs, Outputs: specs, kernel: def.Kernel}
	if !d.isCPU() {
		op.inputs = mapped(inputs, (*Handle).described)
	}
	return c.launch(def.Name, d, inputs, specs, func(buffers []Buffer) ([]Buffer, error) {
		return d.Execute(c.ctx, op, buffers)
	})
}

func (c *Context) checkSizes(inputs []*Handle, outputs []Spec) error {
	for _, spec := range outputs {
		size, err := spec.bytes()
		if err != nil {
			return err
		}
		asLarge := func(h *Handle) bool {
			inputSize, _ := h.spec.bytes() // It exists, so its size does not overflow.
			return inputSize >= size
		}
		if limit := c.rt.opts.MaxResultBytes; size > limit && !slices.ContainsFunc(inputs, asLarge) {
			return fmt.Errorf("result %v would take %d bytes, more than MaxResultBytes (%d)", spec, size, limit)
		}
	}
	return nil
}

// work computes results from the buffers of an op's inputs.
type work func(inputs []Buffer) ([]Buffer, error)

// launch does the work now or queues it, and returns handles on d to its results.
func (c *Context) launch(op string, d *device, inputs []*Handle, specs []Spec, do work) ([]*Handle, error) {
	outputs := make([]*Handle, len(specs))
	for i, spec := range specs {
		both := &struct { // one allocation
			handle Handle
			result result
		}{}
		both.handle = Handle{spec: spec, device: d, result: &both.result}
		outputs[i] = &both.handle
	}
	if c.rt.opts.Async && !slices.ContainsFunc(specs, Spec.open) {
		c.enqueue(op, d, slices.Clone(inputs), slices.Clone(outputs), specs, do)
		return outputs, nil
	}
	if c.rt.opts.Async {
		d.queue.wait()
	}
	buffers, err := c.perform(op, inputs, specs, do)
	if err != nil {
		return nil, err
	}
	for i, h := range outputs {
		h.result.buffer = buffers[i]
		if h.spec.open() {
			h.spec = specOf(buffers[i])
		}
	}
	return outputs, nil
}

func (c *Context) enqueue(op string, d *device, inputs, outputs []*Handle, specs []Spec, do work) {
	done := make(chan struct{})
	for _, h := range outputs {
		h.result.done = done
	}
	d.queue.add(func() {
		defer close(done)
		buffers, err := c.perform(op, inputs, specs, do)
		for i, h := range outputs {
			if h.result.err = err; err == nil {
				h.result.buffer = buffers[i]
			}
		}
		if err != nil {
			c.rt.failures.note(err)
		}
	})
}

// perform waits for the inputs and does the work.
func (c *Context) perform(op string, inputs []*Handle, specs []Spec, do work) ([]Buffer, error) {
	buffers := make([]Buffer, len(inputs))
	for i, h := range inputs {
		var err error
		if buffers[i], err = h.result.wait(); err != nil {
			return nil, err
		}
	}
	if err := context.Cause(c.ctx); err != nil {
		return nil, &OpError{op, err}
	}
	results, err := do.checked(buffers, specs)
	if err != nil {
		return nil, &OpError{op, err}
	}
	return results, nil
}

// catchPanic is deferred around a user's code, which may run on a goroutine where
// the user could not recover.
func catchPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v", cause)
	}
}

// checked does the work and compares its results with specs.
func (do work) checked(inputs []Buffer, specs []Spec) (results []Buffer, err error) {
	defer catchPanic(&err)
	if results, err = do(inputs); err != nil {
		return nil, err
	}
	return results, checkBuffers("result", results, specs)
}

func checkBuffers(noun string, buffers []Buffer, specs []Spec) error {
	if len(buffers) != len(specs) {
		return fmt.Errorf("got %d %ss, want %d", len(buffers), noun, len(specs))
	}
	for i, b := range buffers {
		if t, local := b.(*tensor.Tensor); b == nil || local && t == nil {
			return fmt.Errorf("%s %d is nil", noun, i)
		}
		if b.DType() != specs[i].DType || !specs[i].Shape.Matches(b.Shape()) {
			return fmt.Errorf("%s %d is %v, want %v", noun, i, specOf(b), specs[i])
		}
	}
	return nil
}
