package filesystem

import (
	"bufio"
	"context"
	"errors"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/filesystem/internal/plan"
	"github.com/tffs/tffs/internal/crc"
)

const (
	// checksumStep is small enough that bytes are still in the CPU's cache when
	// they are checksummed.
	checksumStep = 256 << 10
	// scatterBuffer lets one system call serve many small ranges.
	scatterBuffer = 64 << 10
)

// A Range asks for len(Data) bytes from Offset, to be stored in Data.
type Range struct {
	Offset int64
	Data   []byte
}

// ReadRanges fills every range, and returns the CRC32C of each. It is the bulk
// path: it joins near neighbours, splits large ranges and fetches the pieces
// concurrently, past the block cache and straight into the caller's memory.
//
// Ranges may come in any order and overlap in the file, but not in memory. One
// that reaches past the end is [io.ErrUnexpectedEOF]. After an error the
// contents of all are undefined. Nothing touches them once it has returned.
// Ranges that cover the file and fail its checksum are fetched once more.
func (f *File) ReadRanges(ctx context.Context, ranges []Range) ([]uint32, error) {
	sums, err := f.readRanges(ctx, ranges)
	return sums, f.wrap(err)
}

func (f *File) readRanges(ctx context.Context, ranges []Range) ([]uint32, error) {
	if err := f.usable(ctx); err != nil {
		return nil, err
	}
	wanted := make([]plan.Span, len(ranges))
	for i, r := range ranges {
		wanted[i] = plan.Span{Offset: r.Offset, Length: int64(len(r.Data))}
		if err := f.checkSpan(wanted[i]); err != nil {
			return nil, err
		}
	}
	requests := plan.Requests(wanted, plan.Limits{PieceSize: f.caps.PieceSize, Gap: f.caps.Gap, Concurrency: f.caps.Concurrency})
	// A file that fails the storage's checksum was probably damaged on the way, and a
	// second reading is checked as well. A plugin's own ErrCorrupt is final: it may
	// concern bytes that an earlier read has delivered.
	for last := false; ; last = true {
		segmentSums, err := f.fetchAll(ctx, requests, ranges)
		if err != nil {
			return nil, err
		}
		if sums, err := f.combineSums(requests, segmentSums, len(ranges)); err == nil || last {
			return sums, err
		}
	}
}

// fetchAll returns the CRC32C of each segment of each request.
func (f *File) fetchAll(ctx context.Context, requests []plan.Request, ranges []Range) ([][]uint32, error) {
	segmentSums := make([][]uint32, len(requests))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(f.caps.Concurrency)
	for i, request := range requests {
		g.Go(func() (err error) {
			segmentSums[i], err = f.fetch(ctx, request, ranges)
			return err
		})
	}
	return segmentSums, g.Wait()
}

// combineSums returns the CRC32C of each range, and checks the file if they cover it.
func (f *File) combineSums(requests []plan.Request, segmentSums [][]uint32, ranges int) ([]uint32, error) {
	sums := make([]uint32, ranges)
	var whole uint32
	var covered int64 // how much of the file's start is in whole
	for i, request := range requests {
		for j, s := range request {
			sums[s.Index] = crc.Combine(sums[s.Index], segmentSums[i][j], s.Length)
			if f.info.CRC32C.Known && s.Offset == covered {
				whole, covered = crc.Combine(whole, segmentSums[i][j], s.Length), s.End()
			}
		}
	}
	if covered == f.info.Size {
		if err := f.checkWhole(whole); err != nil {
			return nil, err
		}
	}
	return sums, nil
}

// fetch makes one request and returns the CRC32C of each of its segments.
func (f *File) fetch(ctx context.Context, request plan.Request, ranges []Range) ([]uint32, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	span := request.Span()
	stream, err := f.source.ReadRange(ctx, span.Offset, span.Length)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	body := io.Reader(stream)
	if len(request) > 1 {
		buffered := f.buffers.scatter.Get().(*bufio.Reader)
		buffered.Reset(stream)
		defer f.buffers.scatter.Put(buffered)
		defer buffered.Reset(nil)
		body = buffered
	}

	sums := make([]uint32, len(request))
	pos := span.Offset
	for i, s := range request {
		if s.Offset > pos {
			if _, err := io.CopyN(io.Discard, body, s.Offset-pos); err != nil {
				return nil, err
			}
		}
		r := ranges[s.Index]
		if sums[i], err = readSummed(ctx, body, r.Data[s.Offset-r.Offset:][:s.Length]); err != nil {
			return nil, err
		}
		pos = s.End()
	}
	return sums, finish(body)
}

func readSummed(ctx context.Context, r io.Reader, p []byte) (sum uint32, err error) {
	for len(p) > 0 {
		step := p[:min(len(p), checksumStep)]
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		// Not io.ReadFull, which drops an error that comes with the last bytes.
		n, err := r.Read(step)
		sum, p = crc.Update(sum, step[:n]), p[n:]
		if err != nil && (len(p) > 0 || !errors.Is(err, io.EOF)) {
			return 0, err
		}
	}
	return sum, nil
}

// finish reads the end of a stream, where a plugin reports what it could check
// only afterwards, and which lets HTTP keep the connection.
func finish(body io.Reader) error {
	var extra [1]byte
	n, err := body.Read(extra[:])
	if n > 0 {
		return errors.New("the storage sent more bytes than were asked for")
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
