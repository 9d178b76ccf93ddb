package disk

import (
	"context"
	"errors"
	"io/fs"
	"syscall"
	"time"

	"github.com/spf13/afero"
	"golang.org/x/sys/windows"

	"github.com/tffs/tffs/filesystem"
)

const (
	nonBlocking = 0
	// lockName exists only while its directory, which cannot be locked itself, is.
	lockName = filesystem.HiddenPrefix + "lock"
	// deletePending is how long "access denied" may mean that the last holder's
	// lock file is still being deleted.
	deletePending = time.Second
	// inUseTime is how long a change waits for others to close its file.
	inUseTime = 2 * time.Second
)

func portable(errno syscall.Errno) syscall.Errno {
	switch errno {
	case windows.ERROR_PATH_NOT_FOUND:
		return syscall.ENOENT // Go also calls it ENOTDIR
	case windows.ERROR_DIRECTORY:
		return syscall.ENOTDIR
	case windows.ERROR_DIR_NOT_EMPTY:
		return syscall.ENOTEMPTY
	case windows.ERROR_NOT_SAME_DEVICE:
		return syscall.EXDEV
	case windows.ERROR_WRITE_PROTECT:
		return syscall.EROFS
	case windows.ERROR_INVALID_NAME, windows.ERROR_FILENAME_EXCED_RANGE, windows.ERROR_CANT_RESOLVE_FILENAME, windows.ERROR_INVALID_FUNCTION:
		return syscall.EINVAL
	}
	return errno
}

func stale(error) bool { return false }

// addSystemFields has no file index to add: a listing does not carry one. A
// junction counts as a link, so that removing a tree does not enter it.
func (e *entry) addSystemFields(fi fs.FileInfo) {
	const junction = windows.FILE_ATTRIBUTE_REPARSE_POINT | windows.FILE_ATTRIBUTE_DIRECTORY
	if data, ok := fi.Sys().(*syscall.Win32FileAttributeData); ok && data.FileAttributes&junction == junction && !fi.IsDir() {
		e.mode |= fs.ModeSymlink
	}
}

func directoryID(dir afero.File, _ *entry) fileID {
	var info windows.ByHandleFileInformation
	if conn := descriptor(dir); conn != nil {
		// Without an identity it shares one queue with the like.
		_ = control(conn, func(h uintptr) error { return windows.GetFileInformationByHandle(windows.Handle(h), &info) })
	}
	return fileID{uint64(info.VolumeSerialNumber), uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow)}
}

// lockDirectory holds a file in dir that nobody may share, and that the system
// deletes when it is closed or this process dies.
func lockDirectory(ctx context.Context, dir syscall.RawConn) (unlock func(), err error) {
	path := make([]uint16, windows.MAX_LONG_PATH)
	err = control(dir, func(h uintptr) error {
		_, err := windows.GetFinalPathNameByHandle(windows.Handle(h), &path[0], uint32(len(path)), 0)
		return err
	})
	if err != nil {
		return nil, err
	}
	name, err := windows.UTF16PtrFromString(child(windows.UTF16ToString(path), lockName))
	if err != nil {
		return nil, err
	}
	var h windows.Handle
	lastHeld := time.Now()
	err = poll(ctx, func() (err error) {
		h, err = windows.CreateFile(name, windows.GENERIC_WRITE|windows.DELETE, 0, nil, windows.OPEN_ALWAYS, windows.FILE_FLAG_DELETE_ON_CLOSE, 0)
		switch {
		case errors.Is(err, windows.ERROR_SHARING_VIOLATION):
			lastHeld = time.Now()
			return errBusy
		case errors.Is(err, windows.ERROR_ACCESS_DENIED) && time.Since(lastHeld) < deletePending:
			return errBusy
		}
		return err
	})
	return func() { _ = windows.CloseHandle(h) }, err
}

// whileInUse repeats a change that a reader or a virus scanner may be in the way of.
func whileInUse(change func() error) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), inUseTime)
	defer cancel()
	_ = poll(ctx, func() error { // the last attempt's error says more than the timeout's
		if err = change(); errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED) {
			return errBusy
		}
		return nil
	})
	return err
}

func setBlocking(syscall.RawConn) error { return nil }

// mapFile declines, as a mapped file could not be replaced until it was unmapped.
func mapFile(syscall.RawConn, int64) ([]byte, func() error, error) {
	return nil, nil, errors.ErrUnsupported
}
