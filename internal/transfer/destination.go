package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/tffs/tffs/filesystem"
)

// A targetState is what is known to be at a path.
type targetState int

const (
	unknown targetState = iota
	absent
	isFile
	isDir
)

// probe finds out what is at a destination, in one round trip.
func (j *job) probe(ctx context.Context, uri string) (targetState, error) {
	if !j.flat(uri) {
		info, err := j.fsys.Stat(ctx, uri, nil)
		switch {
		case errors.Is(err, fs.ErrNotExist) && !errors.Is(err, filesystem.ErrNotDir):
			return absent, nil
		case info.IsDir:
			return isDir, err
		}
		return isFile, err
	}
	u := filesystem.ParseURI(uri)
	var file bool
	var fileErr error
	var statting sync.WaitGroup
	if u.Key() != "" && !strings.HasSuffix(uri, "/") {
		statting.Go(func() { file, fileErr = j.fsys.Exists(ctx, uri, &filesystem.StatOptions{FileOnly: true}) })
	}
	dir, dirErr := j.hasPrefix(ctx, u)
	statting.Wait()
	switch {
	case file:
		return isFile, nil
	case dir || u.Key() == "" && dirErr == nil:
		return isDir, nil
	case errors.Is(dirErr, fs.ErrPermission):
		return unknown, nil // uploading needs no right to list
	case dirErr != nil:
		return unknown, dirErr
	case fileErr != nil && !errors.Is(fileErr, fs.ErrPermission):
		return unknown, fileErr
	}
	return absent, nil
}

// hasPrefix reports whether a bucket has any name below u.
func (j *job) hasPrefix(ctx context.Context, u filesystem.URI) (bool, error) {
	opts := &filesystem.ListOptions{Recursive: true, Dirs: true, Hidden: true, NamesOnly: true, Expect: 1}
	if u.Key() != "" {
		opts.Prefix = strings.TrimSuffix(u.Key(), "/") + "/"
	}
	u.Path = ""
	for _, err := range j.fsys.List(ctx, u.String(), opts) {
		return err == nil, err
	}
	return false, nil
}

// A destination vets the names that a job writes below the one it was given.
// Those come from the source, so they are not trusted.
type destination struct {
	uri       string
	canonical string
	state     targetState
	flat      bool
	// path is its name on the local disk, or empty.
	path string

	// The last directory that was vetted.
	dir      string
	dirState targetState
}

func (j *job) newDestination(uri string, state targetState) *destination {
	d := &destination{uri: filesystem.ParseURI(uri).String(), canonical: j.canonical(uri), state: state, flat: j.flat(uri)}
	if path, ok := localPath(uri); ok {
		d.path = path
	}
	return d
}

// vet refuses a name, relative to d, that would be written anywhere else. It
// returns what is there, if that is cheap to know.
func (d *destination) vet(name string) (targetState, error) {
	if name == "" {
		return d.state, nil
	}
	if !d.flat && !isPlainPath(name) {
		return unknown, fmt.Errorf("%w: the name %q cannot be kept inside %s", fs.ErrInvalid, name, d.uri)
	}
	if d.path == "" {
		return unknown, nil
	}
	if dir := parent(name); dir != d.dir || d.dirState == unknown {
		state, err := d.vetDir(dir)
		if err != nil {
			return unknown, err
		}
		d.dir, d.dirState = dir, state
	}
	if d.dirState == absent || name == d.dir {
		return d.dirState, nil
	}
	return d.inspect(name, isFile)
}

func (d *destination) vetDir(dir string) (state targetState, err error) {
	state = d.state
	for i := 0; i < len(dir) && state != absent && err == nil; i++ {
		if dir[i] == '/' {
			state, err = d.inspect(dir[:i], isDir)
		}
	}
	return state, err
}

// inspect accepts a name that is absent, or is what is wanted.
func (d *destination) inspect(name string, want targetState) (targetState, error) {
	// Not filepath.Join, whose cleaning would change where "link/.." leads.
	info, err := os.Lstat(d.path + string(filepath.Separator) + filepath.FromSlash(name))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return absent, nil
	case err != nil:
		return unknown, err
	case want == isDir && info.IsDir(), want == isFile && info.Mode().IsRegular():
		return want, nil
	case info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) != 0: // a junction is irregular
		err = ErrLink
	case info.IsDir():
		err = filesystem.ErrIsDir
	case want == isDir:
		err = filesystem.ErrNotDir
	default:
		err = errors.New("is a pipe or a device")
	}
	return unknown, fmt.Errorf("%s: %w", filesystem.Join(d.uri, name), err)
}

// isPlainPath reports whether each part of a listed name means only itself on a disk.
func isPlainPath(name string) bool {
	for part := range strings.SplitSeq(strings.TrimSuffix(name, "/"), "/") {
		if part == "" || part == "." || part == ".." || strings.ContainsAny(part, "\x00"+string(filepath.Separator)) {
			return false
		}
		// Windows has devices, drives and streams, and drops final dots and spaces.
		if runtime.GOOS == "windows" && (!filepath.IsLocal(part) || strings.TrimRight(part, ". ") != part) {
			return false
		}
	}
	return true
}
