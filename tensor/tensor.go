package tensor

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"
)

// maxBytes is more than any machine holds, and less than makes the runtime
// panic when asked for it.
const maxBytes = min(1<<44, math.MaxInt)

var errNil = errors.New("tensor is nil or was not made by a constructor")

// Tensor is an n-dimensional array in row-major order. The zero value is not
// usable: make one with [New], [Of], [Scalar] or [FromBytes].
type Tensor struct {
	dtype DType
	count int
	// data points at count strings, Opaque values or aligned numbers.
	data  unsafe.Pointer
	shape Shape
	// dims backs shape up to rank 4, which makes a tensor one allocation.
	dims [4]int64
}

func wrap(dtype DType, shape Shape, count int, data unsafe.Pointer) *Tensor {
	t := &Tensor{dtype: dtype, count: count, data: data}
	t.shape = slices.Clip(append(t.dims[:0], shape...))
	return t
}

func address[T any](values []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(values)) }

// elements views t's memory as T, which must be how its dtype is stored.
func elements[T any](t *Tensor) []T { return unsafe.Slice((*T)(t.data), t.count) }

// New returns a tensor of zeros, or of empty strings or variants. It refuses
// more than 16 TiB. Below that, as with make, asking for more memory than the
// machine has ends the program, so check a shape that comes from outside.
func New(dtype DType, shape Shape) (*Tensor, error) {
	n, err := shape.NumElements()
	if err != nil {
		return nil, err
	}
	width := dtype.Size()
	if dtype == String || dtype == Variant {
		width = int(unsafe.Sizeof(Opaque{}))
	}
	if width == 0 {
		return nil, fmt.Errorf("a tensor cannot hold %v elements", dtype)
	}
	if n > maxBytes/int64(width) {
		return nil, fmt.Errorf("%v%s is too large to hold in memory", dtype, shape.String())
	}
	return wrap(dtype, shape, int(n), allocate(dtype, int(n))), nil
}

func allocate(dtype DType, count int) unsafe.Pointer {
	switch dtype {
	case String:
		return address(make([]string, count))
	case Variant:
		return address(make([]Opaque, count))
	}
	return address(make([]uint64, (count*dtype.Size()+7)/8))
}

// FromBytes returns a numeric tensor whose little-endian elements are data.
// It takes constant time and shares data with the caller, unless data is not
// aligned for the dtype: then the tensor gets an aligned copy, and later writes
// to data do not show in it. To fill a tensor in place, use [New] and
// [Tensor.Bytes].
func FromBytes(dtype DType, shape Shape, data []byte) (*Tensor, error) {
	size, err := shape.NumBytes(dtype)
	if err != nil {
		return nil, err
	}
	if size != int64(len(data)) {
		return nil, fmt.Errorf("%v%s takes %d bytes, got %d", dtype, shape.String(), size, len(data))
	}
	t := wrap(dtype, shape, len(data)/dtype.Size(), address(data))
	if size == 0 || uintptr(t.data)%uintptr(dtype.alignment()) != 0 {
		t.data = allocate(dtype, t.count)
		copy(t.Bytes(), data)
	}
	return t, nil
}

// DType returns the type of the elements.
func (t *Tensor) DType() DType { return t.dtype }

// Shape returns the dimensions, which the caller must not change.
func (t *Tensor) Shape() Shape { return t.shape }

// Len returns the number of elements.
func (t *Tensor) Len() int { return t.count }

// Bytes returns the memory of a numeric tensor, little-endian and not copied.
// It returns nil for strings and variants.
func (t *Tensor) Bytes() []byte {
	if !t.dtype.IsNumeric() {
		return nil
	}
	return unsafe.Slice((*byte)(t.data), t.count*t.dtype.Size())
}

// Reshape returns a tensor that shares t's elements under another shape.
func (t *Tensor) Reshape(shape Shape) (*Tensor, error) {
	if !t.usable() {
		return nil, errNil
	}
	n, err := shape.NumElements()
	if err != nil {
		return nil, err
	}
	if n != int64(t.count) {
		return nil, fmt.Errorf("cannot reshape %v (%d elements) to %s (%d)", t.shape, t.count, shape.String(), n)
	}
	return wrap(t.dtype, shape, t.count, t.data), nil
}

// Clone returns a tensor with the same value that shares no memory with t.
func (t *Tensor) Clone() *Tensor {
	c := wrap(t.dtype, t.shape, t.count, allocate(t.dtype, t.count))
	copyRun(c, 0, t, 0, t.count)
	return c
}

// Equal reports whether two tensors have the same dtype, shape and bits. So a
// NaN equals itself, and 0 differs from -0.
func (t *Tensor) Equal(other *Tensor) bool {
	if t == nil || other == nil {
		return t == other
	}
	if t.dtype != other.dtype || !t.shape.Equal(other.shape) {
		return false
	}
	switch t.dtype {
	case String:
		return slices.Equal(elements[string](t), elements[string](other))
	case Variant:
		return slices.EqualFunc(elements[Opaque](t), elements[Opaque](other), slices.Equal)
	}
	return bytes.Equal(t.Bytes(), other.Bytes())
}

func (t *Tensor) usable() bool { return t != nil && t.dtype != 0 }
