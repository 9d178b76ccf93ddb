package cache

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// ExpiringOptions configures [NewExpiring].
type ExpiringOptions struct {
	// MaxAge is how long a value is served, counted from the start of its
	// load. Zero turns the cache off: every Get loads.
	MaxAge time.Duration
	// MaxEntries bounds the number of values; the least recently used goes
	// first. Zero is no limit.
	MaxEntries int
}

// ExpiringStats counts what an [Expiring] has done.
type ExpiringStats struct {
	Hits    int64 // lookups answered by a stored value or another caller's load
	Misses  int64 // all other lookups
	Entries int   // values held now
}

// Expiring maps keys to values that go stale. It is safe for concurrent use.
// Values are handed to many callers, so treat them as read-only.
type Expiring[K comparable, V any] struct {
	maxAge time.Duration

	mu      sync.Mutex
	values  *simplelru.LRU[K, dated[V]]
	flights map[K]*flight[V] // a load may store its result only while it is listed here
	stats   ExpiringStats
}

type dated[V any] struct {
	value V
	at    time.Time
}

// A flight is a load in progress. Its results may be read once done is closed.
type flight[V any] struct {
	dated[V]
	err       error
	abandoned bool // the loader gave up, which says nothing about the key
	done      chan struct{}
}

// NewExpiring returns an empty cache. With nil options it is off.
func NewExpiring[K comparable, V any](opts *ExpiringOptions) *Expiring[K, V] {
	if opts == nil {
		opts = &ExpiringOptions{}
	}
	return &Expiring[K, V]{
		maxAge:  opts.MaxAge,
		values:  newLRU[K, dated[V]](opts.MaxEntries),
		flights: map[K]*flight[V]{},
	}
}

// newLRU returns a list of at most limit entries, or of any number if limit is
// not positive.
func newLRU[K comparable, V any](limit int) *simplelru.LRU[K, V] {
	if limit <= 0 {
		limit = math.MaxInt
	}
	lru, _ := simplelru.NewLRU[K, V](limit, nil) // fails only for a limit below 1
	return lru
}

// Get returns the value of key, calling load on this goroutine if there is no
// fresh one and nobody else is loading it.
func (c *Expiring[K, V]) Get(ctx context.Context, key K, load func(context.Context) (V, error)) (V, error) {
	for {
		c.mu.Lock()
		if value, ok := c.fresh(key); ok {
			c.stats.Hits++
			c.mu.Unlock()
			return value, nil
		}
		f := c.flights[key]
		if f == nil || time.Since(f.at) > c.maxAge {
			f = c.takeOff(key)
			c.mu.Unlock()
			return c.fly(ctx, key, f, load)
		}
		c.mu.Unlock()

		select {
		case <-ctx.Done():
			var zero V
			return zero, ctx.Err()
		case <-f.done:
		}
		if !f.abandoned {
			c.mu.Lock()
			c.stats.Hits++
			c.mu.Unlock()
			return f.value, f.err
		}
	}
}

// Refresh calls load whatever is cached or being loaded, and stores the result
// in place of the old value. If load fails, the key is left without a value.
func (c *Expiring[K, V]) Refresh(ctx context.Context, key K, load func(context.Context) (V, error)) (V, error) {
	c.mu.Lock()
	c.values.Remove(key)
	f := c.takeOff(key)
	c.mu.Unlock()
	return c.fly(ctx, key, f, load)
}

// Lookup returns the value of key if a fresh one is stored. It never waits,
// and only a success is counted.
func (c *Expiring[K, V]) Lookup(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, ok := c.fresh(key)
	if ok {
		c.stats.Hits++
	}
	return value, ok
}

// Invalidate forgets key. Loads in progress still answer those who wait for
// them, but are not stored.
func (c *Expiring[K, V]) Invalidate(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values.Remove(key)
	delete(c.flights, key)
}

// Clear invalidates every key.
func (c *Expiring[K, V]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values.Purge()
	clear(c.flights)
}

// Stats returns the counters.
func (c *Expiring[K, V]) Stats() ExpiringStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.Entries = c.values.Len()
	return stats
}

// fresh needs c.mu.
func (c *Expiring[K, V]) fresh(key K) (V, bool) {
	entry, ok := c.values.Get(key)
	if ok && time.Since(entry.at) > c.maxAge {
		c.values.Remove(key)
		var zero V
		return zero, false
	}
	return entry.value, ok
}

// takeOff starts a flight that supersedes any other for key. It needs c.mu.
func (c *Expiring[K, V]) takeOff(key K) *flight[V] {
	c.stats.Misses++
	f := &flight[V]{dated: dated[V]{at: time.Now()}, abandoned: true, done: make(chan struct{})}
	if c.maxAge > 0 {
		c.flights[key] = f
	}
	return f
}

func (c *Expiring[K, V]) fly(ctx context.Context, key K, f *flight[V], load func(context.Context) (V, error)) (V, error) {
	defer c.land(key, f) // deferred, so that a panic in load strands no waiter
	f.value, f.err = load(ctx)
	f.abandoned = f.err != nil && ctx.Err() != nil
	return f.value, f.err
}

func (c *Expiring[K, V]) land(key K, f *flight[V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(f.done)
	if c.flights[key] != f {
		return
	}
	delete(c.flights, key)
	if f.err == nil && !f.abandoned {
		c.values.Add(key, f.dated)
		c.dropExpired()
	}
}

// dropExpired keeps a cache with no limit from holding keys that nobody asks
// for again. It needs c.mu.
func (c *Expiring[K, V]) dropExpired() {
	for {
		_, entry, ok := c.values.GetOldest()
		if !ok || time.Since(entry.at) <= c.maxAge {
			return
		}
		c.values.RemoveOldest()
	}
}
