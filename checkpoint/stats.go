package checkpoint

import (
	"context"
	"iter"
	"math"
	"slices"

	"github.com/tffs/tffs/checkpoint/internal/numeric"
)

// Stats describes the values of one numeric tensor. They are taken as float64,
// and a complex number as its magnitude.
type Stats struct {
	Name string
	// Count is the number of elements, and the next three count among them.
	Count, Zeros, NaNs, Infs int64
	// These cover the finite values, and are NaN if there is none. Deviation is the
	// population's.
	Min, Max, Mean, Deviation float64
	Histogram                 Histogram
}

// A Histogram counts finite values in up to 16 equal bins. Counts[i] is exactly
// how many lie from Start + i*Width up to, but not at, the next bin. Width is a
// power of two, which is what lets one pass give true counts.
type Histogram struct {
	Start, Width float64
	Counts       []int64
}

// StatsOptions adjust [Reader.Stats].
type StatsOptions struct {
	// Select picks the tensors, and Budget is as in [StreamOptions].
	Select Selection
	Budget int64
	// Progress, if set, is told how many bytes have been read.
	Progress func(done, total int64)
}

// Stats yields the statistics of each selected tensor that is numeric, in byte
// order of their names, reading it once and in bounded memory. Failures are
// yielded as by [Reader.Stream].
func (r *Reader) Stats(ctx context.Context, opts *StatsOptions) iter.Seq2[Stats, error] {
	o := orDefault(opts)
	return func(yield func(Stats, error) bool) {
		names, err := r.Select(ctx, o.Select)
		if err != nil {
			yield(Stats{}, err)
			return
		}
		names = slices.DeleteFunc(names, func(name string) bool { return !r.find(name).dtype.IsNumeric() })
		progress := meter{report: o.Progress}
		for _, name := range names {
			progress.expect(r.find(name))
		}
		var sum numeric.Summary
		for c, err := range r.Chunks(ctx, &StreamOptions{Names: names, Budget: o.Budget}) {
			if err == nil {
				progress.add(c.Values)
				err = sum.Add(c.Values)
			}
			if err == nil && !c.Last {
				continue
			}
			stats := Stats{Name: c.Name}
			if err == nil {
				stats = statsOf(c.Name, &sum)
			}
			if sum.Reset(); !yield(stats, err) {
				return
			}
		}
	}
}

func statsOf(name string, sum *numeric.Summary) Stats {
	s := Stats{
		Name: name, Count: sum.Finite + sum.NaNs + sum.Infs, Zeros: sum.Zeros, NaNs: sum.NaNs, Infs: sum.Infs,
		Min: sum.Min, Max: sum.Max, Mean: sum.Mean, Deviation: sum.Deviation(),
	}
	if sum.Finite == 0 {
		s.Min, s.Max, s.Mean = math.NaN(), math.NaN(), math.NaN()
	}
	s.Histogram.Start, s.Histogram.Width, s.Histogram.Counts = sum.Histogram()
	return s
}
