package table

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"pgregory.net/rapid"

	"github.com/tffs/tffs/internal/crc"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/internal/proptest"
)

func build(pairs map[string]string) ([]byte, error) {
	var file bytes.Buffer
	b := NewBuilder(&file)
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		if err := b.Add([]byte(key), []byte(pairs[key])); err != nil {
			return nil, err
		}
	}
	err := b.Finish()
	return file.Bytes(), err
}

func read(file []byte) (map[string]string, error) {
	pairs := map[string]string{}
	return pairs, Scan(file, func(key, value []byte) error {
		pairs[string(key)] = string(value)
		return nil
	})
}

// around makes a table of one data block, given its bytes and type.
func around(block []byte, kind byte) []byte {
	stored := append(slices.Clone(block), kind)
	stored = binary.LittleEndian.AppendUint32(stored, Mask(crc.Checksum(stored)))
	file := bytes.NewBuffer(stored)
	b := NewBuilder(file)
	b.offset, b.unindexed = int64(len(stored)), &Handle{Size: int64(len(stored))}
	_ = b.Finish() // a buffer does not fail
	return file.Bytes()
}

const oneRestart = "\x00\x00\x00\x00\x01\x00\x00\x00"

func TestRebuildsTensorFlowsBytes(t *testing.T) {
	tables := 0
	for _, c := range fixture.All(t) {
		names, _ := filepath.Glob(filepath.Join(c.Dir, "*"))
		for _, name := range names {
			file, _ := os.ReadFile(name)
			index, err := ParseFooter(file, int64(len(file)))
			if errors.Is(err, ErrNotTable) {
				continue
			}
			pairs, err := read(file)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			blocks, _ := ParseIndex(file[index.Offset:index.End()], index)
			if slices.ContainsFunc(blocks, func(b IndexEntry) bool { return file[b.End()-trailerSize] == typeSnappy }) {
				continue
			}
			if got, err := build(pairs); err != nil || !bytes.Equal(got, file) {
				t.Errorf("%s: rebuilt as %d other bytes: %v", name, len(got), err)
			}
			tables++
		}
	}
	if tables < 10 {
		t.Errorf("only %d tables were compared", tables)
	}
}

func TestRoundTrip(t *testing.T) {
	key := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 2, 0xfe, 0xff}), 0, 5), func(b []byte) string { return string(b) })
	value := rapid.Map(rapid.SampledFrom([]int{0, 0, 1, 1, 200, blockSize / 2, LoneSize}), func(n int) string { return strings.Repeat("v", n) })
	proptest.Check(t, func(t *rapid.T) {
		want := rapid.MapOfN(key, value, 0, 20).Draw(t, "pairs")
		file, err := build(want)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := read(file); err != nil || !maps.Equal(got, want) {
			t.Fatalf("read %d of %d pairs: %v", len(got), len(want), err)
		}
	})
}

func TestBuilderRefusesKeysOutOfOrder(t *testing.T) {
	b := NewBuilder(new(bytes.Buffer))
	if err := b.Add([]byte("b"), nil); err != nil {
		t.Fatal(err)
	}
	if b.Add([]byte("b"), nil) == nil || b.Finish() == nil {
		t.Error("a repeated key was accepted")
	}
}

func TestSnappy(t *testing.T) {
	value := strings.Repeat("ab", 50)
	got, err := read(around(snappy.Encode(nil, []byte("\x00\x01\x64k"+value+oneRestart)), typeSnappy))
	if err != nil || got["k"] != value {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestMalformedBlocks(t *testing.T) {
	long := binary.AppendUvarint([]byte{0}, 5000)
	long = append(long, make([]byte, 5001)...)
	for i := range 5000 {
		long = append(binary.AppendUvarint(long, uint64(5000+i)), 1, 0, 'x')
	}
	for want, file := range map[string][]byte{
		"runs past the end":   around([]byte("\x00\x01\x7fk"+oneRestart), typePlain),
		"shares more bytes":   around([]byte("\x01\x01\x00k"+oneRestart), typePlain),
		"out of order":        around([]byte("\x00\x01\x00k\x00\x01\x00j"+oneRestart), typePlain),
		"do not fit":          around([]byte("\xff\xff\xff\xff"), typePlain),
		"no restart count":    around(nil, typePlain),
		"compression type 7":  around([]byte(oneRestart), 7),
		"cannot hold":         around(binary.AppendUvarint(nil, 1<<30), typeSnappy),
		"its keys expand":     around(append(long, oneRestart...), typePlain),
		"does not fit in the": fmt.Appendf(nil, "%-40s%s", "\x00\x80\x80\x80\x80\x80\x20", magic),
	} {
		if _, err := read(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDamageIsNoticedOrHarmless(t *testing.T) {
	want := map[string]string{"": "header", "layer/bias": "1", "layer/kernel": "2"}
	file, _ := build(want)
	for i := range file {
		if _, err := read(file[:i]); err == nil {
			t.Errorf("the first %d bytes were read as a table", i)
		}
		for bit := range 8 {
			file[i] ^= 1 << bit
			if got, err := read(file); err == nil && !maps.Equal(got, want) {
				t.Errorf("bit %d of byte %d changed the pairs to %q", bit, i, got)
			}
			file[i] ^= 1 << bit
		}
	}
}

func TestFrameMatchesALoneBlock(t *testing.T) {
	payload := bytes.Repeat([]byte("xyz"), LoneSize)
	file, _ := build(map[string]string{"key": "prefix" + string(payload)})
	frame := NewFrame([]byte("key"), []byte("prefix"), int64(len(payload)))
	head, tail := frame.Sizes()
	after := file[int(head)+len(payload):][:tail]
	if stored, err := frame.Check(file[:head], after); err != nil || stored != frame.Sum(crc.Checksum(payload)) {
		t.Errorf("stored checksum %08x, %v", stored, err)
	}
	if _, err := frame.Check(file[1:head+1], after); err == nil {
		t.Error("another head was accepted")
	}
}

// The input is tried as a file, and as a block under a valid checksum.
func FuzzScan(f *testing.F) {
	file, _ := build(map[string]string{"": "header", "a": "1", "ab": "2"})
	block := []byte("\x00\x01\x01ab\x01\x01\x00c" + oneRestart)
	f.Add(file)
	f.Add(block)
	f.Add(snappy.Encode(nil, block))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, file := range [][]byte{data, around(data, typePlain), around(data, typeSnappy)} {
			want, err := read(file)
			if err != nil {
				continue
			}
			file, _ = build(want)
			if got, err := read(file); err != nil || !maps.Equal(got, want) {
				t.Errorf("rebuilt %q as %q: %v", want, got, err)
			}
		}
	})
}
