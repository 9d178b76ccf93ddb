package disk

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
)

const (
	// writeBuffer joins small writes. A file that fits touches the disk only at its commit.
	writeBuffer = 256 << 10
	// writeStep is how much is written between looks at the context, and how much
	// gathers before the device is told to start on it.
	writeStep = 8 << 20
)

// A stage holds bytes that nobody can see yet: in memory at first, then in a
// temporary file beside their target.
type stage struct {
	ctx    context.Context
	disk   *Disk
	dir    string
	perm   fs.FileMode
	noSync bool
	// writeBehind starts the device early, so that the final flush is short.
	writeBehind bool

	pending []byte
	file    afero.File // nil before the first spill, and once closed
	path    string     // of the temporary file, while there is one
	made    []string   // the directories made for it
	size    int64      // of the file
	started int64      // how much of it the device has been given
}

func (s *stage) Write(p []byte) (int, error) {
	if len(s.pending)+len(p) > writeBuffer {
		if err := s.spill(); err != nil {
			return 0, err
		}
	}
	if len(p) > writeBuffer {
		return s.writeFile(p)
	}
	if s.pending == nil {
		s.pending = s.disk.buffers.Get().(*[writeBuffer]byte)[:0]
	}
	s.pending = append(s.pending, p...)
	return len(p), nil
}

// spill moves the pending bytes into the temporary file, making it if need be.
func (s *stage) spill() (err error) {
	if s.file == nil {
		if s.made, err = s.disk.inDir(s.dir, s.noSync, s.createFile); err != nil {
			return err
		}
	}
	_, err = s.writeFile(s.pending)
	s.pending = s.pending[:0]
	return err
}

// createFile leaves the target's name out of the file's, as it may be as long as
// a name can be.
func (s *stage) createFile() error {
	path := child(s.dir, fmt.Sprintf("%s%016x", filesystem.TempPrefix, rand.Uint64()))
	f, err := s.disk.open(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, s.perm)
	if err == nil {
		s.file, s.path = f, path
	}
	return err
}

func (s *stage) writeFile(p []byte) (written int, err error) {
	for written < len(p) {
		if err := s.ctx.Err(); err != nil {
			return written, err
		}
		n, err := writeAll(s.file, p[written:min(len(p), written+writeStep)])
		written += n
		if err != nil {
			return written, err
		}
		s.grew(int64(n))
	}
	return written, nil
}

func writeAll(f afero.File, p []byte) (int, error) {
	n, err := f.Write(p)
	if err == nil && n < len(p) {
		err = io.ErrShortWrite
	}
	return n, translate(err)
}

func (s *stage) grew(n int64) {
	s.size += n
	if s.writeBehind && s.size-s.started >= writeStep {
		startWriting(descriptor(s.file), s.started, s.size-s.started)
		s.started = s.size
	}
}

func (s *stage) closeFile() error {
	f := s.file
	if s.file = nil; f == nil {
		return nil
	}
	return translate(f.Close())
}

// discard removes whatever is left of the stage.
func (s *stage) discard() (err error) {
	if s.pending != nil {
		s.disk.buffers.Put((*[writeBuffer]byte)(s.pending[:writeBuffer]))
	}
	_ = s.closeFile() // its bytes are not wanted
	if s.path != "" {
		if err = s.disk.remove(s.path); missing(err) {
			err = nil
		}
	}
	s.disk.unmake(s.made)
	s.pending, s.path, s.made = nil, "", nil
	return err
}
