package tensor

// A codec moves elements between a dtype and its carrier, a Go number type that
// holds their (real) values exactly. A dtype that is its own carrier has no
// functions. Both functions take aligned memory for the same number of elements.
type codec struct {
	carrier        DType
	decode, encode func(dst, src []byte)
}

func codecOf(d DType) codec {
	switch d {
	case Float16:
		return codec{Float32, decodeFloat16, encodeFloat16}
	case BFloat16:
		return codec{Float32, decodeBFloat16, encodeBFloat16}
	case Float8E5M2, Float8E4M3FN, Float8E4M3FNUZ, Float8E4M3B11FNUZ, Float8E5M2FNUZ:
		format := float8FormatOf(d)
		return codec{Float32, format.decode, format.encode}
	case Complex64:
		return codec{Float32, decodeComplex[float32], encodeComplex[float32]}
	case Complex128:
		return codec{Float64, decodeComplex[float64], encodeComplex[float64]}
	case Int4:
		return codec{Int8, decodeInt4, lowNibbles}
	case Uint4:
		return codec{Uint8, lowNibbles, lowNibbles}
	case Bool:
		return codec{Float64, decodeBool, encodeBool}
	}
	return codec{carrier: d.plain()}
}

// encoderOf is codecOf for values arriving as the carrier from. Floats stop at
// the limits of the 4-bit types, where integers wrap, and a float64 is rounded
// only once on its way to 8 bits.
func encoderOf(d, from DType) codec {
	switch {
	case d == Int4 && from.IsFloat():
		return codec{carrier: Int8, encode: clampNibbles(-8, 7)}
	case d == Uint4 && from.IsFloat():
		return codec{carrier: Int8, encode: clampNibbles(0, 15)}
	case d.IsFloat() && d.Size() == 1 && from == Float64:
		return codec{carrier: Float64, encode: float8FormatOf(d).encodeFloat64}
	}
	return codecOf(d)
}

func decodeComplex[T float](dst, src []byte) {
	out, in := view[T](dst), view[T](src)
	for i := range out {
		out[i] = in[2*i]
	}
}

func encodeComplex[T float](dst, src []byte) {
	out := view[T](dst)
	for i, v := range view[T](src) {
		out[2*i], out[2*i+1] = v, 0
	}
}

func decodeInt4(dst, src []byte) {
	for i, b := range src {
		dst[i] = byte(int8(b<<4) >> 4)
	}
}

func lowNibbles(dst, src []byte) {
	for i, b := range src {
		dst[i] = b & 0x0f
	}
}

func clampNibbles(lowest, highest int8) func(dst, src []byte) {
	return func(dst, src []byte) {
		for i, b := range src {
			dst[i] = byte(min(max(int8(b), lowest), highest)) & 0x0f
		}
	}
}

func decodeBool(dst, src []byte) { nonzero(view[float64](dst), src) }

func encodeBool(dst, src []byte) { nonzero(dst, view[float64](src)) }

func nonzero[D, S number](dst []D, src []S) {
	for i, v := range src {
		dst[i] = 0
		if v != 0 {
			dst[i] = 1
		}
	}
}
