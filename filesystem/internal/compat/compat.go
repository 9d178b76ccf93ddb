// Package compat gives errors and file descriptions the form that code written
// for package os expects.
package compat

import (
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/tffs/tffs/filesystem"
)

// Error names the path as the caller spelled it. The commonest causes stand
// unwrapped, as os.IsNotExist and os.IsExist do not look inside an error.
func Error(op, name string, err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // only a bare EOF is the end of a file
		return err
	}
	if named, ok := err.(*fs.PathError); ok { //nolint:errorlint // a deeper one is part of a cause that has more to say
		err = named.Err
	}
	for _, bare := range []error{fs.ErrNotExist, fs.ErrExist} {
		if errors.Is(err, bare) {
			err = bare
		}
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

// FileInfo describes info under the given base name. Its Sys is info.
func FileInfo(name string, info filesystem.Info) fs.FileInfo {
	if info.IsDir {
		return fileInfo{name, fs.ModeDir | 0o755, info}
	}
	return fileInfo{name, 0o644, info}
}

// LinkInfo is FileInfo for a symbolic link that is not to be followed.
func LinkInfo(name string, info filesystem.Info) fs.FileInfo {
	return fileInfo{name, fs.ModeSymlink | 0o777, info}
}

type fileInfo struct {
	name string
	mode fs.FileMode
	info filesystem.Info
}

func (fi fileInfo) Name() string      { return fi.name }
func (fi fileInfo) Size() int64       { return fi.info.Size }
func (fi fileInfo) Mode() fs.FileMode { return fi.mode }
func (fi fileInfo) IsDir() bool       { return fi.mode.IsDir() }
func (fi fileInfo) Sys() any          { return fi.info }

// ModTime is the same however the file was found: an object store gives whole
// seconds with a file's bytes, and a directory's time only in some listings.
func (fi fileInfo) ModTime() time.Time {
	if fi.info.IsDir {
		return time.Time{}
	}
	return fi.info.ModTime.Truncate(time.Second).UTC()
}
