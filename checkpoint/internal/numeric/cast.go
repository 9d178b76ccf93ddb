package numeric

import (
	"math"
	"slices"

	"github.com/tffs/tffs/tensor"
)

// A Caster converts one chunk after another in the same memory.
type Caster struct {
	buf   []byte
	widen [2]widener[float64]
}

// Cast returns the vector t as another float dtype, until the next call, and
// counts the finite values that did not stay finite. If t has that dtype already
// it may be of any kind.
func (c *Caster) Cast(t *tensor.Tensor, dtype tensor.DType) (cast *tensor.Tensor, overflows int64, err error) {
	if t.DType() == dtype {
		return t, 0, nil
	}
	size := t.Len() * dtype.Size()
	c.buf = slices.Grow(c.buf[:0], size)[:size]
	if cast, err = tensor.FromBytes(dtype, t.Shape(), c.buf); err == nil {
		err = tensor.ConvertInto(cast, t)
	}
	if err != nil || dtype.Size() > max(t.DType().Size(), 2) {
		return cast, 0, err // float32 holds all that narrower types do
	}
	err = eachBlock(t.Len(), func(from, to int) error {
		after, err := c.widen[0].block(cast, from, to)
		if err != nil || !slices.ContainsFunc(after, notFinite) {
			return err
		}
		before, err := c.widen[1].block(t, from, to)
		for i, v := range before {
			if notFinite(after[i]) && !notFinite(v) {
				overflows++
			}
		}
		return err
	})
	return cast, overflows, err
}

func notFinite(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }
