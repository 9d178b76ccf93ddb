package tensor

import "fmt"

// F16 is the bit pattern of a float16 element.
type F16 uint16

// Float32 returns the value exactly.
func (h F16) Float32() float32 { return widenFloat16(uint16(h)) }

// BF16 is the bit pattern of a bfloat16 element.
type BF16 uint16

// Float32 returns the value exactly.
func (b BF16) Float32() float32 { return widenBFloat16(uint16(b)) }

// Opaque is an element of a [Variant] tensor: a serialized
// VariantTensorDataProto, which is carried and never interpreted.
type Opaque []byte

// Element is the set of Go types that a tensor can be made of or viewed as.
type Element interface {
	float32 | float64 | F16 | BF16 | complex64 | complex128 |
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 |
		bool | string | Opaque
}

// DTypeOf returns the dtype whose elements are T.
func DTypeOf[T Element]() DType {
	switch any((*T)(nil)).(type) {
	case *float32:
		return Float32
	case *float64:
		return Float64
	case *F16:
		return Float16
	case *BF16:
		return BFloat16
	case *complex64:
		return Complex64
	case *complex128:
		return Complex128
	case *int8:
		return Int8
	case *int16:
		return Int16
	case *int32:
		return Int32
	case *int64:
		return Int64
	case *uint8:
		return Uint8
	case *uint16:
		return Uint16
	case *uint32:
		return Uint32
	case *uint64:
		return Uint64
	case *bool:
		return Bool
	case *string:
		return String
	}
	return Variant
}

// Of returns a tensor that shares values, in row-major order, with the caller.
func Of[T Element](shape Shape, values []T) (*Tensor, error) {
	n, err := shape.NumElements()
	if err != nil {
		return nil, err
	}
	if n != int64(len(values)) {
		return nil, fmt.Errorf("shape %s has %d elements, got %d", shape.String(), n, len(values))
	}
	return wrap(DTypeOf[T](), shape, len(values), address(values)), nil
}

// Scalar returns a tensor of rank 0.
func Scalar[T Element](value T) *Tensor {
	return wrap(DTypeOf[T](), nil, 1, address([]T{value}))
}

// Vector returns a tensor of rank 1 that shares values with the caller.
func Vector[T Element](values ...T) *Tensor {
	return wrap(DTypeOf[T](), Shape{int64(len(values))}, len(values), address(values))
}

// Data returns t's elements in row-major order without copying them: a write
// to the result changes the tensor. T must match the dtype; a quantized tensor
// is viewed as the plain integers of its width. For the 8-bit floats and 4-bit
// integers, use [Tensor.Convert] or [Tensor.Bytes].
func Data[T Element](t *Tensor) ([]T, error) {
	if !t.usable() {
		return nil, errNil
	}
	if want := DTypeOf[T](); t.dtype != want && t.dtype.plain() != want {
		return nil, fmt.Errorf("cannot view a %v tensor as %v", t.dtype, want)
	}
	return elements[T](t), nil
}
