package eager

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tffs/tffs/eager/internal/kernel"
	"github.com/tffs/tffs/eager/internal/shapes"
	"github.com/tffs/tffs/tensor"
)

// Sum adds x along the given axes, which it drops, or along all if there are
// none. Here and elsewhere, a negative axis counts from the end.
func (c *Context) Sum(x *Handle, axes ...int) *Handle { return c.Op("Sum", reducing(axes), x) }

// Mean is Sum divided by the number of elements added.
func (c *Context) Mean(x *Handle, axes ...int) *Handle { return c.Op("Mean", reducing(axes), x) }

// Max is like Sum, but finds the largest element, or NaN if there is one.
func (c *Context) Max(x *Handle, axes ...int) *Handle { return c.Op("Max", reducing(axes), x) }

// Min is like Sum, but finds the smallest element, or NaN if there is one.
func (c *Context) Min(x *Handle, axes ...int) *Handle { return c.Op("Min", reducing(axes), x) }

// ArgMax returns the int64 index of the first largest element along axis.
func (c *Context) ArgMax(x *Handle, axis int) *Handle { return c.Op("ArgMax", axisAttr(axis), x) }

func reducing(axes []int) Attrs {
	return Attrs{"axis": intsAttr(axes), "all_axes": BoolAttr(len(axes) == 0)}
}

func reductionAttrs() Attrs {
	return Attrs{"axis": IntsAttr{}, "all_axes": BoolAttr(false), "keep_dims": BoolAttr(false)}
}

func reductionOps() []builtin {
	return []builtin{
		reduction("Sum", kernel.Sum, gradientOp("_SumGrad", 0)),
		reduction("Mean", kernel.Mean, gradientOp("_MeanGrad", 0)),
		reduction("Max", kernel.Max, extremeGradient),
		reduction("Min", kernel.Min, extremeGradient),
		spread("_SumGrad", "Sum", kernel.Sum),
		spread("_MeanGrad", "Mean", kernel.Mean),
		{
			name: "ArgMax", inputs: 1, attrs: axisAttr(0), shape: argMaxShape,
			dtype: func(inputs []Spec, _ Attrs) (tensor.DType, error) {
				return tensor.Int64, numbers.check(inputs[0].DType)
			},
			fill: func(out, in []*tensor.Tensor, attrs Attrs) error {
				kernel.ArgMax(out[0], in[0], axisOf(in[0], attrs))
				return nil
			},
		},
		{
			name: "_SumLike", inputs: 2, dtype: floats.same,
			shape: func(in [][]int64, _ Attrs) ([]int64, error) { return in[1], shapes.BroadcastTo(in[1], in[0]) },
			fill: func(out, in []*tensor.Tensor, _ Attrs) error {
				kernel.Sum.Apply(out[0], in[0], out[0].Shape())
				return nil
			},
			gradient: chain(func(c *Context, g, x, _ *Handle) *Handle { return c.Add(g, c.ZerosLike(x)) }),
		},
	}
}

// sumLike undoes broadcasting: it sums g down to x's shape.
func (c *Context) sumLike(g, x *Handle) *Handle {
	if !g.spec.open() && !x.spec.open() && slices.Equal(g.Shape().Dims(), x.Shape().Dims()) {
		return g
	}
	return c.Op("_SumLike", nil, g, x)
}

// reduced returns the shape that a reduction leaves.
func reduced(dims []int64, attrs Attrs, keep bool) ([]int64, error) {
	axes := attrs.integers("axis")
	if attrs.flag("all_axes") {
		if len(axes) > 0 {
			return nil, errors.New("give axis or all_axes, not both")
		}
		return shapes.Reduce(dims, slices.Repeat([]bool{true}, len(dims)), keep), nil
	}
	marked, err := shapes.Axes(axes, len(dims))
	if err != nil {
		return nil, err
	}
	return shapes.Reduce(dims, marked, keep), nil
}

func reductionShape(inputs [][]int64, attrs Attrs) ([]int64, error) {
	return reduced(inputs[0], attrs, attrs.flag("keep_dims"))
}

func reduction(name string, op kernel.Reduction, gradient GradientFunc) builtin {
	return builtin{
		name: name, inputs: 1, attrs: reductionAttrs(), dtype: numbers.same, shape: reductionShape, gradient: gradient,
		fill: func(out, in []*tensor.Tensor, attrs Attrs) error {
			kept, err := reduced(in[0].Shape(), attrs, true)
			if err == nil {
				op.Apply(out[0], in[0], kept)
			}
			return err
		},
	}
}

// spread defines the op that takes the gradient of a sum or mean of x back to x's
// shape. Its own gradient is the forward op again.
func spread(name, forward string, op kernel.Reduction) builtin {
	return builtin{
		name: name, inputs: 2, attrs: reductionAttrs(), dtype: floats.same, shape: secondsShape(reductionShape),
		gradient: gradientOp(forward),
		fill: func(out, in []*tensor.Tensor, attrs Attrs) error {
			kept, err := reduced(in[1].Shape(), attrs, true)
			if err == nil {
				op.Spread(out[0], in[0], kept)
			}
			return err
		},
	}
}

func extremeGradient(c *Context, op *Backprop) []*Handle {
	// Elements that tie share the gradient equally.
	x := op.Inputs[0]
	chosen := c.Cast(c.Equal(x, c.Op("_SumGrad", op.Attrs, op.Outputs[0], x)), x.DType())
	share := c.Div(op.Upstream(0), c.Op("Sum", op.Attrs, chosen))
	return []*Handle{c.Mul(chosen, c.Op("_SumGrad", op.Attrs, share, x))}
}

func argMaxShape(inputs [][]int64, attrs Attrs) ([]int64, error) {
	dims := inputs[0]
	axis, err := shapes.Axis(attrs.integer("axis"), len(dims))
	if err != nil {
		return nil, err
	}
	if dims[axis] == 0 {
		return nil, fmt.Errorf("axis %d is empty", axis)
	}
	return slices.Concat(dims[:axis], dims[axis+1:]), nil
}
