// Package safetensors reads and writes the headers of safetensors files and the
// JSON index that ties several into one checkpoint. It does no I/O.
//
// A file is an 8-byte little-endian length, that many bytes of JSON, and the
// tensors' bytes with no gaps.
package safetensors

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tffs/tffs/tensor"
)

const (
	// Suffix ends the name of a safetensors file.
	Suffix = ".safetensors"
	// PrefixSize is the size of the length that starts a file.
	PrefixSize = 8
	// MaxHeaderSize is the format's limit on the JSON.
	MaxHeaderSize = 100_000_000

	metadataKey = "__metadata__"
)

// Header describes one file.
type Header struct {
	Tensors   []Tensor          // in the order of their data
	Metadata  map[string]string // without our checksums
	Checksums Checksums
}

// Tensor describes one tensor of a file.
type Tensor struct {
	Name string
	// DType is zero for the types that TensorFlow lacks, such as F4.
	DType tensor.DType
	// Code is the type as the file spells it. Encode ignores it.
	Code  string
	Shape tensor.Shape
	// Begin and End count from the end of the header. Encode ignores them.
	Begin, End int64
	// CRC is the plain, unmasked CRC32C of the data if Checksums is Present.
	CRC uint32
}

type elementType struct {
	code  string
	dtype tensor.DType
	bits  int64
}

// elementTypes is in the order in which the reference writer stores tensors.
var elementTypes = [...]elementType{
	{"U64", tensor.Uint64, 64},
	{"I64", tensor.Int64, 64},
	{"F64", tensor.Float64, 64},
	{"C64", tensor.Complex64, 64},
	{"F32", tensor.Float32, 32},
	{"U32", tensor.Uint32, 32},
	{"I32", tensor.Int32, 32},
	{"BF16", tensor.BFloat16, 16},
	{"F16", tensor.Float16, 16},
	{"U16", tensor.Uint16, 16},
	{"I16", tensor.Int16, 16},
	{"F8_E5M2FNUZ", tensor.Float8E5M2FNUZ, 8},
	{"F8_E4M3FNUZ", tensor.Float8E4M3FNUZ, 8},
	{"F8_E4M3", tensor.Float8E4M3FN, 8},
	{"F8_E5M2", tensor.Float8E5M2, 8},
	{"I8", tensor.Int8, 8},
	{"U8", tensor.Uint8, 8},
	{"BOOL", tensor.Bool, 8},
	{"F8_E8M0", 0, 8},
	{"F6_E3M2", 0, 6},
	{"F6_E2M3", 0, 6},
	{"F4", 0, 4},
}

func typeIndex(dtype tensor.DType) int {
	return slices.IndexFunc(elementTypes[:], func(e elementType) bool { return e.dtype == dtype && dtype != 0 })
}

// Supports reports whether the format can hold tensors of dtype.
func Supports(dtype tensor.DType) bool { return typeIndex(dtype) >= 0 }

// CompareTypes orders dtypes as the reference writer does: widest first, which
// keeps every tensor aligned. Within a dtype it goes by name.
func CompareTypes(a, b tensor.DType) int { return typeIndex(a) - typeIndex(b) }

// byPosition orders tensors by their data, and empty ones at one place by name.
func byPosition(a, b Tensor) int {
	return cmp.Or(cmp.Compare(a.Begin, b.Begin), cmp.Compare(a.End, b.End), strings.Compare(a.Name, b.Name))
}
