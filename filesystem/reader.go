package filesystem

import (
	"context"
	"fmt"
	"io"
	"io/fs"

	"github.com/tffs/tffs/filesystem/internal/plan"
	"github.com/tffs/tffs/internal/crc"
)

// A Reader reads a [File], or a part of it, in order. If that takes it through
// the whole file, the bytes are compared with the storage's checksum, and the
// last of them are held back on [ErrCorrupt]. It holds nothing that needs
// closing, and is not safe for concurrent use.
type Reader struct {
	ctx             context.Context
	f               *File
	start, pos, end int64
	err             error // a bad range

	sum    uint32
	summed int64 // how much of the file's start is in sum
}

// NewReader returns a Reader for the whole file, whose reads use ctx.
func (f *File) NewReader(ctx context.Context) *Reader { return f.NewRangeReader(ctx, 0, f.info.Size) }

// NewRangeReader returns a Reader for n bytes from off, or as many as the file has.
func (f *File) NewRangeReader(ctx context.Context, off, n int64) *Reader {
	r := &Reader{ctx: ctx, f: f}
	if off < 0 || n < 0 {
		r.err = f.wrap(f.checkSpan(plan.Span{Offset: off, Length: n}))
		return r
	}
	r.start = min(off, f.info.Size)
	r.pos, r.end = r.start, r.start+min(n, f.info.Size-r.start)
	return r
}

// Read reads through the plugin's block cache, which reads ahead.
func (r *Reader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	if r.pos >= r.end {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), r.end-r.pos)]
	err := r.f.readFull(r.ctx, p, r.pos)
	if err == nil && r.summing() {
		err = r.addSum(crc.Checksum(p), len(p))
	}
	if err != nil {
		return 0, r.f.wrap(err)
	}
	r.pos += int64(len(p))
	return len(p), nil
}

// WriteTo writes the rest to w; [io.Copy] calls it. It is the fast way to stream
// a file: it fetches many pieces at once, past the block cache, in bounded memory.
func (r *Reader) WriteTo(w io.Writer) (int64, error) {
	if r.err != nil {
		return 0, r.err
	}
	if err := r.f.usable(r.ctx); err != nil {
		return 0, r.f.wrap(err)
	}
	from := r.pos
	for p, err := range r.f.stream(r.ctx, plan.Span{Offset: r.pos, Length: r.end - r.pos}) {
		if err == nil && r.summing() {
			err = r.addSum(p.sum, len(p.data))
		}
		if err != nil {
			return r.pos - from, r.f.wrap(err)
		}
		n, err := w.Write(p.data)
		r.pos += int64(n)
		if err != nil {
			return r.pos - from, err
		}
	}
	return r.pos - from, nil
}

// Seek moves within the Reader's range, as [io.Seeker] says.
func (r *Reader) Seek(offset int64, whence int) (int64, error) {
	pos := int64(-1)
	switch whence {
	case io.SeekStart:
		pos = r.start + offset
	case io.SeekCurrent:
		pos = r.pos + offset
	case io.SeekEnd:
		pos = r.end + offset
	}
	if pos < r.start {
		return 0, pathError("seek", r.f.info.URI, fmt.Errorf("%w: offset %d, whence %d", fs.ErrInvalid, offset, whence))
	}
	if r.pos = pos; pos == 0 {
		r.sum, r.summed = 0, 0
	}
	return pos - r.start, nil
}

func (r *Reader) summing() bool { return r.f.info.CRC32C.Known && r.pos == r.summed }

// addSum counts n more bytes, unless they complete a file that fails its checksum.
func (r *Reader) addSum(sum uint32, n int) error {
	sum = crc.Combine(r.sum, sum, int64(n))
	if r.summed+int64(n) == r.f.info.Size {
		if err := r.f.checkWhole(sum); err != nil {
			return err
		}
	}
	r.sum, r.summed = sum, r.summed+int64(n)
	return nil
}
