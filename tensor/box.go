package tensor

import (
	"bytes"
	"fmt"
)

// Slice returns a copy of the box s of t.
func (t *Tensor) Slice(s Slice) (*Tensor, error) {
	if !t.usable() {
		return nil, errNil
	}
	box, err := s.Resolve(t.shape)
	if err != nil {
		return nil, err
	}
	part, err := New(t.dtype, box.Shape())
	if err != nil {
		return nil, err
	}
	return part, Copy(part, nil, t, box)
}

// Copy copies the box from of src into the box to of dst. The tensors must have
// one dtype and the boxes one shape; nil is the whole tensor. The boxes must not
// overlap in memory. Copies into separate boxes of dst may run concurrently.
// After an error dst is unchanged.
func Copy(dst *Tensor, to Slice, src *Tensor, from Slice) error {
	if !dst.usable() || !src.usable() {
		return errNil
	}
	if dst.dtype != src.dtype {
		return fmt.Errorf("cannot copy %v elements into a %v tensor", src.dtype, dst.dtype)
	}
	to, err := to.Resolve(dst.shape)
	if err != nil {
		return err
	}
	if from, err = from.Resolve(src.shape); err != nil {
		return err
	}
	shape := from.Shape()
	if !shape.Equal(to.Shape()) {
		return fmt.Errorf("cannot copy a box of shape %v into one of shape %v", shape, to.Shape())
	}
	if n, err := shape.NumElements(); err != nil || n == 0 {
		return err
	}
	planCopy(dst, to, src, from).run()
	return nil
}

// boxCopy is a copy reduced to nested loops around one contiguous run. All its
// numbers count elements.
type boxCopy struct {
	dst, src     *Tensor
	dstAt, srcAt int
	runLength    int
	loops        []copyLoop // innermost first
}

type copyLoop struct{ count, dstStep, srcStep int }

func planCopy(dst *Tensor, to Slice, src *Tensor, from Slice) boxCopy {
	c := boxCopy{dst: dst, src: src, runLength: 1}
	dstStep, srcStep := 1, 1
	for i := len(to) - 1; i >= 0; i-- {
		c.dstAt += int(to[i].Start) * dstStep
		c.srcAt += int(from[i].Start) * srcStep
		switch count := int(to[i].Length); {
		case dstStep == c.runLength && srcStep == c.runLength:
			c.runLength *= count
		case count > 1:
			c.loops = append(c.loops, copyLoop{count, dstStep, srcStep})
		}
		dstStep *= int(dst.shape[i])
		srcStep *= int(src.shape[i])
	}
	return c
}

func (c boxCopy) run() { c.loop(len(c.loops)-1, c.dstAt, c.srcAt) }

func (c *boxCopy) loop(depth, dstAt, srcAt int) {
	if depth < 0 {
		copyRun(c.dst, dstAt, c.src, srcAt, c.runLength)
		return
	}
	l := c.loops[depth]
	for i := range l.count {
		c.loop(depth-1, dstAt+i*l.dstStep, srcAt+i*l.srcStep)
	}
}

func copyRun(dst *Tensor, dstAt int, src *Tensor, srcAt, n int) {
	switch dst.dtype {
	case String:
		copy(elements[string](dst)[dstAt:], elements[string](src)[srcAt:srcAt+n])
	case Variant:
		for i, payload := range elements[Opaque](src)[srcAt : srcAt+n] {
			elements[Opaque](dst)[dstAt+i] = bytes.Clone(payload)
		}
	default:
		size := dst.dtype.Size()
		copy(dst.Bytes()[dstAt*size:], src.Bytes()[srcAt*size:(srcAt+n)*size])
	}
}
