package tensor

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// ToEnd is the length of an extent that runs to the end of its dimension.
// TensorFlow's "whole dimension" is Extent{Start: 0, Length: ToEnd}.
const ToEnd = -1

// Extent is a run of indices along one dimension.
type Extent struct {
	Start  int64
	Length int64 // or ToEnd
}

// Slice is a box inside a tensor, with one extent for each dimension.
// Dimensions left off the end are taken whole, so nil selects everything.
type Slice []Extent

// Resolve checks that s lies inside shape, and returns a new slice with a
// definite extent for every dimension.
func (s Slice) Resolve(shape Shape) (Slice, error) {
	if len(s) > len(shape) {
		return nil, fmt.Errorf("slice %v has more dimensions than shape %v", s, shape)
	}
	box := make(Slice, len(shape))
	for i, dim := range shape {
		e := s.extent(i)
		if e.Length == ToEnd {
			e.Length = dim - e.Start
		}
		if e.Start < 0 || e.Start > dim || e.Length < 0 || e.Length > dim-e.Start {
			return nil, fmt.Errorf("slice %v is outside shape %v in dimension %d", s, shape, i)
		}
		box[i] = e
	}
	return box, nil
}

func (s Slice) extent(i int) Extent {
	if i >= len(s) {
		return Extent{Length: ToEnd}
	}
	return s[i]
}

// Shape returns the lengths of a resolved slice.
func (s Slice) Shape() Shape {
	shape := make(Shape, len(s))
	for i, e := range s {
		shape[i] = e.Length
	}
	return shape
}

// Covers reports whether s selects exactly the whole of shape.
func (s Slice) Covers(shape Shape) bool {
	box, err := s.Resolve(shape)
	return err == nil && box.Shape().Equal(shape)
}

// Intersect returns the box that lies in both slices, and false if they share
// no element. The result is resolved if either slice is.
func (s Slice) Intersect(other Slice) (Slice, bool) {
	both := make(Slice, max(len(s), len(other)))
	for i := range both {
		first, second := s.extent(i), other.extent(i)
		if first.Start > second.Start {
			first, second = second, first
		}
		if first.Length != ToEnd {
			left := first.Length - (second.Start - first.Start)
			if left <= 0 {
				return nil, false
			}
			if second.Length == ToEnd || left < second.Length {
				second.Length = left
			}
		}
		if second.Length == 0 {
			return nil, false
		}
		both[i] = second
	}
	return both, true
}

// String returns a form such as "[0:10,:,3:4]", which [ParseSlice] accepts.
func (s Slice) String() string {
	return bracketed(len(s), func(i int) string {
		switch e := s[i]; {
		case e.Length != ToEnd:
			return fmt.Sprintf("%d:%d", e.Start, e.Start+e.Length)
		case e.Start != 0:
			return fmt.Sprintf("%d:", e.Start)
		}
		return ":"
	})
}

// ParseSlice reads Python's notation, such as "0:10,:,3", "[2:, -1]" or
// "...,0", and resolves it against shape. As in Python, negative numbers count
// from the end, a range is clipped to its dimension, and a single index outside
// it is an error. Unlike in Python, a single index keeps its dimension, with
// length 1, and the only step is 1.
func ParseSlice(text string, shape Shape) (Slice, error) {
	s, err := parseSlice(text, shape)
	if err != nil {
		return nil, fmt.Errorf("slice %q of shape %v: %w", text, shape, err)
	}
	return s.Resolve(shape)
}

func parseSlice(text string, shape Shape) (Slice, error) {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = strings.TrimSpace(text[1 : len(text)-1])
	}
	if text == "" {
		return nil, nil
	}
	parts := strings.SplitN(strings.TrimSuffix(text, ","), ",", len(shape)+2)
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
	}
	if i := slices.Index(parts, "..."); i >= 0 {
		whole := slices.Repeat([]string{":"}, max(0, len(shape)-len(parts)+1))
		parts = slices.Replace(parts, i, i+1, whole...)
	}
	if len(parts) > len(shape) {
		return nil, fmt.Errorf("too many indices for a tensor of rank %d", len(shape))
	}
	s := make(Slice, len(parts))
	for i, part := range parts {
		var err error
		if s[i], err = parseExtent(part, shape[i]); err != nil {
			return nil, fmt.Errorf("dimension %d: %w", i, err)
		}
	}
	return s, nil
}

func parseExtent(text string, dim int64) (Extent, error) {
	from, rest, isRange := strings.Cut(text, ":")
	if !isRange {
		i, err := parseIndex(text, dim)
		if err == nil && (i < 0 || i >= dim) {
			err = fmt.Errorf("index %s is out of range for size %d", text, dim)
		}
		return Extent{Start: i, Length: 1}, err
	}
	to, step, _ := strings.Cut(rest, ":")
	if step = strings.TrimSpace(step); step != "" && step != "1" {
		return Extent{}, errors.New("a step other than 1 is not supported")
	}
	bounds := [2]int64{0, dim}
	for i, bound := range []string{from, to} {
		if bound = strings.TrimSpace(bound); bound == "" {
			continue
		}
		n, err := parseIndex(bound, dim)
		if err != nil {
			return Extent{}, err
		}
		bounds[i] = min(max(n, 0), dim)
	}
	return Extent{Start: bounds[0], Length: max(0, bounds[1]-bounds[0])}, nil
}

func parseIndex(text string, dim int64) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not an index such as 3 or a range such as 0:10", text)
	}
	if n < 0 {
		n += dim
	}
	return n, nil
}
