package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/tffs/tffs/checkpoint/internal/safetensors"
	"github.com/tffs/tffs/checkpoint/internal/statefile"
	"github.com/tffs/tffs/checkpoint/internal/wire"
	"github.com/tffs/tffs/filesystem"
)

// ErrAmbiguous means that a path could stand for several checkpoints. The
// error's text lists them.
var ErrAmbiguous = errors.New("ambiguous checkpoint path")

// A TensorError says why one tensor could not be read.
type TensorError struct {
	Tensor string
	// File is the URI of the file at fault, or else of the checkpoint.
	File string
	// Offset is where the bad piece starts in File, or -1 if no piece is to blame.
	Offset int64
	Err    error
}

func (e *TensorError) Error() string {
	if e.Offset < 0 {
		return fmt.Sprintf("read %s: tensor %q: %v", e.File, e.Tensor, e.Err)
	}
	return fmt.Sprintf("read %s: tensor %q at offset %d: %v", e.File, e.Tensor, e.Offset, e.Err)
}

// Unwrap returns the cause.
func (e *TensorError) Unwrap() error { return e.Err }

// A kindError answers errors.Is for a general error whose text would only get in
// the way of its own.
type kindError struct {
	error
	kind error
}

func (e kindError) Unwrap() []error { return []error{e.error, e.kind} }

func errorOfKind(kind error, format string, args ...any) error {
	return kindError{fmt.Errorf(format, args...), kind}
}

func corruptf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", filesystem.ErrCorrupt, fmt.Errorf(format, args...))
}

// undecodable classifies the error of a format's parser.
func undecodable(err error) error {
	for _, limit := range []error{errors.ErrUnsupported, wire.ErrRank, safetensors.ErrTooLarge, statefile.ErrTooLarge} {
		if errors.Is(err, limit) {
			return kindError{err, errors.ErrUnsupported}
		}
	}
	return corruptf("%w", err)
}

func openError(uri string, err error) error {
	return &fs.PathError{Op: "open checkpoint", Path: uri, Err: withoutPath(err)}
}

// withoutPath drops the operation and URI that the filesystem put on an error.
func withoutPath(err error) error {
	if named, ok := err.(*fs.PathError); ok { //nolint:errorlint // a deeper one is part of a cause that has more to say
		return named.Err
	}
	return err
}
