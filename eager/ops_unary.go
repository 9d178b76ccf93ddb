package eager

import (
	"cmp"

	"github.com/tffs/tffs/eager/internal/kernel"
	"github.com/tffs/tffs/tensor"
)

// Neg returns -x.
func (c *Context) Neg(x *Handle) *Handle { return c.Op("Neg", nil, x) }

// Abs returns |x|.
func (c *Context) Abs(x *Handle) *Handle { return c.Op("Abs", nil, x) }

// Square returns x times x.
func (c *Context) Square(x *Handle) *Handle { return c.Op("Square", nil, x) }

// Exp returns e to the power x.
func (c *Context) Exp(x *Handle) *Handle { return c.Op("Exp", nil, x) }

// Log returns the natural logarithm of x.
func (c *Context) Log(x *Handle) *Handle { return c.Op("Log", nil, x) }

// Sqrt returns the square root of x.
func (c *Context) Sqrt(x *Handle) *Handle { return c.Op("Sqrt", nil, x) }

// Relu returns max(x, 0).
func (c *Context) Relu(x *Handle) *Handle { return c.Op("Relu", nil, x) }

// Sigmoid returns 1 / (1 + exp(-x)).
func (c *Context) Sigmoid(x *Handle) *Handle { return c.Op("Sigmoid", nil, x) }

// Tanh returns the hyperbolic tangent of x.
func (c *Context) Tanh(x *Handle) *Handle { return c.Op("Tanh", nil, x) }

// Cast converts x to any numeric dtype, as [tensor.Tensor.Convert] does.
func (c *Context) Cast(x *Handle, dtype tensor.DType) *Handle {
	return c.Op("Cast", Attrs{"DstT": DTypeAttr(dtype)}, x)
}

// ZerosLike returns zeros with x's dtype and shape.
func (c *Context) ZerosLike(x *Handle) *Handle { return c.Op("ZerosLike", nil, x) }

// OnesLike returns ones with x's dtype and shape.
func (c *Context) OnesLike(x *Handle) *Handle { return c.Op("OnesLike", nil, x) }

// StopGradient returns x as a value that no gradient flows through.
func (c *Context) StopGradient(x *Handle) *Handle { return c.Op("StopGradient", nil, x) }

func unaryOps() []builtin {
	return []builtin{
		unary("Neg", numbers, kernel.Neg, func(c *Context, g, _, _ *Handle) *Handle { return c.Neg(g) }),
		unary("Abs", numbers, kernel.Abs, func(c *Context, g, x, _ *Handle) *Handle { return c.Mul(g, c.Op("Sign", nil, x)) }),
		unary("Sign", numbers, kernel.Sign, func(c *Context, g, _, _ *Handle) *Handle { return c.ZerosLike(g) }),
		unary("Square", numbers, kernel.Square, func(c *Context, g, x, _ *Handle) *Handle { return c.Mul(g, c.Add(x, x)) }),
		unary("Relu", numbers, kernel.Relu, func(c *Context, g, _, y *Handle) *Handle { return c.Op("ReluGrad", nil, g, y) }),
		unary("Exp", floats, kernel.Exp, func(c *Context, g, _, y *Handle) *Handle { return c.Mul(g, y) }),
		unary("Log", floats, kernel.Log, func(c *Context, g, x, _ *Handle) *Handle { return c.Div(g, x) }),
		unary("Sqrt", floats, kernel.Sqrt, func(c *Context, g, _, y *Handle) *Handle { return c.Div(g, c.Add(y, y)) }),
		unary("Sigmoid", floats, kernel.Sigmoid, func(c *Context, g, _, y *Handle) *Handle {
			return c.Mul(c.Mul(g, y), c.Sub(c.OnesLike(y), y))
		}),
		unary("Tanh", floats, kernel.Tanh, func(c *Context, g, _, y *Handle) *Handle {
			return c.Mul(g, c.Sub(c.OnesLike(y), c.Square(y)))
		}),
		{
			name: "Cast", inputs: 1, attrs: Attrs{"DstT": DTypeAttr(0)}, required: []string{"DstT"}, dtype: castDType,
			fill:     func(out, in []*tensor.Tensor, _ Attrs) error { return tensor.ConvertInto(out[0], in[0]) },
			gradient: chain(func(c *Context, g, x, _ *Handle) *Handle { return c.Cast(g, x.DType()) }),
		},
		filled("ZerosLike", 0),
		filled("OnesLike", 1),
		{name: "Identity", inputs: 1, dtype: anyDType.same, view: true, gradient: passGradient},
		{name: "StopGradient", inputs: 1, dtype: anyDType.same, view: true},
	}
}

// chainRule returns the gradient for x, given the gradient g for y = op(x).
type chainRule func(c *Context, g, x, y *Handle) *Handle

func chain(rule chainRule) GradientFunc {
	return func(c *Context, op *Backprop) []*Handle {
		return op.each(func(g *Handle) *Handle { return rule(c, g, op.Inputs[0], op.Outputs[0]) })
	}
}

func unary(name string, dtypes dtypeSet, op kernel.UnaryOp, rule chainRule) builtin {
	return builtin{
		name: name, inputs: 1, dtype: dtypes.same, gradient: chain(rule),
		fill: func(out, in []*tensor.Tensor, _ Attrs) error {
			op.Apply(out[0], in[0])
			return nil
		},
	}
}

func filled(name string, value float64) builtin {
	return builtin{
		name: name, inputs: 1, dtype: castable.same,
		fill: func(out, _ []*tensor.Tensor, _ Attrs) error { return kernel.Fill(out[0], value) },
	}
}

func castDType(inputs []Spec, attrs Attrs) (tensor.DType, error) {
	to := attrs.dtype("DstT")
	return to, cmp.Or(castable.check(inputs[0].DType), castable.check(to))
}
