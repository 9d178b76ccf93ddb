package aferofs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/internal/compat"
	"github.com/tffs/tffs/filesystem/iofs"
)

// New returns the directory at the URI root as an afero.Fs, whose names cannot
// lead out of it by "..". It does no I/O. As afero has no contexts, ctx covers
// every later call. The Fs is safe for concurrent use; of a File, only ReadAt is.
//
// It differs from a disk in these ways:
//
//   - What is written to a file appears, whole, at Sync or Close, and not at all
//     after a failed write. Only O_EXCL creates a file when it is opened.
//   - Up to 32 MiB, a file that is open for writing can be read, cut and written
//     anywhere. Past that it streams, and takes only writes at its end.
//   - A file that was opened without O_TRUNC or O_APPEND is published only if
//     nobody has changed it meanwhile, where the storage has conditions.
//   - Missing parents are made, and modes are ignored.
//   - Chmod, Chown, Chtimes and renaming a directory are [errors.ErrUnsupported].
func New(ctx context.Context, fsys *filesystem.FS, root string) afero.Fs {
	return &view{ctx, fsys, root, iofs.New(ctx, fsys, root)}
}

type view struct {
	ctx   context.Context
	fsys  *filesystem.FS
	root  string
	reads *iofs.FS
}

// relative is name as io/fs spells it.
func relative(name string) string {
	return cmp.Or(path.Clean("/" + filepath.ToSlash(name))[1:], ".")
}

func (v *view) uri(name string) string {
	if name = relative(name); name == "." || v.root == "" {
		return v.root
	}
	return filesystem.Join(v.root, name)
}

func (*view) Name() string { return "tffs" }

func (v *view) Stat(name string) (fs.FileInfo, error) {
	fi, err := v.reads.Stat(relative(name))
	return fi, compat.Error("stat", name, err)
}

// LstatIfPossible keeps afero.Walk out of links to directories.
func (v *view) LstatIfPossible(name string) (fs.FileInfo, bool, error) {
	fi, err := v.Stat(name)
	if err != nil {
		return nil, true, err
	}
	if info, _ := fi.Sys().(filesystem.Info); info.IsLink && info.IsDir && relative(name) != "." {
		fi = compat.LinkInfo(fi.Name(), info)
	}
	return fi, true, nil
}

func (v *view) Open(name string) (afero.File, error) { return v.OpenFile(name, os.O_RDONLY, 0) }

func (v *view) Create(name string) (afero.File, error) {
	return v.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0)
}

func (v *view) OpenFile(name string, flag int, _ fs.FileMode) (f afero.File, err error) {
	if flag&(os.O_WRONLY|os.O_RDWR) != 0 {
		f, err = v.openForWriting(name, flag)
	} else {
		f, err = v.openForReading(name, flag)
	}
	return f, compat.Error("open", name, err)
}

func (v *view) Mkdir(name string, _ fs.FileMode) error {
	return compat.Error("mkdir", name, v.fsys.Mkdir(v.ctx, v.uri(name), nil))
}

func (v *view) MkdirAll(name string, _ fs.FileMode) error {
	return compat.Error("mkdir", name, v.fsys.Mkdir(v.ctx, v.uri(name), &filesystem.MkdirOptions{Parents: true}))
}

func (v *view) Remove(name string) error {
	err := v.fsys.Remove(v.ctx, v.uri(name), nil)
	if errors.Is(err, filesystem.ErrIsDir) {
		err = v.fsys.Remove(v.ctx, v.uri(name), &filesystem.RemoveOptions{Dir: true})
	}
	return compat.Error("remove", name, err)
}

// RemoveAll does nothing for an empty name, as os.RemoveAll does: that is more
// often an unset variable than a wish to remove the root.
func (v *view) RemoveAll(name string) error {
	if name == "" {
		return nil
	}
	_, err := v.fsys.RemoveAll(v.ctx, v.uri(name), nil)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return compat.Error("remove", name, err)
}

func (v *view) Rename(from, to string) error {
	_, err := v.fsys.Rename(v.ctx, v.uri(from), v.uri(to), nil)
	if errors.Is(err, filesystem.ErrIsDir) {
		err = fmt.Errorf("%w: only a file can be renamed, and only onto a file: %w", errors.ErrUnsupported, filesystem.ErrIsDir)
	}
	return compat.Error("rename", from, err)
}

func (*view) Chmod(name string, _ fs.FileMode) error {
	return compat.Error("chmod", name, errors.ErrUnsupported)
}

func (*view) Chown(name string, _, _ int) error {
	return compat.Error("chown", name, errors.ErrUnsupported)
}

func (*view) Chtimes(name string, _, _ time.Time) error {
	return compat.Error("chtimes", name, errors.ErrUnsupported)
}
