package aferofs

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/internal/compat"
)

// maxHeld is the largest file that is kept in memory to be edited.
const maxHeld = 32 << 20

var errStreaming = fmt.Errorf("%w: a file that is appended to, or is over %d MiB, can only be written at its end", errors.ErrUnsupported, maxHeld>>20)

// A writer starts with its file in held. Once that would grow too large it sends
// the bytes to stream, and after publishing those, or under O_APPEND, to tail.
type writer struct {
	view      *view
	name, uri string
	appends   bool
	// cond guards the next publication of a file that is being edited.
	cond filesystem.Condition

	held  []byte
	dirty bool // held is not what is published

	streaming bool // held is given up
	stream    *filesystem.Writer
	tail      *filesystem.AppendWriter

	pos, size int64
	err       error // a failed write, or fs.ErrClosed
}

func (v *view) openForWriting(name string, flag int) (afero.File, error) {
	w := &writer{view: v, name: name, uri: v.uri(name), appends: flag&os.O_APPEND != 0}
	old, err := w.find(flag)
	switch {
	case err != nil:
	case w.appends:
		err = w.startAppending(old, flag&os.O_TRUNC != 0)
	case flag&os.O_TRUNC != 0:
		w.dirty = true
	default:
		err = w.startEditing(old)
	}
	if err != nil {
		return nil, err
	}
	return w, nil
}

// find returns the file that is there, which is nil if it may be and is missing.
func (w *writer) find(flag int) (*filesystem.Info, error) {
	v := w.view
	if flag&(os.O_CREATE|os.O_EXCL) == os.O_CREATE|os.O_EXCL {
		info, err := v.fsys.WriteFile(v.ctx, w.uri, nil, &filesystem.CreateOptions{If: filesystem.IfAbsent()})
		return &info, err
	}
	info, err := v.fsys.Stat(v.ctx, w.uri, &filesystem.StatOptions{Fresh: true})
	switch {
	case errors.Is(err, filesystem.ErrNotDir):
		return nil, filesystem.ErrNotDir
	case errors.Is(err, fs.ErrNotExist) && flag&os.O_CREATE != 0:
		return nil, nil
	case err == nil && info.IsDir:
		return nil, filesystem.ErrIsDir
	}
	return &info, err
}

func (w *writer) startAppending(old *filesystem.Info, truncate bool) (err error) {
	if old != nil && truncate {
		_, err = w.view.fsys.WriteFile(w.view.ctx, w.uri, nil, nil)
	} else if old != nil {
		w.size = old.Size
	}
	if w.streaming = true; err == nil {
		w.tail, err = w.view.fsys.Append(w.view.ctx, w.uri, nil)
	}
	return err
}

func (w *writer) startEditing(old *filesystem.Info) error {
	v := w.view
	caps, err := v.fsys.Capabilities(w.uri)
	switch {
	case err != nil:
		return err
	case old == nil:
		if w.dirty = true; caps.Conditions {
			w.cond = filesystem.IfAbsent()
		}
		return nil
	case old.Size > maxHeld:
		return errStreaming
	case caps.Conditions:
		w.cond = filesystem.IfVersion(old.Version)
	}
	if old.Size > 0 {
		w.held, err = v.fsys.ReadFile(v.ctx, w.uri, &filesystem.OpenOptions{Fresh: true})
	}
	w.size = int64(len(w.held))
	return err
}

func (w *writer) Name() string { return w.name }

func (w *writer) Stat() (fs.FileInfo, error) {
	return compat.FileInfo(path.Base(relative(w.name)), filesystem.Info{URI: w.uri, Size: w.size, ModTime: time.Now()}), nil
}

func (w *writer) Readdir(int) ([]fs.FileInfo, error) {
	return nil, compat.Error("readdir", w.name, filesystem.ErrNotDir)
}

func (w *writer) Readdirnames(int) ([]string, error) {
	return nil, compat.Error("readdir", w.name, filesystem.ErrNotDir)
}

// checkHeld refuses what needs the whole file in memory, once it is not.
func (w *writer) checkHeld() error {
	if w.err == nil && w.streaming {
		return errStreaming
	}
	return w.err
}

func (w *writer) Read(p []byte) (int, error) {
	n, err := w.ReadAt(p, w.pos)
	if w.pos += int64(n); n > 0 {
		return n, nil
	}
	return 0, err
}

func (w *writer) ReadAt(p []byte, off int64) (n int, err error) {
	if err = w.checkHeld(); err == nil {
		n, err = bytes.NewReader(w.held).ReadAt(p, off)
	}
	return n, compat.Error("read", w.name, err)
}

func (w *writer) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += w.pos
	case io.SeekEnd:
		offset += w.size
	default:
		offset = -1
	}
	if offset < 0 || w.err != nil {
		return 0, compat.Error("seek", w.name, cmp.Or(w.err, fs.ErrInvalid))
	}
	w.pos = offset
	return offset, nil
}

func (w *writer) WriteString(s string) (int, error) { return w.Write([]byte(s)) }

func (w *writer) Write(p []byte) (int, error) {
	if w.appends {
		w.pos = w.size
	}
	n, err := w.WriteAt(p, w.pos)
	w.pos += int64(n)
	return n, err
}

func (w *writer) WriteAt(p []byte, off int64) (int, error) {
	if w.err == nil && len(p) > 0 {
		w.err = w.writeAt(p, off)
	}
	if w.err != nil {
		return 0, compat.Error("write", w.name, w.err)
	}
	return len(p), nil
}

func (w *writer) writeAt(p []byte, off int64) (err error) {
	switch {
	case off < 0:
		return fs.ErrInvalid
	case !w.streaming && off <= maxHeld-int64(len(p)):
		w.resize(max(w.size, off+int64(len(p))))
		copy(w.held[off:], p)
		return nil
	case off != w.size:
		return errStreaming
	case !w.streaming:
		err = w.startStream()
	case w.stream == nil && w.tail == nil:
		w.tail, err = w.view.fsys.Append(w.view.ctx, w.uri, nil)
	}
	if err != nil {
		return err
	}
	if w.stream != nil {
		_, err = w.stream.Write(p)
	} else {
		_, err = w.tail.Write(p)
	}
	w.size += int64(len(p))
	return err
}

func (w *writer) resize(size int64) {
	w.held = append(w.held[:min(size, w.size)], make([]byte, max(0, size-w.size))...)
	w.size, w.dirty = size, true
}

func (w *writer) startStream() (err error) {
	if w.stream, err = w.view.fsys.Create(w.view.ctx, w.uri, &filesystem.CreateOptions{If: w.cond}); err == nil {
		_, err = w.stream.Write(w.held)
	}
	w.held, w.dirty, w.streaming = nil, false, true
	return err
}

func (w *writer) Truncate(size int64) error {
	switch err := w.checkHeld(); {
	case w.err == nil && size == w.size:
	case err != nil:
		w.err = err
	case size < 0:
		w.err = fs.ErrInvalid
	case size > maxHeld:
		w.err = errStreaming
	default:
		w.resize(size)
	}
	return compat.Error("truncate", w.name, w.err)
}

func (w *writer) Sync() error {
	if w.err == nil {
		w.err = w.publish()
	}
	return compat.Error("sync", w.name, w.err)
}

func (w *writer) publish() (err error) {
	var info filesystem.Info
	switch {
	case w.tail != nil:
		return w.tail.Sync()
	case w.stream != nil:
		_, err = w.stream.Commit()
		w.stream = nil
	case w.dirty:
		info, err = w.view.fsys.WriteFile(w.view.ctx, w.uri, w.held, &filesystem.CreateOptions{If: w.cond})
		if w.dirty = false; !w.cond.IsZero() {
			w.cond = filesystem.IfVersion(info.Version)
		}
	}
	return err
}

func (w *writer) Close() error {
	err := w.err
	if err == nil {
		err = w.publish()
	}
	if w.stream != nil {
		w.stream.Abort()
	}
	if w.tail != nil {
		_ = w.tail.Abort() // only a failure leaves anything to discard
	}
	w.held, w.err = nil, fs.ErrClosed
	return compat.Error("close", w.name, err)
}
