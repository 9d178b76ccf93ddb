// Package shapes holds the rules that give an op's result shape, or say why its
// operands do not fit. Ranks are known here, but any dimension may be
// [tensor.Unknown]: the same rules serve eager execution and tracing.
// No function changes its arguments.
package shapes

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tffs/tffs/tensor"
)

const unknown = tensor.Unknown

func show(dims []int64) tensor.PartialShape { return tensor.Partial(dims...) }

// merge combines two accounts of one dimension.
func merge(a, b int64) (dim int64, ok bool) {
	return max(a, b), a == b || a == unknown || b == unknown
}

// Axis resolves an axis, which counts from the end if it is negative.
func Axis(axis int64, rank int) (int, error) {
	if axis < -int64(rank) || axis >= int64(rank) {
		return 0, fmt.Errorf("axis %d is out of range for rank %d", axis, rank)
	}
	return Wrap(axis, rank), nil
}

// Wrap resolves an axis that is known to be in range.
func Wrap(axis int64, rank int) int {
	if axis < 0 {
		return int(axis) + rank
	}
	return int(axis)
}

// Axes marks the dimensions that axes name, each of which may be named once.
func Axes(axes []int64, rank int) ([]bool, error) {
	marked := make([]bool, rank)
	for _, axis := range axes {
		i, err := Axis(axis, rank)
		if err != nil {
			return nil, err
		}
		if marked[i] {
			return nil, fmt.Errorf("axes %v name dimension %d twice", axes, i)
		}
		marked[i] = true
	}
	return marked, nil
}

// Same returns the shape that all the operands must have.
func Same(operands ...[]int64) ([]int64, error) {
	shape := show(operands[0])
	for _, dims := range operands[1:] {
		var err error
		if shape, err = shape.Merge(show(dims)); err != nil {
			return nil, err
		}
	}
	return shape.Dims(), nil
}

// Broadcast applies NumPy's rule: shapes align at their ends, and 1 stretches.
func Broadcast(operands ...[]int64) ([]int64, error) {
	out := operands[0]
	for _, dims := range operands[1:] {
		long, short := out, dims
		if len(long) < len(short) {
			long, short = short, long
		}
		if slices.Equal(long[len(long)-len(short):], short) {
			out = long
			continue
		}
		next := slices.Clone(long)
		tail := next[len(long)-len(short):]
		for i, dim := range short {
			merged, ok := merge(tail[i], dim)
			switch {
			case dim == 1:
			case tail[i] == 1:
				tail[i] = dim
			case ok:
				tail[i] = merged
			default:
				return nil, fmt.Errorf("shapes %v and %v do not broadcast", show(out), show(dims))
			}
		}
		out = next
	}
	return out, nil
}

// BroadcastTo checks that from can be stretched to exactly to.
func BroadcastTo(from, to []int64) error {
	both, err := Broadcast(from, to)
	if err == nil {
		_, err = Same(both, to)
	}
	return err
}

// Reduce drops the marked dimensions, or with keep sets them to 1.
func Reduce(dims []int64, marked []bool, keep bool) []int64 {
	out := make([]int64, 0, len(dims))
	for i, dim := range dims {
		if !marked[i] {
			out = append(out, dim)
		} else if keep {
			out = append(out, 1)
		}
	}
	return out
}

// MatMul multiplies the last two dimensions and broadcasts the others.
func MatMul(a, b []int64, transposeA, transposeB bool) ([]int64, error) {
	if len(a) < 2 || len(b) < 2 {
		return nil, fmt.Errorf("shapes %v and %v must both have at least 2 dimensions", show(a), show(b))
	}
	rows, innerA := Matrix(a, transposeA)
	innerB, columns := Matrix(b, transposeB)
	if _, ok := merge(innerA, innerB); !ok {
		return nil, fmt.Errorf("cannot multiply %v by %v: inner dimensions are %d and %d", show(a), show(b), innerA, innerB)
	}
	batch, err := Broadcast(a[:len(a)-2], b[:len(b)-2])
	if err != nil {
		return nil, fmt.Errorf("batch %w", err)
	}
	return append(slices.Clip(batch), rows, columns), nil
}

// Matrix returns the last two dimensions, swapped if transposed.
func Matrix(dims []int64, transposed bool) (rows, columns int64) {
	rows, columns = dims[len(dims)-2], dims[len(dims)-1]
	if transposed {
		return columns, rows
	}
	return rows, columns
}

// Reshape fills in the one dimension of target that may be -1.
func Reshape(dims, target []int64) ([]int64, error) {
	out, open := slices.Clone(target), slices.Index(target, -1)
	if open >= 0 {
		out[open] = 1
	}
	given, err := tensor.Shape(out).NumElements()
	if err != nil {
		return nil, fmt.Errorf("target %v, in which one dimension may be -1: %w", tensor.Shape(target), err)
	}
	if slices.Contains(dims, unknown) {
		return target, nil
	}
	count, err := tensor.Shape(dims).NumElements()
	if err != nil {
		return nil, err
	}
	switch {
	case open < 0 && count == given:
	case open >= 0 && given > 0 && count%given == 0:
		out[open] = count / given
	case open >= 0 && given == 0 && count == 0:
		// TensorFlow leaves the zeros out of both sides.
		out[open] = nonzeroProduct(dims) / nonzeroProduct(out)
	default:
		return nil, fmt.Errorf("cannot reshape %v (%d elements) to %v", show(dims), count, tensor.Shape(target))
	}
	return out, nil
}

func nonzeroProduct(dims []int64) int64 {
	product := int64(1)
	for _, dim := range dims {
		product *= max(dim, 1)
	}
	return product
}

// Transpose reorders the dimensions.
func Transpose(dims, perm []int64) ([]int64, error) {
	if len(perm) != len(dims) {
		return nil, fmt.Errorf("perm %v must list every dimension of %v", perm, show(dims))
	}
	if _, err := Axes(perm, len(dims)); err != nil {
		return nil, err
	}
	out := make([]int64, len(dims))
	for i, axis := range perm {
		out[i] = dims[Wrap(axis, len(dims))]
	}
	return out, nil
}

// Slice takes size elements from begin in each dimension; -1 takes the rest.
func Slice(dims, begin, size []int64) ([]int64, error) {
	if len(begin) != len(dims) || len(size) != len(dims) {
		return nil, fmt.Errorf("begin %v and size %v must each cover every dimension of %v", begin, size, show(dims))
	}
	out := slices.Clone(size)
	for i, dim := range dims {
		if begin[i] < 0 || size[i] < -1 || dim != unknown && max(size[i], 0) > dim-begin[i] {
			return nil, fmt.Errorf("begin %v and size %v are outside %v in dimension %d", begin, size, show(dims), i)
		}
		if size[i] == -1 && dim != unknown {
			out[i] = dim - begin[i]
		}
	}
	return out, nil
}

// Concat joins operands that differ only along axis.
func Concat(operands [][]int64, axis int64) ([]int64, error) {
	along, err := Axis(axis, len(operands[0]))
	if err != nil {
		return nil, err
	}
	out, total := slices.Clone(operands[0]), int64(0)
	out[along] = unknown
	for _, dims := range operands {
		if out, err = Same(out, dims); err != nil {
			return nil, fmt.Errorf("shapes %v and %v may differ only along axis %d", show(operands[0]), show(dims), axis)
		}
		out[along] = unknown
		switch {
		case total == unknown || dims[along] == unknown:
			total = unknown
		case dims[along] > math.MaxInt64-total:
			return nil, errors.New("the joined dimension overflows")
		default:
			total += dims[along]
		}
	}
	out[along] = total
	return out, nil
}

// Split returns the shape of each of n equal parts along axis; n is positive.
func Split(dims []int64, axis, n int64) ([]int64, error) {
	along, err := Axis(axis, len(dims))
	if err != nil || dims[along] == unknown {
		return dims, err
	}
	if dims[along]%n != 0 {
		return nil, fmt.Errorf("axis %d of %v does not divide into %d equal parts", axis, show(dims), n)
	}
	out := slices.Clone(dims)
	out[along] /= n
	return out, nil
}

// Gather puts the shape of the indices in the place of axis.
func Gather(params, indices []int64, axis int64) ([]int64, error) {
	along, err := Axis(axis, len(params))
	if err != nil {
		return nil, err
	}
	return slices.Concat(params[:along], indices, params[along+1:]), nil
}
