// Package bundle decodes and encodes the parts of a V2 checkpoint: the values of
// its index, and the layout of strings and variants in its data files.
//
// The index is a table. Its first key is empty and holds the Header; each other
// key is a tensor's name or a SliceKey, and holds an Entry. Checksums in this
// package's API are plain CRC32Cs: masking happens on the way to and from bytes.
package bundle

import (
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tffs/tffs/checkpoint/internal/table"
	"github.com/tffs/tffs/checkpoint/internal/wire"
	"github.com/tffs/tffs/tensor"
)

const (
	// IndexSuffix follows a checkpoint's prefix in the name of its index.
	IndexSuffix = ".index"
	// MaxIndexSize is the size of the largest index that is read.
	MaxIndexSize = 1 << 30
	// MaxShards is the most data files that their five-digit names can count.
	MaxShards = 99999
)

// DataName returns the name of one of a checkpoint's data files, counted from 0.
func DataName(prefix string, shard, shards int) string {
	return fmt.Sprintf("%s.data-%05d-of-%05d", prefix, shard, shards)
}

// Header describes a whole checkpoint.
type Header struct {
	Shards    int
	BigEndian bool
}

// ParseHeader decodes the value of the index's empty key. The error wraps
// errors.ErrUnsupported if the checkpoint demands a newer reader.
func ParseHeader(b []byte) (Header, error) {
	var h Header
	m := wire.Read(b)
	for m.Next() {
		switch m.Field {
		case 1:
			h.Shards = int(upTo(&m, "shard count", MaxShards))
		case 2:
			h.BigEndian = upTo(&m, "byte order", 1) == 1
		case 3:
			m.CheckVersion()
		}
	}
	return h, m.Err()
}

func upTo(m *wire.Message, what string, limit int64) int64 {
	v := m.Int()
	if v < 0 || v > limit {
		m.Fail(fmt.Errorf("%s %d is not between 0 and %d", what, v, limit))
	}
	return v
}

// Append appends the encoded header to b.
func (h Header) Append(b []byte) []byte {
	b = wire.AppendInt(b, 1, int64(h.Shards))
	if h.BigEndian {
		b = wire.AppendInt(b, 2, 1)
	}
	return wire.AppendVersion(b, 3)
}

// Entry describes a tensor or one slice of it. A partitioned tensor's own entry
// has Slices and no bytes; each slice has an entry under its SliceKey.
type Entry struct {
	DType        tensor.DType
	Shape        tensor.Shape
	Shard        int
	Offset, Size int64
	CRC          uint32
	Slices       []tensor.Slice
}

// ParseEntry decodes an entry. It does not check that the fields agree with each
// other. The entry's Shape uses the spare capacity of dims if it fits there.
func ParseEntry(b []byte, dims tensor.Shape) (Entry, error) {
	e := Entry{Shape: dims[len(dims):], CRC: table.Unmask(0)}
	m := wire.Read(b)
	for m.Next() {
		switch m.Field {
		case 1:
			e.DType = tensor.DType(upTo(&m, "dtype", math.MaxInt32))
		case 2:
			e.Shape = m.Shape(e.Shape)
		case 3:
			e.Shard = int(upTo(&m, "shard", MaxShards))
		case 4:
			e.Offset = upTo(&m, "offset", math.MaxInt64/2)
		case 5:
			e.Size = upTo(&m, "size", math.MaxInt64/2)
		case 6:
			e.CRC = table.Unmask(m.Fixed32())
		case 7:
			e.Slices = append(e.Slices, m.Slice())
		}
	}
	return e, m.Err()
}

// Append appends the encoded entry to b.
func (e Entry) Append(b []byte) []byte {
	b = wire.AppendInt(b, 1, int64(e.DType))
	b = wire.AppendShape(b, 2, e.Shape)
	b = wire.AppendInt(b, 3, int64(e.Shard))
	b = wire.AppendInt(b, 4, e.Offset)
	b = wire.AppendInt(b, 5, e.Size)
	if masked := table.Mask(e.CRC); masked != 0 && len(e.Slices) == 0 {
		b = protowire.AppendFixed32(protowire.AppendTag(b, 6, protowire.Fixed32Type), masked)
	}
	for _, s := range e.Slices {
		b = wire.AppendSlice(b, 7, s)
	}
	return b
}
