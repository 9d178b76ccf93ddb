package transaction

import (
	"context"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// Options is empty for now, and lets the calls that take it grow.
type Options struct{}

// A Tx is one participant's hold on a transaction. It is safe for concurrent use.
// It holds no lock, goroutine or open file, so one that is dropped leaves only
// staged files, which [Recover] removes.
type Tx struct {
	root *root
	id   record.ID
	fsys *filesystem.FS
	// began says that the ledger held the entries of intent 0 before that existed.
	began bool
	// damage is why Join could not read an intent.
	damage error

	wrote   atomic.Bool           // the folder may exist
	outcome atomic.Pointer[State] // the verdict, for those who cannot wait for ending

	// The locks are taken in this order: ending, names, gate, mu.

	ending  sync.Mutex // held by Share, Leave, Commit and Abort
	decider decider
	verdict verdict
	tried   bool // a decision has been attempted
	cleared bool
	left    bool

	names nameLocks

	gate       sync.RWMutex // shared while an entry is being recorded
	closed     bool
	open       string // the token's version of the open object, once shared
	halfShared bool   // the entries so far may not be in an intent

	mu       sync.Mutex
	ledger   *ledger
	merged   map[string]bool // the intents that are in the ledger
	highest  uint64          // of the intent numbers seen
	dirs     map[string]bool // those found fit to write in
	unsynced map[string]bool // the contents that were staged with NoSync
}

// Begin starts a transaction on the directory root, which need not exist. It
// first finishes any commit there that was cut short, and writes nothing else.
// ctx covers only this call.
//
// Storage without conditional writes and unique versions is refused with
// [errors.ErrUnsupported]. Transactions are ordered only against those of the
// same root, so roots should not overlap.
func Begin(ctx context.Context, fsys *filesystem.FS, root string, _ *Options) (*Tx, error) {
	r, err := openRoot(fsys, root)
	if err != nil {
		return nil, opError("begin", root, err)
	}
	h, err := r.settle(ctx)
	if err != nil {
		return nil, opError("begin", root, err)
	}
	tx, err := newTx(r, record.NewID(h.Count))
	if err != nil {
		return nil, opError("begin", root, err)
	}
	tx.decider.head, tx.decider.private, tx.began = h, true, true
	return tx, nil
}

func newTx(r *root, id record.ID) (tx *Tx, err error) {
	tx = &Tx{root: r, id: id, decider: decider{root: r, id: id}, ledger: newLedger(nil)}
	tx.merged, tx.dirs, tx.unsynced = map[string]bool{}, map[string]bool{}, map[string]bool{}
	tx.fsys, err = wrap(r, tx, func(o *overlay) filesystem.Plugin { return &stager{o, tx} })
	return tx, err
}

// FS returns the inside of the transaction. Below the root, changes are staged,
// reads and listings see them, and the version of every file that is read or
// changed is noted for Commit to check. Elsewhere it reads as the FS given to
// Begin does, and refuses to write. Closing it is optional, and closes neither
// that FS nor the transaction.
func (tx *Tx) FS() *filesystem.FS { return tx.fsys }

// From returns the transaction whose [Tx.FS] fsys is.
func From(fsys *filesystem.FS) (*Tx, bool) {
	for _, scheme := range fsys.Schemes() {
		p, _ := fsys.Plugin(scheme)
		if s, ok := p.(*stager); ok {
			return s.tx, true
		}
	}
	return nil, false
}

// ID returns the name of the transaction, which is unique within its root.
func (tx *Tx) ID() string { return string(tx.id) }

// Root returns the transaction's directory. A local one is absolute.
func (tx *Tx) Root() string { return tx.root.uri }

// Covers reports whether uri is the root or lies below it.
func (tx *Tx) Covers(uri string) bool {
	_, inside := tx.nameOf(uri)
	return inside
}

func (tx *Tx) nameOf(uri string) (string, bool) {
	u := filesystem.ParseURI(uri)
	p, _ := tx.fsys.Plugin(u.Scheme)
	if s, ok := p.(*stager); ok {
		return s.nameOf(u)
	}
	return "", false
}

// Add makes the file at uri, which need not exist, part of the transaction
// without changing it: Commit fails if another writer changes it first. Reading
// it through [Tx.FS] does the same.
func (tx *Tx) Add(ctx context.Context, uri string) error {
	if !tx.Covers(uri) {
		return opError("add", uri, tx.errOutside())
	}
	info, err := tx.fsys.Stat(ctx, uri, nil)
	if info.IsDir {
		return opError("add", uri, filesystem.ErrIsDir)
	}
	return unlessMissing(err)
}

func (tx *Tx) errOutside() error {
	return fmt.Errorf("%w: outside the transaction's root, %s", fs.ErrInvalid, tx.root.uri)
}

// Status reads the transaction's state, and writes nothing.
func (tx *Tx) Status(ctx context.Context) (State, error) {
	if state := tx.outcome.Load(); state != nil {
		return *state, nil
	}
	h, err := tx.root.readHead(ctx)
	if err != nil {
		return Open, opError("status", tx.root.uri, err)
	}
	return h.stateOf(tx.id), nil
}

// close waits for the entries being recorded, and refuses any more.
func (tx *Tx) close() {
	tx.gate.Lock()
	defer tx.gate.Unlock()
	tx.closed = true
}
