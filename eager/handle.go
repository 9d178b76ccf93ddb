package eager

import (
	"context"
	"errors"
	"fmt"

	"github.com/tffs/tffs/tensor"
)

// Spec describes a value without holding it.
type Spec struct {
	DType tensor.DType
	Shape tensor.PartialShape
}

func specOf(b Buffer) Spec { return Spec{b.DType(), tensor.Partial(b.Shape()...)} }

// String returns a form such as "float32[?,3]".
func (s Spec) String() string { return s.DType.String() + s.Shape.String() }

// open reports whether anything about the shape is unknown.
func (s Spec) open() bool {
	_, known := s.Shape.Shape()
	return !known
}

// bytes returns the memory that a value needs, or 0 if its shape is open.
func (s Spec) bytes() (int64, error) {
	shape, known := s.Shape.Shape()
	if !known {
		return 0, nil
	}
	if !s.DType.IsNumeric() {
		return shape.NumBytes(tensor.Complex128) // as wide as a string's header
	}
	return shape.NumBytes(s.DType)
}

// merge combines two accounts of one value, and fails if they disagree.
func (s Spec) merge(got Spec) (Spec, error) {
	shape, err := s.Shape.Merge(got.Shape)
	if err != nil || s.DType != got.DType {
		return Spec{}, fmt.Errorf("got %v, want %v", got, s)
	}
	return Spec{s.DType, shape}, nil
}

// OpError is the failure of an op. Whatever depends on a failed op fails with
// the same error, so Op names the origin.
type OpError struct {
	Op  string
	Err error
}

func (e *OpError) Error() string { return "eager: " + e.Op + ": " + e.Err.Error() }

// Unwrap returns the cause.
func (e *OpError) Unwrap() error { return e.Err }

var (
	errNilHandle = errors.New("handle is nil, or did not come from an op")
	errSymbolic  = errors.New("a handle made while tracing has no value outside its trace")
)

// Handle is the result of an op: a value on a device, the promise of one, or an
// error. While a function is being traced, it stands for a value to come.
type Handle struct {
	spec   Spec
	device *device // nil if the op was refused or is being traced
	result *result // nil if the op is being traced
	graph  *graph  // set if the op is being traced
}

// result is the outcome of an op for one of its outputs. Handles may share it.
type result struct {
	done   chan struct{} // nil if the outcome was known from the start
	buffer Buffer
	err    error
}

func (r *result) wait() (Buffer, error) {
	if r.done != nil {
		<-r.done
	}
	return r.buffer, r.err
}

func failed(err error) *Handle { return &Handle{result: &result{err: err}} }

// alias returns a handle to the same value that tapes see as another.
func (h *Handle) alias() *Handle {
	twin := *h
	return &twin
}

func (h *Handle) valid() bool { return h != nil && (h.result != nil || h.graph != nil) }

// DType returns the element type, without waiting. It is zero if the op was refused.
func (h *Handle) DType() tensor.DType { return h.described().DType }

// Shape returns the shape, without waiting. All of it is known unless the op was
// refused or is being traced.
func (h *Handle) Shape() tensor.PartialShape { return h.described().Shape }

func (h *Handle) described() Spec {
	if h == nil {
		return Spec{}
	}
	return h.spec
}

// Device returns the name of the device that holds the value. It is empty if the
// op was refused or is being traced.
func (h *Handle) Device() string {
	if h == nil || h.device == nil {
		return ""
	}
	return h.device.name
}

// Ready reports whether the op has finished, well or badly, so that Err would
// not wait.
func (h *Handle) Ready() bool {
	if h == nil || h.result == nil || h.result.done == nil {
		return true
	}
	select {
	case <-h.result.done:
		return true
	default:
		return false
	}
}

// Err waits for the op and returns its failure, an [*OpError], or nil.
func (h *Handle) Err() error {
	if !h.valid() {
		return &OpError{"Value", errNilHandle}
	}
	if h.graph != nil {
		return nil
	}
	_, err := h.result.wait()
	return err
}

// Value waits for the op and returns its result. The tensor is the runtime's own
// memory: clone it before writing to it.
func (h *Handle) Value() (*tensor.Tensor, error) {
	if err := h.Err(); err != nil {
		return nil, err
	}
	if h.graph != nil {
		return nil, &OpError{"Value", errSymbolic}
	}
	t, err := h.device.download(context.Background(), h.result.buffer)
	if err != nil {
		return nil, &OpError{"Value", err}
	}
	return t, nil
}

// String describes the handle for debugging, with a summary of a value that is
// in this process. It never waits.
func (h *Handle) String() string {
	switch {
	case !h.Ready():
		return fmt.Sprintf("%v on %s (pending)", h.spec, h.Device())
	case h.Err() != nil:
		return fmt.Sprintf("failed: %v", h.Err())
	case h.graph != nil:
		return fmt.Sprintf("%v (traced)", h.spec)
	}
	return fmt.Sprintf("%v on %s %s", h.spec, h.Device(), summarize(h.result.buffer))
}

func summarize(b Buffer) string {
	switch b := b.(type) {
	case *tensor.Tensor:
		return b.Summary(nil)
	case fmt.Stringer:
		return b.String()
	}
	return "(ready)"
}

// Const returns a handle to a copy of t, on the context's device.
func (c *Context) Const(t *tensor.Tensor) *Handle {
	if holdsValue(t) {
		t = t.Clone()
	}
	return c.Share(t)
}

// Share is Const without the copy, for large weights. The caller must not change
// t afterwards.
func (c *Context) Share(t *tensor.Tensor) *Handle {
	if !holdsValue(t) {
		return failed(c.refuse("Const", errNoTensor))
	}
	def := &opDef{OpDef: OpDef{Name: "Const", Infer: yields(specOf(t))}}
	def.direct = func(c *Context, call call) ([]*Handle, error) {
		d := c.place(nil)
		return c.launch(def.Name, d, nil, call.outputs, func([]Buffer) ([]Buffer, error) {
			b, err := d.Upload(c.ctx, t)
			return []Buffer{b}, err
		})
	}
	return only(c.apply(def, nil, nil))
}

var errNoTensor = errors.New("tensor is nil or was not made by a constructor")

func holdsValue(t *tensor.Tensor) bool { return t != nil && t.DType().Valid() }

// Scalar returns a constant of rank 0: value, converted to a numeric dtype.
func (c *Context) Scalar(dtype tensor.DType, value float64) *Handle {
	t, err := tensor.Scalar(value).Convert(dtype)
	if err != nil {
		return failed(c.refuse("Const", err))
	}
	return c.Share(t)
}
