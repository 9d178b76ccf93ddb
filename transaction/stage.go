package transaction

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// This file adds entries to a transaction.

// nameLocks lets one goroutine at a time check and change a name.
type nameLocks struct {
	mu   sync.Mutex
	held map[string]chan struct{}
}

// lock takes all the names at once.
func (l *nameLocks) lock(ctx context.Context, names []string) (unlock func(), err error) {
	for {
		unlock, busy := l.tryLock(names)
		if busy == nil {
			return unlock, nil
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (l *nameLocks) tryLock(names []string) (unlock func(), busy <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range names {
		if busy := l.held[name]; busy != nil {
			return nil, busy
		}
	}
	if l.held == nil {
		l.held = map[string]chan struct{}{}
	}
	released := make(chan struct{})
	for _, name := range names {
		l.held[name] = released
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, name := range names {
			delete(l.held, name)
		}
		close(released)
	}, nil
}

// read gives a look at the ledger.
func (tx *Tx) read(look func(*ledger)) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	look(tx.ledger)
}

func (tx *Tx) entry(name string) (e record.Entry, known bool) {
	tx.read(func(l *ledger) { e, known = l.entries[name] })
	return e, known
}

// visible returns the version that the transaction shows at an entry's path.
func visible(e record.Entry) string {
	switch {
	case e.Staged != nil:
		return e.Staged.Version
	case e.Op == record.Read:
		return e.Noted
	}
	return ""
}

// usable fails once the transaction takes no more entries.
func (tx *Tx) usable() error {
	tx.gate.RLock()
	defer tx.gate.RUnlock()
	return tx.usableLocked()
}

func (tx *Tx) usableLocked() error {
	switch {
	case tx.damage != nil:
		return tx.damage
	case tx.closed:
		return ErrClosed
	case tx.halfShared:
		return errors.New("sharing the transaction failed part-way; call Share again, Commit or Abort")
	}
	return nil
}

// observe notes the version that a read found. One that contradicts an earlier
// note is withheld from the reader, since Commit can check only one of the two.
func (tx *Tx) observe(ctx context.Context, name, version string) error {
	return tx.update(ctx, []string{name}, func(bool) ([]record.Entry, error) {
		if e, known := tx.entry(name); known {
			return nil, versionConflict(tx.root.at(name), e.Noted, version)
		}
		return []record.Entry{{Path: name, Op: record.Read, Noted: version}}, nil
	})
}

// touch returns the entry of a file that is about to be changed. On first touch
// that is a read of what is there now, which is not yet recorded.
func (tx *Tx) touch(ctx context.Context, name string, op record.Op) (record.Entry, error) {
	e, known := tx.entry(name)
	if known && (!tx.root.hasHierarchy() || e.Staged != nil) {
		return e, nil
	}
	if err := tx.checkDirs(ctx, name); err != nil {
		return e, err
	}
	info, err := tx.root.stat(ctx, name)
	switch {
	case err != nil:
		return e, err
	case info.IsLink && (op == record.Put || versionOf(info) == ""):
		return e, errLink
	case info.IsDir:
		return e, filesystem.ErrIsDir
	case !known:
		e = record.Entry{Path: name, Op: record.Read, Noted: info.Version}
	}
	return e, nil
}

// current returns the entry of a name that the caller has touched and now holds.
func (tx *Tx) current(touched record.Entry) record.Entry {
	if e, known := tx.entry(touched.Path); known {
		return e
	}
	return touched
}

// checkDirs refuses a name below a file or a link, asking once for each directory.
func (tx *Tx) checkDirs(ctx context.Context, name string) error {
	dir := dirOf(name)
	tx.mu.Lock()
	checked := tx.dirs[dir]
	tx.mu.Unlock()
	if checked {
		return nil
	}
	if err := tx.root.checkDirs(ctx, dir); err != nil {
		return err
	}
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.dirs[dir] = true
	return nil
}

// checkStagedAround refuses a name that staged changes make a directory, or put below a file.
func (tx *Tx) checkStagedAround(name string) (err error) {
	tx.read(func(l *ledger) {
		switch {
		case !tx.root.hasHierarchy():
		case l.belowFile(name):
			err = filesystem.ErrNotDir
		case l.makesDir(name + "/"):
			err = filesystem.ErrIsDir
		}
	})
	return err
}

// update records the entries that change returns, as one step. change runs while
// no other goroutine can record the same names, and is told whether the
// transaction is private. The entries are recorded even if it also fails, since
// a refused condition is a read too.
func (tx *Tx) update(ctx context.Context, names []string, change func(private bool) ([]record.Entry, error)) error {
	unlock, err := tx.names.lock(ctx, names)
	if err != nil {
		return err
	}
	defer unlock()
	tx.gate.RLock()
	defer tx.gate.RUnlock()
	if err := tx.usableLocked(); err != nil {
		return err
	}
	entries, refusal := change(tx.open == "")
	entries = slices.DeleteFunc(entries, func(e record.Entry) bool {
		_, known := tx.entry(e.Path)
		return known && e.Op == record.Read
	})
	switch {
	case len(entries) == 0:
	case tx.open == "":
		tx.recordPrivately(ctx, entries)
	default:
		if err := tx.recordIntent(ctx, entries); err != nil {
			return err
		}
	}
	return refusal
}

// recordPrivately also frees the staged files that the entries replace.
func (tx *Tx) recordPrivately(ctx context.Context, entries []record.Entry) {
	replaced := map[string]string{}
	tx.mu.Lock()
	for _, e := range entries {
		if old := tx.ledger.entries[e.Path].Staged; old != nil {
			replaced[old.Name] = old.Version
		}
	}
	tx.ledger.add(entries, order{})
	tx.mu.Unlock()
	for _, e := range entries {
		if e.Staged != nil {
			delete(replaced, e.Staged.Name)
		}
	}
	for name, version := range replaced {
		_ = tx.root.remove(ctx, inFolder(tx.id, name), version) // otherwise it goes with the folder
	}
}

// newData returns a name for staged contents, and its URI.
func (tx *Tx) newData() (name, uri string) {
	tx.wrote.Store(true)
	name = record.NewName(record.DataPrefix)
	return name, tx.root.at(inFolder(tx.id, name))
}

// A put is staged contents on their way into the ledger.
type put struct {
	touched record.Entry
	staged  *record.Staged
	cond    filesystem.Condition
	rank    filesystem.Rank
}

// entries returns the put, or the read that refuses it. The caller holds the name.
func (p put) entries(tx *Tx) ([]record.Entry, error) {
	now := tx.current(p.touched)
	if err := tx.checkStagedAround(now.Path); err != nil {
		return nil, err
	}
	if err := p.cond.Check(visible(now), visible(now) != ""); err != nil {
		return asRead(now), err
	}
	return []record.Entry{{Path: now.Path, Op: record.Put, Noted: now.Noted, Rank: p.rank, Staged: p.staged}}, nil
}

func asRead(e record.Entry) []record.Entry {
	return []record.Entry{{Path: e.Path, Op: record.Read, Noted: e.Noted}}
}

// deletion returns the delete of a touched file, or the read that refuses it. The
// caller holds the name.
func (tx *Tx) deletion(touched record.Entry, cond filesystem.Condition, rank filesystem.Rank) ([]record.Entry, error) {
	now := tx.current(touched)
	if visible(now) == "" {
		return asRead(now), fs.ErrNotExist
	}
	if err := cond.Check(visible(now), true); err != nil {
		return asRead(now), err
	}
	entries := []record.Entry{{Path: now.Path, Op: record.Delete, Noted: now.Noted, Rank: rank}}
	return append(entries, tx.keepParent(now)...), nil
}

// keepParent lets the directory that a staged put implied outlive it, as on a disk.
func (tx *Tx) keepParent(removed record.Entry) []record.Entry {
	if dir := parentOf(removed.Path); dir != "" && removed.Op == record.Put && tx.root.isTree() {
		return []record.Entry{{Path: dir, Op: record.Put}}
	}
	return nil
}

// stage records the entries of a change that has uploaded data, and removes the
// data again if no entry can refer to it.
func (tx *Tx) stage(ctx context.Context, data string, names []string, change func() ([]record.Entry, error)) error {
	offered := false
	err := tx.update(ctx, names, func(bool) ([]record.Entry, error) {
		entries, err := change()
		offered = err == nil
		return entries, err
	})
	if err != nil && !offered {
		tx.discard(ctx, data)
	}
	return err
}

// discard removes staged contents that no entry refers to. What it cannot remove
// goes with the folder.
func (tx *Tx) discard(ctx context.Context, data string) {
	_ = tx.root.remove(ctx, inFolder(tx.id, data), "")
	if errors.Is(tx.usable(), ErrClosed) {
		_ = tx.root.clearListed(ctx, tx.id, nil)
	}
}

// checkWritable refuses a change that the transaction could not publish.
func (tx *Tx) checkWritable(name string, inside bool) error {
	if !inside {
		return tx.errOutside()
	}
	if name == "" {
		return filesystem.ErrIsDir
	}
	if err := tx.root.checkName(name); err != nil {
		return fmt.Errorf("%w: %w", fs.ErrInvalid, err)
	}
	if err := tx.usable(); err != nil {
		return err
	}
	return tx.checkStagedAround(name)
}
