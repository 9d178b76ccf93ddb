package disk

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// startWriting hands a range to the device without waiting for it.
func startWriting(f syscall.RawConn, off, n int64) {
	// Only a hint: the final flush reports what went wrong.
	_ = control(f, func(fd uintptr) error { return unix.SyncFileRange(int(fd), off, n, unix.SYNC_FILE_RANGE_WRITE) })
}

// syncMount flushes the whole filesystem that holds dir.
func syncMount(dir syscall.RawConn) error {
	return control(dir, func(fd uintptr) error {
		var st unix.Statfs_t
		if err := unix.Fstatfs(int(fd), &st); err == nil && st.Type == unix.FUSE_SUPER_MAGIC {
			return errors.ErrUnsupported // FUSE reports success without asking its server
		}
		return unix.Syncfs(int(fd))
	})
}
