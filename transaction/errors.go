package transaction

import (
	"errors"
	"io/fs"
)

var (
	// ErrConflict means that a path changed after the transaction first touched it.
	// The transaction has not committed. The error is a [*ConflictError].
	ErrConflict = errors.New("transaction conflict")
	// ErrAborted means that the transaction was aborted, and none of it will ever appear.
	ErrAborted = errors.New("the transaction was aborted")
	// ErrCommitted means that the transaction has committed. From Abort it says that
	// a commit came first. From Commit it says that publishing stopped part-way.
	ErrCommitted = errors.New("the transaction has committed")
	// ErrExpired means that the root no longer remembers whether the transaction
	// committed. If it has not, it never will.
	ErrExpired = errors.New("the transaction has expired: its root remembers only the last 1000 decisions")
	// ErrClosed means that the transaction takes no more reads or changes, because
	// somebody has called Commit or Abort, or this participant has left.
	ErrClosed = errors.New("the transaction is closed")
	// ErrNotFound means that no transaction has the path, or that the root of a
	// token has no trace of it. It is also [fs.ErrNotExist].
	ErrNotFound error = notFoundError{}
)

type notFoundError struct{}

func (notFoundError) Error() string        { return "no such transaction" }
func (notFoundError) Is(target error) bool { return target == fs.ErrNotExist }

// A ConflictError names a path that keeps a transaction from committing.
type ConflictError struct {
	URI string
	// Reason says what happened to it, as in "was removed by another writer".
	Reason string
}

func (e *ConflictError) Error() string { return ErrConflict.Error() + ": " + e.URI + " " + e.Reason }

// Is makes the error an [ErrConflict].
func (e *ConflictError) Is(target error) bool { return target == ErrConflict }

// versionConflict returns nil if the two versions agree. No file has the empty one.
func versionConflict(uri, noted, now string) error {
	switch {
	case now == noted:
		return nil
	case now == "":
		return &ConflictError{uri, "was removed by another writer"}
	case noted == "":
		return &ConflictError{uri, "was created by another writer"}
	}
	return &ConflictError{uri, "was changed by another writer"}
}

// unlessMissing drops the error of a removal that somebody else has done.
func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func opError(op, root string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: root, Err: err}
}
