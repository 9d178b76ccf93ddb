// Package numeric summarises and compares the values of tensors that arrive in
// chunks, in constant memory.
package numeric

import (
	"math/cmplx"

	"github.com/tffs/tffs/tensor"
)

// blockLen elements, widened, stay in the CPU's cache between passes.
const blockLen = 8192

// eachBlock calls f with the bounds of each block of n elements.
func eachBlock(n int, f func(from, to int) error) error {
	for from := 0; from < n; from += blockLen {
		if err := f(from, min(from+blockLen, n)); err != nil {
			return err
		}
	}
	return nil
}

// A widener shows a block of any numeric tensor as one wide type. Its result
// lasts until its next use.
type widener[T float64 | complex128 | int64] struct{ buf []T }

func (w *widener[T]) block(t *tensor.Tensor, from, to int) ([]T, error) {
	if len(w.buf) < to-from {
		w.buf = make([]T, to-from)
	}
	wide := w.buf[:to-from]
	src, err := tensor.FromBytes(t.DType(), tensor.Shape{int64(len(wide))}, blockBytes(t, from, to))
	if err != nil {
		return nil, err
	}
	return wide, tensor.ConvertInto(tensor.Vector(wide...), src)
}

func blockBytes(t *tensor.Tensor, from, to int) []byte {
	size := t.DType().Size()
	return t.Bytes()[from*size : to*size]
}

// reals widens to float64, taking the magnitude of a complex number.
type reals struct {
	real    widener[float64]
	complex widener[complex128]
}

func (r *reals) block(t *tensor.Tensor, from, to int) ([]float64, error) {
	values, err := r.real.block(t, from, to)
	if err != nil || !t.DType().IsComplex() {
		return values, err
	}
	whole, err := r.complex.block(t, from, to)
	for i, c := range whole {
		values[i] = cmplx.Abs(c)
	}
	return values, err
}
