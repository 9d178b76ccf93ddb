package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/tffs/tffs/filesystem"
)

// translate gives an error of the afero.Fs the meaning that the plugin contract
// asks for. It drops the path, which may be that of a temporary file.
func translate(err error) error {
	switch named := err.(type) { //nolint:errorlint // a deeper one is part of a cause that has more to say
	case nil:
		return nil
	case *fs.PathError:
		err = named.Err
	case *os.LinkError:
		err = named.Err
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	switch portable(errno) {
	case syscall.ENOTDIR:
		return filesystem.ErrNotDir
	case syscall.EISDIR:
		return filesystem.ErrIsDir
	case syscall.ENOTEMPTY:
		return filesystem.ErrNotEmpty
	case syscall.EXDEV:
		return alsoError{err, errors.ErrUnsupported}
	case syscall.EROFS:
		return alsoError{err, fs.ErrPermission}
	case syscall.EINVAL, syscall.ENAMETOOLONG, syscall.ELOOP:
		return alsoError{err, fs.ErrInvalid}
	}
	return err
}

// alsoError reads as its cause, and answers errors.Is for kind too.
type alsoError struct{ cause, kind error }

func (e alsoError) Error() string   { return e.cause.Error() }
func (e alsoError) Unwrap() []error { return []error{e.cause, e.kind} }

// unsynced is the error for a change that others can see but a power loss may
// undo. It hides the kind of its cause, which would say that nothing changed.
func unsynced(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: the change was made, but flushing its directory failed: %s", filesystem.ErrOutcomeUnknown, err.Error())
}

// declined reports whether the storage has no such operation, or keeps it from
// this user, as FAT and many network mounts do with modes, times and locks.
func declined(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrInvalid)
}

// unlessDeclined is for steps that are worth taking only where they exist.
func unlessDeclined(err error) error {
	if err = translate(err); declined(err) {
		return nil
	}
	return err
}

func missing(err error) bool { return errors.Is(err, fs.ErrNotExist) }
