package local_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/local"
)

// A layer is the real disk with a log of changes and a hook that can fail them.
type layer struct {
	afero.OsFs
	root string
	tick time.Duration // the precision of modification times

	mu   sync.Mutex
	log  []string
	hook func(step string) error
}

func newLayer(t *testing.T) (*layer, *filesystem.FS) {
	l := &layer{root: t.TempDir()}
	return l, newFS(t, &local.Options{Fs: l})
}

func (l *layer) path(name string) string { return filepath.Join(l.root, name) }

var tempName = regexp.MustCompile(regexp.QuoteMeta(filesystem.TempPrefix) + "[0-9a-f]+")

// step logs a change below the root, and makes it unless the hook objects.
func (l *layer) step(op, path string, do func() error) error {
	name, _ := filepath.Rel(l.root, path)
	if !strings.HasPrefix(name, "..") {
		step := op + " " + tempName.ReplaceAllString(filepath.ToSlash(name), "TEMP")
		l.mu.Lock()
		l.log = append(l.log, step)
		hook := l.hook
		l.mu.Unlock()
		if hook != nil {
			if err := hook(step); err != nil {
				return &fs.PathError{Op: op, Path: path, Err: err}
			}
		}
	}
	return do()
}

func (l *layer) OpenFile(path string, flag int, perm fs.FileMode) (afero.File, error) {
	var f *os.File
	open := func() (err error) {
		f, err = os.OpenFile(path, flag, perm)
		return err
	}
	var err error
	if flag&os.O_CREATE != 0 {
		err = l.step("create", path, open)
	} else {
		err = open()
	}
	if err != nil {
		return nil, err
	}
	return layerFile{f, f, l}, nil
}

func (l *layer) Mkdir(path string, perm fs.FileMode) error {
	return l.step("mkdir", path, func() error { return os.Mkdir(path, perm) })
}

func (l *layer) Remove(path string) error {
	return l.step("remove", path, func() error { return os.Remove(path) })
}

func (l *layer) Rename(from, to string) error {
	return l.step("rename", to, func() error { return os.Rename(from, to) })
}

func (l *layer) Chtimes(path string, accessed, modified time.Time) error {
	return l.step("stamp", path, func() error { return os.Chtimes(path, accessed, modified.Truncate(l.tick)) })
}

type layerFile struct {
	afero.File
	syscall.Conn
	layer *layer
}

// Write fails halfway, as on a full disk.
func (f layerFile) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if err := f.layer.step("write", f.Name(), func() error { return nil }); err != nil {
		n, _ := f.File.Write(p[:len(p)/2])
		return n, err
	}
	return f.File.Write(p)
}

func (f layerFile) Sync() error { return f.layer.step("sync", f.Name(), f.File.Sync) }

func (f layerFile) Truncate(size int64) error {
	return f.layer.step("truncate", f.Name(), func() error { return f.File.Truncate(size) })
}
