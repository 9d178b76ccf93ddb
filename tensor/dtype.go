package tensor

import (
	"fmt"
	"strconv"
	"strings"
)

// DType is the type of a tensor's elements. Its values are those of
// TensorFlow's DataType enum, and the zero value is not valid.
type DType int32

// The element types. Quantized types are bare integers with no scale. Int4 and
// Uint4 take a byte each, of which the low four bits count. Resource can
// describe a stored entry, but no tensor holds one.
const (
	Float32 DType = iota + 1
	Float64
	Int32
	Uint8
	Int16
	Int8
	String
	Complex64
	Int64
	Bool
	QInt8
	QUint8
	QInt32
	BFloat16
	QInt16
	QUint16
	Uint16
	Complex128
	Float16
	Resource
	Variant
	Uint32
	Uint64
	Float8E5M2
	Float8E4M3FN
	Float8E4M3FNUZ
	Float8E4M3B11FNUZ
	Float8E5M2FNUZ
	Int4
	Uint4
)

type class uint8

const (
	classOther class = iota
	classBool
	classInteger
	classQuantized
	classFloat
	classComplex
)

type dtypeInfo struct {
	name  string
	size  int
	class class
}

var dtypeTable = [...]dtypeInfo{
	Float32:           {"float32", 4, classFloat},
	Float64:           {"float64", 8, classFloat},
	Int32:             {"int32", 4, classInteger},
	Uint8:             {"uint8", 1, classInteger},
	Int16:             {"int16", 2, classInteger},
	Int8:              {"int8", 1, classInteger},
	String:            {"string", 0, classOther},
	Complex64:         {"complex64", 8, classComplex},
	Int64:             {"int64", 8, classInteger},
	Bool:              {"bool", 1, classBool},
	QInt8:             {"qint8", 1, classQuantized},
	QUint8:            {"quint8", 1, classQuantized},
	QInt32:            {"qint32", 4, classQuantized},
	BFloat16:          {"bfloat16", 2, classFloat},
	QInt16:            {"qint16", 2, classQuantized},
	QUint16:           {"quint16", 2, classQuantized},
	Uint16:            {"uint16", 2, classInteger},
	Complex128:        {"complex128", 16, classComplex},
	Float16:           {"float16", 2, classFloat},
	Resource:          {"resource", 0, classOther},
	Variant:           {"variant", 0, classOther},
	Uint32:            {"uint32", 4, classInteger},
	Uint64:            {"uint64", 8, classInteger},
	Float8E5M2:        {"float8_e5m2", 1, classFloat},
	Float8E4M3FN:      {"float8_e4m3fn", 1, classFloat},
	Float8E4M3FNUZ:    {"float8_e4m3fnuz", 1, classFloat},
	Float8E4M3B11FNUZ: {"float8_e4m3b11fnuz", 1, classFloat},
	Float8E5M2FNUZ:    {"float8_e5m2fnuz", 1, classFloat},
	Int4:              {"int4", 1, classInteger},
	Uint4:             {"uint4", 1, classInteger},
}

// DTypes lists every valid dtype in order of number.
func DTypes() []DType {
	all := make([]DType, len(dtypeTable)-1)
	for i := range all {
		all[i] = DType(i + 1)
	}
	return all
}

// ParseDType returns the dtype with the given Python name, in any letter case.
// It also knows the prefixes "tf." and "DT_", and the usual short forms such as
// "half", "bf16", "fp32" and "i64".
func ParseDType(name string) (DType, error) {
	key := strings.ToLower(strings.TrimSpace(name))
	key = strings.TrimPrefix(strings.TrimPrefix(key, "tf."), "dt_")
	if d, ok := dtypeAliases[key]; ok {
		return d, nil
	}
	var names []string
	for _, d := range DTypes() {
		if d.String() == key {
			return d, nil
		}
		names = append(names, d.String())
	}
	return 0, fmt.Errorf("unknown dtype %q: want one of %s", name, strings.Join(names, ", "))
}

var dtypeAliases = map[string]DType{
	"half": Float16, "f16": Float16, "fp16": Float16, "bf16": BFloat16,
	"float": Float32, "f32": Float32, "fp32": Float32,
	"double": Float64, "f64": Float64, "fp64": Float64,
	"i8": Int8, "i16": Int16, "i32": Int32, "i64": Int64,
	"u8": Uint8, "u16": Uint16, "u32": Uint32, "u64": Uint64,
	"c64": Complex64, "c128": Complex128,
	"f8_e5m2": Float8E5M2, "f8_e4m3": Float8E4M3FN,
	"f8_e5m2fnuz": Float8E5M2FNUZ, "f8_e4m3fnuz": Float8E4M3FNUZ,
}

func (d DType) info() dtypeInfo {
	if !d.Valid() {
		return dtypeInfo{}
	}
	return dtypeTable[d]
}

// Valid reports whether d is one of this package's constants.
func (d DType) Valid() bool { return d > 0 && int(d) < len(dtypeTable) }

// String returns the name that TensorFlow's Python API uses.
func (d DType) String() string {
	if !d.Valid() {
		return "dtype(" + strconv.Itoa(int(d)) + ")"
	}
	return d.info().name
}

// Size returns the bytes in one element, or 0 if d is not numeric.
func (d DType) Size() int { return d.info().size }

// IsNumeric reports whether elements have a fixed size and can be converted:
// true for every valid dtype, Bool included, but String, Variant and Resource.
func (d DType) IsNumeric() bool { return d.Size() > 0 }

// IsFloat reports whether d is a real floating-point type of any width.
func (d DType) IsFloat() bool { return d.info().class == classFloat }

// IsInteger reports whether d is an integer type that is not quantized.
func (d DType) IsInteger() bool { return d.info().class == classInteger }

// IsQuantized reports whether d is one of the quantized integer types.
func (d DType) IsQuantized() bool { return d.info().class == classQuantized }

// IsComplex reports whether d is Complex64 or Complex128.
func (d DType) IsComplex() bool { return d.info().class == classComplex }

// MarshalText returns the dtype's name.
func (d DType) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText accepts what [ParseDType] does.
func (d *DType) UnmarshalText(text []byte) error {
	parsed, err := ParseDType(string(text))
	if err == nil {
		*d = parsed
	}
	return err
}

// plain returns the integer type under a quantized one, and any other as it is.
func (d DType) plain() DType {
	switch d {
	case QInt8:
		return Int8
	case QUint8:
		return Uint8
	case QInt16:
		return Int16
	case QUint16:
		return Uint16
	case QInt32:
		return Int32
	}
	return d
}

// alignment returns what the address of an element must be a multiple of.
func (d DType) alignment() int {
	if d.IsComplex() {
		return d.Size() / 2
	}
	return d.Size()
}
