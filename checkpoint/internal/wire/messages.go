package wire

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tffs/tffs/tensor"
)

// ErrRank reports a shape or a slice with too many dimensions.
var ErrRank = fmt.Errorf("its rank is above the limit of %d", tensor.MaxRank)

// Shape returns the current field, a TensorShapeProto, appended to dims.
func (m *Message) Shape(dims tensor.Shape) tensor.Shape {
	shape := Read(m.Bytes())
	for shape.Next() {
		switch {
		case shape.Field == 2 && len(dims) == tensor.MaxRank:
			shape.Fail(ErrRank)
		case shape.Field == 2:
			var size int64
			dim := Read(shape.Bytes())
			for dim.Next() {
				if dim.Field == 1 {
					size = dim.Int()
				}
			}
			shape.Fail(dim.Err())
			dims = append(dims, size)
		case shape.Field == 3 && shape.Int() != 0:
			shape.Fail(errors.New("its rank is unknown"))
		}
	}
	m.Fail(shape.Err())
	return dims
}

// AppendShape appends a field that holds a TensorShapeProto.
func AppendShape(b []byte, field protowire.Number, shape tensor.Shape) []byte {
	size := 0
	for _, dim := range shape {
		size += SizeBytes(2, sizeInt(1, dim))
	}
	b = AppendLength(b, field, size)
	for _, dim := range shape {
		b = AppendInt(AppendLength(b, 2, sizeInt(1, dim)), 1, dim)
	}
	return b
}

// Slice returns the current field, a TensorSliceProto, as it is spelled: an
// extent with no length has the length tensor.ToEnd.
func (m *Message) Slice() tensor.Slice {
	extents := tensor.Slice{}
	slice := Read(m.Bytes())
	for slice.Next() {
		switch {
		case slice.Field == 1 && len(extents) == tensor.MaxRank:
			slice.Fail(ErrRank)
		case slice.Field == 1:
			extents = append(extents, slice.extent())
		}
	}
	m.Fail(slice.Err())
	return extents
}

func (m *Message) extent() tensor.Extent {
	e := tensor.Extent{Length: tensor.ToEnd}
	fields := Read(m.Bytes())
	for fields.Next() {
		switch fields.Field {
		case 1:
			e.Start = fields.Int()
		case 2:
			e.Length = fields.Int()
		}
	}
	m.Fail(fields.Err())
	return e
}

// AppendSlice appends a field that holds a TensorSliceProto. The slice must have
// an extent for every dimension, and only one that starts at 0 may run ToEnd.
func AppendSlice(b []byte, field protowire.Number, slice tensor.Slice) []byte {
	var extents, extent []byte
	for _, e := range slice {
		extent = AppendInt(extent[:0], 1, e.Start)
		if e.Length != tensor.ToEnd {
			extent = appendVarint(extent, 2, e.Length)
		}
		extents = AppendBytes(extents, 1, extent)
	}
	return AppendBytes(b, field, extents)
}

// version is the one version of both formats, as producer and as consumer.
const version = 1

// CheckVersion fails the walk if the current field, a VersionDef, forbids this
// reader, and then wraps errors.ErrUnsupported.
func (m *Message) CheckVersion() {
	fields := Read(m.Bytes())
	for fields.Next() {
		switch fields.Field {
		case 2:
			if v := int32(fields.Int()); v > version {
				fields.Fail(fmt.Errorf("%w: the file needs a reader of format version %d, and this one reads version %d", errors.ErrUnsupported, v, version))
			}
		case 3:
			fields.checkBadConsumers()
		}
	}
	m.Fail(fields.Err())
}

func (m *Message) checkBadConsumers() {
	list := Message{rest: m.Packed(protowire.VarintType)}
	for len(list.rest) > 0 && list.err == nil {
		v, n := protowire.ConsumeVarint(list.rest)
		if list.advance(n) && v == version {
			list.Fail(fmt.Errorf("%w: the file forbids readers of format version %d", errors.ErrUnsupported, version))
		}
	}
	m.Fail(list.err)
}

// AppendVersion appends a field that holds the VersionDef TensorFlow writes.
func AppendVersion(b []byte, field protowire.Number) []byte {
	return AppendBytes(b, field, AppendInt(nil, 1, version))
}
