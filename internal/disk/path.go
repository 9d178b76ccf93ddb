package disk

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
)

const (
	separator = string(filepath.Separator)
	maxLinks  = 40 // as in Linux
)

// path folds "//", "." and "..". A ".." that exists is left to the system, as
// after a symbolic link it does not lead back to where the text suggests.
func (d *Disk) path(u filesystem.URI) (string, error) {
	path, err := d.pathOf(u)
	if err != nil {
		return "", err
	}
	const up = separator + ".." + separator
	if i := strings.LastIndex(path+separator, up); i >= 0 {
		head, tail := path[:i+len(up)-1], path[i+len(up)-1:]
		if _, err := d.fs.Stat(head); err == nil {
			return head + strings.TrimSuffix(filepath.Clean(separator+tail), separator), nil
		}
	}
	return filepath.Clean(path), nil
}

// parent and child are filepath.Dir and filepath.Join without the cleaning.
func parent(path string) string {
	dir, _ := filepath.Split(path)
	volume := filepath.VolumeName(dir)
	switch trimmed := strings.TrimRight(dir, separator); {
	case dir == "":
		return "."
	case len(trimmed) <= len(volume):
		return dir
	default:
		return trimmed
	}
}

func child(dir, name string) string {
	if dir == "." {
		return name
	}
	if strings.HasSuffix(dir, separator) || runtime.GOOS == "windows" && strings.HasSuffix(dir, ":") {
		return dir + name
	}
	return dir + separator + name
}

func (d *Disk) stat(path string) (*entry, error) {
	e, err := newEntry(d.fs.Stat(path))
	return e, d.whyMissing(path, err)
}

func (d *Disk) lstat(path string) (*entry, error) {
	l, ok := d.fs.(afero.Lstater)
	if !ok {
		return d.stat(path)
	}
	fi, _, err := l.LstatIfPossible(path)
	e, err := newEntry(fi, err)
	return e, d.whyMissing(path, err)
}

// whyMissing looks for a file among the parents, which only Unix reports itself.
func (d *Disk) whyMissing(path string, err error) error {
	if !missing(err) || d.native && runtime.GOOS != "windows" || parent(path) == path {
		return err
	}
	dir, dirErr := d.stat(parent(path))
	if errors.Is(dirErr, filesystem.ErrNotDir) || dirErr == nil && !dir.mode.IsDir() {
		return filesystem.ErrNotDir
	}
	return err
}

// lookup describes what path leads to, and notes whether it is a link.
func (d *Disk) lookup(path string) (*entry, error) {
	e, err := d.lstat(path)
	if err != nil || !e.isLink() {
		return e, err
	}
	if e, err = d.stat(path); err == nil {
		e.viaLink = true
	}
	return e, err
}

// current describes what is at path now, which is nil if nothing is.
func (d *Disk) current(path string) (*entry, error) {
	e, err := d.lookup(path)
	if missing(err) {
		return nil, nil
	}
	return e, err
}

func (d *Disk) readLink(path string) (string, error) {
	r, ok := d.fs.(afero.LinkReader)
	if !ok {
		return "", alsoError{afero.ErrNoReadlink, errors.ErrUnsupported}
	}
	to, err := r.ReadlinkIfPossible(path)
	return to, translate(err)
}

// A target is where a write to some path lands.
type target struct {
	path    string // past all symbolic links, unless inPlace
	old     *entry // what was there when it was looked up, or nil
	inPlace bool   // it cannot be replaced, only written to
}

func (d *Disk) target(u filesystem.URI) (target, error) {
	path, err := d.path(u)
	if err != nil {
		return target{}, err
	}
	old, err := d.current(path)
	switch {
	case err != nil:
		return target{}, err
	case old != nil && old.mode.IsDir():
		return target{}, filesystem.ErrIsDir
	case old != nil && (old.isSpecial() || d.ownedByKernel(path, old)):
		return target{path, old, true}, nil
	case old != nil && !old.viaLink:
		return target{path, old, false}, nil
	}
	return d.followLinks(target{path: path, old: old})
}

// followLinks also follows a link that leads nowhere yet, as open(2) does.
func (d *Disk) followLinks(t target) (target, error) {
	for range maxLinks {
		if t.old != nil && d.ownedByKernel(t.path, t.old) {
			t.inPlace = true
			return t, nil
		}
		e, err := d.lstat(t.path)
		if missing(err) || err == nil && !e.isLink() {
			return t, nil
		}
		if err != nil {
			return t, err
		}
		to, err := d.readLink(t.path)
		if err != nil {
			return t, err
		}
		if !filepath.IsAbs(to) && !os.IsPathSeparator(to[0]) {
			to = child(parent(t.path), to)
		}
		t.path = to
	}
	return t, translate(syscall.ELOOP)
}

// ownedByKernel reports the kernel's settings, and names such as /dev/fd/1. That
// one may lead to a plain file, but replacing it would cut off the shell that
// redirected to it.
func (d *Disk) ownedByKernel(path string, e *entry) bool {
	if strings.HasPrefix(path, "/proc/") || strings.HasPrefix(path, "/sys/") {
		return d.native && (e.noBlocks || strings.HasSuffix(parent(path), "/fd"))
	}
	return d.native && parent(path) == "/dev/fd"
}

// sameFile reports whether two paths, which a and b describe, are one file.
func (d *Disk) sameFile(pathA, pathB string, a, b *entry) bool {
	switch {
	case b == nil || !a.sameVersion(b):
		return false
	case a.id != fileID{} || pathA == pathB:
		return true
	}
	infoA, errA := d.fs.Stat(pathA)
	infoB, errB := d.fs.Stat(pathB)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
