package tensor

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
)

// MaxRank is the most dimensions that a shape may have, as in TensorFlow.
const MaxRank = 254

// Shape is the size of each dimension, outermost first. A scalar has none.
type Shape []int64

// NumElements returns the product of the dimensions. It fails if one is
// negative, if there are more than [MaxRank], or if the product of those that
// are not zero overflows an int64.
func (s Shape) NumElements() (int64, error) {
	if len(s) > MaxRank {
		return 0, fmt.Errorf("shape has %d dimensions, more than the limit of %d", len(s), MaxRank)
	}
	n, empty := int64(1), false
	for _, dim := range s {
		if dim < 0 {
			return 0, fmt.Errorf("shape %s has a negative dimension", s.String())
		}
		empty = empty || dim == 0
		var ok bool
		if n, ok = multiply(n, max(dim, 1)); !ok {
			return 0, fmt.Errorf("shape %s has too many elements: the count overflows", s.String())
		}
	}
	if empty {
		return 0, nil
	}
	return n, nil
}

// NumBytes returns the size of a tensor of this shape and a numeric dtype. It
// fails for any other dtype, for an invalid shape, and on overflow.
func (s Shape) NumBytes(dtype DType) (int64, error) {
	if !dtype.IsNumeric() {
		return 0, fmt.Errorf("%v elements have no fixed size", dtype)
	}
	n, err := s.NumElements()
	if err != nil {
		return 0, err
	}
	size, ok := multiply(n, int64(dtype.Size()))
	if !ok {
		return 0, fmt.Errorf("%v%s is too large: its size overflows", dtype, s.String())
	}
	return size, nil
}

func multiply(a, b int64) (product int64, ok bool) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return int64(lo), hi == 0 && lo <= math.MaxInt64
}

// Equal reports whether the shapes have the same dimensions.
func (s Shape) Equal(other Shape) bool { return slices.Equal(s, other) }

// String returns a form such as "[2,3]", or "[]" for a scalar.
func (s Shape) String() string {
	return bracketed(len(s), func(i int) string { return strconv.FormatInt(s[i], 10) })
}

func bracketed(n int, item func(i int) string) string {
	text := []byte{'['}
	for i := range n {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(text, item(i)...)
	}
	return string(append(text, ']'))
}

// Unknown stands for a dimension or rank that a [PartialShape] leaves open.
const Unknown = -1

// PartialShape is a shape in which some dimensions, or the rank itself, may be
// unknown. The zero value has unknown rank and matches every shape.
type PartialShape struct {
	dims   []int64
	ranked bool
}

// Partial returns a shape of known rank. Any negative dimension is [Unknown].
func Partial(dims ...int64) PartialShape {
	p := PartialShape{dims: make([]int64, len(dims)), ranked: true}
	for i, dim := range dims {
		p.dims[i] = max(dim, Unknown)
	}
	return p
}

// Rank returns the number of dimensions, or [Unknown].
func (p PartialShape) Rank() int {
	if !p.ranked {
		return Unknown
	}
	return len(p.dims)
}

// Dims returns the dimensions, which the caller must not change, or nil if the
// rank is unknown.
func (p PartialShape) Dims() []int64 { return p.dims }

// Shape returns the one shape that p matches, if everything about it is known.
// The caller must not change it.
func (p PartialShape) Shape() (Shape, bool) {
	if !p.ranked || slices.Contains(p.dims, Unknown) {
		return nil, false
	}
	return p.Dims(), true
}

// Matches reports whether s agrees with everything that p knows.
func (p PartialShape) Matches(s Shape) bool {
	return !p.ranked || slices.EqualFunc(p.dims, s, func(want, got int64) bool {
		return want == Unknown || want == got
	})
}

// Merge combines what two partial shapes know, and fails if they disagree.
func (p PartialShape) Merge(other PartialShape) (PartialShape, error) {
	if !p.ranked {
		return other, nil
	}
	if !other.ranked {
		return p, nil
	}
	agree := func(a, b int64) bool { return a == b || a == Unknown || b == Unknown }
	if !slices.EqualFunc(p.dims, other.dims, agree) {
		return PartialShape{}, fmt.Errorf("shapes %v and %v are incompatible", p, other)
	}
	if !slices.Contains(p.dims, Unknown) {
		return p, nil
	}
	merged := Partial(p.dims...)
	for i, dim := range other.dims {
		merged.dims[i] = max(merged.dims[i], dim)
	}
	return merged, nil
}

// String returns a form such as "[?,3]", or "<unknown>" for an unknown rank.
func (p PartialShape) String() string {
	if !p.ranked {
		return "<unknown>"
	}
	return bracketed(len(p.dims), func(i int) string {
		if p.dims[i] == Unknown {
			return "?"
		}
		return strconv.FormatInt(p.dims[i], 10)
	})
}
