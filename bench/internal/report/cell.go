package report

import (
	"math"
	"slices"
)

const mib = 1 << 20

// A cell is the repeats of one measurement. Its figures are NaN if it is empty
// or any of its runs failed, and so is whatever is computed from them.
type cell []Run

func (r *Results) cell(k Key) (c cell) {
	for _, run := range r.Runs {
		if run.Key == k {
			c = append(c, run)
		}
	}
	return c
}

func (r *Results) ours(task, link string) cell { return r.cell(Key{task, link, Tffs, Default}) }

// cells returns the cells that keep accepts, in the order of their first runs.
func (r *Results) cells(keep func(Key) bool) (cells []cell) {
	seen := map[Key]bool{}
	for _, run := range r.Runs {
		if !seen[run.Key] && keep(run.Key) {
			seen[run.Key] = true
			cells = append(cells, r.cell(run.Key))
		}
	}
	return cells
}

func (c cell) failed() bool {
	return slices.ContainsFunc(c, func(r Run) bool { return r.Error != "" })
}

// sorted returns a figure of every run.
func (c cell) sorted(figure func(Run) float64) []float64 {
	if len(c) == 0 || c.failed() {
		return []float64{math.NaN()}
	}
	values := make([]float64, len(c))
	for i, run := range c {
		values[i] = figure(run)
	}
	slices.Sort(values)
	return values
}

func (c cell) median(figure func(Run) float64) float64 {
	v := c.sorted(figure)
	return (v[len(v)/2] + v[(len(v)-1)/2]) / 2
}

func (c cell) mean(figure func(Run) float64) (mean float64) {
	v := c.sorted(figure)
	for _, x := range v {
		mean += x / float64(len(v))
	}
	return mean
}

func (c cell) most(figure func(Run) float64) float64 { return slices.Max(c.sorted(figure)) }

// known turns the 0 that stands for unknown into NaN.
func known(x float64) float64 {
	if x == 0 {
		return math.NaN()
	}
	return x
}

func seconds(r Run) float64    { return r.Seconds }
func overFloor(r Run) float64  { return r.Seconds / known(r.Floor) }
func peakMiB(r Run) float64    { return known(float64(r.PeakBytes)) / mib }
func requests(r Run) float64   { return float64(r.Traffic.Requests) }
func roundTrips(r Run) float64 { return float64(r.Traffic.RoundTrips) }
func stragglers(r Run) float64 { return float64(r.Traffic.Stragglers) }
