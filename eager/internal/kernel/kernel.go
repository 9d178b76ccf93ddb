// Package kernel holds the arithmetic of the built-in ops.
//
// Kernels trust their caller to have checked dtypes and shapes, and report only
// what depends on values, such as an index out of range. Each one fills out, a
// zeroed tensor of the result's dtype and shape that has at least one element,
// and leaves its operands unchanged.
package kernel

import (
	"unsafe"

	"github.com/tffs/tffs/tensor"
)

type float interface{ float32 | float64 }

type integer interface{ int32 | int64 }

type number interface{ float | integer }

// values views the memory of a numeric tensor as elements of the same width.
func values[T any](t *tensor.Tensor) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(t.Bytes()))), t.Len())
}

// byDType picks one of the four instances of a generic kernel.
func byDType[F any](t *tensor.Tensor, f32, f64, i32, i64 F) F {
	switch t.DType() {
	case tensor.Int32:
		return i32
	case tensor.Int64:
		return i64
	}
	return byFloat(t, f32, f64)
}

func byFloat[F any](t *tensor.Tensor, f32, f64 F) F {
	if t.DType() == tensor.Float32 {
		return f32
	}
	return f64
}

// around returns the element counts before, along and after one dimension.
func around(shape tensor.Shape, axis int) (outer, length, inner int) {
	return product(shape[:axis]), int(shape[axis]), product(shape[axis+1:])
}

func product(shape tensor.Shape) int {
	n := 1
	for _, dim := range shape {
		n *= int(dim)
	}
	return n
}
