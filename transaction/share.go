package transaction

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// Share returns a token with which other processes can [Join]. It consists of
// letters, digits and ".-_", and is no secret: it grants nothing that the
// storage's own permissions do not. Every call returns the same token. From now
// on each read or change takes two more round trips.
func (tx *Tx) Share(ctx context.Context) (string, error) {
	tx.ending.Lock()
	defer tx.ending.Unlock()
	tx.gate.Lock()
	defer tx.gate.Unlock()
	if err := tx.share(ctx); err != nil {
		return "", opError("share", tx.root.uri, err)
	}
	return record.Token{Root: tx.root.uri, ID: tx.id, Open: tx.open}.String(), nil
}

func (tx *Tx) share(ctx context.Context) error {
	if tx.open != "" && !tx.halfShared {
		return nil
	}
	if tx.closed {
		return ErrClosed
	}
	if tx.open == "" {
		tx.wrote.Store(true)
		version, err := tx.root.create(ctx, inFolder(tx.id, record.OpenName), &record.Open{ID: tx.id})
		if err != nil {
			return err
		}
		tx.open, tx.halfShared, tx.decider.private = version, true, false
	}
	err := tx.announce(ctx)
	tx.halfShared = err != nil
	return err
}

// announce stores the entries so far as intent 0, whose presence says that the
// transaction is shared. Nothing is recorded until it succeeds, so it can be repeated.
func (tx *Tx) announce(ctx context.Context) error {
	intent := &record.Intent{ID: tx.id, Open: tx.open}
	tx.read(func(l *ledger) { intent.Entries = l.all() })
	return tx.storeIntent(ctx, record.NewIntentName(0), intent)
}

// storeIntent makes the staged contents durable first, as another process may commit them.
func (tx *Tx) storeIntent(ctx context.Context, name string, intent *record.Intent) error {
	tx.mu.Lock()
	unsynced := slices.ContainsFunc(intent.Entries, func(e record.Entry) bool { return e.Staged != nil && tx.unsynced[e.Staged.Name] })
	tx.mu.Unlock()
	if unsynced {
		if err := tx.root.fsys.SyncDir(ctx, tx.root.at(inFolder(tx.id, "")), &filesystem.SyncOptions{Tree: true}); err != nil {
			return err
		}
	}
	_, err := tx.root.create(ctx, inFolder(tx.id, name), intent)
	return err
}

// Join takes part in the transaction of a token, and sees what has been staged
// so far. It needs nothing but the token, from any working directory. ctx covers
// only this call.
//
// Joining a transaction that is already closed succeeds, so that Commit and Abort
// can report its outcome; its FS fails with [ErrClosed].
func Join(ctx context.Context, fsys *filesystem.FS, token string, _ *Options) (*Tx, error) {
	t, err := record.ParseToken(token)
	if err != nil {
		return nil, err
	}
	tx, err := join(ctx, fsys, t)
	return tx, opError("join", t.Root, err)
}

func join(ctx context.Context, fsys *filesystem.FS, t record.Token) (*Tx, error) {
	r, err := openRoot(fsys, t.Root)
	if err != nil {
		return nil, err
	}
	tx, err := newTx(r, t.ID)
	if err != nil {
		return nil, err
	}
	tx.open = t.Open
	tx.wrote.Store(true)
	objects, err := r.listFolder(ctx, t.ID)
	if err != nil {
		return nil, err
	}
	// HEAD is read after the listing, so it explains whatever that lacks.
	var mergeErr error
	err = together(
		func() error { mergeErr = tx.merge(ctx, objects); return nil },
		func() (err error) { tx.decider.head, err = r.settle(ctx); return err },
	)
	switch {
	case err != nil:
		return nil, err
	case tx.decider.head.stateOf(t.ID) != Open:
		tx.closed = true
	case objects.firstIntent() == "":
		return nil, errNoTrace
	case errors.Is(mergeErr, filesystem.ErrCorrupt):
		tx.damage = mergeErr // it can still be aborted
	case mergeErr != nil && !errors.Is(mergeErr, ErrClosed):
		return nil, mergeErr
	default:
		tx.closed = mergeErr != nil || objects[record.OpenName].Version != t.Open
	}
	return tx, nil
}

var errNoTrace = fmt.Errorf("%w: the root has no trace of it; it may have been removed, or be on another machine's disk", ErrNotFound)

// firstIntent returns the name of an intent numbered 0, if there is one.
func (f folder) firstIntent() string {
	for name := range f {
		if number, ok := record.IntentNumber(name); ok && number == 0 {
			return name
		}
	}
	return ""
}

// Refresh lets [Tx.FS] see what other participants have staged since Join, Share
// or the last Refresh. Commit includes that in any case. In a transaction that
// was never shared it does nothing.
func (tx *Tx) Refresh(ctx context.Context) error {
	tx.gate.RLock()
	defer tx.gate.RUnlock()
	err := tx.usableLocked()
	if err == nil && tx.open != "" {
		err = tx.refresh(ctx)
	}
	return opError("refresh", tx.root.uri, err)
}

func (tx *Tx) refresh(ctx context.Context) error {
	objects, err := tx.root.listFolder(ctx, tx.id)
	if err != nil {
		return err
	}
	if objects.firstIntent() == "" {
		return ErrClosed
	}
	return tx.merge(ctx, objects)
}

// merge reads the listed intents that are new. They go only once the transaction
// is decided, so one that has gone is ErrClosed.
func (tx *Tx) merge(ctx context.Context, objects folder) error {
	var fresh []order
	tx.mu.Lock()
	for name := range objects {
		if number, ok := record.IntentNumber(name); ok && !tx.merged[name] && (number > 0 || !tx.began) {
			fresh = append(fresh, order{number, name})
		}
	}
	tx.mu.Unlock()
	return each(ctx, tx.root, fresh, func(o order) error {
		intent, err := tx.root.readIntent(ctx, tx.id, o.intent)
		if err == nil {
			tx.apply(intent.Entries, o)
		}
		return err
	})
}

func (r *root) readIntent(ctx context.Context, id record.ID, object string) (*record.Intent, error) {
	var intent record.Intent
	version, err := r.load(ctx, inFolder(id, object), &intent)
	switch {
	case err != nil:
		return nil, err
	case version == "":
		return nil, ErrClosed
	}
	return &intent, r.checkLoaded(inFolder(id, object), id, intent.ID, intent.Entries)
}

func (tx *Tx) apply(entries []record.Entry, o order) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.ledger.add(entries, o)
	tx.merged[o.intent] = true
	tx.highest = max(tx.highest, o.number)
}

// recordIntent stores entries for the committer to find. They count only if the
// transaction was still open afterwards.
func (tx *Tx) recordIntent(ctx context.Context, entries []record.Entry) error {
	tx.mu.Lock()
	tx.highest++
	o := order{tx.highest, record.NewIntentName(tx.highest)}
	tx.mu.Unlock()
	if err := tx.storeIntent(ctx, o.intent, &record.Intent{ID: tx.id, Entries: entries}); err != nil {
		return tx.explain(ctx, err)
	}
	open, err := tx.root.stat(ctx, inFolder(tx.id, record.OpenName))
	if err != nil {
		return err
	}
	if open.Version != tx.open {
		tx.clearIfDecided(ctx)
		return ErrClosed
	}
	tx.apply(entries, o)
	return nil
}

// explain recognises the failure of a write whose folder was cleared under it.
func (tx *Tx) explain(ctx context.Context, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		if h, headErr := tx.root.readHead(ctx); headErr == nil && h.stateOf(tx.id) != Open {
			return ErrClosed
		}
	}
	return err
}

// clearIfDecided removes what a participant wrote too late for the committer's
// clean-up. Before the decision that may still be in the plan, and the clean-up
// is yet to come.
func (tx *Tx) clearIfDecided(ctx context.Context) {
	h, err := tx.root.settle(ctx)
	if err == nil && h.stateOf(tx.id) != Open && tx.root.syncDirs(ctx, record.ControlDir) == nil {
		_ = tx.root.clear(ctx, tx.id) // otherwise Recover does
	}
}

// Leave ends this participant's part in a shared transaction, which stays open
// with all that it staged. A later Commit or Abort on tx, such as a deferred one,
// does nothing and returns [ErrClosed]. A process may also just exit.
func (tx *Tx) Leave() error {
	tx.ending.Lock()
	defer tx.ending.Unlock()
	if tx.decider.private || tx.halfShared {
		return opError("leave", tx.root.uri, fmt.Errorf("%w: nobody else could commit a transaction that has not been shared", fs.ErrInvalid))
	}
	tx.close()
	tx.left = true
	return nil
}

// A Token is the readable form of a token.
type Token struct {
	// Root is the transaction's directory, and ID its name there.
	Root, ID string
	// Began is how many decisions the root had made when the transaction began.
	Began uint64
}

// DecodeToken reads a token without any I/O, ignoring space around it. One that
// is damaged is [fs.ErrInvalid], and one from a later release [errors.ErrUnsupported].
func DecodeToken(token string) (Token, error) {
	t, err := record.ParseToken(token)
	return Token{Root: t.Root, ID: string(t.ID), Began: t.ID.Began()}, err
}

// String describes the token for a person.
func (t Token) String() string { return fmt.Sprintf("transaction %s on %q", t.ID, t.Root) }
