package transaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tffs/tffs/transaction/internal/record"
)

// Commit closes the transaction and publishes all of its changes, or none. It
// does not wait for other participants, or for Writers that are still open.
//
// nil means committed and published. [ErrConflict] and [ErrAborted] mean that
// nothing was or will be published. [ErrCommitted] means committed but not yet
// wholly published; another Commit, or the next user of the root, goes on from
// there. After any other error but [ErrExpired], [Tx.Status] or another Commit
// tells the outcome.
//
// From the commit point on, Commit outlives ctx by up to a minute.
func (tx *Tx) Commit(ctx context.Context) error {
	tx.ending.Lock()
	defer tx.ending.Unlock()
	err := tx.end(ctx, true)
	switch tx.verdict.state {
	case Committed:
		return nil // what could not be cleared is left to Recover
	case Aborted:
		err = cmp.Or(tx.verdict.objection, ErrAborted)
	case Expired:
		err = ErrExpired
	}
	return opError("commit", tx.root.uri, err)
}

// Abort closes the transaction for every participant and removes what was staged.
// If a commit came first, Abort sees that it is published and returns
// [ErrCommitted], so it is safe to defer. It outlives ctx by up to a minute,
// and so works with one that has already ended.
func (tx *Tx) Abort(ctx context.Context) error {
	tx.ending.Lock()
	defer tx.ending.Unlock()
	ctx, cancel := withGrace(ctx)
	defer cancel()
	err := tx.end(ctx, false)
	switch {
	case tx.verdict.state == Committed:
		err = ErrCommitted
	case tx.verdict.state == Expired:
		err = ErrExpired
	case tx.verdict.state == Aborted && err != nil:
		err = fmt.Errorf("aborted, but staged files remain for tffs tx recover: %w", err)
	}
	return opError("abort", tx.root.uri, err)
}

// end sets tx.verdict and clears the folder, as far as earlier calls have not.
func (tx *Tx) end(ctx context.Context, commit bool) error {
	if tx.left {
		return fmt.Errorf("%w: this participant has left; join again", ErrClosed)
	}
	tx.close()
	if tx.verdict.state == Open {
		return tx.decide(ctx, commit)
	}
	return tx.clear(ctx, nil)
}

func (tx *Tx) decide(ctx context.Context, commit bool) (err error) {
	// Only on the first try of a private transaction is its folder known without a listing.
	known := !tx.tried && tx.decider.private
	if tx.tried && (commit || !tx.decider.canAbortSilently()) {
		if err := tx.decider.resettle(ctx); err != nil {
			return err
		}
	}
	tx.tried = true
	var c *candidate
	if commit && tx.decider.undecided() {
		if c, err = tx.propose(ctx); err != nil {
			return tx.decider.doubt(err)
		}
	}
	v, err := tx.decider.decide(ctx, c)
	if err != nil {
		return err
	}
	tx.verdict = v
	tx.outcome.Store(&v.state)
	if known && c != nil {
		return tx.clear(ctx, c.leftovers)
	}
	return tx.clear(ctx, nil)
}

// clear removes the given objects and the folder, or with nil all that is in it.
func (tx *Tx) clear(ctx context.Context, objects folder) (err error) {
	ctx, cancel := withGrace(ctx)
	defer cancel()
	switch {
	case tx.cleared || !tx.wrote.Load():
	case objects != nil:
		err = tx.root.clearListed(ctx, tx.id, objects)
	default:
		err = tx.root.clear(ctx, tx.id)
	}
	tx.cleared = err == nil
	return err
}

// propose gathers the plan of a closed transaction.
func (tx *Tx) propose(ctx context.Context) (*candidate, error) {
	c := &candidate{root: tx.root, first: tx.decider.head.version == ""}
	if tx.halfShared {
		if err := tx.announce(ctx); err != nil {
			return nil, err
		}
	}
	if !tx.decider.private {
		// The seal: a Stage that still finds open has an intent in the listing below.
		err := tx.root.remove(ctx, inFolder(tx.id, record.OpenName), tx.open)
		if err == nil {
			err = tx.refresh(ctx)
		}
		if errors.Is(err, ErrClosed) {
			c.objection = fmt.Errorf("%w: its intents have been removed", ErrAborted)
		} else if err != nil {
			return nil, err
		}
	}
	tx.mu.Lock()
	defer tx.mu.Unlock()
	c.plan.Plan = &record.Plan{ID: tx.id, Entries: tx.ledger.all()}
	c.unsynced = len(tx.unsynced) > 0
	c.objection = cmp.Or(c.objection, tx.ledger.objection(tx.root))
	tx.wrote.Store(true)
	return c, nil
}
