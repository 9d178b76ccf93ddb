//go:build unix

package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"syscall"

	"github.com/spf13/afero"
	"golang.org/x/sys/unix"
)

const nonBlocking = unix.O_NONBLOCK

func portable(errno syscall.Errno) syscall.Errno { return errno }

// stale reports that another NFS client has removed an open file.
func stale(err error) bool { return errors.Is(err, unix.ESTALE) }

func (e *entry) addSystemFields(fi fs.FileInfo) {
	if st, ok := fi.Sys().(*syscall.Stat_t); ok {
		e.id = fileID{uint64(st.Dev), st.Ino} //nolint:unconvert // narrower on macOS
		e.owner = owner{int(st.Uid), int(st.Gid)}
		e.noBlocks = st.Blocks == 0
	}
}

func directoryID(_ afero.File, e *entry) fileID { return e.id }

// lockDirectory keeps other processes out until unlock is called or this one dies.
func lockDirectory(ctx context.Context, dir syscall.RawConn) (unlock func(), err error) {
	flock := func(how int) error {
		return control(dir, func(fd uintptr) error { return unix.Flock(int(fd), how) })
	}
	err = poll(ctx, func() error {
		err := flock(unix.LOCK_EX | unix.LOCK_NB)
		if errors.Is(err, unix.EWOULDBLOCK) {
			return errBusy
		}
		return err
	})
	return func() { _ = flock(unix.LOCK_UN) }, err // closing unlocks too
}

// whileInUse has nothing to wait for, as an open file can be replaced or removed.
func whileInUse(change func() error) error { return change() }

func setBlocking(f syscall.RawConn) error {
	return control(f, func(fd uintptr) error { return unix.SetNonblock(int(fd), false) })
}

func mapFile(f syscall.RawConn, size int64) (data []byte, unmap func() error, err error) {
	if size > math.MaxInt {
		return nil, nil, fmt.Errorf("%w: %d bytes do not fit in the address space", fs.ErrInvalid, size)
	}
	err = control(f, func(fd uintptr) (err error) {
		data, err = unix.Mmap(int(fd), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
		return err
	})
	if errors.Is(err, unix.ENODEV) {
		err = errors.ErrUnsupported // this mount cannot map
	}
	return data, func() error { return unix.Munmap(data) }, err
}
