package iofs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/disk"
)

var errReadOnly = fmt.Errorf("%w: an fs.FS can only be read", fs.ErrPermission)

// NewPlugin returns a plugin that reads from source. The host of a URI is the
// first directory: under the scheme "app", app://models/m.index is the file
// "models/m.index". Name what is at the top with three slashes, as in app:///m, or
// package checkpoint takes it for a folder. Every change fails with
// [fs.ErrPermission].
//
// A file that has no ReadAt and no Seek, such as a compressed one in a zip
// archive, is held in memory from its first read until it is closed.
func NewPlugin(source fs.FS) filesystem.Plugin {
	return readOnly{disk.New(storage{afero.FromIOFS{FS: source}}, pathOf)}
}

func pathOf(u filesystem.URI) (string, error) {
	// As at the root of a disk, ".." there leads nowhere else.
	name := strings.TrimPrefix(path.Clean("/"+u.Host+"/"+u.Path), "/")
	return filepath.FromSlash(path.Clean(name)), nil
}

type readOnly struct{ disk *disk.Disk }

func (p readOnly) Stat(ctx context.Context, u filesystem.URI, opts filesystem.StatOptions) (filesystem.Info, error) {
	return p.disk.Stat(ctx, u, opts)
}

func (p readOnly) Open(ctx context.Context, u filesystem.URI, opts filesystem.OpenOptions) (filesystem.Source, error) {
	return p.disk.Open(ctx, u, opts)
}

func (p readOnly) List(ctx context.Context, u filesystem.URI, opts filesystem.ListOptions) iter.Seq2[filesystem.Info, error] {
	return p.disk.List(ctx, u, opts)
}

func (readOnly) Create(context.Context, filesystem.URI, filesystem.CreateOptions) (filesystem.Sink, error) {
	return nil, errReadOnly
}

func (readOnly) Append(context.Context, filesystem.URI, filesystem.AppendOptions) (filesystem.Sink, error) {
	return nil, errReadOnly
}

func (readOnly) Remove(context.Context, filesystem.URI, filesystem.RemoveOptions) error {
	return errReadOnly
}

func (readOnly) Mkdir(context.Context, filesystem.URI, filesystem.MkdirOptions) error {
	return errReadOnly
}

func (readOnly) Close() error { return nil }

// Capabilities has conditions, so that a conditional change too is refused for
// its real reason. One that never happens is atomic enough.
func (p readOnly) Capabilities() filesystem.Capabilities {
	caps := p.disk.Capabilities()
	caps.UniqueVersions = false
	return caps
}

// storage adds to afero's adapter what a Disk needs of it.
type storage struct{ afero.FromIOFS }

func (s storage) Stat(name string) (fs.FileInfo, error) {
	return fs.Stat(s.FS, filepath.ToSlash(name))
}

func (s storage) LstatIfPossible(name string) (fs.FileInfo, bool, error) {
	fi, err := fs.Lstat(s.FS, filepath.ToSlash(name))
	return fi, true, err
}

func (s storage) OpenFile(name string, _ int, _ os.FileMode) (afero.File, error) {
	f, err := s.FS.Open(filepath.ToSlash(name))
	if err != nil {
		return nil, err
	}
	adapted, err := afero.FromIOFS{FS: opened{f}}.Open(name)
	if _, ok := f.(io.ReaderAt); ok {
		return adapted, err
	}
	return &sequential{File: adapted, source: f}, err
}

// opened hands afero a file that is open already.
type opened struct{ file fs.File }

func (o opened) Open(string) (fs.File, error) { return o.file, nil }

// sequential gives ReadAt to a file without one. A Disk makes one call at a time.
type sequential struct {
	afero.File
	source fs.File
	seeker io.ReadSeeker
	err    error
}

func (f *sequential) ReadAt(p []byte, off int64) (int, error) {
	if f.seeker == nil {
		var ok bool
		if f.seeker, ok = f.source.(io.ReadSeeker); !ok {
			var data []byte
			data, f.err = io.ReadAll(f.source)
			f.seeker = bytes.NewReader(data)
		}
	}
	if f.err != nil {
		return 0, f.err
	}
	if _, err := f.seeker.Seek(off, io.SeekStart); err != nil {
		return 0, err
	}
	n, err := io.ReadFull(f.seeker, p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return n, err
}
