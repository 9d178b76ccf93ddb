package bundle

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/tffs/tffs/checkpoint/internal/table"
	"github.com/tffs/tffs/internal/crc"
	"github.com/tffs/tffs/tensor"
)

// Encode returns a tensor as a little-endian data file holds it, and the
// checksum for its entry. A numeric tensor's bytes are not copied.
func Encode(t *tensor.Tensor) (data []byte, sum uint32) {
	if values, err := tensor.Data[string](t); err == nil {
		return encodeStrings(values, binary.LittleEndian)
	}
	if values, err := tensor.Data[tensor.Opaque](t); err == nil {
		return encodeVariants(values)
	}
	return t.Bytes(), crc.Checksum(t.Bytes())
}

// Decode returns the string or variant tensor that data holds, and the checksum
// to compare with its entry's. The tensor shares data, which must never change.
func Decode(data []byte, dtype tensor.DType, shape tensor.Shape, bigEndian bool) (*tensor.Tensor, uint32, error) {
	count, err := shape.NumElements()
	if err == nil {
		err = CheckSize(dtype, shape, int64(len(data)))
	}
	switch {
	case err != nil:
		return nil, 0, err
	case dtype == tensor.String && bigEndian:
		return decodeStrings(data, shape, count, binary.BigEndian)
	case dtype == tensor.String:
		return decodeStrings(data, shape, count, binary.LittleEndian)
	case dtype == tensor.Variant && !bigEndian:
		return decodeVariants(data, shape, count)
	}
	return nil, 0, fmt.Errorf("%w: %v elements in this byte order", errors.ErrUnsupported, dtype)
}

// CheckSize reports whether size bytes of a data file can hold such a tensor.
func CheckSize(dtype tensor.DType, shape tensor.Shape, size int64) error {
	count, err := shape.NumElements()
	if err != nil {
		return err
	}
	var fits bool
	switch dtype {
	case tensor.String:
		fits = count <= size-4
	case tensor.Variant:
		fits = count <= size/5
	default:
		want, err := shape.NumBytes(dtype)
		if err != nil {
			return err
		}
		fits = want == size
	}
	if !fits {
		return fmt.Errorf("%v%v cannot be stored in %d bytes", dtype, shape, size)
	}
	return nil
}

// SwapBytes turns big-endian numbers into little-endian ones, or back, in place.
func SwapBytes(data []byte, dtype tensor.DType) {
	width := dtype.Size()
	if dtype.IsComplex() {
		width /= 2
	}
	if width > 1 {
		for number := range slices.Chunk(data, width) {
			slices.Reverse(number)
		}
	}
}

// appendLength appends a string's length as the checksums see it.
func appendLength(b []byte, n uint64, order binary.AppendByteOrder) []byte {
	if n > math.MaxUint32 {
		return order.AppendUint64(b, n)
	}
	return order.AppendUint32(b, uint32(n))
}

func encodeStrings(values []string, order binary.AppendByteOrder) ([]byte, uint32) {
	var data, lengths []byte
	total := 0
	for _, s := range values {
		data = binary.AppendUvarint(data, uint64(len(s)))
		lengths = appendLength(lengths, uint64(len(s)), order)
		total += len(s)
	}
	sum, checked := crc.Checksum(lengths), len(data)
	data = order.AppendUint32(slices.Grow(data, 4+total), table.Mask(sum))
	for _, s := range values {
		data = append(data, s...)
	}
	return data, crc.Update(sum, data[checked:])
}

func decodeStrings(data []byte, shape tensor.Shape, count int64, order binary.AppendByteOrder) (*tensor.Tensor, uint32, error) {
	lengths, rest := make([]byte, 0, 4*count), data
	var total uint64
	for i := range count {
		size, n := binary.Uvarint(rest)
		if n <= 0 || size > uint64(len(data))-total {
			return nil, 0, fmt.Errorf("string %d has an impossible length", i)
		}
		lengths, rest, total = appendLength(lengths, size, order), rest[n:], total+size
	}
	sum := crc.Checksum(lengths)
	if total+4 != uint64(len(rest)) || !slices.Equal(rest[:4], order.AppendUint32(nil, table.Mask(sum))) {
		return nil, 0, errors.New("checksum mismatch in the lengths of its strings")
	}
	values, text := make([]string, count), unsafe.String(&rest[0], len(rest))[4:]
	for i := range values {
		size, n := binary.Uvarint(data)
		values[i], text, data = text[:size], text[size:], data[n:]
	}
	t, err := tensor.Of(shape, values)
	return t, crc.Update(sum, rest), err
}

// sumVariant extends a variant tensor's checksum by one element, and returns the
// four bytes that follow the element in the file.
func sumVariant(sum uint32, payload []byte) (uint32, []byte) {
	sum = crc.Update(crc.Update(sum, binary.LittleEndian.AppendUint64(nil, uint64(len(payload)))), payload)
	stored := binary.LittleEndian.AppendUint32(nil, table.Mask(sum))
	return crc.Update(sum, stored), stored
}

func encodeVariants(values []tensor.Opaque) (data []byte, sum uint32) {
	for _, payload := range values {
		var stored []byte
		sum, stored = sumVariant(sum, payload)
		data = append(append(binary.AppendUvarint(data, uint64(len(payload))), payload...), stored...)
	}
	return data, sum
}

func decodeVariants(data []byte, shape tensor.Shape, count int64) (*tensor.Tensor, uint32, error) {
	values := make([]tensor.Opaque, count)
	var sum uint32
	for i := range values {
		size, n := binary.Uvarint(data)
		if n <= 0 || len(data) < n+4 || size > uint64(len(data)-n-4) {
			return nil, 0, fmt.Errorf("variant %d has an impossible length", i)
		}
		values[i], data = data[n:][:size:size], data[n:][size:]
		var stored []byte
		if sum, stored = sumVariant(sum, values[i]); !slices.Equal(stored, data[:4]) {
			return nil, 0, fmt.Errorf("checksum mismatch in variant %d", i)
		}
		data = data[4:]
	}
	if len(data) > 0 {
		return nil, 0, fmt.Errorf("%d bytes follow the last variant", len(data))
	}
	t, err := tensor.Of(shape, values)
	return t, sum, err
}
