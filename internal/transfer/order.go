package transfer

import (
	"iter"
	"sync"

	"github.com/tffs/tffs/filesystem"
)

// maxMarks bounds what an order remembers. Past it, every directory counts as marked.
const maxMarks = 10_000

// An order remembers where a job went wrong, to keep the promise of ranks. It is
// safe for concurrent use.
type order struct {
	mu sync.Mutex
	// missing has the directories in or below which a file was not published,
	// and staying those that directly hold a file which was not removed.
	missing, staying marks
}

// marks holds sets of directories by the rank of the file that marked them.
type marks map[filesystem.Rank]map[string]bool

func (m *marks) add(rank filesystem.Rank, dir string) {
	if *m == nil {
		*m = marks{}
	}
	if (*m)[rank] == nil {
		(*m)[rank] = map[string]bool{}
	}
	if len((*m)[rank]) < maxMarks {
		(*m)[rank][dir] = true
	}
}

func (m marks) has(rank filesystem.Rank, dir string) bool {
	return m[rank][dir] || len(m[rank]) == maxMarks
}

// notPublished records a file that did not arrive.
func (o *order) notPublished(uri string, rank filesystem.Rank) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for dir := range parents(uri) {
		o.missing.add(rank, dir)
	}
}

// mayPublish reports whether all of lower rank in and below uri's directory arrived.
func (o *order) mayPublish(uri string, rank filesystem.Rank) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	for other := range o.missing {
		if other < rank && o.missing.has(other, parent(uri)) {
			return false
		}
	}
	return true
}

// notRemoved records a file that stays.
func (o *order) notRemoved(uri string, rank filesystem.Rank) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.staying.add(rank, parent(uri))
}

// mayRemove reports whether no file of higher rank stays beside or above uri.
func (o *order) mayRemove(uri string, rank filesystem.Rank) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	for other := range o.staying {
		for dir := range parents(uri) {
			if other > rank && o.staying.has(other, dir) {
				return false
			}
		}
	}
	return true
}

// parents yields each start of uri that ends in a slash, from the longest, and then "".
func parents(uri string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := len(uri); i >= 0; i-- {
			if (i == 0 || uri[i-1] == '/') && !yield(uri[:i]) {
				return
			}
		}
	}
}

func parent(uri string) (dir string) {
	for dir = range parents(uri) {
		break
	}
	return dir
}
