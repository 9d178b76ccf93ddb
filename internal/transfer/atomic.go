package transfer

import (
	"context"
	"errors"

	"github.com/tffs/tffs/transaction"
)

// begin moves the rest of an atomic job into a transaction on root.
func (j *job) begin(ctx context.Context, root string) (err error) {
	if !j.opts.Atomic || j.opts.DryRun {
		return nil
	}
	if j.tx, err = transaction.Begin(ctx, j.fsys, root, nil); err == nil {
		j.fsys, j.staged = j.tx.FS(), true
	}
	return err
}

// doomed reports whether an atomic job has failed, so that more work is in vain.
func (j *job) doomed() bool { return j.tx != nil && j.hasFailed() }

// decide commits an atomic job in which nothing failed, and aborts any other.
func (j *job) decide(ctx context.Context, err error) error {
	if j.doomed() && (err == nil || IsConsequence(err)) {
		err = &stoppedError{"nothing was published"}
	}
	if err == nil {
		// An interrupt now would only leave the publishing to the root's next user.
		err = j.tx.Commit(context.WithoutCancel(ctx))
	} else if abortErr := j.tx.Abort(ctx); abortErr != nil {
		j.fail(abortErr)
	}
	if err != nil && !errors.Is(err, transaction.ErrCommitted) {
		j.sum = Summary{Failed: j.sum.Failed}
	}
	return err
}
