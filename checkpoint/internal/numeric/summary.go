package numeric

import (
	"math"

	"github.com/tffs/tffs/tensor"
)

// maxBins is the most bins in a histogram.
const maxBins = 16

// A Summary describes the values added since the last Reset. NaNs and infinities
// are counted, and take no part in anything else.
type Summary struct {
	Finite, NaNs, Infs, Zeros int64
	Min, Max, Mean            float64
	squares                   float64 // the sum of squared distances from Mean

	// Bin i counts the values v with floor(v / 2^scale) == first+i. As the range
	// grows such bins merge exactly, so one pass gives true counts.
	bins  [maxBins]int64
	first int64
	scale int

	widen reals
}

// Reset forgets the values and keeps the memory.
func (s *Summary) Reset() { *s = Summary{widen: s.widen} }

// Add takes in the elements of a numeric tensor.
func (s *Summary) Add(t *tensor.Tensor) error {
	return eachBlock(t.Len(), func(from, to int) error {
		values, err := s.widen.block(t, from, to)
		if err == nil {
			s.add(s.keepFinite(values), t.DType().IsFloat() || t.DType().IsComplex())
		}
		return err
	})
}

func (s *Summary) keepFinite(values []float64) []float64 {
	n := 0
	for _, v := range values {
		switch {
		case math.Abs(v) <= math.MaxFloat64:
			values[n] = v
			n++
		case math.IsNaN(v):
			s.NaNs++
		default:
			s.Infs++
		}
	}
	return values[:n]
}

func (s *Summary) add(values []float64, fractional bool) {
	if len(values) == 0 {
		return
	}
	if s.Finite == 0 {
		s.Min, s.Max, s.scale = values[0], values[0], 0
		if fractional {
			s.scale = -1022
		}
	}
	n := float64(len(values))
	lo, hi, mean, share := s.Min, s.Max, 0.0, 1/n
	for _, v := range values {
		if v < lo {
			lo = v
		}
		if v > hi {
			hi = v
		}
		mean += v * share // a plain sum could overflow
	}
	s.Min, s.Max, mean = lo, hi, min(max(mean, lo), hi)
	s.fitBins()

	squares, perBin := 0.0, math.Ldexp(1, -s.scale)
	for _, v := range values {
		squares += (v - mean) * (v - mean)
		s.bins[max(int64(math.Floor(v*perBin))-s.first, 0)]++
		if v == 0 {
			s.Zeros++
		}
	}
	// Chan's rule joins the block's moments to the rest without cancellation.
	before := float64(s.Finite)
	if delta := mean - s.Mean; before > 0 {
		squares += delta * delta * before * n / (before + n)
		mean = s.Mean + (mean*n/(before+n) - s.Mean*n/(before+n))
	}
	s.Mean, s.squares, s.Finite = mean, s.squares+squares, s.Finite+int64(len(values))
}

// fitBins widens the bins until they cover Min to Max.
func (s *Summary) fitBins() {
	scale := s.scale
	if largest := max(-s.Min, s.Max); largest > 0 {
		// Narrower bins would tell no two values apart, and overflow their numbers.
		scale = max(scale, math.Ilogb(largest)-52)
	}
	for binOf(s.Max, scale)-binOf(s.Min, scale) >= maxBins {
		scale++
	}
	var bins [maxBins]int64
	first := binOf(s.Min, scale)
	for i, count := range s.bins {
		if count > 0 {
			bins[max((s.first+int64(i))>>(scale-s.scale)-first, 0)] += count
		}
	}
	s.bins, s.first, s.scale = bins, first, scale
}

func binOf(v float64, scale int) int64 { return int64(math.Floor(v * math.Ldexp(1, -scale))) }

// Deviation returns the population standard deviation.
func (s *Summary) Deviation() float64 { return math.Sqrt(s.squares / float64(s.Finite)) }

// Histogram returns the counts of equal bins that cover Min to Max, the first
// of which begins at start.
func (s *Summary) Histogram() (start, width float64, counts []int64) {
	if s.Finite == 0 {
		return 0, 0, nil
	}
	bins := s.bins
	return math.Ldexp(float64(s.first), s.scale), math.Ldexp(1, s.scale), bins[:binOf(s.Max, s.scale)-s.first+1]
}
