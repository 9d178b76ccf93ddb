// Package slab allocates garbage-collected memory that is about to be filled
// with tensors. The first touch of each page is most of the cost of a local
// load, so the memory is advised for huge pages, which need large allocations.
package slab

import "unsafe"

const (
	hugePage = 2 << 20
	// MaxShared is the most memory that holding one small buffer keeps alive.
	MaxShared = 2 * hugePage
	// Alignment suits every dtype.
	Alignment = 16
)

// New returns n zero bytes, aligned for every dtype.
func New(n int64) []byte {
	words := make([]uint64, (n+7)/8)
	b := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), n)
	if n >= hugePage {
		adviseHuge(b)
	}
	return b
}

// Round returns the room that a buffer of n bytes takes among others.
func Round(n int64) int64 { return (n + Alignment - 1) &^ (Alignment - 1) }

// Many returns a buffer of each size, as New does. Those smaller than a huge page
// share allocations with their neighbours.
func Many(sizes []int64) [][]byte {
	buffers := make([][]byte, len(sizes))
	var free []byte
	for i, n := range sizes {
		if n >= hugePage || n == 0 {
			buffers[i] = New(n)
			continue
		}
		if len(free) == 0 {
			free = New(sharedSize(sizes[i:]))
		}
		buffers[i], free = free[:n:n], free[Round(n):]
	}
	return buffers
}

// sharedSize adds up as many of the small sizes as fit one allocation.
func sharedSize(sizes []int64) (total int64) {
	for _, n := range sizes {
		if n >= hugePage {
			continue
		}
		if total+Round(n) > MaxShared {
			break
		}
		total += Round(n)
	}
	return total
}
