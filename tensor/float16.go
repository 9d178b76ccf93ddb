package tensor

import (
	"math"

	"github.com/x448/float16"
)

// Fields of a float32's bits.
const (
	float32Sign     = 1 << 31
	float32Infinity = 0x7f800000
	float32Fraction = 23
	float32Bias     = 127
)

// float16Rebias turns a float16's exponent into a float32's, in place.
const float16Rebias = (float32Bias - 15) << float32Fraction

// roundShift drops the low n bits of v, rounding to nearest with ties to even.
func roundShift(v uint32, n uint) uint32 { return (v + 1<<(n-1) - 1 + v>>n&1) >> n }

func widenFloat16(h uint16) float32 { return float16.Frombits(h).Float32() }

// The float16 loops handle normal numbers in line, which is nearly all of them
// in a model's weights, and call the library for the rest.

func decodeFloat16(dst, src []byte) {
	in := view[uint16](src)
	out := view[uint32](dst)[:len(in)]
	for i, h := range in {
		if magnitude := uint32(h & 0x7fff); magnitude-0x0400 < 0x7c00-0x0400 {
			out[i] = uint32(h&0x8000)<<16 | (magnitude<<13 + float16Rebias)
		} else {
			out[i] = math.Float32bits(widenFloat16(h))
		}
	}
}

func encodeFloat16(dst, src []byte) {
	in := view[uint32](src)
	out := view[uint16](dst)[:len(in)]
	for i, bits := range in {
		if magnitude := bits&^float32Sign - float16Rebias; magnitude-0x0400<<13 < (0x7c00-0x0400)<<13 {
			out[i] = uint16(bits>>16&0x8000 | roundShift(magnitude, 13))
		} else {
			out[i] = float16.Fromfloat32(math.Float32frombits(bits)).Bits()
		}
	}
}

func widenBFloat16(b uint16) float32 { return math.Float32frombits(uint32(b) << 16) }

func decodeBFloat16(dst, src []byte) {
	in := view[uint16](src)
	out := view[float32](dst)[:len(in)]
	for i, b := range in {
		out[i] = widenBFloat16(b)
	}
}

func encodeBFloat16(dst, src []byte) {
	in := view[uint32](src)
	out := view[uint16](dst)[:len(in)]
	for i, bits := range in {
		if bits&^float32Sign > float32Infinity {
			out[i] = uint16(bits>>16&0x8000 | 0x7fc0) // rounding could turn a NaN into an infinity
		} else {
			out[i] = uint16(roundShift(bits, 16))
		}
	}
}
