package kernel

import (
	"fmt"

	"github.com/tffs/tffs/eager/internal/shapes"
	"github.com/tffs/tffs/tensor"
)

// A mover copies n elements of any dtype to position to, taking them step apart
// from position from.
type mover func(to, from, step, n int)

func newMover(dst, src *tensor.Tensor) mover {
	switch dst.DType().Size() {
	case 1:
		return move(values[uint8](dst), values[uint8](src))
	case 2:
		return move(values[uint16](dst), values[uint16](src))
	case 4:
		return move(values[uint32](dst), values[uint32](src))
	case 8:
		return move(values[complex64](dst), values[complex64](src)) // the least aligned of its width
	case 16:
		return move(values[complex128](dst), values[complex128](src))
	}
	if dst.DType() == tensor.String {
		return moveData[string](dst, src)
	}
	return moveData[tensor.Opaque](dst, src)
}

func moveData[T tensor.Element](dst, src *tensor.Tensor) mover {
	to, _ := tensor.Data[T](dst) // newMover chose T by the dtype
	from, _ := tensor.Data[T](src)
	return move(to, from)
}

func move[T any](dst, src []T) mover {
	return func(to, from, step, n int) {
		out := dst[to : to+n]
		if step == 1 {
			copy(out, src[from:])
			return
		}
		for i := range out {
			out[i] = src[from+i*step]
		}
	}
}

// Broadcast stretches x, taken to have the given shape, to out's shape.
func Broadcast(out, x *tensor.Tensor, shape tensor.Shape) {
	move := newMover(out, x)
	broadcast(func(r run) { move(r.at, r.start[0], r.step[0], r.n) }, out.Shape(), shape)
}

// Fill sets every element of a numeric tensor to value.
func Fill(out *tensor.Tensor, value float64) error {
	scalar, err := tensor.Scalar(value).Convert(out.DType())
	if err == nil {
		Broadcast(out, scalar, nil)
	}
	return err
}

// Select takes x where the condition holds and y elsewhere, with broadcasting.
func Select(out, condition, x, y *tensor.Tensor) {
	flags, moveX, moveY := condition.Bytes(), newMover(out, x), newMover(out, y)
	broadcast(func(r run) {
		for i := range r.n {
			if flags[r.start[0]+i*r.step[0]] != 0 {
				moveX(r.at+i, r.start[1]+i*r.step[1], 0, 1)
			} else {
				moveY(r.at+i, r.start[2]+i*r.step[2], 0, 1)
			}
		}
	}, out.Shape(), condition.Shape(), x.Shape(), y.Shape())
}

// Transpose makes dimension perm[i] of x dimension i of out.
func Transpose(out, x *tensor.Tensor, perm []int64) {
	var w walk
	for i := len(perm) - 1; i >= 0; i-- {
		_, length, stride := around(x.Shape(), shapes.Wrap(perm[i], len(perm)))
		w = w.outward(length, offsets{stride})
	}
	move := newMover(out, x)
	w.each(func(r run) { move(r.at, r.start[0], r.step[0], r.n) })
}

// Box returns the slice that has the given first corner and shape.
func Box(begin []int64, shape tensor.Shape) tensor.Slice {
	box := make(tensor.Slice, len(shape))
	for i := range box {
		box[i] = tensor.Extent{Start: begin[i], Length: shape[i]}
	}
	return box
}

// Concat lays parts side by side along axis.
func Concat(out *tensor.Tensor, parts []*tensor.Tensor, axis int) error {
	return eachPart(parts, axis, func(part *tensor.Tensor, box tensor.Slice) error {
		return tensor.Copy(out, box, part, nil)
	})
}

// Split is the reverse of Concat: it fills parts from x.
func Split(parts []*tensor.Tensor, x *tensor.Tensor, axis int) error {
	return eachPart(parts, axis, func(part *tensor.Tensor, box tensor.Slice) error {
		return tensor.Copy(part, nil, x, box)
	})
}

func eachPart(parts []*tensor.Tensor, axis int, visit func(*tensor.Tensor, tensor.Slice) error) error {
	begin := make([]int64, len(parts[0].Shape()))
	for _, part := range parts {
		if err := visit(part, Box(begin, part.Shape())); err != nil {
			return err
		}
		begin[axis] += part.Shape()[axis]
	}
	return nil
}

// Gather picks the positions along axis that indices lists. out may be empty.
func Gather(out, params, indices *tensor.Tensor, axis int) error {
	move := newMover(out, params)
	return eachGathered(params.Shape(), indices, axis, func(gathered, source, n int) {
		move(gathered, source, 1, n)
	})
}

// ScatterAdd is the gradient of Gather: it adds each part of updates to the
// place in out that it was gathered from. It takes only floats.
func ScatterAdd(out, updates, indices *tensor.Tensor, axis int) error {
	return byFloat(out, scatterAdd[float32], scatterAdd[float64])(out, updates, indices, axis)
}

func scatterAdd[T float](out, updates, indices *tensor.Tensor, axis int) error {
	outs, deltas := values[T](out), values[T](updates)
	return eachGathered(out.Shape(), indices, axis, func(gathered, source, n int) {
		for i, delta := range deltas[gathered : gathered+n] {
			outs[source+i] += delta
		}
	})
}

func eachGathered(shape tensor.Shape, indices *tensor.Tensor, axis int, visit func(gathered, source, n int)) error {
	picks, err := checkedIndices(indices, shape[axis], "index")
	if err != nil || len(picks) == 0 || product(shape) == 0 {
		return err
	}
	outer, length, inner := around(shape, axis)
	for block := range outer {
		for i, pick := range picks {
			visit((block*len(picks)+i)*inner, (block*length+int(pick))*inner, inner)
		}
	}
	return nil
}

func checkedIndices(t *tensor.Tensor, limit int64, noun string) ([]int64, error) {
	wide, err := t.Convert(tensor.Int64)
	if err != nil {
		return nil, err
	}
	indices := values[int64](wide)
	for at, index := range indices {
		if index < 0 || index >= limit {
			return nil, fmt.Errorf("%s %d, at position %d, is not in [0, %d)", noun, index, at, limit)
		}
	}
	return indices, nil
}
