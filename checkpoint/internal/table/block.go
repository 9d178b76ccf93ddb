package table

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/klauspost/compress/snappy"

	"github.com/tffs/tffs/internal/crc"
)

const (
	typePlain  = 0
	typeSnappy = 1

	// MaxExpansion bounds how much larger a block is than its stored bytes:
	// the densest element of Snappy turns 3 bytes into 64.
	MaxExpansion = 22

	// Keys share prefixes, so they can take more room than their block: up to 16
	// times as much as TensorFlow writes them, and quadratically more if damaged.
	maxKeyRatio = 256
)

// ScanBlock checks the stored bytes of the block at h, and calls visit as Scan
// does for each of its pairs.
func ScanBlock(stored []byte, h Handle, visit func(key, value []byte) error) error {
	return new(scanner).scan(stored, h, visit)
}

// A scanner walks blocks, checking that keys ascend within and across them.
type scanner struct {
	key     []byte
	started bool
}

func (s *scanner) scan(stored []byte, h Handle, visit func(key, value []byte) error) error {
	entries, err := unpack(stored)
	if err != nil {
		return blockError(h, err)
	}
	keyBudget := maxKeyRatio * len(entries)
	for first := true; len(entries) > 0; first = false {
		var value []byte
		if value, entries, err = s.next(entries, first); err != nil {
			return blockError(h, err)
		}
		if keyBudget -= len(s.key); keyBudget < 0 {
			return blockError(h, fmt.Errorf("its keys expand to over %d times its size", maxKeyRatio))
		}
		if err := visit(s.key, value); err != nil {
			return err
		}
	}
	return nil
}

func blockError(h Handle, err error) error {
	return fmt.Errorf("table block at offset %d: %w", h.Offset, err)
}

// next decodes the entry at the start of b, leaving its key in s.key.
func (s *scanner) next(b []byte, first bool) (value, rest []byte, err error) {
	shared, b, okShared := cutUvarint(b)
	fresh, b, okFresh := cutUvarint(b)
	size, b, okSize := cutUvarint(b)
	switch {
	case !okShared || !okFresh || !okSize, fresh > uint64(len(b)), size > uint64(len(b))-fresh:
		return nil, nil, errors.New("an entry runs past the end")
	case shared > uint64(len(s.key)), first && shared > 0:
		return nil, nil, errors.New("a key shares more bytes than the key before it has")
	case s.started && bytes.Compare(b[:fresh], s.key[shared:]) <= 0:
		return nil, nil, errors.New("keys are repeated or out of order")
	}
	s.key, s.started = append(s.key[:shared], b[:fresh]...), true
	end := fresh + size
	return b[fresh:end:end], b[end:], nil
}

// unpack verifies and decompresses a stored block, and returns its entries
// without the restart points, which only a search needs.
func unpack(stored []byte) ([]byte, error) {
	if len(stored) < trailerSize {
		return nil, errors.New("it has no trailer")
	}
	typed, want := stored[:len(stored)-4], binary.LittleEndian.Uint32(stored[len(stored)-4:])
	if got := Mask(crc.Checksum(typed)); got != want {
		return nil, fmt.Errorf("checksum mismatch: stored %08x, computed %08x", want, got)
	}
	block, err := decompress(typed[:len(typed)-1], typed[len(typed)-1])
	if err != nil {
		return nil, err
	}
	if len(block) < 4 {
		return nil, errors.New("it has no restart count")
	}
	end := int64(len(block)) - 4 - 4*int64(binary.LittleEndian.Uint32(block[len(block)-4:]))
	if end < 0 {
		return nil, errors.New("its restart points do not fit")
	}
	return block[:end], nil
}

func decompress(b []byte, kind byte) ([]byte, error) {
	switch kind {
	case typePlain:
		return b, nil
	case typeSnappy:
		if n, err := snappy.DecodedLen(b); err == nil && n/MaxExpansion > len(b) {
			return nil, fmt.Errorf("%d bytes of Snappy data cannot hold the %d they claim", len(b), n)
		}
		return snappy.DecodeStrict(nil, b)
	}
	return nil, fmt.Errorf("unknown compression type %d", kind)
}
