package numeric

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"

	"github.com/tffs/tffs/internal/proptest"
	"github.com/tffs/tffs/tensor"
)

func TestSummaryAgreesWithGonumFarFromZero(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	values := make([]float64, 3*blockLen+5)
	for i := range values {
		values[i] = 1e9 + rng.NormFloat64()
	}
	var s Summary
	for chunk := range slices.Chunk(append([]float64{math.NaN(), math.Inf(-1), math.Inf(1)}, values...), 10_000) {
		if err := s.Add(tensor.Vector(chunk...)); err != nil {
			t.Fatal(err)
		}
	}
	mean, deviation := stat.PopMeanStdDev(values, nil)
	if math.Abs(s.Mean-mean) > 1e-4 || math.Abs(s.Deviation()-deviation) > 1e-6 ||
		s.Min != slices.Min(values) || s.Max != slices.Max(values) || s.NaNs != 1 || s.Infs != 2 {
		t.Errorf("got mean %v, deviation %v, %v to %v, %d NaNs and %d infinities; want %v and %v",
			s.Mean, s.Deviation(), s.Min, s.Max, s.NaNs, s.Infs, mean, deviation)
	}
}

func TestHistogramCountsAreTrueHoweverValuesArrive(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		chunks := rapid.SliceOfN(rapid.SliceOfN(rapid.Float32(), 1, 8), 1, 8).Draw(t, "chunks")
		var s Summary
		for _, chunk := range chunks {
			if err := s.Add(tensor.Vector(chunk...)); err != nil {
				t.Fatal(err)
			}
		}
		start, width, counts := s.Histogram()
		want := make([]int64, len(counts))
		for _, v := range slices.Concat(chunks...) {
			want[int(math.Floor(float64(v)/width)-start/width)]++
		}
		if !slices.Equal(counts, want) || counts[0] == 0 || counts[len(counts)-1] == 0 {
			t.Fatalf("bins of %v from %v hold %v, want %v", width, start, counts, want)
		}
	})
}

func TestSummaryOfExtremes(t *testing.T) {
	for name, c := range map[string]struct {
		values *tensor.Tensor
		mean   float64
		counts []int64
	}{
		"largest":  {tensor.Vector(math.MaxFloat64, math.MaxFloat64), math.MaxFloat64, []int64{2}},
		"widest":   {tensor.Vector(-math.MaxFloat64, math.MaxFloat64), 0, []int64{1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}},
		"zeros":    {tensor.Vector[float32](0, 0), 0, []int64{2}},
		"integers": {tensor.Vector[int8](-1, 2, 2, 1), 1, []int64{1, 0, 1, 2}},
		"complex":  {tensor.Vector[complex64](3+4i, -5), 5, []int64{2}},
	} {
		var s Summary
		err := s.Add(c.values)
		if _, _, counts := s.Histogram(); err != nil || s.Mean != c.mean || !slices.Equal(counts, c.counts) {
			t.Errorf("%s: mean %v, counts %v, error %v", name, s.Mean, counts, err)
		}
	}
}

func TestComparison(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	type outcome struct {
		differing, first   int64
		absolute, relative float64
	}
	for name, c := range map[string]struct {
		a, b *tensor.Tensor
		want outcome
	}{
		"within tolerance": {tensor.Vector(100, 0, nan, inf), tensor.Vector[float32](110, 0.5, float32(nan), float32(inf)), outcome{}},
		"beyond it":        {tensor.Vector(1.0, 100, 4), tensor.Vector(1.0, 112, 6), outcome{2, 1, 12, 0.5}},
		"a new NaN":        {tensor.Vector(1.0), tensor.Vector(nan), outcome{1, 0, inf, inf}},
		"an old infinity":  {tensor.Vector(inf), tensor.Vector(1.0), outcome{1, 0, inf, inf}},
		"low bits":         {tensor.Vector[int64](1 << 62), tensor.Vector[int64](1<<62 + 1), outcome{1, 0, 1, 0x1p-62}},
		"signs":            {tensor.Vector[int64](-1), tensor.Vector[uint64](math.MaxUint64), outcome{1, 0, 0x1p64, 0x1p64}},
		"integer widths":   {tensor.Vector[int8](-3), tensor.Vector[int64](-3), outcome{}},
		"imaginary parts":  {tensor.Vector[complex64](4), tensor.Vector[complex64](4 + 2i), outcome{1, 0, 2, 0.5}},
		"strings":          {tensor.Vector("a", "b"), tensor.Vector("a", "c"), outcome{1, 1, 0, 0}},
	} {
		cmp := Comparison{Absolute: 0.5, Relative: 0.1}
		err := cmp.Add(c.a, c.b)
		if got := (outcome{cmp.Differing, cmp.First, cmp.MaxAbsolute, cmp.MaxRelative}); err != nil || got != c.want {
			t.Errorf("%s: got %+v and error %v, want %+v", name, got, err, c.want)
		}
	}
}
