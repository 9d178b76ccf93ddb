// Package crc computes CRC32C checksums, and combines those of pieces into that
// of the whole.
package crc

import (
	"hash/crc32"
	"sync"
)

// The table is built on first use, so that importing the package costs nothing.
var table = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

// Checksum returns the CRC32C of p.
func Checksum(p []byte) uint32 { return Update(0, p) }

// Update returns the CRC32C of the bytes behind sum followed by p.
func Update(sum uint32, p []byte) uint32 { return crc32.Update(sum, table(), p) }

// Combine returns the CRC32C of two pieces in a row, from that of each and the
// length of the second.
//
// Appending n bytes multiplies a CRC by x^(8n) modulo the polynomial.
func Combine(first, second uint32, secondLength int64) uint32 {
	if first == 0 {
		return second
	}
	shifts := byteShifts()
	for bit := 0; secondLength > 0; bit, secondLength = bit+1, secondLength>>1 {
		if secondLength&1 != 0 {
			first = multiply(first, shifts[bit])
		}
	}
	return first ^ second
}

// byteShifts holds x^(8 * 2^i). The top bit of a word is the coefficient of x^0.
var byteShifts = sync.OnceValue(func() *[63]uint32 {
	shifts := [63]uint32{1 << (31 - 8)}
	for i := 1; i < len(shifts); i++ {
		shifts[i] = multiply(shifts[i-1], shifts[i-1])
	}
	return &shifts
})

func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}
