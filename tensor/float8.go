package tensor

import "math"

// float8Format describes an 8-bit float: a sign, an exponent and a fraction.
type float8Format struct {
	fraction uint   // bits
	bias     uint32 // of the exponent
	largest  uint32 // code of the largest finite value
	overflow byte   // code for anything larger: an infinity or NaN
	nan      byte
}

// unsignedZeroNaN is the only NaN of the "fnuz" formats, in the place of -0.
const unsignedZeroNaN = 0x80

func float8FormatOf(d DType) *float8Format {
	switch d {
	case Float8E5M2:
		return &float8Format{2, 15, 0x7b, 0x7c, 0x7e}
	case Float8E4M3FN:
		return &float8Format{3, 7, 0x7e, 0x7f, 0x7f}
	case Float8E4M3FNUZ:
		return &float8Format{3, 8, 0x7f, unsignedZeroNaN, unsignedZeroNaN}
	case Float8E4M3B11FNUZ:
		return &float8Format{3, 11, 0x7f, unsignedZeroNaN, unsignedZeroNaN}
	}
	return &float8Format{2, 16, 0x7f, unsignedZeroNaN, unsignedZeroNaN}
}

func (f *float8Format) rebias() uint32 { return (float32Bias - f.bias) << float32Fraction }

// smallest returns the least positive value, which is the gap between subnormals.
func (f *float8Format) smallest() float32 {
	return math.Float32frombits(f.rebias() - uint32(f.fraction-1)<<float32Fraction)
}

func (f *float8Format) widen(code byte) float32 {
	var bits uint32
	switch magnitude := uint32(code & 0x7f); {
	case code == f.nan || magnitude > f.largest:
		bits = float32Infinity
		if f.overflow == f.nan || magnitude != uint32(f.overflow) {
			bits |= 1 << (float32Fraction - 1)
		}
	case magnitude < 1<<f.fraction:
		bits = math.Float32bits(float32(magnitude) * f.smallest())
	default:
		bits = magnitude<<(float32Fraction-f.fraction) + f.rebias()
	}
	return math.Float32frombits(bits | uint32(code&0x80)<<24)
}

func (f *float8Format) narrow(bits uint32) byte {
	sign := byte(bits>>24) & 0x80
	var code uint32
	switch magnitude := bits &^ float32Sign; {
	case magnitude > float32Infinity:
		return sign | f.nan
	case magnitude < f.rebias()+1<<float32Fraction:
		code = uint32(math.RoundToEven(float64(math.Float32frombits(magnitude) / f.smallest())))
	default:
		code = roundShift(magnitude-f.rebias(), float32Fraction-f.fraction)
	}
	if code > f.largest {
		return sign | f.overflow
	}
	if code == 0 && f.nan == unsignedZeroNaN {
		return 0
	}
	return sign | byte(code)
}

func (f *float8Format) decode(dst, src []byte) {
	out := view[float32](dst)
	// Each code is worked out once. Zero marks those not met yet.
	var table [256]float32
	for i, code := range src {
		if table[code] == 0 {
			table[code] = f.widen(code)
		}
		out[i] = table[code]
	}
}

func (f *float8Format) encode(dst, src []byte) {
	for i, bits := range view[uint32](src) {
		dst[i] = f.narrow(bits)
	}
}

func (f *float8Format) encodeFloat64(dst, src []byte) {
	// The bits that a float32 lacks are folded into its last one, so that a
	// value just off a tie does not become one.
	const dropped = 1<<(52-float32Fraction) - 1
	for i, bits := range view[uint64](src) {
		if bits&dropped != 0 {
			bits = bits&^dropped | (dropped + 1)
		}
		dst[i] = f.narrow(math.Float32bits(float32(math.Float64frombits(bits))))
	}
}
