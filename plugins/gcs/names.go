package gcs

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	rememberedNames = 4096
	// pacedIntervals is how long a name stays paced after its last write.
	pacedIntervals = 10
)

// names keeps notes on recently used objects. They save requests, and nothing
// goes wrong when one is out of date or dropped.
type names struct {
	mu    sync.Mutex
	notes *simplelru.LRU[objectKey, *note]
}

type note struct {
	last      *object       // as last seen: a guess for the condition of a write
	opened    bool          // it has been opened for reading
	audit     *audit        // of the blocks fetched
	nextWrite time.Time     // set once the name has drawn a 429
	busy      chan struct{} // closed when the loser of a hedged write has ended
}

func newNames() *names {
	notes, _ := simplelru.NewLRU[objectKey, *note](rememberedNames, nil) // fails only for a size below 1
	return &names{notes: notes}
}

func (n *names) update(key objectKey, change func(*note)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	entry, ok := n.notes.Get(key)
	if !ok {
		entry = &note{}
		n.notes.Add(key, entry)
	}
	change(entry)
}

func (n *names) get(key objectKey) note {
	n.mu.Lock()
	defer n.mu.Unlock()
	if entry, ok := n.notes.Get(key); ok {
		return *entry
	}
	return note{}
}

func (n *names) remember(key objectKey, o *object) {
	n.update(key, func(e *note) { e.last = o })
}

func (n *names) clear() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.notes.Purge()
}

// throttled starts pacing the writes to a name. The service allows about one a
// second but lets bursts pass, so pacing waits until it has complained.
func (n *names) throttled(key objectKey) {
	n.update(key, func(e *note) {
		if now := time.Now(); e.nextWrite.Before(now) {
			e.nextWrite = now
		}
	})
}

// hold keeps writes to a name waiting until release is called.
func (n *names) hold(key objectKey) (release func()) {
	busy := make(chan struct{})
	n.update(key, func(e *note) { e.busy = busy })
	return func() { close(busy) }
}

// awaitTurn returns when a write to the name may be sent.
func (n *names) awaitTurn(ctx context.Context, key objectKey, interval time.Duration) error {
	var wait time.Duration
	var busy chan struct{}
	n.update(key, func(e *note) {
		busy = e.busy
		if now := time.Now(); now.Sub(e.nextWrite) < pacedIntervals*interval {
			wait = max(e.nextWrite.Sub(now), 0)
			e.nextWrite = now.Add(wait + interval)
		}
	})
	if busy != nil {
		select {
		case <-ctx.Done():
		case <-busy:
		}
	}
	return sleep(ctx, wait)
}

// writeInterval is the time between writes to one name: a second by default.
func (c *config) writeInterval() time.Duration { return 10 * c.RetryPause }
