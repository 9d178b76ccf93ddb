// Package table reads and builds the sorted key-value tables that hold a V2
// checkpoint's index and the whole of a V1 checkpoint.
//
// A table is a run of data blocks, an empty metaindex block, an index block
// that locates the data blocks, and a footer that locates the index block.
// Each block is followed by its compression type and a checksum. The footer has
// no checksum, so every size is compared with the file's before it is used.
//
// The package does no reading of its own: callers fetch the bytes that a Handle
// names, which lets them plan and overlap requests.
package table

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

const (
	// FooterSize is the length of the footer that ends every table.
	FooterSize = 48

	magic       = "\x57\xfb\x80\x8b\x24\x75\x47\xdb"
	trailerSize = 5 // compression type and checksum
)

// ErrNotTable reports a file that does not end as a table does.
var ErrNotTable = errors.New("the table footer is missing: the file is cut short or is not a TensorFlow checkpoint")

// A Handle locates a block in a table. Unlike the size that the file records,
// Size includes the block's trailer.
type Handle struct {
	Offset, Size int64
}

// End returns the offset of the first byte after the block.
func (h Handle) End() int64 { return h.Offset + h.Size }

func (h Handle) append(b []byte) []byte {
	b = binary.AppendUvarint(b, uint64(h.Offset))
	return binary.AppendUvarint(b, uint64(h.Size-trailerSize))
}

// cutHandle decodes the handle at the start of b, whose block must end by limit.
func cutHandle(b []byte, limit int64) (h Handle, rest []byte, err error) {
	offset, b, okOffset := cutUvarint(b)
	size, b, okSize := cutUvarint(b)
	if !okOffset || !okSize {
		return Handle{}, nil, errors.New("malformed block handle")
	}
	if end := uint64(limit); offset > end || size > end-offset || end-offset-size < trailerSize {
		return Handle{}, nil, fmt.Errorf("a block of %d bytes at offset %d does not fit in the first %d bytes", size, offset, limit)
	}
	return Handle{Offset: int64(offset), Size: int64(size) + trailerSize}, b, nil
}

func cutUvarint(b []byte) (v uint64, rest []byte, ok bool) {
	v, n := binary.Uvarint(b)
	if n <= 0 {
		return 0, nil, false
	}
	return v, b[n:], true
}

// ParseFooter returns the handle of the index block, given the size of a file
// and its last FooterSize bytes or more.
func ParseFooter(tail []byte, fileSize int64) (Handle, error) {
	if len(tail) < FooterSize || fileSize < FooterSize || !bytes.HasSuffix(tail, []byte(magic)) {
		return Handle{}, ErrNotTable
	}
	handles := tail[len(tail)-FooterSize : len(tail)-len(magic)]
	_, handles, err := cutHandle(handles, fileSize-FooterSize)
	if err != nil {
		return Handle{}, fmt.Errorf("table footer: %w", err)
	}
	index, _, err := cutHandle(handles, fileSize-FooterSize)
	if err != nil {
		return Handle{}, fmt.Errorf("table footer: %w", err)
	}
	return index, nil
}

// An IndexEntry locates one data block.
type IndexEntry struct {
	// Limit is no less than the block's keys, and less than those of the next.
	Limit string
	Handle
}

// ParseIndex lists the data blocks, in key order, given the stored bytes of the
// index block at h.
func ParseIndex(stored []byte, h Handle) ([]IndexEntry, error) {
	var blocks []IndexEntry
	var end int64
	err := ScanBlock(stored, h, func(key, value []byte) error {
		block, _, err := cutHandle(value, h.Offset)
		if err != nil {
			return fmt.Errorf("table index: %w", err)
		}
		// Blocks that overlap would let a small file decode to any size.
		if block.Offset < end {
			return fmt.Errorf("table index: the block at offset %d overlaps the one before it", block.Offset)
		}
		end = block.End()
		blocks = append(blocks, IndexEntry{Limit: string(key), Handle: block})
		return nil
	})
	return blocks, err
}

// Scan calls visit for each pair of a whole table, in key order, and stops at
// the first error. The key is valid only during the call; the value stays valid
// and may be part of file.
func Scan(file []byte, visit func(key, value []byte) error) error {
	index, err := ParseFooter(file, int64(len(file)))
	if err != nil {
		return err
	}
	blocks, err := ParseIndex(file[index.Offset:index.End()], index)
	if err != nil {
		return err
	}
	var s scanner
	for _, b := range blocks {
		if err := s.scan(file[b.Offset:b.End()], b.Handle, visit); err != nil {
			return err
		}
	}
	return nil
}
