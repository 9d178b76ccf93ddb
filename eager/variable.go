package eager

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tffs/tffs/tensor"
)

// Variable is a value that can be replaced by another of the same dtype and
// shape. Each update is atomic, a failed one changes nothing, and a value that
// has been read is never overwritten.
//
// In an asynchronous context an update can fail after its call has returned.
// Reading the variable then fails with the update's error until [Context.Sync]
// has been called, so that stale weights are not saved or used unawares.
//
// Its Value and Assign methods are what package checkpoint needs to save and
// restore it.
type Variable struct {
	home *Context // plain, and on the variable's device
	// key has the variable's spec and device but no value. It stands for the
	// variable on tapes.
	key  *Handle
	read opDef

	updating sync.Mutex
	value    atomic.Pointer[Handle]
}

var errNilVariable = errors.New("variable is nil, or did not come from NewVariable")

func (v *Variable) valid() bool { return v != nil && v.key != nil }

// NewVariable waits for initial and returns a variable that holds it, on the
// context's device or else on initial's. Variables cannot be made while tracing.
func (c *Context) NewVariable(initial *Handle) (*Variable, error) {
	const op = "VarHandleOp"
	if c.graph != nil {
		return nil, c.refuse(op, errors.New("make variables before tracing"))
	}
	if err := c.admit(op, []*Handle{initial}); err != nil {
		return nil, err
	}
	d := c.place([]*Handle{initial})
	value := only(c.transfer(op, initial, d))
	if err := value.Err(); err != nil {
		return nil, err
	}
	v := &Variable{home: c.rt.plain().on(d), key: &Handle{spec: value.spec, device: d, result: &result{}}}
	v.read = opDef{
		OpDef:   OpDef{Name: opRead, Inputs: 1, Infer: likeFirst, Gradient: passGradient},
		direct:  v.load,
		watches: true,
	}
	v.value.Store(value)
	return v, nil
}

// DType returns the element type.
func (v *Variable) DType() tensor.DType { return v.identity().DType() }

// Shape returns the shape, all of which is known.
func (v *Variable) Shape() tensor.PartialShape { return v.identity().Shape() }

// Device returns the name of the device that holds the variable.
func (v *Variable) Device() string { return v.identity().Device() }

// String describes the variable as [Handle.String] does its current value.
func (v *Variable) String() string {
	if !v.valid() {
		return errNilVariable.Error()
	}
	return "variable " + v.value.Load().String()
}

// Value waits for the updates made so far and returns the value, as
// [Handle.Value] does.
func (v *Variable) Value() (*tensor.Tensor, error) {
	if !v.valid() {
		return nil, &OpError{opRead, errNilVariable}
	}
	return v.home.Read(v).Value()
}

// Assign sets the variable to a copy of t, and waits for the outcome.
func (v *Variable) Assign(t *tensor.Tensor) error {
	if !v.valid() {
		return &OpError{opAssign, errNilVariable}
	}
	return v.assignNow(v.home.Const(t))
}

// assignNow is for callers that have no context to Sync.
func (v *Variable) assignNow(value *Handle) error {
	if err := value.Err(); err != nil {
		return err
	}
	return v.home.Assign(v, value)
}

const (
	opRead   = "ReadVariableOp"
	opAssign = "AssignVariableOp"
)

// Read returns v's current value, on v's device. Tapes watch every variable
// that is read through their context.
func (c *Context) Read(v *Variable) *Handle {
	if !v.valid() {
		return failed(c.refuse(opRead, errNilVariable))
	}
	return only(c.apply(&v.read, nil, []*Handle{v.key}))
}

// load is the work of Read. If an update is still queued, so is the check that it
// succeeded.
func (v *Variable) load(c *Context, call call) ([]*Handle, error) {
	value := v.value.Load()
	if !c.rt.opts.Async || value.Ready() && v.missedUpdate() == nil {
		return []*Handle{value.alias()}, nil
	}
	return c.launch(opRead, value.device, []*Handle{value}, call.outputs, func(buffers []Buffer) ([]Buffer, error) {
		return buffers, v.missedUpdate()
	})
}

func (v *Variable) missedUpdate() error {
	if err, ok := v.home.rt.missedUpdates.Load(v); ok {
		return fmt.Errorf("an update failed (call Sync to go on without it): %w", err.(error))
	}
	return nil
}

// Assign replaces v's value. In an asynchronous context it may fail later: see [Variable].
func (c *Context) Assign(v *Variable, value *Handle) error {
	return c.update(opAssign, v, value, func(_ *Context, _, value *Handle) *Handle { return value })
}

// AssignAdd adds delta, which must have v's shape, to v. See [Context.Assign].
func (c *Context) AssignAdd(v *Variable, delta *Handle) error {
	return c.update("AssignAddVariableOp", v, delta, (*Context).Add)
}

// AssignSub subtracts delta, which must have v's shape, from v. See [Context.Assign].
func (c *Context) AssignSub(v *Variable, delta *Handle) error {
	return c.update("AssignSubVariableOp", v, delta, (*Context).Sub)
}

type combiner func(c *Context, old, operand *Handle) *Handle

func (c *Context) update(op string, v *Variable, operand *Handle, combine combiner) error {
	if !v.valid() {
		return c.refuse(op, errNilVariable)
	}
	infer := func(inputs []Spec, _ Attrs) ([]Spec, error) {
		if _, err := inputs[0].merge(inputs[1]); err != nil {
			return nil, fmt.Errorf("value does not fit the variable: %w", err)
		}
		if op == opAssign {
			return nil, nil
		}
		return nil, numbers.check(inputs[0].DType)
	}
	_, err := c.apply(&opDef{
		OpDef: OpDef{Name: op, Inputs: 2, Infer: infer},
		direct: func(c *Context, call call) ([]*Handle, error) {
			placed, err := c.gather(op, v.key.device, call.inputs)
			if err != nil {
				return nil, err
			}
			return nil, v.replace(v.home.WithContext(c.ctx), placed[1], combine)
		},
		stateful: true,
	}, nil, []*Handle{v.key, operand})
	return err
}

func (v *Variable) replace(c *Context, operand *Handle, combine combiner) error {
	v.updating.Lock()
	defer v.updating.Unlock()
	old := v.value.Load()
	next := combine(c, old, operand)
	switch {
	case next.device == nil:
		return next.Err()
	case next.Ready() && next.Err() == nil:
		v.value.Store(next)
	default:
		v.value.Store(v.orElse(next, old))
	}
	return nil
}

// orElse returns a handle to next's value or, if next fails, to old's.
func (v *Variable) orElse(next, old *Handle) *Handle {
	chosen := &result{done: make(chan struct{})}
	next.device.queue.add(func() {
		defer close(chosen.done)
		var err error
		if chosen.buffer, err = next.result.wait(); err != nil {
			v.home.rt.failures.note(err)
			v.home.rt.missedUpdates.LoadOrStore(v, err)
			chosen.buffer, chosen.err = old.result.wait()
		}
	})
	return &Handle{spec: next.spec, device: next.device, result: chosen}
}
