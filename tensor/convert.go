package tensor

import (
	"fmt"
	"math"
	"unsafe"
)

// Convert returns t's values as another numeric dtype, or t itself if it
// already has that dtype. The rules are those of TensorFlow's Cast:
//
//   - To a float: the nearest value, ties to even. Overflow gives an infinity,
//     or NaN in the 8-bit types that have none. Float16 and bfloat16 are
//     reached through float32, so a float64 is rounded twice. Subnormal
//     values are kept, where TensorFlow flushes those of float32 to zero.
//   - Integer to integer: the low bits are kept. Quantized types are integers.
//   - Float to integer: the fraction is dropped. Where TensorFlow's answer
//     depends on the processor, a value out of range gives the nearest limit
//     and NaN gives 0.
//   - To bool: whether the value is not zero. From bool: 0 or 1.
//   - Complex to anything but complex: the real part.
func (t *Tensor) Convert(dtype DType) (*Tensor, error) {
	if !t.usable() {
		return nil, errNil
	}
	if t.dtype == dtype {
		return t, nil
	}
	if err := checkConvertible(dtype, t.dtype); err != nil {
		return nil, err
	}
	dst, err := New(dtype, t.shape)
	if err != nil {
		return nil, err
	}
	return dst, ConvertInto(dst, t)
}

// ConvertInto writes src's values into dst by the rules of [Tensor.Convert].
// The tensors must have one shape and must not overlap in memory. After an
// error dst is unchanged.
func ConvertInto(dst, src *Tensor) error {
	if !dst.usable() || !src.usable() {
		return errNil
	}
	if !dst.shape.Equal(src.shape) {
		return fmt.Errorf("cannot convert a tensor of shape %v into one of shape %v", src.shape, dst.shape)
	}
	if err := checkConvertible(dst.dtype, src.dtype); err != nil {
		return err
	}
	convert(dst, src)
	return nil
}

func convert(dst, src *Tensor) {
	switch {
	case dst.dtype.plain() == src.dtype.plain():
		copyRun(dst, 0, src, 0, src.count)
	case src.dtype == Complex64 && dst.dtype == Complex128:
		castFloats(view[float64](dst.Bytes()), view[float32](src.Bytes()))
	case src.dtype == Complex128 && dst.dtype == Complex64:
		castFloats(view[float32](dst.Bytes()), view[float64](src.Bytes()))
	default:
		convertReals(dst, src)
	}
}

func checkConvertible(to, from DType) error {
	if to != from && (!to.IsNumeric() || !from.IsNumeric()) {
		return fmt.Errorf("cannot convert %v to %v", from, to)
	}
	return nil
}

// chunkLength keeps both scratch buffers of a conversion in the first-level cache.
const chunkLength = 1024

// convertReals decodes src to its carrier, casts that to dst's carrier and
// encodes it, leaving out the steps that would change nothing.
func convertReals(dst, src *Tensor) {
	from := codecOf(src.dtype)
	to := encoderOf(dst.dtype, from.carrier)
	switch {
	case from.carrier == to.carrier && to.encode == nil && from.decode != nil:
		from.decode(dst.Bytes(), src.Bytes())
	case from.carrier == to.carrier && from.decode == nil && to.encode != nil:
		to.encode(dst.Bytes(), src.Bytes())
	case from.decode == nil && to.encode == nil:
		cast(to.carrier, dst.Bytes(), from.carrier, src.Bytes())
	default:
		convertChunks(dst, to, src, from)
	}
}

func convertChunks(dst *Tensor, to codec, src *Tensor, from codec) {
	length := min(chunkLength, src.count)
	scratch := unsafe.Slice((*byte)(allocate(Uint64, 2*length)), 16*length)
	for at := 0; at < src.count; at += length {
		n := min(length, src.count-at)
		in := src.Bytes()[at*src.dtype.Size():][:n*src.dtype.Size()]
		out := dst.Bytes()[at*dst.dtype.Size():][:n*dst.dtype.Size()]
		if from.decode != nil {
			decoded := scratch[:n*from.carrier.Size()]
			from.decode(decoded, in)
			in = decoded
		}
		if to.encode == nil {
			cast(to.carrier, out, from.carrier, in)
			continue
		}
		if from.carrier != to.carrier {
			carried := scratch[8*length:][:n*to.carrier.Size()]
			cast(to.carrier, carried, from.carrier, in)
			in = carried
		}
		to.encode(out, in)
	}
}

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

type float interface{ float32 | float64 }

type number interface{ integer | float }

// view reinterprets aligned bytes.
func view[T any](b []byte) []T {
	var zero T
	return unsafe.Slice((*T)(address(b)), len(b)/int(unsafe.Sizeof(zero)))
}

// cast converts between two dtypes that are Go number types.
func cast(to DType, dst []byte, from DType, src []byte) {
	switch from {
	case Float32:
		castFrom(to, dst, view[float32](src), true)
	case Float64:
		castFrom(to, dst, view[float64](src), true)
	case Int8:
		castFrom(to, dst, view[int8](src), false)
	case Int16:
		castFrom(to, dst, view[int16](src), false)
	case Int32:
		castFrom(to, dst, view[int32](src), false)
	case Int64:
		castFrom(to, dst, view[int64](src), false)
	case Uint8:
		castFrom(to, dst, src, false)
	case Uint16:
		castFrom(to, dst, view[uint16](src), false)
	case Uint32:
		castFrom(to, dst, view[uint32](src), false)
	case Uint64:
		castFrom(to, dst, view[uint64](src), false)
	}
}

func castFrom[S number](to DType, dst []byte, src []S, saturate bool) {
	switch to {
	case Float32:
		castFloats(view[float32](dst), src)
	case Float64:
		castFloats(view[float64](dst), src)
	case Int8:
		castIntegers(view[int8](dst), src, saturate, math.MinInt8, math.MaxInt8)
	case Int16:
		castIntegers(view[int16](dst), src, saturate, math.MinInt16, math.MaxInt16)
	case Int32:
		castIntegers(view[int32](dst), src, saturate, math.MinInt32, math.MaxInt32)
	case Int64:
		castIntegers(view[int64](dst), src, saturate, math.MinInt64, math.MaxInt64)
	case Uint8:
		castIntegers(dst, src, saturate, 0, math.MaxUint8)
	case Uint16:
		castIntegers(view[uint16](dst), src, saturate, 0, math.MaxUint16)
	case Uint32:
		castIntegers(view[uint32](dst), src, saturate, 0, math.MaxUint32)
	case Uint64:
		castIntegers(view[uint64](dst), src, saturate, 0, math.MaxUint64)
	}
}

func castFloats[D float, S number](dst []D, src []S) {
	for i, v := range src {
		dst[i] = D(v)
	}
}

func castIntegers[D integer, S number](dst []D, src []S, saturate bool, lowest, highest D) {
	if !saturate {
		for i, v := range src {
			dst[i] = D(v)
		}
		return
	}
	low, high := float64(lowest), float64(highest)
	for i, v := range src {
		switch f := float64(v); {
		case f > low && f < high:
			dst[i] = D(v)
		case f <= low:
			dst[i] = lowest
		case f >= high:
			dst[i] = highest
		default:
			dst[i] = 0
		}
	}
}
