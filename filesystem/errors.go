package filesystem

import (
	"errors"
	"io/fs"
)

// The causes that io/fs has no value for.
var (
	// ErrPrecondition means that a [Condition] did not hold, and nothing changed.
	ErrPrecondition = errors.New("precondition failed")
	// ErrChanged means that a file was replaced or removed while it was being read.
	ErrChanged = errors.New("file was changed or removed while being read")
	// ErrCorrupt means that bytes do not match their checksum or their format.
	ErrCorrupt = errors.New("corrupt data")
	// ErrIsDir means that a file was wanted and a directory found.
	ErrIsDir = errors.New("is a directory")
	// ErrNotDir means that a directory was wanted and a file found. Looking for a
	// file below another file is both this and [fs.ErrNotExist].
	ErrNotDir = errors.New("not a directory")
	// ErrNotEmpty means that a directory to be removed still has contents.
	ErrNotEmpty = errors.New("directory not empty")
	// ErrOutcomeUnknown means that a change was sent and may or may not have taken
	// effect, or may yet.
	ErrOutcomeUnknown = errors.New("outcome unknown")
)

// pathError names the operation and the URI, once.
func pathError(op, uri string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: uri, Err: cause(err)}
}

// cause drops the operation and path that a plugin built on os, or on another
// FS, has already named.
func cause(err error) error {
	if named, ok := err.(*fs.PathError); ok { //nolint:errorlint // a deeper one is part of a cause that has more to say
		return named.Err
	}
	return err
}

// belowFileError is ErrNotDir met while looking something up. Flat storage
// cannot tell it from a missing name for free, so it is ErrNotExist everywhere.
type belowFileError struct{ error }

func (e belowFileError) Is(target error) bool { return target == fs.ErrNotExist }
func (e belowFileError) Unwrap() error        { return e.error }
