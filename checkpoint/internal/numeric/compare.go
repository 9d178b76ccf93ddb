package numeric

import (
	"bytes"
	"math"
	"math/cmplx"

	"github.com/tffs/tffs/tensor"
)

// A Comparison counts the elements at which b is not within Absolute + Relative
// * |a| of a. A NaN equals a NaN. Two integers, strings or variants are equal or
// not, whatever the tolerance.
type Comparison struct {
	Absolute, Relative float64

	Differing int64
	// First is the position of the first element that differs.
	First int64
	// MaxAbsolute and MaxRelative are over the elements that differ. They are
	// infinite where a NaN, an infinity or a zero leaves no measure.
	MaxAbsolute, MaxRelative float64

	seen      int64
	floats    [2]widener[float64]
	complexes [2]widener[complex128]
	integers  [2]widener[int64]
}

// Reset forgets the elements and keeps the tolerances and the memory.
func (c *Comparison) Reset() {
	c.Differing, c.First, c.MaxAbsolute, c.MaxRelative, c.seen = 0, 0, 0, 0, 0
}

// Add compares the next elements. a and b have as many, and are both numeric or
// of one dtype.
func (c *Comparison) Add(a, b *tensor.Tensor) error {
	defer func() { c.seen += int64(a.Len()) }()
	switch a.DType() {
	case tensor.String:
		return addExact(c, a, b, func(x, y string) bool { return x == y })
	case tensor.Variant:
		return addExact(c, a, b, func(x, y tensor.Opaque) bool { return bytes.Equal(x, y) })
	}
	return eachBlock(a.Len(), func(from, to int) error {
		switch {
		case a.DType() == b.DType() && bytes.Equal(blockBytes(a, from, to), blockBytes(b, from, to)):
			return nil
		case a.DType().IsComplex() || b.DType().IsComplex():
			return c.addComplex(a, b, from, to)
		case a.DType().IsFloat() || b.DType().IsFloat():
			return c.addFloats(a, b, from, to)
		}
		return c.addIntegers(a, b, from, to)
	})
}

func addExact[T string | tensor.Opaque](c *Comparison, a, b *tensor.Tensor, equal func(x, y T) bool) error {
	xs, err := tensor.Data[T](a)
	if err != nil {
		return err
	}
	ys, err := tensor.Data[T](b)
	for i, y := range ys {
		if !equal(xs[i], y) {
			c.note(i, 0, 1)
		}
	}
	return err
}

func pair[T float64 | complex128 | int64](w *[2]widener[T], a, b *tensor.Tensor, from, to int) (xs, ys []T, err error) {
	if xs, err = w[0].block(a, from, to); err == nil {
		ys, err = w[1].block(b, from, to)
	}
	return xs, ys, err
}

func (c *Comparison) addFloats(a, b *tensor.Tensor, from, to int) error {
	xs, ys, err := pair(&c.floats, a, b, from, to)
	for i, y := range ys {
		if x := xs[i]; x != y && (!math.IsNaN(x) || !math.IsNaN(y)) {
			c.weigh(from+i, math.Abs(x-y), math.Abs(x))
		}
	}
	return err
}

func (c *Comparison) addComplex(a, b *tensor.Tensor, from, to int) error {
	xs, ys, err := pair(&c.complexes, a, b, from, to)
	for i, y := range ys {
		if x := xs[i]; x != y && (!cmplx.IsNaN(x) || !cmplx.IsNaN(y)) {
			c.weigh(from+i, cmplx.Abs(x-y), cmplx.Abs(x))
		}
	}
	return err
}

// addIntegers needs both widenings: float64 loses low bits, and int64 confuses a
// large uint64 with a negative number.
func (c *Comparison) addIntegers(a, b *tensor.Tensor, from, to int) error {
	roughX, roughY, err := pair(&c.floats, a, b, from, to)
	if err != nil {
		return err
	}
	xs, ys, err := pair(&c.integers, a, b, from, to)
	for i, y := range ys {
		distance := math.Abs(roughX[i] - roughY[i])
		if distance < 1<<62 {
			distance = math.Abs(float64(xs[i] - y))
		}
		if distance > 0 {
			c.note(from+i, distance, math.Abs(roughX[i]))
		}
	}
	return err
}

// weigh notes two unequal numbers, unless they are within the tolerance.
func (c *Comparison) weigh(i int, distance, size float64) {
	if math.IsNaN(distance) || math.IsInf(distance, 0) {
		c.note(i, math.Inf(1), 1)
	} else if distance > c.Absolute+c.Relative*size {
		c.note(i, distance, size)
	}
}

func (c *Comparison) note(i int, distance, size float64) {
	if c.Differing++; c.Differing == 1 {
		c.First = c.seen + int64(i)
	}
	if distance > c.MaxAbsolute {
		c.MaxAbsolute = distance
	}
	if distance > c.MaxRelative*size {
		c.MaxRelative = distance / size
	}
}
