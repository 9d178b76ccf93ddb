package eager_test

import (
	"math"
	"slices"
	"testing"

	"github.com/tffs/tffs/eager"
	"github.com/tffs/tffs/tensor"
)

func TestMethodsRunTheirOps(t *testing.T) {
	c := must(eager.NewContext(nil))
	x, two := vector(c, 1, 2, 4), c.Scalar(tensor.Float64, 2)
	m := c.Reshape(vector(c, 1, 2, 3, 4), 2, -1)
	words := c.Reshape(c.Const(tensor.Vector("a", "b", "c", "d")), 2, 2)
	for _, test := range []struct {
		got  *eager.Handle
		want string
	}{
		{c.Add(x, two), "[3 4 6]"},
		{c.Sub(x, two), "[-1 0 2]"},
		{c.Mul(x, two), "[2 4 8]"},
		{c.Div(x, two), "[0.5 1 2]"},
		{c.Pow(x, two), "[1 4 16]"},
		{c.Maximum(x, two), "[2 2 4]"},
		{c.Minimum(x, two), "[1 2 2]"},
		{c.AddN(x, x, x), "[3 6 12]"},
		{c.Equal(x, two), "[false true false]"},
		{c.NotEqual(x, two), "[true false true]"},
		{c.Less(x, two), "[true false false]"},
		{c.LessEqual(x, two), "[true true false]"},
		{c.Greater(x, two), "[false false true]"},
		{c.GreaterEqual(x, two), "[false true true]"},
		{c.Select(c.Less(x, two), c.ZerosLike(x), c.OnesLike(two)), "[0 1 1]"},
		{c.Abs(c.Neg(c.Sqrt(c.Square(x)))), "[1 2 4]"},
		{c.Relu(c.Sub(x, two)), "[0 0 2]"},
		{c.Exp(zeros(c)), "1"},
		{c.Log(zeros(c)), "-Inf"},
		{c.Sigmoid(zeros(c)), "0.5"},
		{c.Tanh(vector(c, -99)), "[-1]"},
		{c.Softmax(zeros(c, 2)), "[0.5 0.5]"},
		{c.Sum(m), "10"},
		{c.Mean(m, 0), "[2 3]"},
		{c.Max(m, -1), "[2 4]"},
		{c.Min(m, 0, 1), "1"},
		{c.ArgMax(x, 0), "2"},
		{c.MatMul(m, m), "[[7 10] [15 22]]"},
		{c.MatMulTransposed(c.ExpandDims(m, 0), m, true, false), "[[[10 14] [14 20]]]"},
		{c.Transpose(words), `[["a" "c"] ["b" "d"]]`},
		{c.Slice(words, []int64{0, 1}, []int64{-1, 1}), `[["b"] ["d"]]`},
		{c.Concat(0, must(c.Split(words, 1, 2))...), `[["a"] ["c"] ["b"] ["d"]]`},
		{c.Gather(words, c.Scalar(tensor.Int64, 1), 0), `["c" "d"]`},
		{c.RandomUniform(tensor.Float32, tensor.Shape{2}, 1, 2), "[0.40639675 0.8575996]"},
		{c.Sum(zeros(c, 1<<40, 0)), "0"},
		{c.Sum(c.Transpose(c.Add(zeros(c, 1<<40, 0), two))), "0"},
	} {
		wantValue(t, test.got, test.want)
	}
}

func TestLongFloat32SumDoesNotDrift(t *testing.T) {
	c := must(eager.NewContext(nil))
	wantValue(t, c.Mean(c.Share(tensor.Vector(slices.Repeat([]float32{0.1}, 1<<20)...))), "0.1")
}

func TestLargeMatMulAgreesWithExactIntegers(t *testing.T) {
	c := must(eager.NewContext(nil))
	random := func(shape ...int64) *eager.Handle {
		return c.Cast(c.Mul(c.RandomUniform(tensor.Float64, shape, 1, 1), c.Scalar(tensor.Float64, 9)), tensor.Int64)
	}
	a, b := random(2, 131, 270), random(270, 150)
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float64} {
		want := must(c.Cast(c.MatMul(a, b), dtype).Value())
		as := map[bool]*eager.Handle{false: c.Cast(a, dtype), true: c.Transpose(c.Cast(a, dtype), 0, 2, 1)}
		bs := map[bool]*eager.Handle{false: c.Cast(b, dtype), true: c.Transpose(c.Cast(b, dtype))}
		for transposeA, a := range as {
			for transposeB, b := range bs {
				if got := must(c.MatMulTransposed(a, b, transposeA, transposeB).Value()); !got.Equal(want) {
					t.Errorf("transposes %v, %v: got %v, want %v", transposeA, transposeB, got, want)
				}
			}
		}
	}
}

func TestBadInputNamesTheOp(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		x, m, ints := zeros(c, 3), zeros(c, 2, 3), c.Const(tensor.Vector[int32](0, 3))
		text, foreign := c.Const(tensor.Scalar("a")), zeros(must(eager.NewContext(nil)), 3)
		const crossEntropy = "SparseSoftmaxCrossEntropyWithLogits"
		for _, test := range []struct {
			got       *eager.Handle
			op, cause string
		}{
			{c.Op("Nope", nil), "Nope", "no such op"},
			{c.Op("Neg", nil, x, x), "Neg", "got 2 inputs, want 1"},
			{c.AddN(), "AddN", "at least 1"},
			{c.Neg(nil), "Neg", "input 0: handle is nil"},
			{c.Neg(&eager.Handle{}), "Neg", "did not come from an op"},
			{c.MatMul(nil, m), "BatchMatMulV2", "nil"},
			{c.Add(x, foreign), "AddV2", "unrelated context"},
			{c.On("GPU:0").Neg(x), "Neg", `no device "GPU:0": there are ["CPU:0"`},
			{c.CopyTo(x, "CPU:3"), "Copy", "no device"},
			{c.Const(nil), "Const", "nil"},
			{c.Scalar(tensor.String, 1), "Const", "cannot convert"},
			{c.Op("Cast", nil, x), "Cast", `"DstT" (dtype) is required`},
			{c.Op("Sum", eager.Attrs{"axes": eager.IntsAttr{0}}, x), "Sum", `unknown attribute "axes"`},
			{c.Op("Sum", eager.Attrs{"axis": eager.IntAttr(0)}, x), "Sum", "has type int, want int list"},
			{c.Op("Sum", eager.Attrs{"axis": nil}, x), "Sum", "not a type of attribute"},
			{c.Op("Sum", eager.Attrs{"axis": eager.IntsAttr{0}, "all_axes": eager.BoolAttr(true)}, x), "Sum", "not both"},
			{c.Op("Split", eager.Attrs{"num_split": eager.IntAttr(3)}, x), "Split", "3 results"},
			{c.Op("Split", eager.Attrs{"num_split": eager.IntAttr(2)}, x), "Split", "2 equal parts"},
			{c.Op("Split", eager.Attrs{"num_split": eager.IntAttr(1 << 40)}, zeros(c, 0)), "Split", "want 1 to 65536"},
			{c.Cast(x, 99), "Cast", "dtype(99)"},
			{c.Cast(text, tensor.Int32), "Cast", "string is not numeric"},
			{c.Add(x, ints), "AddV2", "float64 and int32 differ"},
			{c.Exp(ints), "Exp", "int32 is not float32 or float64"},
			{c.Neg(c.Cast(x, tensor.BFloat16)), "Neg", "use Cast"},
			{c.Select(x, x, x), "SelectV2", "want bool"},
			{c.Add(m, zeros(c, 2)), "AddV2", "[2,3] and [2] do not broadcast"},
			{c.AddN(m, x), "AddN", "incompatible"},
			{c.MatMul(m, m), "MatMul", "inner dimensions are 3 and 2"},
			{c.MatMul(m, x), "BatchMatMulV2", "at least 2 dimensions"},
			{c.MatMul(zeros(c, 2, 1, 1), zeros(c, 3, 1, 1)), "BatchMatMulV2", "batch shapes"},
			{c.Sum(m, 2), "Sum", "axis 2 is out of range for rank 2"},
			{c.Max(m, 1, -1), "Max", "twice"},
			{c.ArgMax(zeros(c, 0), 0), "ArgMax", "empty"},
			{c.Reshape(m, 4, -1), "Reshape", "cannot reshape [2,3]"},
			{c.Reshape(m, -1, -1), "Reshape", "one dimension may be -1"},
			{c.Reshape(m, 1<<62, 1<<62), "Reshape", "overflows"},
			{c.Transpose(m, 0, 0), "Transpose", "twice"},
			{c.Slice(x, []int64{1}, []int64{math.MaxInt64}), "Slice", "outside"},
			{c.Slice(m, []int64{0}, []int64{1}), "Slice", "every dimension"},
			{c.Concat(0, m, zeros(c, 2, 2)), "ConcatV2", "only along axis 0"},
			{c.Concat(0, slices.Repeat([]*eager.Handle{zeros(c, 1<<62, 0)}, 2)...), "ConcatV2", "overflows"},
			{c.Softmax(zeros(c)), "Softmax", "at least one dimension"},
			{c.SparseSoftmaxCrossEntropy(x, ints), crossEntropy, "want [batch,classes]"},
			{c.SparseSoftmaxCrossEntropy(m, ints), crossEntropy, "label 3, at position 1, is not in [0, 3)"},
			{c.Gather(x, ints, 0), "GatherV2", "index 3, at position 1"},
			{c.Gather(zeros(c, 3, 0), ints, 0), "GatherV2", "index 3, at position 1"},
			{c.Gather(x, c.Neg(ints), 0), "GatherV2", "index -3"},
			{c.Gather(x, x, 0), "GatherV2", "not int32 or int64"},
			{c.Div(ints, ints), "Div", "division by zero"},
			{c.MatMul(zeros(c, 1<<40, 0), zeros(c, 0, 1<<40)), "MatMul", "overflows"},
			{c.Add(zeros(c, 1<<17, 1), zeros(c, 1<<17)), "AddV2", "MaxResultBytes"},
			{c.RandomUniform(tensor.Float32, tensor.Shape{1 << 40}, 1, 1), "RandomUniform", "MaxResultBytes"},
			{c.RandomUniform(tensor.Float32, tensor.Shape{-2}, 1, 1), "RandomUniform", "negative"},
			{c.Op("StatelessRandomUniform", eager.Attrs{"shape": eager.ShapeAttr(tensor.Partial())}, x), "StatelessRandomUniform", "want int32[2]"},
		} {
			// The failure keeps its origin on the way through later ops.
			wantFailure(t, second(c.StopGradient(test.got).Value()), test.op, test.cause)
		}
		wantFailure(t, c.Gather(x, ints, 0).Err(), "GatherV2", "index 3")
	})
}
