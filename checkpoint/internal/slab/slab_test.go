package slab

import (
	"bytes"
	"testing"
	"unsafe"
)

func TestManyGivesSeparateAlignedBuffers(t *testing.T) {
	sizes := []int64{1, 0, 17, hugePage, hugePage - 1, hugePage - 1, 3, hugePage - 1}
	buffers := Many(sizes)
	for i, b := range buffers {
		copy(b, bytes.Repeat([]byte{byte(i)}, len(b)))
	}
	for i, b := range buffers {
		if int64(cap(b)) != sizes[i] || bytes.Count(b, []byte{byte(i)}) != cap(b) || len(b) > 0 && uintptr(unsafe.Pointer(&b[0]))%8 != 0 {
			t.Errorf("buffer %d, of %d bytes, is unaligned, of another size or overwritten", i, sizes[i])
		}
	}
}
