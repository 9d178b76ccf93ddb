package table

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/tffs/tffs/internal/crc"
)

// TensorFlow's settings. Any others are readable, but give other bytes.
const (
	blockSize           = 256 << 10
	dataRestartInterval = 16
)

// A Builder streams a table to a writer, byte for byte as TensorFlow would. It
// holds one block and the index in memory. After an error the output is not a
// table and every call fails. It is not safe for concurrent use.
type Builder struct {
	w       io.Writer
	offset  int64
	err     error
	data    blockBuilder
	index   blockBuilder
	started bool
	// A block's index key depends on the key that follows it.
	unindexed *Handle
}

// NewBuilder returns a Builder that writes to w.
func NewBuilder(w io.Writer) *Builder {
	return &Builder{w: w, data: blockBuilder{interval: dataRestartInterval}, index: blockBuilder{interval: 1}}
}

// Add appends a pair, whose key must sort after every earlier one. It keeps
// neither slice.
func (b *Builder) Add(key, value []byte) error {
	if b.err == nil && b.started && bytes.Compare(key, b.data.key) <= 0 {
		b.err = fmt.Errorf("table key %q does not sort after %q", key, b.data.key)
	}
	if b.err != nil {
		return b.err
	}
	b.started = true
	if b.data.count > 0 && len(key)+len(value) >= LoneSize {
		b.flush(nil)
	}
	if b.unindexed != nil {
		b.addToIndex(separator(b.data.key, key))
	}
	b.data.addKey(key, len(value))
	if b.data.size()+len(value) >= blockSize {
		b.flush(value) // a value can be a whole tensor, so it is not copied
	} else {
		b.data.buf = append(b.data.buf, value...)
	}
	return b.err
}

// Finish writes the rest of the table. The Builder must not be used again.
func (b *Builder) Finish() error {
	if b.data.count > 0 {
		b.flush(nil)
	}
	if b.unindexed != nil {
		b.addToIndex(successor(b.data.key))
	}
	metaindex := b.writeBlock(new(blockBuilder), nil)
	index := b.writeBlock(&b.index, nil)
	footer := make([]byte, FooterSize)
	copy(footer, index.append(metaindex.append(nil)))
	copy(footer[FooterSize-len(magic):], magic)
	b.write(footer)
	return b.err
}

func (b *Builder) addToIndex(key []byte) {
	handle := b.unindexed.append(nil)
	b.index.addKey(key, len(handle))
	b.index.buf = append(b.index.buf, handle...)
	b.unindexed = nil
}

func (b *Builder) flush(lastValue []byte) {
	b.unindexed = new(b.writeBlock(&b.data, lastValue))
}

// writeBlock writes and empties a block, whose last value may be held apart.
func (b *Builder) writeBlock(block *blockBuilder, lastValue []byte) Handle {
	start := b.offset
	var sum uint32
	for _, part := range [][]byte{block.buf, lastValue, append(block.restartList(), typePlain)} {
		sum = crc.Update(sum, part)
		b.write(part)
	}
	b.write(binary.LittleEndian.AppendUint32(nil, Mask(sum)))
	block.buf, block.restarts, block.count = block.buf[:0], block.restarts[:0], 0
	return Handle{Offset: start, Size: b.offset - start}
}

func (b *Builder) write(p []byte) {
	if b.err == nil && len(p) > 0 {
		_, b.err = b.w.Write(p)
		b.offset += int64(len(p))
	}
}

type blockBuilder struct {
	interval int
	buf      []byte
	restarts []uint32
	count    int
	key      []byte // the latest, which outlives the block
}

// addKey appends an entry up to its value.
func (b *blockBuilder) addKey(key []byte, valueSize int) {
	shared := 0
	if b.count%b.interval == 0 {
		b.restarts = append(b.restarts, uint32(len(b.buf)))
	} else {
		shared = commonPrefix(b.key, key)
	}
	for _, n := range [...]int{shared, len(key) - shared, valueSize} {
		b.buf = binary.AppendUvarint(b.buf, uint64(n))
	}
	b.buf = append(b.buf, key[shared:]...)
	b.key = append(b.key[:0], key...)
	b.count++
}

func (b *blockBuilder) size() int { return len(b.buf) + 4*len(b.restarts) + 4 }

func (b *blockBuilder) restartList() []byte {
	restarts := b.restarts
	if len(restarts) == 0 {
		restarts = []uint32{0}
	}
	var list []byte
	for _, offset := range restarts {
		list = binary.LittleEndian.AppendUint32(list, offset)
	}
	return binary.LittleEndian.AppendUint32(list, uint32(len(restarts)))
}

func commonPrefix(a, b []byte) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// separator returns a short key that is at least last and less than next.
func separator(last, next []byte) []byte {
	n := commonPrefix(last, next)
	if n < len(last) && last[n]+1 < next[n] {
		return append(last[:n:n], last[n]+1)
	}
	return last
}

// successor returns a short key that is at least last.
func successor(last []byte) []byte {
	for i, c := range last {
		if c != 0xff {
			return append(last[:i:i], c+1)
		}
	}
	return last
}
