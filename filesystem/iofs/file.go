package iofs

import (
	"context"
	"io"
	"io/fs"
	"path"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/internal/compat"
)

type file struct {
	ctx    context.Context
	name   string
	file   *filesystem.File
	reader *filesystem.Reader
}

func (f *file) Stat() (fs.FileInfo, error) {
	return compat.FileInfo(path.Base(f.name), f.file.Info()), nil
}

func (f *file) Read(p []byte) (int, error) {
	n, err := f.reader.Read(p)
	return n, compat.Error("read", f.name, err)
}

func (f *file) ReadAt(p []byte, off int64) (int, error) {
	n, err := f.file.ReadAt(f.ctx, p, off)
	return n, compat.Error("read", f.name, err)
}

func (f *file) Seek(offset int64, whence int) (int64, error) {
	pos, err := f.reader.Seek(offset, whence)
	return pos, compat.Error("seek", f.name, err)
}

// WriteTo passes errors on as they are, since they may be w's.
func (f *file) WriteTo(w io.Writer) (int64, error) { return f.reader.WriteTo(w) }

func (f *file) Close() error { return compat.Error("close", f.name, f.file.Close()) }

// A dir is listed when it is first read.
type dir struct {
	fs        *FS
	name, uri string
	listed    bool
	unread    []fs.DirEntry
}

func (d *dir) Stat() (fs.FileInfo, error) {
	return compat.FileInfo(path.Base(d.name), filesystem.Info{URI: d.uri, Name: filesystem.Base(d.uri), IsDir: true}), nil
}

func (d *dir) Read([]byte) (int, error) { return 0, compat.Error("read", d.name, filesystem.ErrIsDir) }

func (*dir) Close() error { return nil }

func (d *dir) ReadDir(n int) (entries []fs.DirEntry, err error) {
	if !d.listed {
		if d.unread, err = d.fs.ReadDir(d.name); err != nil {
			return nil, err
		}
		d.listed = true
	}
	if n > 0 && len(d.unread) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(d.unread) {
		n = len(d.unread)
	}
	entries, d.unread = d.unread[:n:n], d.unread[n:]
	return entries, nil
}
