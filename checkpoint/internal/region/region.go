// Package region does the geometry of rectangular parts of row-major arrays:
// intersecting them, cutting them up, and checking that they tile a whole.
package region

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// A Span is the indexes of one axis from Start up to, but not including, End.
type Span struct {
	Start, End int64
}

// Len returns the number of indexes in s.
func (s Span) Len() int64 { return s.End - s.Start }

// A Box has one Span for each axis. A Box of no axes holds one element. Its
// number of elements must fit an int64.
type Box []Span

// Whole returns the box that covers an array of the given shape.
func Whole(shape []int64) Box {
	b := make(Box, len(shape))
	for i, n := range shape {
		b[i].End = n
	}
	return b
}

// Shape returns the length of each axis.
func (b Box) Shape() []int64 {
	shape := make([]int64, len(b))
	for i, s := range b {
		shape[i] = s.Len()
	}
	return shape
}

// Count returns the number of elements in b.
func (b Box) Count() int64 {
	n := int64(1)
	for _, s := range b {
		n *= s.Len()
	}
	return n
}

// String returns b as a Python subscript, such as [0:4, 2:3].
func (b Box) String() string {
	axes := make([]string, len(b))
	for i, s := range b {
		axes[i] = fmt.Sprintf("%d:%d", s.Start, s.End)
	}
	return "[" + strings.Join(axes, ", ") + "]"
}

// Overlaps reports whether b and c have an element in common.
func (b Box) Overlaps(c Box) bool {
	for i, s := range b {
		if max(s.Start, c[i].Start) >= min(s.End, c[i].End) {
			return false
		}
	}
	return true
}

// Intersect returns the elements common to b and c, which must overlap.
func (b Box) Intersect(c Box) Box {
	both := make(Box, len(b))
	for i, s := range b {
		both[i] = Span{max(s.Start, c[i].Start), min(s.End, c[i].End)}
	}
	return both
}

// First returns the row-major position of b's first element within outer.
func (b Box) First(outer Box) int64 {
	var at int64
	for i, s := range outer {
		at = at*s.Len() + b[i].Start - s.Start
	}
	return at
}

// Reach returns how many elements of outer lie from b's first to its last. It
// equals Count when b is contiguous in outer. The box must not be empty.
func (b Box) Reach(outer Box) int64 {
	var n int64
	for i, s := range outer {
		n = n*s.Len() + b[i].Len() - 1
	}
	return n + 1
}

// A Run is N elements that are neighbours in two arrays, starting at position
// From in one and To in the other.
type Run struct {
	From, To, N int64
}

// Runs yields the elements of b, which lies within both from and to, as the
// fewest runs, in row-major order.
func (b Box) Runs(from, to Box) iter.Seq[Run] {
	return func(yield func(Run) bool) {
		if b.Count() == 0 {
			return
		}
		run, outer := Run{From: b.First(from), To: b.First(to), N: 1}, len(b)
		for joined := true; joined && outer > 0; {
			outer--
			run.N *= b[outer].Len()
			joined = b[outer] == from[outer] && b[outer] == to[outer]
		}
		fromStep, toStep := from.strides(), to.strides()
		index := make([]int64, outer)
		for yield(run) {
			axis := outer - 1
			for ; axis >= 0 && index[axis] == b[axis].Len()-1; axis-- {
				run.From -= index[axis] * fromStep[axis]
				run.To -= index[axis] * toStep[axis]
				index[axis] = 0
			}
			if axis < 0 {
				return
			}
			index[axis]++
			run.From += fromStep[axis]
			run.To += toStep[axis]
		}
	}
}

func (b Box) strides() []int64 {
	strides := make([]int64, len(b))
	for i, n := len(b)-1, int64(1); i >= 0; i-- {
		strides[i] = n
		n *= b[i].Len()
	}
	return strides
}

// Cut yields, in order, boxes that together hold the elements of b from
// row-major position start up to end. Each is contiguous in b and has at most
// limit elements.
func (b Box) Cut(start, end, limit int64) iter.Seq[Box] {
	return func(yield func(Box) bool) {
		strides := b.strides()
		for at := start; at < end; {
			part, room := slices.Clone(b), min(end-at, limit)
			for axis, stride := range strides {
				first := b[axis].Start + at/stride%b[axis].Len()
				if at%stride == 0 && stride <= room {
					part[axis] = Span{first, first + min(room/stride, b[axis].End-first)}
					break
				}
				part[axis] = Span{first, first + 1}
			}
			at += part.Count()
			if !yield(part) {
				return
			}
		}
	}
}

// Widen grows b within outer along its last axes, closing the gaps between its
// runs as long as they are no longer than gap elements.
func (b Box) Widen(outer Box, gap int64) Box {
	wide, stride := slices.Clone(b), int64(1)
	for axis := len(b) - 1; axis > 0 && b[:axis].Count() > 1; axis-- {
		if (outer[axis].Len()-b[axis].Len())*stride > gap {
			break
		}
		wide[axis] = outer[axis]
		stride *= outer[axis].Len()
	}
	return wide
}
