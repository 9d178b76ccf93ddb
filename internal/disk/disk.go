// Package disk is a filesystem plugin over an afero.Fs. It serves both the local
// disk and any other afero.Fs, which differ only in how a URI becomes a path.
//
// Every change goes through the afero.Fs, so a layer there sees all of them.
// Shortcuts that would go round it (mmap, copy_file_range, sync_file_range and
// syncfs) are taken only on a bare afero.OsFs.
package disk

import (
	"context"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
)

// A Disk is the plugin. It is safe for concurrent use.
type Disk struct {
	fs     afero.Fs
	native bool // fs is the operating system's, with nothing in between
	pathOf func(filesystem.URI) (string, error)

	turns     turns
	lastStamp atomic.Int64 // the latest modification time given out, in nanoseconds
	buffers   sync.Pool    // of *[writeBuffer]byte
}

// New returns a Disk that keeps the file of each URI at the path in fs that
// pathOf gives.
func New(fs afero.Fs, pathOf func(filesystem.URI) (string, error)) *Disk {
	d := &Disk{fs: fs, pathOf: pathOf}
	switch fs.(type) {
	case afero.OsFs, *afero.OsFs:
		d.native = true
	}
	d.buffers.New = func() any { return new([writeBuffer]byte) }
	return d
}

// Capabilities implements [filesystem.Capable].
func (*Disk) Capabilities() filesystem.Capabilities {
	return filesystem.Capabilities{
		Conditions:     true,
		UniqueVersions: true,
		// More than the cores, as cold reads and flushes wait for the device.
		Concurrency: min(max(2*runtime.GOMAXPROCS(0), 8), 32),
		PieceSize:   8 << 20,
		Gap:         16 << 10,
	}
}

// Stat implements [filesystem.Plugin].
func (d *Disk) Stat(_ context.Context, u filesystem.URI, _ filesystem.StatOptions) (filesystem.Info, error) {
	path, err := d.path(u)
	if err != nil {
		return filesystem.Info{}, err
	}
	e, err := d.lookup(path)
	if err != nil {
		return filesystem.Info{}, err
	}
	return e.info(), nil
}

// Close implements [filesystem.Plugin]. A Disk holds nothing between calls.
func (*Disk) Close() error { return nil }

// descriptor returns the operating system's handle of f, or nil if it shows none.
func descriptor(f afero.File) syscall.RawConn {
	switch f := f.(type) {
	case *afero.BasePathFile:
		return descriptor(f.File)
	case syscall.Conn:
		if conn, err := f.SyscallConn(); err == nil {
			return conn
		}
	}
	return nil
}

// control makes a system call on a descriptor, again if a signal cuts it short.
func control(conn syscall.RawConn, call func(fd uintptr) error) error {
	err := error(syscall.EINTR)
	closedErr := conn.Control(func(fd uintptr) {
		for err == syscall.EINTR { //nolint:errorlint // straight from the system call
			err = call(fd)
		}
	})
	if closedErr != nil {
		return closedErr
	}
	return err
}

// open never waits for the other end of a pipe that has taken a file's place.
// The flag also spares package os four system calls.
func (d *Disk) open(path string, flag int, perm os.FileMode) (afero.File, error) {
	if d.native {
		flag |= nonBlocking
	}
	f, err := d.fs.OpenFile(path, flag, perm)
	return f, translate(err)
}

func (d *Disk) rename(from, to string) error {
	return translate(whileInUse(func() error { return d.fs.Rename(from, to) }))
}

func (d *Disk) remove(path string) error {
	return translate(whileInUse(func() error { return d.fs.Remove(path) }))
}
