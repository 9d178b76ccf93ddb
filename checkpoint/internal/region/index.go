package region

import (
	"cmp"
	"slices"
	"sort"
)

// An Index finds which of many boxes overlap a given one, without looking at
// each. It is safe for concurrent use.
type Index struct {
	boxes []Box
	axis  int     // the one that is cut in most places
	order []int   // of the boxes' starts on axis
	reach []int64 // the furthest end on axis, up to each place in order
}

// NewIndex indexes boxes, which have equal rank and must not change afterwards.
func NewIndex(boxes []Box) *Index {
	x := &Index{boxes: boxes, axis: busiestAxis(boxes), order: make([]int, len(boxes)), reach: make([]int64, len(boxes))}
	for i := range x.order {
		x.order[i] = i
	}
	slices.SortStableFunc(x.order, func(i, j int) int { return cmp.Compare(x.span(boxes[i]).Start, x.span(boxes[j]).Start) })
	var reach int64
	for at, i := range x.order {
		reach = max(reach, x.span(boxes[i]).End)
		x.reach[at] = reach
	}
	return x
}

func busiestAxis(boxes []Box) (busiest int) {
	if len(boxes) == 0 {
		return 0
	}
	most := 0
	for axis := range boxes[0] {
		starts := map[int64]bool{}
		for _, b := range boxes {
			starts[b[axis].Start] = true
		}
		if len(starts) > most {
			busiest, most = axis, len(starts)
		}
	}
	return busiest
}

func (x *Index) span(b Box) Span {
	if len(b) == 0 {
		return Span{0, 1}
	}
	return b[x.axis]
}

// Overlapping returns the positions, in the slice given to NewIndex, of the
// boxes that overlap b.
func (x *Index) Overlapping(b Box) []int {
	var found []int
	want := x.span(b)
	first := sort.Search(len(x.reach), func(at int) bool { return x.reach[at] > want.Start })
	for _, i := range x.order[first:] {
		if x.span(x.boxes[i]).Start >= want.End {
			break
		}
		if x.boxes[i].Overlaps(b) {
			found = append(found, i)
		}
	}
	return found
}
