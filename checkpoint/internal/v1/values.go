package v1

import (
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tffs/tffs/checkpoint/internal/wire"
	"github.com/tffs/tffs/tensor"
)

// An encoding says which field of a TensorProto holds a dtype's elements.
type encoding struct {
	field  protowire.Number
	wire   protowire.Type
	signed bool
}

func encodingOf(dtype tensor.DType) (encoding, bool) {
	switch dtype {
	case tensor.Float32:
		return encoding{field: 5, wire: protowire.Fixed32Type}, true
	case tensor.Float64:
		return encoding{field: 6, wire: protowire.Fixed64Type}, true
	case tensor.Int8, tensor.Int16, tensor.Int32, tensor.QInt8, tensor.QInt32:
		return encoding{field: 7, wire: protowire.VarintType, signed: true}, true
	case tensor.Uint8, tensor.Uint16, tensor.QUint8:
		return encoding{field: 7, wire: protowire.VarintType}, true
	case tensor.String:
		return encoding{field: 8, wire: protowire.BytesType}, true
	case tensor.Complex64:
		return encoding{field: 9, wire: protowire.Fixed32Type}, true
	case tensor.Int64:
		return encoding{field: 10, wire: protowire.VarintType, signed: true}, true
	case tensor.Bool:
		return encoding{field: 11, wire: protowire.VarintType}, true
	case tensor.Complex128:
		return encoding{field: 12, wire: protowire.Fixed64Type}, true
	case tensor.Float16:
		return encoding{field: 13, wire: protowire.VarintType}, true
	}
	return encoding{}, false
}

func (e encoding) fixed() bool {
	return e.wire == protowire.Fixed32Type || e.wire == protowire.Fixed64Type
}

// CheckDType returns an error that wraps errors.ErrUnsupported if the format
// cannot hold the dtype.
func CheckDType(dtype tensor.DType) error {
	if _, ok := encodingOf(dtype); !ok {
		return fmt.Errorf("%w: a V1 checkpoint cannot hold %v", errors.ErrUnsupported, dtype)
	}
	return nil
}

// Decode fills t with the elements that the value of a slice key holds, which
// must be as many as t has. Each takes at least a byte, which bounds the size of
// tensor worth allocating.
func Decode(t *tensor.Tensor, value []byte) error {
	enc, ok := encodingOf(t.DType())
	if !ok {
		return CheckDType(t.DType())
	}
	proto, err := field(value, 2, 3)
	if err != nil {
		return err
	}
	d := decoder{encoding: enc, dtype: t.DType(), numbers: t.Bytes()}
	d.strings, _ = tensor.Data[string](t)
	m, fits := wire.Read(proto), true
	for fits && m.Next() {
		fits = m.Field != enc.field || d.take(m.Packed(enc.wire))
	}
	if !fits || len(d.numbers)+len(d.strings) > 0 {
		m.Fail(fmt.Errorf("the file does not hold exactly %d elements of %v", t.Len(), t.DType()))
	}
	return m.Err()
}

// A decoder holds what is still to be filled of a tensor.
type decoder struct {
	encoding
	dtype   tensor.DType
	numbers []byte
	strings []string
}

// take stores one occurrence of the repeated field, and reports whether it fits.
func (d *decoder) take(packed []byte) bool {
	if d.dtype == tensor.String {
		if len(d.strings) == 0 {
			return false
		}
		d.strings[0], d.strings = string(packed), d.strings[1:]
		return true
	}
	if d.fixed() {
		n := copy(d.numbers, packed)
		d.numbers = d.numbers[n:]
		return n == len(packed)
	}
	width := d.dtype.Size()
	for len(packed) > 0 {
		v, n := protowire.ConsumeVarint(packed)
		if n < 0 || len(d.numbers) == 0 {
			return false
		}
		if d.dtype == tensor.Bool {
			v = min(v, 1)
		}
		for i := range width {
			d.numbers[i] = byte(v >> (8 * i))
		}
		packed, d.numbers = packed[n:], d.numbers[width:]
	}
	return true
}

// RawPrefix returns what precedes the elements in the value of a slice key, if
// the dtype's elements are stored as they are in memory and end the value.
func RawPrefix(name string, slice tensor.Slice, dtype tensor.DType, size int) ([]byte, bool) {
	enc, ok := encodingOf(dtype)
	if !ok || !enc.fixed() || size == 0 {
		return nil, false
	}
	return wire.AppendLength(appendPrefix(nil, name, slice, wire.SizeBytes(enc.field, size)), enc.field, size), true
}

// appendPrefix appends a slice's value up to a TensorProto of the given size.
func appendPrefix(b []byte, name string, slice tensor.Slice, protoSize int) []byte {
	head := wire.AppendLength(wire.AppendSlice(appendName(nil, name), 2, slice), 3, protoSize)
	return append(wire.AppendLength(b, 2, len(head)+protoSize), head...)
}

// appendValue appends the value of a slice key. The dtype must be supported.
func appendValue(b []byte, name string, slice tensor.Slice, t *tensor.Tensor) []byte {
	enc, _ := encodingOf(t.DType())
	if values, err := tensor.Data[string](t); err == nil || t.Len() == 0 {
		size := 0
		for _, s := range values {
			size += wire.SizeBytes(enc.field, len(s))
		}
		b = appendPrefix(b, name, slice, size)
		for _, s := range values {
			b = append(wire.AppendLength(b, enc.field, len(s)), s...)
		}
		return b
	}
	packed := t.Bytes()
	if !enc.fixed() {
		packed = varints(packed, t.DType().Size(), enc.signed)
	}
	return wire.AppendBytes(appendPrefix(b, name, slice, wire.SizeBytes(enc.field, len(packed))), enc.field, packed)
}

func varints(numbers []byte, width int, signed bool) []byte {
	packed := make([]byte, 0, len(numbers))
	for unused := 64 - 8*width; len(numbers) > 0; numbers = numbers[width:] {
		var word [8]byte
		copy(word[:], numbers[:width])
		v := binary.LittleEndian.Uint64(word[:])
		if signed {
			v = uint64(int64(v<<unused) >> unused)
		}
		packed = protowire.AppendVarint(packed, v)
	}
	return packed
}
