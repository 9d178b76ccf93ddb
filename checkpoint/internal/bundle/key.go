package bundle

import (
	"encoding/binary"
	"math/bits"

	"github.com/tffs/tffs/tensor"
)

// SliceKey returns the table key of one slice of a tensor, in V1 and V2 alike.
// The slice has an extent for every dimension. A whole dimension can be spelled
// with its size or with tensor.ToEnd, and the keys differ, so pass the slice
// exactly as the tensor's entry lists it.
func SliceKey(name string, slice tensor.Slice) []byte {
	key := make([]byte, 1, len(name)+5+8*len(slice))
	for _, c := range []byte(name) {
		key = append(key, c)
		if c == 0x00 || c == 0xff {
			key = append(key, ^c)
		}
	}
	key = append(key, 0x00, 0x01)
	if len(slice) == 0 {
		return append(key, 0)
	}
	key = append(key, 1, byte(len(slice))) // tensor.MaxRank fits a byte
	for _, e := range slice {
		key = appendOrdered(appendOrdered(key, e.Start), e.Length)
	}
	return key
}

// appendOrdered appends a code that sorts as v does: v, big-endian, in the
// fewest bytes that leave room for their number as a run of leading bits.
func appendOrdered(b []byte, v int64) []byte {
	var invert byte
	if v < 0 {
		v, invert = ^v, 0xff
	}
	n := bits.Len64(uint64(v))/7 + 1
	var buf [10]byte
	binary.BigEndian.PutUint64(buf[2:], uint64(v))
	code := buf[len(buf)-n:]
	for bit := range n {
		code[bit/8] |= 0x80 >> (bit % 8)
	}
	for _, c := range code {
		b = append(b, c^invert)
	}
	return b
}
