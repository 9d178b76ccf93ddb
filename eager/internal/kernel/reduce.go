package kernel

import (
	"math"
	"slices"

	"github.com/tffs/tffs/tensor"
)

// Reduction is a way to combine many numbers into one.
type Reduction int

// The reductions.
const (
	Sum Reduction = iota
	Mean
	Max
	Min
)

// Apply reduces x to kept, a shape of out's length that broadcasts to x's.
// Totals are held in 64 bits, so a long float32 sum does not drift.
func (op Reduction) Apply(out, x *tensor.Tensor, kept tensor.Shape) {
	switch x.DType() {
	case tensor.Float32:
		reduce[float32](op, out, x, kept, math.Inf(-1), math.Inf(1))
	case tensor.Float64:
		reduce[float64](op, out, x, kept, math.Inf(-1), math.Inf(1))
	case tensor.Int32:
		reduce[int32, int64](op, out, x, kept, math.MinInt32, math.MaxInt32)
	default:
		reduce[int64, int64](op, out, x, kept, math.MinInt64, math.MaxInt64)
	}
}

func reduce[T, Wide number](op Reduction, out, x *tensor.Tensor, kept tensor.Shape, lowest, highest Wide) {
	start := [...]Wide{Max: lowest, Min: highest}[op]
	totals, xs := slices.Repeat([]Wide{start}, out.Len()), values[T](x)
	broadcast(func(r run) {
		accumulate(op, totals[r.start[0]:], r.step[0], xs[r.at:r.at+r.n])
	}, x.Shape(), kept)

	// The mean of nothing is NaN for floats, and 0 for integers.
	outs, count := values[T](out), Wide(x.Len()/out.Len())
	average := op == Mean && (count > 0 || x.DType().IsFloat())
	for i, total := range totals {
		if average {
			total /= count
		}
		outs[i] = T(total)
	}
}

func accumulate[T, Wide number](op Reduction, totals []Wide, step int, xs []T) {
	switch {
	case op == Max:
		for i, v := range xs {
			totals[i*step] = max(totals[i*step], Wide(v))
		}
	case op == Min:
		for i, v := range xs {
			totals[i*step] = min(totals[i*step], Wide(v))
		}
	case step == 0:
		var total Wide
		for _, v := range xs {
			total += Wide(v)
		}
		totals[0] += total
	default:
		for i, v := range xs {
			totals[i*step] += Wide(v)
		}
	}
}

// ArgMax finds the first largest element along an axis that is not empty,
// passing over NaNs. out is int64.
func ArgMax(out, x *tensor.Tensor, axis int) {
	byDType(x, argMax[float32], argMax[float64], argMax[int32], argMax[int64])(out, x, axis)
}

func argMax[T number](out, x *tensor.Tensor, axis int) {
	_, length, inner := around(x.Shape(), axis)
	outs, xs := values[int64](out), values[T](x)
	for at := range outs {
		line := xs[at/inner*length*inner+at%inner:]
		best := line[0]
		for i := 1; i < length; i++ {
			if v := line[i*inner]; v > best || math.IsNaN(float64(best)) && !math.IsNaN(float64(v)) {
				best, outs[at] = v, int64(i)
			}
		}
	}
}

// Spread is the gradient of Sum or Mean: it stretches the floats g, taken to have
// the shape kept, to out's shape.
func (op Reduction) Spread(out, g *tensor.Tensor, kept tensor.Shape) {
	Broadcast(out, g, kept)
	if op == Mean {
		byFloat(out, divide[float32], divide[float64])(out, out.Len()/g.Len())
	}
}

func divide[T float](t *tensor.Tensor, by int) {
	xs := values[T](t)
	for i := range xs {
		xs[i] /= T(by)
	}
}
