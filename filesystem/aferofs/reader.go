package aferofs

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/internal/compat"
)

func (v *view) openForReading(name string, flag int) (afero.File, error) {
	if flag&os.O_CREATE != 0 {
		w, err := v.openForWriting(name, flag&os.O_EXCL|os.O_CREATE|os.O_APPEND)
		if err == nil {
			err = w.Close()
		}
		if err != nil {
			return nil, err
		}
	}
	f, err := v.reads.Open(relative(name))
	if err != nil {
		return nil, err
	}
	return &reader{f, name}, nil
}

// A reader is a file or a directory of package iofs as an afero.File.
type reader struct {
	fs.File
	name string
}

func (r *reader) Name() string { return r.name }

func (r *reader) ReadAt(p []byte, off int64) (int, error) {
	if f, ok := r.File.(io.ReaderAt); ok {
		return f.ReadAt(p, off)
	}
	return 0, compat.Error("read", r.name, filesystem.ErrIsDir)
}

func (r *reader) Seek(offset int64, whence int) (int64, error) {
	if f, ok := r.File.(io.Seeker); ok {
		return f.Seek(offset, whence)
	}
	return 0, compat.Error("seek", r.name, filesystem.ErrIsDir)
}

// WriteTo lets io.Copy take the bulk path.
func (r *reader) WriteTo(w io.Writer) (int64, error) { return io.Copy(w, r.File) }

func (r *reader) Readdir(n int) ([]fs.FileInfo, error) {
	dir, ok := r.File.(fs.ReadDirFile)
	if !ok {
		return nil, compat.Error("readdir", r.name, filesystem.ErrNotDir)
	}
	entries, err := dir.ReadDir(n)
	infos := make([]fs.FileInfo, len(entries))
	for i, entry := range entries {
		var infoErr error
		if infos[i], infoErr = entry.Info(); infoErr != nil {
			return infos[:i], errors.Join(err, infoErr)
		}
	}
	return infos, err
}

func (r *reader) Readdirnames(n int) ([]string, error) {
	infos, err := r.Readdir(n)
	names := make([]string, len(infos))
	for i, fi := range infos {
		names[i] = fi.Name()
	}
	return names, err
}

func (*reader) Sync() error { return nil }

func (r *reader) Write([]byte) (int, error)          { return 0, r.readOnly() }
func (r *reader) WriteAt([]byte, int64) (int, error) { return 0, r.readOnly() }
func (r *reader) WriteString(string) (int, error)    { return 0, r.readOnly() }
func (r *reader) Truncate(int64) error               { return r.readOnly() }

func (r *reader) readOnly() error { return compat.Error("write", r.name, fs.ErrPermission) }
