package table

import "math/bits"

const maskDelta = 0xa282ead8

// Mask returns a CRC32C in the form that TensorFlow's files hold.
func Mask(sum uint32) uint32 { return bits.RotateLeft32(sum, -15) + maskDelta }

// Unmask undoes Mask.
func Unmask(masked uint32) uint32 { return bits.RotateLeft32(masked-maskDelta, 15) }
