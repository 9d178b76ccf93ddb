package transaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"time"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// abortGrace is how long Abort works for a caller whose context has already ended.
const abortGrace = 30 * time.Second

// Commit closes the transaction and publishes all of its changes, or none. It
// does not wait for other participants, or for Writers that are still open.
//
// nil means committed and published. [ErrConflict] and [ErrAborted] mean that
// nothing was or will be published. [ErrCommitted] means committed but not yet
// wholly published; another Commit, or the next user of the root, goes on from
// there. After any other error but [ErrExpired], [Tx.Status] or another Commit
// tells the outcome.
func (tx *Tx) Commit(ctx context.Context) error {
	tx.ending.Lock()
	defer tx.ending.Unlock()
	err := tx.end(ctx, true)
	switch {
	case tx.verdict.state == Committed:
		return nil // what could not be cleared is left to Recover
	case tx.verdict.state == Aborted:
		err = cmp.Or(tx.verdict.objection, ErrAborted)
	case tx.verdict.state == Expired:
		err = ErrExpired
	}
	return opError("commit", tx.root.uri, err)
}

// Abort closes the transaction for every participant and removes what was staged.
// If a commit came first, Abort sees that it is published and returns
// [ErrCommitted], so it is safe to defer. It works even if ctx has already ended,
// for up to 30 seconds.
func (tx *Tx) Abort(ctx context.Context) error {
	tx.ending.Lock()
	defer tx.ending.Unlock()
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), abortGrace)
		defer cancel()
	}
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
	if tx.tried {
		if err := tx.decider.resettle(ctx); err != nil {
			return err
		}
	}
	tx.tried = true
	var c *candidate
	var p proposal
	if commit && tx.decider.head.stateOf(tx.id) == Open {
		if c, err = tx.propose(ctx); err != nil {
			return tx.decider.doubt(err)
		}
		p = c
	}
	v, err := tx.decider.decide(ctx, p)
	if err != nil {
		return err
	}
	tx.verdict = v
	if known && c != nil {
		return tx.clear(ctx, c.leftovers)
	}
	return tx.clear(ctx, nil)
}

// clear removes the given objects and the folder, or with nil all that is in it.
func (tx *Tx) clear(ctx context.Context, objects folder) (err error) {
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
	c := &candidate{root: tx.root, first: tx.decider.head.version == "", unsynced: tx.unsynced.Load()}
	if tx.halfShared {
		if err := tx.announce(ctx); err != nil {
			return nil, err
		}
	}
	if !tx.decider.private {
		// The seal: a Stage that still finds open has an intent in the listing below.
		err := tx.root.fsys.Remove(ctx, tx.root.at(inFolder(tx.id, record.OpenName)), &filesystem.RemoveOptions{FileOnly: true})
		if err = unlessMissing(err); err == nil {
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
	c.plan = &record.Plan{ID: tx.id, Entries: tx.ledger.all()}
	c.objection = cmp.Or(c.objection, tx.ledger.objection(tx.root))
	tx.wrote.Store(true)
	return c, nil
}

// A candidate is the proposal of one call of Commit.
type candidate struct {
	root     *root
	plan     *record.Plan
	first    bool // the root has no HEAD yet
	unsynced bool // a file was staged with NoSync

	objection error
	name      string // of the plan, once stored
	listed    folder
	leftovers folder // once published
}

func (c *candidate) validate(ctx context.Context) (plan string, objection, err error) {
	if c.objection != nil {
		return "", c.objection, nil
	}
	var changed, lost error
	err = together(
		func() error { return c.store(ctx) },
		func() error { return objectionTo(&changed, c.checkPaths(ctx)) },
		func() error { return objectionTo(&lost, c.checkStaged(ctx)) },
		func() error {
			// Asked now so that publishing does not have to find out.
			_, err := c.root.fsys.CanMove(ctx, c.root.at(inFolder(c.plan.ID, "")))
			return err
		},
	)
	if objection = cmp.Or(lost, changed); objection != nil {
		return "", objection, nil
	}
	return c.name, nil, err
}

// objectionTo separates a reason to abort from a failure to find out.
func objectionTo(objection *error, err error) error {
	if errors.Is(err, ErrConflict) || errors.Is(err, ErrAborted) {
		*objection, err = err, nil
	}
	return err
}

// store writes the plan, once, and makes all that it needs durable.
func (c *candidate) store(ctx context.Context) error {
	if c.name != "" {
		return nil
	}
	r, dir, name := c.root, inFolder(c.plan.ID, ""), record.NewName(record.PlanPrefix)
	if _, err := r.create(ctx, dir+name, c.plan); err != nil {
		return err
	}
	if err := unlessMissing(r.fsys.SyncDir(ctx, r.at(dir), &filesystem.SyncOptions{Tree: c.unsynced})); err != nil {
		return err
	}
	if err := r.syncDirs(ctx, record.ControlDir, ""); err != nil {
		return err
	}
	// A process that died may have made the root itself and never synced that.
	for dir := r.uri; c.first && dir != filesystem.Dir(dir); {
		dir = filesystem.Dir(dir)
		_ = r.fsys.SyncDir(ctx, dir, nil) // those above the root need not be ours to open
	}
	c.name = name
	return nil
}

// checkPaths finds a path that has changed, or that publishing could not write.
func (c *candidate) checkPaths(ctx context.Context) error {
	r := c.root
	var files []record.Entry
	var written []string
	for _, e := range c.plan.Entries {
		if !e.IsDir() {
			files = append(files, e)
		}
		if e.Op != record.Read {
			written = append(written, e.Path)
		}
	}
	err := r.checkDirs(ctx, written)
	if errors.Is(err, errLink) || errors.Is(err, filesystem.ErrNotDir) {
		return &ConflictError{r.uri, "has lost a directory that is written to: " + err.Error()}
	} else if err != nil {
		return err
	}
	return each(ctx, r, files, func(e record.Entry) error {
		info, err := r.stat(ctx, e.Path)
		switch {
		case err != nil:
			return err
		case e.Op == record.Put && (info.IsDir || info.IsLink):
			return &ConflictError{r.at(e.Path), "was made a directory or a link by another writer"}
		}
		return versionConflict(r.at(e.Path), e.Noted, versionOf(info))
	})
}

// checkStaged finds a staged file that is gone. After the commit point it would
// pass for published.
func (c *candidate) checkStaged(ctx context.Context) (err error) {
	c.listed, err = c.root.listFolder(ctx, c.plan.ID)
	if errors.Is(err, fs.ErrPermission) {
		c.listed = nil
		return each(ctx, c.root, c.plan.Entries, func(e record.Entry) error {
			if e.Staged == nil {
				return nil
			}
			info, err := c.root.stat(ctx, inFolder(c.plan.ID, e.Staged.Name))
			return cmp.Or(err, c.stillStaged(e, info))
		})
	}
	for _, e := range c.plan.Entries {
		if err == nil && e.Staged != nil {
			err = c.stillStaged(e, c.listed[e.Staged.Name])
		}
	}
	return err
}

func (c *candidate) stillStaged(e record.Entry, found filesystem.Info) error {
	if found.Version != e.Staged.Version {
		return fmt.Errorf("%w: what was staged for %s is gone, as after tffs tx recover", ErrAborted, c.root.at(e.Path))
	}
	return nil
}

func (c *candidate) publish(ctx context.Context) error {
	if err := c.root.publish(ctx, c.name, c.plan); err != nil {
		return err
	}
	c.leftovers = folder{}
	maps.Copy(c.leftovers, c.listed)
	delete(c.leftovers, c.name)
	for _, e := range c.plan.Entries {
		if e.Staged != nil {
			delete(c.leftovers, e.Staged.Name)
		}
	}
	return nil
}
