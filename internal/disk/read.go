package disk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
)

const (
	// Files of /proc claim to be empty, and those of /sys to be one page long.
	maxClaimedSize = 64 << 10
	// maxGenerated ends the read of one that would go on for ever.
	maxGenerated = 64 << 20
)

// Open implements [filesystem.Plugin].
func (d *Disk) Open(_ context.Context, u filesystem.URI, _ filesystem.OpenOptions) (filesystem.Source, error) {
	s, err := d.openSource(u)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (d *Disk) openSource(u filesystem.URI) (*source, error) {
	path, err := d.path(u)
	if err != nil {
		return nil, err
	}
	// Merely opening a pipe or a device can disturb it, so look first.
	named, err := d.lookup(path)
	if err == nil {
		err = checkReadable(path, named)
	}
	if err != nil {
		return nil, err
	}
	f, err := d.open(path, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	s := &source{path: path, file: f, serial: descriptor(f) == nil}
	if s.entry, err = newEntry(f.Stat()); err == nil {
		s.entry.viaLink = named.viaLink
		err = checkReadable(path, s.entry)
	}
	if err == nil && s.entry.noBlocks && s.entry.size <= maxClaimedSize {
		err = s.readGenerated()
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return s, nil
}

func checkReadable(path string, e *entry) error {
	if e.isSpecial() && path != os.DevNull {
		return fmt.Errorf("%w: a pipe, socket or device has no size and cannot be read at offsets; save its bytes to a file first", fs.ErrInvalid)
	}
	return e.check(filesystem.Condition{})
}

// A source is an open file, which outlives the replacement or removal of its name.
type source struct {
	path  string
	file  afero.File
	entry *entry
	// generated holds the bytes of a file that the kernel makes up on each read.
	generated []byte

	serial bool // an afero.File need not be safe for concurrent use
	mu     sync.Mutex
}

// readGenerated reads a file that takes no room, as its size may mean nothing.
func (s *source) readGenerated() error {
	data, err := io.ReadAll(io.NewSectionReader(s.file, 0, maxGenerated+1))
	if err == nil && int64(len(data)) == s.entry.size {
		return nil
	}
	// An ordinary file that somebody has just changed.
	if now, statErr := newEntry(s.file.Stat()); statErr == nil && !now.sameVersion(s.entry) {
		now.viaLink, s.entry = s.entry.viaLink, now
		return nil
	}
	if len(data) > maxGenerated || errors.Is(err, syscall.EAGAIN) {
		return fmt.Errorf("%w: the file has no size, and waits for more or goes on past %d MiB", fs.ErrInvalid, maxGenerated>>20)
	}
	s.generated, s.entry.size = data, int64(len(data))
	return translate(err)
}

func (s *source) Info() filesystem.Info { return s.entry.info() }

func (s *source) Close() error { return translate(s.file.Close()) }

// ReadAt implements [filesystem.SmallReader]. The kernel is the block cache.
func (s *source) ReadAt(_ context.Context, p []byte, off int64) error {
	if s.generated != nil {
		copy(p, s.generated[off:])
		return nil
	}
	return s.read(p, off, true)
}

func (s *source) ReadRange(_ context.Context, off, n int64) (io.ReadCloser, error) {
	if s.generated != nil {
		return io.NopCloser(bytes.NewReader(s.generated[off : off+n])), nil
	}
	return &rangeReader{s, off, off + n}, nil
}

// read fills p. A write moves the modification time before it moves any byte, so
// one check after the last read of a range covers all of it.
func (s *source) read(p []byte, off int64, last bool) error {
	if s.serial {
		s.mu.Lock()
		defer s.mu.Unlock()
	}
	for len(p) > 0 {
		n, err := s.file.ReadAt(p, off)
		if p, off = p[n:], off+int64(n); len(p) > 0 && (err != nil || n == 0) {
			return s.whyShort(err)
		}
	}
	if last {
		return s.checkUnchanged()
	}
	return nil
}

func (s *source) whyShort(err error) error {
	if changed := s.checkUnchanged(); changed != nil {
		return changed
	}
	if err == nil || errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return translate(err)
}

func (s *source) checkUnchanged() error {
	now, err := newEntry(s.file.Stat())
	if stale(err) || err == nil && !now.sameVersion(s.entry) {
		return filesystem.ErrChanged
	}
	return err
}

// A rangeReader reads straight into its caller's memory.
type rangeReader struct {
	source   *source
	pos, end int64
}

func (r *rangeReader) Read(p []byte) (int, error) {
	if r.pos == r.end {
		return 0, io.EOF
	}
	n := min(int64(len(p)), r.end-r.pos)
	if err := r.source.read(p[:n], r.pos, r.pos+n == r.end); err != nil {
		return 0, err
	}
	r.pos += n
	return int(n), nil
}

func (*rangeReader) Close() error { return nil }

// Map implements [filesystem.Mapper].
func (d *Disk) Map(_ context.Context, u filesystem.URI) ([]byte, filesystem.Info, func() error, error) {
	if !d.native {
		return nil, filesystem.Info{}, nil, errors.ErrUnsupported
	}
	s, err := d.openSource(u)
	if err != nil {
		return nil, filesystem.Info{}, nil, err
	}
	defer s.Close()
	if s.generated != nil || s.entry.size == 0 {
		return s.generated, s.Info(), func() error { return nil }, nil
	}
	data, unmap, err := mapFile(descriptor(s.file), s.entry.size)
	return data, s.Info(), unmap, err
}
