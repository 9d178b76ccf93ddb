package kernel

import (
	"errors"
	"math"
	"slices"

	"github.com/tffs/tffs/tensor"
)

// BinaryOp is an element-wise function of two numbers of one type.
type BinaryOp int

// The binary functions. ReluGrad is x where y is positive, and otherwise 0.
const (
	Add BinaryOp = iota
	Sub
	Mul
	Div
	Pow
	Maximum
	Minimum
	ReluGrad
)

// Apply computes op(x, y) with broadcasting. Pow takes only floats. out may be x.
func (op BinaryOp) Apply(out, x, y *tensor.Tensor) error {
	if op == Div && y.DType().IsInteger() && hasZero(y) {
		return errors.New("integer division by zero")
	}
	byDType(x, binary[float32], binary[float64], binary[int32], binary[int64])(op, out, x, y)
	return nil
}

func hasZero(t *tensor.Tensor) bool {
	return byDType(t, containsZero[float32], containsZero[float64], containsZero[int32], containsZero[int64])(t)
}

func containsZero[T number](t *tensor.Tensor) bool { return slices.Contains(values[T](t), 0) }

func binary[T number](op BinaryOp, out, x, y *tensor.Tensor) {
	outs, xs, ys := values[T](out), values[T](x), values[T](y)
	broadcast(func(r run) {
		binaryRun(op, outs[r.at:r.at+r.n], xs[r.start[0]:], ys[r.start[1]:], r.step[0], r.step[1])
	}, out.Shape(), x.Shape(), y.Shape())
}

// binaryRun has a loop for each function because a call for each element would
// cost more than the arithmetic.
func binaryRun[T number](op BinaryOp, out, x, y []T, dx, dy int) {
	switch op {
	case Add:
		for i := range out {
			out[i] = x[i*dx] + y[i*dy]
		}
	case Sub:
		for i := range out {
			out[i] = x[i*dx] - y[i*dy]
		}
	case Mul:
		for i := range out {
			out[i] = x[i*dx] * y[i*dy]
		}
	case Div:
		for i := range out {
			out[i] = x[i*dx] / y[i*dy]
		}
	case Pow:
		for i := range out {
			out[i] = T(math.Pow(float64(x[i*dx]), float64(y[i*dy])))
		}
	case Maximum:
		for i := range out {
			out[i] = max(x[i*dx], y[i*dy])
		}
	case Minimum:
		for i := range out {
			out[i] = min(x[i*dx], y[i*dy])
		}
	case ReluGrad:
		for i := range out {
			if y[i*dy] > 0 {
				out[i] = x[i*dx]
			}
		}
	}
}

// Comparison is the set of outcomes for which a comparison is true.
type Comparison uint8

// The outcomes of comparing two numbers. Unordered means that one is NaN.
const (
	Less Comparison = 1 << iota
	Equal
	Greater
	Unordered
)

// Apply compares x with y, with broadcasting.
func (c Comparison) Apply(out, x, y *tensor.Tensor) error {
	byDType(x, compare[float32], compare[float64], compare[int32], compare[int64])(c, out, x, y)
	return nil
}

func compare[T number](c Comparison, out, x, y *tensor.Tensor) {
	outs, xs, ys := values[bool](out), values[T](x), values[T](y)
	broadcast(func(r run) {
		for i := range r.n {
			outcome := Unordered
			switch a, b := xs[r.start[0]+i*r.step[0]], ys[r.start[1]+i*r.step[1]]; {
			case a < b:
				outcome = Less
			case a == b:
				outcome = Equal
			case a > b:
				outcome = Greater
			}
			outs[r.at+i] = c&outcome != 0
		}
	}, out.Shape(), x.Shape(), y.Shape())
}

// AddN sums operands of one shape, in order.
func AddN(out *tensor.Tensor, operands []*tensor.Tensor) error {
	copy(out.Bytes(), operands[0].Bytes())
	for _, x := range operands[1:] {
		if err := Add.Apply(out, out, x); err != nil {
			return err
		}
	}
	return nil
}
