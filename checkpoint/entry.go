package checkpoint

import (
	"slices"

	"github.com/tffs/tffs/checkpoint/internal/region"
	"github.com/tffs/tffs/checkpoint/internal/table"
	"github.com/tffs/tffs/tensor"
)

// Format is a way of storing a checkpoint.
type Format string

// The formats.
const (
	// V1 is TensorFlow's first format: one table, or several, with the values inside.
	V1 Format = "tf-v1"
	// V2 is TensorFlow's current format: an index and data files.
	V2 Format = "tf-v2"
	// Safetensors is one safetensors file, or several and a JSON index.
	Safetensors Format = "safetensors"
)

// An Entry describes a tensor. A partitioned one is a single Entry with several
// Pieces. The caller owns the Entry and all that it refers to.
type Entry struct {
	Name string
	// DType is not valid if package tensor lacks the stored type. Such a tensor
	// is listed, and cannot be read.
	DType tensor.DType
	Shape tensor.Shape
	// Bytes is the size of a numeric tensor in memory, and of any other as stored.
	// It is 0 for strings in V1, which does not record it.
	Bytes  int64
	Pieces []Piece
}

// A Piece is a part of a tensor that is stored in one place.
type Piece struct {
	// File is the URI of the file that holds it.
	File string
	// Offset and Size locate its bytes. In V1 they may locate a table block that
	// it shares with other pieces.
	Offset, Size int64
	// Slice is its place in the tensor, or nil if the tensor is not partitioned.
	Slice tensor.Slice
	// Checksummed says whether reading all of it verifies it.
	Checksummed bool
}

// A record is what a Reader knows of a tensor, whatever the format.
type record struct {
	name   string
	dtype  tensor.DType
	shape  tensor.Shape
	count  int64
	pieces []piece
	// boxes indexes the pieces of a partitioned tensor, and is nil for any other.
	boxes *region.Index
	// fault is why the tensor cannot be read. It does not stop the others.
	fault error
}

// A layout is the way a piece's elements are stored.
type layout uint8

const (
	layoutRaw     layout = iota // as in memory, so that any part can be read
	layoutBundle                // V2 strings and variants
	layoutV1Block               // in a message in a table block
)

type piece struct {
	member       *member
	offset, size int64
	box          region.Box // nil if the tensor is not partitioned
	layout       layout
	checksummed  bool
	sum          uint32
	key          string       // within a V1 block
	frame        *table.Frame // around a raw piece of V1, and then the source of sum
	fault        error
}

func newRecord(name string, dtype tensor.DType, shape tensor.Shape) record {
	rec := record{name: name, dtype: dtype, shape: shape}
	var err error
	if rec.count, err = shape.NumElements(); err == nil && dtype.IsNumeric() {
		_, err = shape.NumBytes(dtype)
	}
	if err != nil {
		rec.count, rec.fault = 0, corruptf("%w", err)
	}
	return rec
}

// fail records why the tensor cannot be read, unless that is already known.
func (rec *record) fail(err error) {
	if rec.fault == nil {
		rec.fault = err
	}
}

// place returns the box of a stored slice, or fails the record.
func (rec *record) place(spelled tensor.Slice) (region.Box, bool) {
	slice, err := spelled.Resolve(rec.shape)
	if err != nil || len(spelled) != len(rec.shape) {
		rec.fail(corruptf("the stored slice %v does not fit shape %v", spelled, rec.shape))
		return nil, false
	}
	return boxOf(slice), true
}

// indexPieces makes rec a partitioned tensor, once it has all its pieces.
func (rec *record) indexPieces() {
	boxes := make([]region.Box, len(rec.pieces))
	for i, p := range rec.pieces {
		boxes[i] = p.box
	}
	rec.boxes = region.NewIndex(boxes)
}

// bounds returns the part of the tensor that p holds.
func (rec *record) bounds(p *piece) region.Box {
	if p.box == nil {
		return region.Whole(rec.shape)
	}
	return p.box
}

func (rec *record) bytes() (n int64) {
	if rec.dtype.IsNumeric() {
		return rec.count * int64(rec.dtype.Size())
	}
	for _, p := range rec.pieces {
		if p.layout != layoutV1Block {
			n += p.size
		}
	}
	return n
}

func (rec *record) entry() Entry {
	e := Entry{Name: rec.name, DType: rec.dtype, Shape: append(tensor.Shape{}, rec.shape...), Bytes: rec.bytes()}
	e.Pieces = slices.Grow(e.Pieces, len(rec.pieces))
	for _, p := range rec.pieces {
		e.Pieces = append(e.Pieces, Piece{File: p.member.uri, Offset: p.offset, Size: p.size, Slice: sliceOf(p.box), Checksummed: p.checksummed})
	}
	return e
}

func boxOf(resolved tensor.Slice) region.Box {
	box := make(region.Box, len(resolved))
	for i, e := range resolved {
		box[i] = region.Span{Start: e.Start, End: e.Start + e.Length}
	}
	return box
}

func sliceOf(box region.Box) (slice tensor.Slice) {
	for _, s := range box {
		slice = append(slice, tensor.Extent{Start: s.Start, Length: s.Len()})
	}
	return slice
}
