package table

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/tffs/tffs/internal/crc"
)

// LoneSize is the size from which TensorFlow gives a pair a block of its own.
const LoneSize = 2 * blockSize

// loneEnd follows the only value of an uncompressed block, up to the checksum:
// one restart point at 0, their count, and the type.
const loneEnd = "\x00\x00\x00\x00\x01\x00\x00\x00\x00"

// A Frame is what surrounds a payload that ends the only value of an
// uncompressed block. With it the payload can be read in place, and in parts.
type Frame struct {
	head    []byte
	payload int64
}

// NewFrame returns the frame of a block whose value is prefix and then payload
// more bytes.
func NewFrame(key, prefix []byte, payload int64) *Frame {
	block := blockBuilder{interval: 1}
	block.addKey(key, len(prefix)+int(payload))
	return &Frame{head: append(block.buf, prefix...), payload: payload}
}

// Sizes returns how many bytes of the block lie before and after the payload.
func (f *Frame) Sizes() (head, tail int64) { return int64(len(f.head)), int64(len(loneEnd)) + 4 }

// Check compares the frame with the bytes found around the payload, and returns
// the checksum that they record for the block.
func (f *Frame) Check(head, tail []byte) (uint32, error) {
	sum, ok := bytes.CutPrefix(tail, []byte(loneEnd))
	if !ok || len(sum) != 4 || !bytes.Equal(head, f.head) {
		return 0, errors.New("the table block around its values is damaged")
	}
	return Unmask(binary.LittleEndian.Uint32(sum)), nil
}

// Sum returns the checksum of the block, given that of the payload.
func (f *Frame) Sum(payload uint32) uint32 {
	return crc.Update(crc.Combine(crc.Checksum(f.head), payload, f.payload), []byte(loneEnd))
}
