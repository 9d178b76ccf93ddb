package eager

import (
	"fmt"
	"slices"

	"github.com/tffs/tffs/eager/internal/kernel"
	"github.com/tffs/tffs/eager/internal/shapes"
	"github.com/tffs/tffs/tensor"
)

// Reshape gives x another shape, in which one dimension may be -1 for "the rest".
func (c *Context) Reshape(x *Handle, shape ...int64) *Handle {
	return c.Op("Reshape", Attrs{"shape": IntsAttr(shape)}, x)
}

// ExpandDims inserts a dimension of size 1, to be the result's axis.
func (c *Context) ExpandDims(x *Handle, axis int) *Handle {
	return c.Op("ExpandDims", axisAttr(axis), x)
}

// Transpose makes dimension perm[i] of x dimension i of the result. With no perm
// it reverses the dimensions.
func (c *Context) Transpose(x *Handle, perm ...int) *Handle {
	return c.Op("Transpose", Attrs{"perm": intsAttr(perm)}, x)
}

// Concat joins values whose shapes differ only along axis.
func (c *Context) Concat(axis int, xs ...*Handle) *Handle {
	return c.Op("ConcatV2", axisAttr(axis), xs...)
}

// Split cuts x into n equal parts along axis. n is at most 65536.
func (c *Context) Split(x *Handle, axis, n int) ([]*Handle, error) {
	return c.Execute("Split", Attrs{"axis": IntAttr(axis), "num_split": IntAttr(n)}, x)
}

const maxSplit = 1 << 16

func arrayOps() []builtin {
	reshapeBack := chain(func(c *Context, g, x, _ *Handle) *Handle { return c.Op("_ReshapeLike", nil, g, x) })
	return []builtin{
		{
			name: "Reshape", inputs: 1, attrs: Attrs{"shape": IntsAttr{}}, required: []string{"shape"},
			dtype: anyDType.same, view: true, gradient: reshapeBack,
			shape: func(in [][]int64, attrs Attrs) ([]int64, error) {
				return shapes.Reshape(in[0], attrs.integers("shape"))
			},
		},
		{
			name: "ExpandDims", inputs: 1, attrs: axisAttr(0), required: []string{"axis"},
			dtype: anyDType.same, shape: expandedShape, view: true, gradient: reshapeBack,
		},
		{name: "_ReshapeLike", inputs: 2, dtype: anyDType.same, shape: reshapedLike, view: true, gradient: reshapeBack},
		{
			name: "Transpose", inputs: 1, attrs: Attrs{"perm": IntsAttr{}}, dtype: anyDType.same, gradient: transposeGradient,
			shape: func(in [][]int64, attrs Attrs) ([]int64, error) {
				return shapes.Transpose(in[0], permutation(attrs, len(in[0])))
			},
			fill: func(out, in []*tensor.Tensor, attrs Attrs) error {
				kernel.Transpose(out[0], in[0], permutation(attrs, len(in[0].Shape())))
				return nil
			},
		},
		{
			name: "ConcatV2", inputs: 1, list: true, attrs: axisAttr(0), required: []string{"axis"},
			dtype: anyDType.same, shape: concatShape,
			fill: func(out, in []*tensor.Tensor, attrs Attrs) error {
				return kernel.Concat(out[0], in, axisOf(in[0], attrs))
			},
			gradient: func(c *Context, op *Backprop) []*Handle {
				return listGradient(c.Execute("_SplitLike", op.Attrs, append([]*Handle{op.Upstream(0)}, op.Inputs...)...))
			},
		},
		{
			name: "Split", inputs: 1, attrs: Attrs{"axis": IntAttr(0), "num_split": IntAttr(0)}, required: []string{"num_split"},
			dtype: anyDType.same, shapes: splitShapes, fill: split, gradient: splitGradient,
		},
		{
			name: "_SplitLike", inputs: 2, list: true, attrs: axisAttr(0),
			dtype: anyDType.same, shapes: splitLikeShapes, fill: split, gradient: splitGradient,
		},
	}
}

func expandedShape(in [][]int64, attrs Attrs) ([]int64, error) {
	axis, err := shapes.Axis(attrs.integer("axis"), len(in[0])+1)
	return slices.Concat(in[0][:axis], []int64{1}, in[0][axis:]), err
}

func reshapedLike(in [][]int64, _ Attrs) ([]int64, error) {
	if slices.Contains(in[1], tensor.Unknown) {
		return in[1], nil
	}
	return shapes.Reshape(in[0], in[1])
}

func permutation(attrs Attrs, rank int) []int64 {
	if perm := attrs.integers("perm"); len(perm) > 0 {
		return perm
	}
	reversed := make([]int64, rank)
	for i := range reversed {
		reversed[i] = int64(rank - 1 - i)
	}
	return reversed
}

func transposeGradient(c *Context, op *Backprop) []*Handle {
	perm := op.Attrs.integers("perm")
	// A trace of unknown rank has not checked perm yet.
	if _, err := shapes.Axes(perm, len(perm)); err != nil {
		return []*Handle{failed(&OpError{"Transpose", err})}
	}
	inverse := make([]int, len(perm))
	for i, axis := range perm {
		inverse[shapes.Wrap(axis, len(perm))] = i
	}
	return []*Handle{c.Transpose(op.Upstream(0), inverse...)}
}

func concatShape(in [][]int64, attrs Attrs) ([]int64, error) {
	return shapes.Concat(in, attrs.integer("axis"))
}

func splitShapes(in [][]int64, attrs Attrs) ([][]int64, error) {
	n := attrs.integer("num_split")
	if n < 1 || n > maxSplit {
		return nil, fmt.Errorf("num_split is %d, want 1 to %d", n, maxSplit)
	}
	if in[0] == nil {
		return make([][]int64, n), nil
	}
	part, err := shapes.Split(in[0], attrs.integer("axis"), n)
	return slices.Repeat([][]int64{part}, int(n)), err
}

func splitLikeShapes(in [][]int64, attrs Attrs) ([][]int64, error) {
	if slices.ContainsFunc(in, func(dims []int64) bool { return dims == nil }) {
		return in[1:], nil
	}
	_, err := secondsShape(concatShape)(in, attrs)
	return in[1:], err
}

func split(out, in []*tensor.Tensor, attrs Attrs) error {
	return kernel.Split(out, in[0], axisOf(in[0], attrs))
}

func splitGradient(c *Context, op *Backprop) []*Handle {
	return []*Handle{c.Concat(int(op.Attrs.integer("axis")), op.allUpstream()...)}
}
