package tensor

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// SummaryOptions controls [Tensor.Summary]. The zero value gives a short line.
type SummaryOptions struct {
	// MaxElements is the most elements shown; "..." stands for those left out
	// of the middle of a dimension. Zero means 64, and a negative number all.
	MaxElements int
	// MaxStringBytes is the most shown of each string. Zero means 64, and a
	// negative number all.
	MaxStringBytes int
	// Multiline puts each row on a line of its own.
	Multiline bool
}

const defaultSummaryLimit = 64

// String returns the dtype, the shape and a short summary of the values.
func (t *Tensor) String() string {
	if !t.usable() {
		return "<nil>"
	}
	return fmt.Sprintf("%v%v %s", t.dtype, t.shape, t.Summary(nil))
}

// Summary returns the values in nested brackets, such as "[[1 2] [3 4]]".
// Strings are quoted with Go's escapes, so the result is safe to show on a
// terminal. Its cost follows what is shown, not the tensor's size. opts may be nil.
func (t *Tensor) Summary(opts *SummaryOptions) string {
	if !t.usable() {
		return "<nil>"
	}
	if t.count == 0 {
		return "[]"
	}
	if opts == nil {
		opts = &SummaryOptions{}
	}
	s := summarizer{
		shape:     t.shape,
		shown:     shownLengths(t.shape, summaryLimit(opts.MaxElements)),
		element:   elementFormatter(t, summaryLimit(opts.MaxStringBytes)),
		multiline: opts.Multiline,
	}
	s.write(0, 0)
	return s.text.String()
}

func summaryLimit(n int) int {
	switch {
	case n == 0:
		return defaultSummaryLimit
	case n < 0:
		return math.MaxInt
	}
	return n
}

// shownLengths shares a budget of elements among the dimensions, growing each
// in turn, innermost first, for as long as the product fits.
func shownLengths(shape Shape, budget int) []int {
	shown := make([]int, len(shape))
	count, _ := shape.NumElements()
	for i, dim := range shape {
		shown[i] = 1
		if count <= int64(budget) {
			shown[i] = int(dim)
		}
	}
	for total, grew := 1, true; grew; {
		grew = false
		for i := len(shape) - 1; i >= 0; i-- {
			if next := total + total/shown[i]; int64(shown[i]) < shape[i] && next <= budget {
				shown[i]++
				total, grew = next, true
			}
		}
	}
	return shown
}

type summarizer struct {
	text      strings.Builder
	shape     Shape
	shown     []int
	element   func(i int) string
	multiline bool
}

// write prints the index'th block of those that span dimension dim and inward.
func (s *summarizer) write(dim, index int) {
	if dim == len(s.shape) {
		s.text.WriteString(s.element(index))
		return
	}
	separator := " "
	if inner := len(s.shape) - 1 - dim; s.multiline && inner > 0 {
		separator = strings.Repeat("\n", min(inner, 2)) + strings.Repeat(" ", dim+1)
	}
	length, shown := int(s.shape[dim]), s.shown[dim]
	s.text.WriteByte('[')
	for i := 0; i < length; i++ {
		if i > 0 {
			s.text.WriteString(separator)
		}
		if shown < length && i == (shown+1)/2 {
			s.text.WriteString("...")
			i = length - shown/2 - 1
			continue
		}
		s.write(dim+1, index*length+i)
	}
	s.text.WriteByte(']')
}

func elementFormatter(t *Tensor, maxString int) func(i int) string {
	switch d := t.dtype.plain(); {
	case d == String:
		return func(i int) string { return quote(elements[string](t)[i], maxString) }
	case d == Variant:
		return func(i int) string { return fmt.Sprintf("<variant of %d bytes>", len(elements[Opaque](t)[i])) }
	case d == Bool:
		return func(i int) string { return strconv.FormatBool(t.Bytes()[i] != 0) }
	case d == Complex64:
		return formatterAs[complex64](t)
	case d == Complex128:
		return formatterAs[complex128](t)
	case d == Float64:
		return formatterAs[float64](t)
	case d.IsFloat():
		return formatterAs[float32](t)
	case d == Uint64:
		return formatterAs[uint64](t)
	}
	return formatterAs[int64](t)
}

// formatterAs prints elements of t as the type T, which holds them exactly.
func formatterAs[T Element](t *Tensor) func(i int) string {
	var zero T
	dst, src := Scalar(zero), wrap(t.dtype, nil, 1, allocate(t.dtype, 1))
	return func(i int) string {
		copyRun(src, 0, t, i, 1)
		convert(dst, src)
		return fmt.Sprint(elements[T](dst)[0])
	}
}

func quote(s string, limit int) string {
	if len(s) <= limit {
		return strconv.Quote(s)
	}
	cut := limit
	for cut > max(0, limit-utf8.UTFMax+1) && !utf8.RuneStart(s[cut]) {
		cut--
	}
	return fmt.Sprintf("%q...(%d bytes)", s[:cut], len(s))
}
