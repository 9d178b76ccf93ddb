package main

import (
	"crypto/md5"
	"errors"
	"hash"
	"hash/crc32"
	"io"
	"sort"
)

// content is the bytes of an object, kept as segments that never change, so
// that compose and rewrite can share them instead of copying.
type content struct {
	segments [][]byte
	ends     []int64 // ends[i] is the offset just past segments[i]
	size     int64
	crc      uint32
	md5      []byte // nil for composite objects, as in GCS
}

func (c *content) add(segment []byte) {
	c.size += int64(len(segment))
	c.segments = append(c.segments, segment)
	c.ends = append(c.ends, c.size)
}

// writeRange writes the bytes from offset from up to, not including, offset to.
func (c *content) writeRange(w io.Writer, from, to int64) error {
	i := sort.Search(len(c.ends), func(i int) bool { return c.ends[i] > from })
	for ; from < to; i++ {
		start, end := c.ends[i]-int64(len(c.segments[i])), min(c.ends[i], to)
		if _, err := w.Write(c.segments[i][from-start : end-start]); err != nil {
			return err
		}
		from = end
	}
	return nil
}

// concat joins parts without touching their bytes.
func concat(parts []content) content {
	var c content
	for _, p := range parts {
		for _, s := range p.segments {
			c.add(s)
		}
		c.crc = crcShift(c.crc, p.size) ^ p.crc
	}
	return c
}

// crcShift multiplies crc by x^(8n) modulo the CRC32C polynomial, which gives
// its share in the checksum of a message that goes on for n more bytes.
func crcShift(crc uint32, n int64) uint32 {
	mul := func(a, b uint32) (product uint32) {
		for ; a != 0; a <<= 1 {
			product ^= b * (a >> 31)
			b = b>>1 ^ crc32.Castagnoli*(b&1)
		}
		return product
	}
	for power := uint32(1 << (31 - 8)); n > 0; n >>= 1 {
		if n&1 == 1 {
			crc = mul(crc, power)
		}
		power = mul(power, power)
	}
	return crc
}

// builder collects content as it arrives and hashes each byte once.
type builder struct {
	content
	digest hash.Hash
}

func newBuilder() *builder { return &builder{digest: md5.New()} }

// fill appends all of r. Segments start small, so small objects stay small.
func (b *builder) fill(r io.Reader) error {
	for {
		buf := make([]byte, min(max(b.size, 512), quantum))
		n, err := 0, error(nil)
		for n < len(buf) && err == nil {
			var m int
			m, err = r.Read(buf[n:])
			n += m
		}
		if n > 0 {
			b.add(buf[:n])
			b.crc = crc32.Update(b.crc, crc32.MakeTable(crc32.Castagnoli), buf[:n])
			b.digest.Write(buf[:n])
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (b *builder) finish() content {
	b.md5 = b.digest.Sum(nil)
	return b.content
}
