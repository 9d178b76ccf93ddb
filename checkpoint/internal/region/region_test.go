package region

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tffs/tffs/internal/proptest"
)

func drawWhole(t *rapid.T) Box {
	return Whole(rapid.SliceOfN(rapid.Int64Range(1, 5), 0, 4).Draw(t, "shape"))
}

func drawWithin(t *rapid.T, outer Box) Box {
	b := make(Box, len(outer))
	for i, s := range outer {
		b[i].Start = rapid.Int64Range(s.Start, s.End-1).Draw(t, "start")
		b[i].End = rapid.Int64Range(b[i].Start+1, s.End).Draw(t, "end")
	}
	return b
}

// positions lists where b's elements lie in outer, the slow way.
func positions(b, outer Box) []int64 {
	all := []int64{0}
	for axis, s := range b {
		var next []int64
		for _, at := range all {
			for i := s.Start; i < s.End; i++ {
				next = append(next, at*outer[axis].Len()+i-outer[axis].Start)
			}
		}
		all = next
	}
	return all
}

func TestRunsVisitEachElement(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		from := drawWhole(t)
		to := drawWithin(t, from)
		b := drawWithin(t, to)
		var gotFrom, gotTo []int64
		for run := range b.Runs(from, to) {
			for i := range run.N {
				gotFrom, gotTo = append(gotFrom, run.From+i), append(gotTo, run.To+i)
			}
		}
		want := positions(b, from)
		if !slices.Equal(gotFrom, want) || !slices.Equal(gotTo, positions(b, to)) {
			t.Fatalf("runs of %v: %v in %v, %v in %v", b, gotFrom, from, gotTo, to)
		}
		if got := b.Reach(from); got != want[len(want)-1]-want[0]+1 {
			t.Fatalf("%v reaches %d in %v", b, got, from)
		}
	})
}

func TestCutKeepsOrder(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		whole := drawWhole(t)
		b := drawWithin(t, whole)
		start := rapid.Int64Range(0, b.Count()).Draw(t, "start")
		end := rapid.Int64Range(start, b.Count()).Draw(t, "end")
		limit := rapid.Int64Range(1, 30).Draw(t, "limit")
		var got []int64
		for part := range b.Cut(start, end, limit) {
			if part.Count() > limit || part.Reach(b) != part.Count() {
				t.Fatalf("%v is too large, or not contiguous in %v", part, b)
			}
			got = append(got, positions(part, whole)...)
		}
		if want := positions(b, whole)[start:end]; !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestWiden(t *testing.T) {
	outer := Whole([]int64{9, 100, 10})
	for _, c := range []struct{ b, want Box }{
		{Box{{1, 3}, {2, 4}, {5, 6}}, Box{{1, 3}, {2, 4}, {0, 10}}},
		{Box{{1, 3}, {1, 99}, {5, 6}}, Box{{1, 3}, {0, 100}, {0, 10}}},
		{Box{{1, 2}, {2, 3}, {5, 6}}, Box{{1, 2}, {2, 3}, {5, 6}}},
	} {
		if got := c.b.Widen(outer, 20); !slices.Equal(got, c.want) {
			t.Errorf("%v widens to %v, want %v", c.b, got, c.want)
		}
	}
}

func drawTiling(t *rapid.T, whole Box) []Box {
	boxes := []Box{whole}
	for range rapid.IntRange(0, 8*len(whole)).Draw(t, "cuts") {
		b := rapid.SampledFrom(boxes).Draw(t, "box")
		axis := rapid.IntRange(0, len(b)-1).Draw(t, "axis")
		if b[axis].Len() > 1 {
			rest := slices.Clone(b)
			b[axis].End = rapid.Int64Range(b[axis].Start+1, b[axis].End-1).Draw(t, "at")
			rest[axis].Start = b[axis].End
			boxes = append(boxes, rest)
		}
	}
	return boxes
}

func TestCheckTilingAndIndexAgreeWithCounting(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		whole := drawWhole(t)
		boxes := drawTiling(t, slices.Clone(whole))
		boxes = boxes[rapid.IntRange(0, 1).Draw(t, "dropped"):]
		if rapid.Bool().Draw(t, "extra") {
			boxes = append(boxes, drawWithin(t, whole))
		}
		want := drawWithin(t, whole)
		cover := make([]int, whole.Count())
		var overlapping []int
		for i, b := range boxes {
			for _, at := range positions(b, whole) {
				cover[at]++
			}
			if b.Overlaps(want) {
				overlapping = append(overlapping, i)
			}
		}
		faulty := slices.ContainsFunc(positions(want, whole), func(at int64) bool { return cover[at] != 1 })
		if err := CheckTiling(want, boxes); (err != nil) != faulty {
			t.Fatalf("%v by %v: %v", want, boxes, err)
		}
		if got := slices.Sorted(slices.Values(NewIndex(boxes).Overlapping(want))); !slices.Equal(got, overlapping) {
			t.Fatalf("%v overlaps %v of %v, want %v", want, got, boxes, overlapping)
		}
	})
}

func TestCheckTilingNamesTheFault(t *testing.T) {
	whole := Whole([]int64{8, 6})
	for want, boxes := range map[string][]Box{
		"no stored slice covers [2:5, 0:6]":                   {{{0, 2}, {0, 6}}, {{5, 8}, {0, 6}}},
		"no stored slice covers [0:8, 4:6]":                   {{{0, 3}, {0, 4}}, {{3, 8}, {0, 4}}},
		"no stored slice covers [0:8, 0:6]":                   nil,
		"the stored slices [0:5, 0:6] and [4:7, 0:6] overlap": {{{0, 5}, {0, 6}}, {{4, 7}, {0, 6}}},
	} {
		if got := fmt.Sprint(CheckTiling(whole, boxes)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
