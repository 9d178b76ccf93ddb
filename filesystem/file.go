package filesystem

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"

	"github.com/tffs/tffs/filesystem/internal/plan"
	"github.com/tffs/tffs/internal/crc"
)

const (
	// bulkRead is the size from which one read is worth several requests.
	bulkRead = 4 << 20
	// readFilePrefetch lets ReadFile fetch most files with the request that opens them.
	readFilePrefetch = 2 << 20
)

// A File is one version of a file, open for reading. Once that version is gone
// from the storage, reads fail with [ErrChanged]; they never mix two versions.
// It is safe for concurrent use.
//
// A read that covers the whole file is compared with the storage's checksum,
// where there is one, and fails with [ErrCorrupt].
type File struct {
	source  Source
	small   SmallReader // nil if the source is none
	info    Info
	caps    Capabilities
	buffers *streamBuffers
	closed  atomic.Bool
}

// Open opens the file at uri for reading. ctx covers only this call.
func (fsys *FS) Open(ctx context.Context, uri string, opts *OpenOptions) (*File, error) {
	at, err := fsys.locate(uri)
	if err != nil {
		return nil, pathError("open", uri, err)
	}
	f, err := fsys.open(ctx, at, orZero(opts))
	return f, pathError("open", uri, err)
}

func (fsys *FS) open(ctx context.Context, at place, opts OpenOptions) (*File, error) {
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case opts.PrefetchOffset < 0:
		return nil, fmt.Errorf("%w: negative prefetch offset", fs.ErrInvalid)
	case at.spelledAsDir():
		return nil, at.whyNoFile(ctx)
	}
	source, err := at.plugin.Open(ctx, at.uri, opts)
	if err != nil {
		return nil, at.explain(ctx, err, opts.FileOnly)
	}
	small, _ := source.(SmallReader)
	return &File{source: source, small: small, info: at.named(source.Info()), caps: at.caps, buffers: fsys.buffers}, nil
}

// ReadFile returns the whole file at uri.
func (fsys *FS) ReadFile(ctx context.Context, uri string, opts *OpenOptions) ([]byte, error) {
	data, _, err := fsys.readFile(ctx, uri, orZero(opts))
	return data, err
}

func (fsys *FS) readFile(ctx context.Context, uri string, opts OpenOptions) ([]byte, Info, error) {
	if opts.Prefetch == 0 {
		opts.Prefetch = readFilePrefetch
	}
	f, err := fsys.Open(ctx, uri, &opts)
	if err != nil {
		return nil, Info{}, err
	}
	defer f.Close()
	data := make([]byte, f.info.Size)
	if _, err := f.ReadRanges(ctx, []Range{{Data: data}}); err != nil {
		return nil, Info{}, err
	}
	return data, f.info, nil
}

// Info describes the version that is open.
func (f *File) Info() Info { return f.info }

// ReadAt fills p from off. As with [io.ReaderAt], it returns fewer bytes only
// with an error, which is [io.EOF] at the end of the file. Small reads use the
// plugin's block cache, and large ones are fetched as by [File.ReadRanges].
func (f *File) ReadAt(ctx context.Context, p []byte, off int64) (int, error) {
	if off < 0 {
		return 0, f.wrap(fmt.Errorf("%w: negative offset %d", fs.ErrInvalid, off))
	}
	n := int(max(0, min(int64(len(p)), f.info.Size-off)))
	if err := f.readFull(ctx, p[:n], off); err != nil {
		return 0, f.wrap(err)
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *File) readFull(ctx context.Context, p []byte, off int64) error {
	if err := f.usable(ctx); err != nil || len(p) == 0 {
		return err
	}
	if f.small == nil || len(p) >= bulkRead {
		_, err := f.readRanges(ctx, []Range{{Offset: off, Data: p}})
		return err
	}
	if err := f.small.ReadAt(ctx, p, off); err != nil {
		return err
	}
	if int64(len(p)) == f.info.Size && f.info.CRC32C.Known {
		return f.checkWhole(crc.Checksum(p))
	}
	return nil
}

// ReaderAt returns the file as an [io.ReaderAt] whose reads use ctx.
func (f *File) ReaderAt(ctx context.Context) io.ReaderAt { return readerAt{ctx, f} }

type readerAt struct {
	ctx context.Context
	f   *File
}

func (r readerAt) ReadAt(p []byte, off int64) (int, error) { return r.f.ReadAt(r.ctx, p, off) }

// Close releases the file. Later reads fail with [fs.ErrClosed]; a later Close
// does nothing.
func (f *File) Close() error {
	if f.closed.Swap(true) {
		return nil
	}
	return pathError("close", f.info.URI, f.source.Close())
}

func (f *File) usable(ctx context.Context) error {
	if f.closed.Load() {
		return fs.ErrClosed
	}
	return ctx.Err()
}

// checkWhole compares the CRC32C of all the bytes read with the storage's.
func (f *File) checkWhole(sum uint32) error {
	if want := f.info.CRC32C; want.Known && sum != want.Value {
		return fmt.Errorf("%w: the bytes read have CRC32C %08x, the storage says %08x", ErrCorrupt, sum, want.Value)
	}
	return nil
}

func (f *File) wrap(err error) error {
	if errors.Is(err, io.EOF) {
		// Callers would take a source that ends early for the end of the file.
		err = io.ErrUnexpectedEOF
	}
	return pathError("read", f.info.URI, err)
}

// checkSpan refuses a span that does not lie within the file.
func (f *File) checkSpan(s plan.Span) error {
	switch {
	case s.Offset < 0 || s.Length < 0:
		return fmt.Errorf("%w: %d bytes at offset %d", fs.ErrInvalid, s.Length, s.Offset)
	case s.Length > 0 && s.Length > f.info.Size-s.Offset:
		return fmt.Errorf("%w: want %d bytes at offset %d of a file of %d", io.ErrUnexpectedEOF, s.Length, s.Offset, f.info.Size)
	}
	return nil
}
