package kernel

import (
	"math"

	"github.com/tffs/tffs/tensor"
)

// UnaryOp is an element-wise function of one number.
type UnaryOp int

// The unary functions. Those from Exp on take only floats.
const (
	Neg UnaryOp = iota
	Abs
	Sign
	Square
	Relu
	Exp
	Log
	Sqrt
	Sigmoid
	Tanh
)

// Apply computes op(x).
func (op UnaryOp) Apply(out, x *tensor.Tensor) {
	byDType(x, unary[float32], unary[float64], unary[int32], unary[int64])(op, out, x)
}

func unary[T number](op UnaryOp, out, x *tensor.Tensor) {
	outs, xs := values[T](out), values[T](x)
	switch op {
	case Neg:
		for i, v := range xs {
			outs[i] = -v
		}
	case Abs:
		for i, v := range xs {
			outs[i] = max(v, -v)
		}
	case Sign:
		for i, v := range xs {
			outs[i] = sign(v)
		}
	case Square:
		for i, v := range xs {
			outs[i] = v * v
		}
	case Relu:
		for i, v := range xs {
			outs[i] = max(v, 0)
		}
	default:
		f := op.function()
		for i, v := range xs {
			outs[i] = T(f(float64(v)))
		}
	}
}

func sign[T number](v T) T {
	switch {
	case v > 0:
		return 1
	case v < 0:
		return -1
	}
	return v
}

func (op UnaryOp) function() func(float64) float64 {
	switch op {
	case Exp:
		return math.Exp
	case Log:
		return math.Log
	case Sqrt:
		return math.Sqrt
	case Tanh:
		return math.Tanh
	}
	return func(v float64) float64 { return 1 / (1 + math.Exp(-v)) }
}
