package transaction

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tffs/tffs/transaction/internal/record"
)

// An order places a write among those of all participants: the highest wins.
// The writes of a private transaction have the zero order, and the last wins.
type order struct {
	number uint64
	intent string
}

func (o order) before(p order) bool {
	return cmp.Or(cmp.Compare(o.number, p.number), strings.Compare(o.intent, p.intent)) < 0
}

// A ledger holds a transaction's entries, indexed so that a question about a
// directory costs no more than what lies below it. It has no lock of its own.
type ledger struct {
	entries map[string]record.Entry
	orders  map[string]order    // of the changes
	below   map[string][]string // the changed names at or below each directory
	puts    map[string]int      // how many of those are puts
	torn    string              // a name that participants noted different versions of
}

func newLedger(entries []record.Entry) *ledger {
	l := &ledger{entries: map[string]record.Entry{}, orders: map[string]order{}, below: map[string][]string{}, puts: map[string]int{}}
	l.add(entries, order{})
	return l
}

// add merges entries. A read never displaces a change.
func (l *ledger) add(entries []record.Entry, at order) {
	for _, e := range entries {
		old, known := l.entries[e.Path]
		if known && old.Noted != e.Noted {
			l.torn = e.Path
		}
		oldOrder, changed := l.orders[e.Path]
		if known && e.Op == record.Read || changed && at.before(oldOrder) {
			continue
		}
		l.entries[e.Path] = e
		if e.Op != record.Read {
			l.orders[e.Path] = at
			l.index(e.Path, !changed, putCount(e)-putCount(old))
		}
	}
}

func putCount(e record.Entry) int {
	if e.Op == record.Put {
		return 1
	}
	return 0
}

func (l *ledger) index(name string, isNew bool, puts int) {
	for dir := dirOf(name); ; dir = parentOf(dir) {
		if isNew {
			l.below[dir] = append(l.below[dir], name)
		}
		if l.puts[dir] += puts; dir == "" {
			return
		}
	}
}

// all returns the entries in the order of their paths.
func (l *ledger) all() []record.Entry {
	return slices.SortedFunc(maps.Values(l.entries), func(a, b record.Entry) int { return strings.Compare(a.Path, b.Path) })
}

// changesIn returns the puts and deletes at or below a directory.
func (l *ledger) changesIn(dir string) map[string]record.Entry {
	changes := make(map[string]record.Entry, len(l.below[dir]))
	for _, name := range l.below[dir] {
		changes[name] = l.entries[name]
	}
	return changes
}

// makesDir reports whether something is put at or below a directory.
func (l *ledger) makesDir(dir string) bool { return l.puts[dir] > 0 }

// removesDir reports whether a directory is deleted and stays so.
func (l *ledger) removesDir(dir string) bool {
	return l.entries[dir].Op == record.Delete && !l.makesDir(dir)
}

// belowFile reports whether a file is put where name needs a directory.
func (l *ledger) belowFile(name string) bool {
	for dir := dirOf(name); dir != ""; dir = parentOf(dir) {
		if l.entries[strings.TrimSuffix(dir, "/")].Op == record.Put {
			return true
		}
	}
	return false
}

// objection returns the conflict between participants that rules out a commit.
func (l *ledger) objection(r *root) error {
	if l.torn != "" {
		return &ConflictError{r.at(l.torn), "was changed by another writer between the reads of two participants"}
	}
	for name, e := range l.entries {
		if r.hasHierarchy() && e.Staged != nil && l.makesDir(name+"/") {
			return &ConflictError{r.at(name), "was staged both as a file and as a directory"}
		}
	}
	return nil
}
