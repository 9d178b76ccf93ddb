package disk

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
)

// An inPlace sink writes to a pipe or a device, where nothing can be taken back.
type inPlace struct {
	ctx     context.Context
	file    afero.File
	stop    func() bool
	written int64
}

// openInPlace waits for a pipe's reader as a shell would, but only while ctx lasts.
func (d *Disk) openInPlace(ctx context.Context, t target, cond filesystem.Condition) (filesystem.Sink, error) {
	if err := t.old.check(cond); err != nil {
		return nil, err
	}
	flag := os.O_WRONLY | nonBlocking
	if t.old.mode.IsRegular() {
		flag |= os.O_APPEND // a redirection, which the shell has cut short if it meant to
	}
	s := &inPlace{ctx: ctx}
	err := poll(ctx, func() (err error) {
		s.file, err = d.open(t.path, flag, 0)
		if errors.Is(err, syscall.ENXIO) && t.old.mode&fs.ModeNamedPipe != 0 {
			return errBusy
		}
		return err
	})
	if err == nil {
		err = readyToWait(s.file)
	}
	if err != nil {
		return nil, err
	}
	s.stop = context.AfterFunc(ctx, s.interrupt)
	return s, nil
}

type deadliner interface{ SetDeadline(time.Time) error }

// readyToWait lets the kernel do the waiting where Go's poller cannot, as for a
// named pipe on macOS.
func readyToWait(f afero.File) error {
	conn := descriptor(f)
	if d, ok := f.(deadliner); conn == nil || !ok || d.SetDeadline(time.Time{}) == nil {
		return nil
	}
	err := setBlocking(conn)
	if err != nil {
		f.Close()
	}
	return err
}

func (s *inPlace) interrupt() {
	if f, ok := s.file.(deadliner); ok {
		_ = f.SetDeadline(time.Now()) // a file without deadlines cannot be interrupted
	}
}

func (s *inPlace) Write(p []byte) (int, error) {
	n, err := writeAll(s.file, p)
	s.written += int64(n)
	if err != nil && s.ctx.Err() != nil {
		err = s.ctx.Err()
	}
	return n, err
}

func (s *inPlace) Commit() (filesystem.Info, error) {
	e, err := newEntry(s.file.Stat())
	if err == nil && e.mode&(fs.ModeNamedPipe|fs.ModeCharDevice) == 0 {
		err = syncData(s.file)
	}
	if err = errors.Join(err, s.Abort()); err != nil {
		return filesystem.Info{}, err
	}
	e.size = s.written
	return e.info(), nil
}

func (s *inPlace) Abort() error {
	s.stop()
	return translate(s.file.Close())
}
