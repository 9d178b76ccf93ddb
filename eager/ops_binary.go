package eager

import (
	"fmt"
	"slices"

	"github.com/tffs/tffs/eager/internal/kernel"
	"github.com/tffs/tffs/eager/internal/shapes"
	"github.com/tffs/tffs/tensor"
)

// Add returns x + y. Like every element-wise op, it broadcasts its operands and
// needs them to have one dtype.
func (c *Context) Add(x, y *Handle) *Handle { return c.Op("AddV2", nil, x, y) }

// Sub returns x - y.
func (c *Context) Sub(x, y *Handle) *Handle { return c.Op("Sub", nil, x, y) }

// Mul returns x times y, element by element.
func (c *Context) Mul(x, y *Handle) *Handle { return c.Op("Mul", nil, x, y) }

// Div returns x / y. Integers round toward zero, and dividing one by 0 fails.
func (c *Context) Div(x, y *Handle) *Handle { return c.Op("Div", nil, x, y) }

// Pow returns x to the power y, for floats.
func (c *Context) Pow(x, y *Handle) *Handle { return c.Op("Pow", nil, x, y) }

// Maximum returns the larger of x and y, or NaN if either is.
func (c *Context) Maximum(x, y *Handle) *Handle { return c.Op("Maximum", nil, x, y) }

// Minimum returns the smaller of x and y, or NaN if either is.
func (c *Context) Minimum(x, y *Handle) *Handle { return c.Op("Minimum", nil, x, y) }

// AddN returns the sum of values that have one shape.
func (c *Context) AddN(xs ...*Handle) *Handle { return c.Op("AddN", nil, xs...) }

// Equal returns x == y, as bools.
func (c *Context) Equal(x, y *Handle) *Handle { return c.Op("Equal", nil, x, y) }

// NotEqual returns x != y, as bools.
func (c *Context) NotEqual(x, y *Handle) *Handle { return c.Op("NotEqual", nil, x, y) }

// Less returns x < y, as bools.
func (c *Context) Less(x, y *Handle) *Handle { return c.Op("Less", nil, x, y) }

// LessEqual returns x <= y, as bools.
func (c *Context) LessEqual(x, y *Handle) *Handle { return c.Op("LessEqual", nil, x, y) }

// Greater returns x > y, as bools.
func (c *Context) Greater(x, y *Handle) *Handle { return c.Op("Greater", nil, x, y) }

// GreaterEqual returns x >= y, as bools.
func (c *Context) GreaterEqual(x, y *Handle) *Handle { return c.Op("GreaterEqual", nil, x, y) }

// Select returns x where condition is true and y elsewhere.
func (c *Context) Select(condition, x, y *Handle) *Handle {
	return c.Op("SelectV2", nil, condition, x, y)
}

func binaryOps() []builtin {
	return []builtin{
		binary("Add", numbers, kernel.Add, same, same),
		binary("AddV2", numbers, kernel.Add, same, same),
		binary("Sub", numbers, kernel.Sub, same, func(c *Context, g, _, _, _ *Handle) *Handle { return c.Neg(g) }),
		binary("Mul", numbers, kernel.Mul,
			func(c *Context, g, _, y, _ *Handle) *Handle { return c.Mul(g, y) },
			func(c *Context, g, x, _, _ *Handle) *Handle { return c.Mul(g, x) }),
		binary("Div", numbers, kernel.Div, byDividend, byDivisor),
		binary("RealDiv", floats, kernel.Div, byDividend, byDivisor),
		binary("Pow", floats, kernel.Pow, byBase, byExponent),
		extremum("Maximum", kernel.Maximum, (*Context).GreaterEqual),
		extremum("Minimum", kernel.Minimum, (*Context).LessEqual),
		binary("ReluGrad", floats, kernel.ReluGrad,
			func(c *Context, g, _, y, _ *Handle) *Handle { return c.Op("ReluGrad", nil, g, y) },
			func(c *Context, g, _, _, _ *Handle) *Handle { return c.ZerosLike(g) }),
		comparison("Equal", kernel.Equal),
		comparison("NotEqual", kernel.Less|kernel.Greater|kernel.Unordered),
		comparison("Less", kernel.Less),
		comparison("LessEqual", kernel.Less|kernel.Equal),
		comparison("Greater", kernel.Greater),
		comparison("GreaterEqual", kernel.Greater|kernel.Equal),
		{
			name: "AddN", inputs: 1, list: true, dtype: numbers.same,
			shape: func(inputs [][]int64, _ Attrs) ([]int64, error) { return shapes.Same(inputs...) },
			fill:  func(out, in []*tensor.Tensor, _ Attrs) error { return kernel.AddN(out[0], in) },
			gradient: func(_ *Context, op *Backprop) []*Handle {
				return slices.Repeat([]*Handle{op.Upstream(0)}, len(op.Inputs))
			},
		},
		{
			name: "SelectV2", inputs: 3, dtype: selectDType, shape: broadcastShape, gradient: selectGradient,
			fill: func(out, in []*tensor.Tensor, _ Attrs) error {
				kernel.Select(out[0], in[0], in[1], in[2])
				return nil
			},
		},
	}
}

// partial returns the gradient for one operand of z = op(x, y), given the gradient
// g for z. It has z's shape: broadcasting is undone afterwards.
type partial func(c *Context, g, x, y, z *Handle) *Handle

func binary(name string, dtypes dtypeSet, op kernel.BinaryOp, byX, byY partial) builtin {
	return builtin{
		name: name, inputs: 2, dtype: dtypes.same, shape: broadcastShape,
		fill: func(out, in []*tensor.Tensor, _ Attrs) error { return op.Apply(out[0], in[0], in[1]) },
		gradient: func(c *Context, op *Backprop) []*Handle {
			x, y, z := op.Inputs[0], op.Inputs[1], op.Outputs[0]
			return op.each(
				func(g *Handle) *Handle { return c.sumLike(byX(c, g, x, y, z), x) },
				func(g *Handle) *Handle { return c.sumLike(byY(c, g, x, y, z), y) })
		},
	}
}

func same(_ *Context, g, _, _, _ *Handle) *Handle { return g }

func byDividend(c *Context, g, _, y, _ *Handle) *Handle { return c.Div(g, y) }

func byDivisor(c *Context, g, _, y, z *Handle) *Handle { return c.Neg(c.Mul(g, c.Div(z, y))) }

func byBase(c *Context, g, x, y, _ *Handle) *Handle {
	return c.Mul(c.Mul(g, y), c.Pow(x, c.Sub(y, c.OnesLike(y))))
}

// byExponent is 0 where the base has no logarithm, as in TensorFlow.
func byExponent(c *Context, g, x, _, z *Handle) *Handle {
	positive := c.Select(c.Greater(x, c.ZerosLike(x)), x, c.OnesLike(x))
	return c.Mul(c.Mul(g, z), c.Log(positive))
}

// extremum sends the gradient to the operand that was chosen, and to x in a tie.
func extremum(name string, op kernel.BinaryOp, choosesX func(c *Context, x, y *Handle) *Handle) builtin {
	return binary(name, numbers, op,
		func(c *Context, g, x, y, _ *Handle) *Handle { return c.Select(choosesX(c, x, y), g, c.ZerosLike(g)) },
		func(c *Context, g, x, y, _ *Handle) *Handle { return c.Select(choosesX(c, x, y), c.ZerosLike(g), g) })
}

func comparison(name string, op kernel.Comparison) builtin {
	return builtin{
		name: name, inputs: 2, shape: broadcastShape,
		dtype: func(inputs []Spec, attrs Attrs) (tensor.DType, error) {
			_, err := numbers.same(inputs, attrs)
			return tensor.Bool, err
		},
		fill: func(out, in []*tensor.Tensor, _ Attrs) error { return op.Apply(out[0], in[0], in[1]) },
	}
}

func selectDType(inputs []Spec, attrs Attrs) (tensor.DType, error) {
	if inputs[0].DType != tensor.Bool {
		return 0, fmt.Errorf("the condition is %v, want bool", inputs[0].DType)
	}
	return anyDType.same(inputs[1:], attrs)
}

func selectGradient(c *Context, op *Backprop) []*Handle {
	condition, x, y := op.Inputs[0], op.Inputs[1], op.Inputs[2]
	return op.each(nil,
		func(g *Handle) *Handle { return c.sumLike(c.Select(condition, g, c.ZerosLike(g)), x) },
		func(g *Handle) *Handle { return c.sumLike(c.Select(condition, c.ZerosLike(g), g), y) })
}
