// Package v1 decodes and encodes the values of a V1 checkpoint file.
//
// The file is one table. Its first key is empty and lists the tensors; each other
// key is a bundle.SliceKey, even for a tensor that is stored whole, and holds
// that slice's elements in a repeated field of a TensorProto.
package v1

import (
	"errors"
	"fmt"

	"github.com/tffs/tffs/checkpoint/internal/wire"
	"github.com/tffs/tffs/tensor"
)

// MaxValueSize is the size of the largest encoded slice: the limit of a protocol
// buffer message, and so of what TensorFlow reads.
const MaxValueSize = 1<<31 - 1

// ErrBundleIndex reports a table that is the index of a V2 checkpoint.
var ErrBundleIndex = errors.New("it is the index of a V2 checkpoint, whose name must end in .index")

// ShardName returns the name of one file of a sharded checkpoint, counted from 0.
func ShardName(prefix string, shard, shards int) string {
	return fmt.Sprintf("%s-%05d-of-%05d", prefix, shard, shards)
}

// Pattern returns the name by which TensorFlow opens a sharded checkpoint.
func Pattern(prefix string, shards int) string {
	return fmt.Sprintf("%s-?????-of-%05d", prefix, shards)
}

// Meta describes a tensor, and the slices of it that one file holds.
type Meta struct {
	Name   string
	DType  tensor.DType
	Shape  tensor.Shape
	Slices []tensor.Slice // each with an extent for every dimension
}

// Whole returns the slice under which an unpartitioned tensor is stored.
func Whole(shape tensor.Shape) tensor.Slice {
	slice := make(tensor.Slice, len(shape))
	for i := range slice {
		slice[i].Length = tensor.ToEnd
	}
	return slice
}

// ParseMeta decodes the value of the empty key. It does not check that the
// fields of a Meta agree with each other.
func ParseMeta(b []byte) ([]Meta, error) {
	const shardCountTag = 0x08
	if len(b) > 0 && b[0] == shardCountTag {
		return nil, ErrBundleIndex
	}
	b, err := field(b, 1)
	if err != nil {
		return nil, err
	}
	var metas []Meta
	m := wire.Read(b)
	for m.Next() {
		switch m.Field {
		case 1:
			meta, err := parseTensorMeta(m.Bytes())
			if err != nil {
				return nil, fmt.Errorf("tensor %q: %w", meta.Name, err)
			}
			metas = append(metas, meta)
		case 2:
			m.CheckVersion()
		}
	}
	return metas, m.Err()
}

func parseTensorMeta(b []byte) (Meta, error) {
	var meta Meta
	m := wire.Read(b)
	for m.Next() {
		switch m.Field {
		case 1:
			meta.Name = string(m.Bytes())
		case 2:
			meta.Shape = m.Shape(meta.Shape)
		case 3:
			meta.DType = tensor.DType(m.Int())
		case 4:
			meta.Slices = append(meta.Slices, m.Slice())
		}
	}
	return meta, m.Err()
}

func appendMeta(b []byte, metas []Meta) []byte {
	var list, one []byte
	for _, meta := range metas {
		one = appendName(one[:0], meta.Name)
		one = wire.AppendShape(one, 2, meta.Shape)
		one = wire.AppendInt(one, 3, int64(meta.DType))
		for _, s := range meta.Slices {
			one = wire.AppendSlice(one, 4, s)
		}
		list = wire.AppendBytes(list, 1, one)
	}
	return wire.AppendBytes(b, 1, wire.AppendVersion(list, 2))
}

func appendName(b []byte, name string) []byte {
	if name == "" {
		return b
	}
	return wire.AppendBytes(b, 1, []byte(name))
}

// field returns the nested message at a path of field numbers, or nil.
func field(b []byte, path ...int) ([]byte, error) {
	for _, number := range path {
		m := wire.Read(b)
		for b = nil; m.Next(); {
			if int(m.Field) == number {
				b = m.Bytes()
			}
		}
		if m.Err() != nil {
			return nil, m.Err()
		}
	}
	return b, nil
}
