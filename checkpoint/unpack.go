package checkpoint

import (
	"bytes"
	"slices"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	v1 "github.com/tffs/tffs/checkpoint/internal/v1"
	"github.com/tffs/tffs/tensor"
)

// An unpacker turns the bytes that a job fetched into its targets' elements.
type unpacker struct {
	r *Reader
	// The V1 block that the latest parts came from.
	values   map[string][]byte
	blockErr error
}

func (u *unpacker) unpack(pt *part, l landing) error {
	switch pt.piece.layout {
	case layoutBundle:
		// The values outlive the scratch memory.
		src, sum, err := bundle.Decode(bytes.Clone(l.data), pt.target.rec.dtype, pt.from.Shape(), u.r.bigEndian)
		if err != nil {
			return undecodable(err)
		}
		if err := compareSums(pt.piece.sum, sum); err != nil {
			return err
		}
		return u.deliver(pt, src)
	case layoutV1Block:
		if l.data != nil {
			u.values, u.blockErr = v1Values(l.data, pt.piece.offset)
		}
		return u.unpackV1(pt)
	}
	return u.unpackRaw(pt, l)
}

func (u *unpacker) unpackRaw(pt *part, l landing) (err error) {
	if l.head != nil {
		if pt.wantSum, err = pt.piece.frame.Check(l.head, l.tail); err != nil {
			return corruptf("%w", err)
		}
	}
	dtype := pt.target.rec.dtype
	if u.r.bigEndian {
		bundle.SwapBytes(l.data, dtype)
	}
	if dtype == tensor.Bool {
		for i, b := range l.data {
			l.data[i] = min(b, 1) // Go's bool has no other values
		}
	}
	if pt.from == nil {
		return nil
	}
	src, err := tensor.FromBytes(dtype, pt.from.Shape(), l.data)
	if err != nil {
		return err
	}
	return u.deliver(pt, src)
}

func (u *unpacker) unpackV1(pt *part) error {
	value, ok := u.values[pt.piece.key]
	if u.blockErr != nil {
		return u.blockErr
	}
	if !ok {
		return corruptf("the slice %v is listed but not stored", pt.from)
	}
	if dst, ok := pt.window(); ok && dst.DType() == pt.target.rec.dtype {
		return decodeV1(dst, value)
	}
	src, release, err := u.temporary(pt.target.rec.dtype, pt.from.Shape())
	if err != nil {
		return err
	}
	defer release()
	if err := decodeV1(src, value); err != nil {
		return err
	}
	return u.deliver(pt, src)
}

func decodeV1(dst *tensor.Tensor, value []byte) error {
	if err := v1.Decode(dst, value); err != nil {
		return undecodable(err)
	}
	return nil
}

// window returns the memory that the part goes to, if it is numbers that are all
// wanted and stay together.
func (pt *part) window() (*tensor.Tensor, bool) {
	t, whole := pt.target, pt.target.bounds()
	if !t.dtype.IsNumeric() || !slices.Equal(pt.from, pt.keep) || pt.keep.Reach(whole) != pt.keep.Count() {
		return nil, false
	}
	width := int64(t.dtype.Size())
	dst, err := tensor.FromBytes(t.dtype, pt.keep.Shape(), t.dst.Bytes()[(pt.keep.First(whole)-t.start)*width:][:pt.keep.Count()*width])
	return dst, err == nil
}

func (u *unpacker) temporary(dtype tensor.DType, shape tensor.Shape) (t *tensor.Tensor, release func(), err error) {
	size, err := shape.NumBytes(dtype)
	if err != nil {
		t, err = tensor.New(dtype, shape)
		return t, func() {}, err
	}
	memory, release := u.r.borrow(size)
	t, err = tensor.FromBytes(dtype, shape, memory)
	return t, release, err
}

// deliver casts and copies the wanted elements of src, which holds pt.from.
func (u *unpacker) deliver(pt *part, src *tensor.Tensor) error {
	if dst, ok := pt.window(); ok {
		return tensor.ConvertInto(dst, src)
	}
	t := pt.target
	if t.dtype != src.DType() {
		cast, release, err := u.temporary(t.dtype, src.Shape())
		if err != nil {
			return err
		}
		defer release()
		if err := tensor.ConvertInto(cast, src); err != nil {
			return err
		}
		src = cast
	}
	switch t.dtype {
	case tensor.String:
		return scatterAs[string](pt, src)
	case tensor.Variant:
		return scatterAs[tensor.Opaque](pt, src)
	}
	scatter(pt, t.dst.Bytes(), src.Bytes(), int64(t.dtype.Size()))
	return nil
}

func scatterAs[T tensor.Element](pt *part, src *tensor.Tensor) error {
	from, err := tensor.Data[T](src)
	if err != nil {
		return err
	}
	to, err := tensor.Data[T](pt.target.dst)
	if err == nil {
		scatter(pt, to, from, 1)
	}
	return err
}

// scatter copies pt.keep, whose elements are each width items of the slices.
func scatter[T any](pt *part, to, from []T, width int64) {
	for run := range pt.keep.Runs(pt.from, pt.target.bounds()) {
		copy(to[(run.To-pt.target.start)*width:], from[run.From*width:][:run.N*width])
	}
}
