package iofs

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/internal/compat"
)

// An FS is a directory of a [filesystem.FS] as an [fs.FS]. It is safe for
// concurrent use.
//
// Its files are pinned to one version, and implement [io.ReaderAt], [io.Seeker]
// and [io.WriterTo]. Modes are fixed, times are in whole seconds, and a
// FileInfo's Sys is its [filesystem.Info].
type FS struct {
	ctx  context.Context
	fsys *filesystem.FS
	root string
}

// New returns the directory at the URI root as an FS. It does no I/O. As io/fs
// has no contexts, ctx covers every later call.
func New(ctx context.Context, fsys *filesystem.FS, root string) *FS {
	return &FS{ctx, fsys, root}
}

func (f *FS) uri(name string) (string, error) {
	switch {
	case !fs.ValidPath(name) || filepath.ToSlash(name) != name:
		return "", fs.ErrInvalid
	case f.root == "":
		return "", nil // FS refuses it; joined to a name it would be a URI of the caller's choosing
	case name == ".":
		return f.root, nil
	}
	return filesystem.Join(f.root, name), nil
}

// Open implements [fs.FS].
func (f *FS) Open(name string) (fs.File, error) {
	uri, err := f.uri(name)
	if err != nil {
		return nil, compat.Error("open", name, err)
	}
	opened, err := f.fsys.Open(f.ctx, uri, nil)
	if errors.Is(err, filesystem.ErrIsDir) {
		return &dir{fs: f, name: name, uri: uri}, nil
	}
	if err != nil {
		return nil, compat.Error("open", name, err)
	}
	return &file{ctx: f.ctx, name: name, file: opened, reader: opened.NewReader(f.ctx)}, nil
}

// Stat implements [fs.StatFS].
func (f *FS) Stat(name string) (fs.FileInfo, error) {
	var info filesystem.Info
	uri, err := f.uri(name)
	if err == nil {
		info, err = f.fsys.Stat(f.ctx, uri, nil)
	}
	if err != nil {
		return nil, compat.Error("stat", name, err)
	}
	return compat.FileInfo(path.Base(name), info), nil
}

// ReadFile implements [fs.ReadFileFS].
func (f *FS) ReadFile(name string) (data []byte, err error) {
	uri, err := f.uri(name)
	if err == nil {
		data, err = f.fsys.ReadFile(f.ctx, uri, nil)
	}
	return data, compat.Error("read", name, err)
}

// ReadDir implements [fs.ReadDirFS]. It leaves out hidden names and those that
// io/fs cannot spell, such as an object's "..". Where a file and a directory
// share a name, it gives the file. A link to a file shows as that file, and any
// other as a link, so that a walk cannot go round in circles.
func (f *FS) ReadDir(name string) ([]fs.DirEntry, error) {
	uri, err := f.uri(name)
	if err != nil {
		return nil, compat.Error("readdir", name, err)
	}
	var entries []fs.DirEntry
	for info, err := range f.fsys.List(f.ctx, uri, nil) {
		if err != nil {
			return nil, compat.Error("readdir", name, err)
		}
		if base := strings.TrimSuffix(info.Name, "/"); base != "." && fs.ValidPath(base) {
			entries = append(entries, dirEntry(base, info))
		}
	}
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return slices.CompactFunc(entries, func(a, b fs.DirEntry) bool { return a.Name() == b.Name() }), nil
}

func dirEntry(base string, info filesystem.Info) fs.DirEntry {
	if info.IsLink && (info.IsDir || info.Version == "") {
		return fs.FileInfoToDirEntry(compat.LinkInfo(base, info))
	}
	return fs.FileInfoToDirEntry(compat.FileInfo(base, info))
}
