package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction"
)

// The exit codes, which scripts rely on.
const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitNotFound    = 3
	exitCorrupt     = 4
	exitConflict    = 5
	exitFound       = 6
	exitInterrupted = 130
	exitClosedPipe  = 141
)

// errFound ends a check that found something and has printed it: exit code 6,
// with no further message.
var errFound = errors.New("the check found something")

type usageError struct{ error }

// usagef returns the error for arguments that make no sense: exit code 2.
func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// A conflictError is exit code 5 whatever its cause.
type conflictError struct{ error }

// withRemedy adds what the user can do about err.
func withRemedy(err error, remedy string) error { return fmt.Errorf("%w; %s", err, remedy) }

func exitCode(err error) int {
	switch {
	case errors.As(err, new(usageError)):
		return exitUsage
	case errors.Is(err, errFound):
		return exitFound
	case errors.Is(err, filesystem.ErrOutcomeUnknown), errors.Is(err, transaction.ErrCommitted):
		return exitFailed // the other codes promise that nothing happened
	case errors.Is(err, filesystem.ErrPrecondition), errors.Is(err, filesystem.ErrChanged), errors.As(err, new(conflictError)),
		errors.Is(err, transaction.ErrConflict), errors.Is(err, transaction.ErrAborted), errors.Is(err, transaction.ErrClosed):
		return exitConflict
	case errors.Is(err, filesystem.ErrCorrupt):
		return exitCorrupt
	case errors.Is(err, fs.ErrNotExist):
		return exitNotFound
	}
	return exitFailed
}

// report prints err, if there is one, and makes the command fail once it has
// finished. Failures of several kinds give exit code 1. It is safe for
// concurrent use.
func (a *app) report(err error) {
	if err == nil {
		return
	}
	// An interrupt or a broken output fails all that is running, and finish says so once.
	stopped := errors.Is(err, context.Canceled) && !errors.Is(err, filesystem.ErrOutcomeUnknown)
	if !stopped && !errors.Is(err, errFound) && !errors.As(err, new(outputError)) {
		a.messagef("tffs: %s", explainSpelling(a.storage.explainAccess(err)))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if code := exitCode(err); a.code == exitOK {
		a.code = code
	} else if a.code != code {
		a.code = exitFailed
	}
}

// finish reports how cmd ended and returns the exit code.
func (a *app) finish(interrupt context.Context, cmd *cobra.Command, err error) int {
	if err != nil && (!a.started || exitCode(err) == exitUsage) {
		err = usagef("%w (see %s --help)", err, cmd.CommandPath())
	}
	a.report(err)
	outErr := a.out.flush()
	switch {
	case interrupt.Err() != nil && a.code != exitOK:
		a.messagef("tffs: interrupted")
		return exitInterrupted
	case isClosedPipe(outErr):
		return exitClosedPipe
	case outErr != nil:
		a.messagef("tffs: %s", outErr)
		return exitFailed
	}
	return a.code
}
