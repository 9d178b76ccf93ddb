package cache

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// BlocksOptions configures [NewBlocks]. The cache is off, and every read goes
// straight to storage, unless MaxBytes has room for a block.
type BlocksOptions struct {
	// BlockSize is the unit in which files are fetched and kept.
	BlockSize int64
	// MaxBytes bounds the blocks held and those being fetched, together.
	// Read-ahead takes at most half of it.
	MaxBytes int64
	// MaxStaleness is how long a block is served, counted from the start of
	// its fetch. Zero is for ever, which is right if versions never repeat.
	MaxStaleness time.Duration
}

// BlocksStats counts what a [Blocks] has done. A read counts once for each
// block that it touches.
type BlocksStats struct {
	Hits         int64 // blocks that were held or already on their way
	Misses       int64 // blocks that a read had to fetch
	ReadAheads   int64 // blocks fetched before they were asked for
	Evictions    int64 // blocks dropped to make room
	BytesFetched int64 // bytes of all successful fetches
	Bytes        int64 // bytes held or being fetched now
}

// Blocks caches pieces of files, keyed by name, version and position, so one
// version's bytes are never served for another. Files are read through
// [Blocks.Open]. It is safe for concurrent use, and a hit takes no lock and
// allocates nothing.
type Blocks struct {
	opts BlocksOptions

	index   sync.Map     // blockKey to *block; read freely, written under mu
	streams atomic.Int64 // readers that share the room for read-ahead
	hits    stripedCounter
	fetched atomic.Int64

	mu      sync.Mutex
	loaded  *simplelru.LRU[*block, struct{}] // in order of eviction
	byName  map[string]map[*block]struct{}   // the blocks in index
	loading int64                            // the part of stats.Bytes that cannot be evicted
	stats   BlocksStats
}

type fileID struct{ name, version string }

type blockKey struct {
	file  unique.Handle[fileID]
	index int64
}

// A block holds the bytes of a file from start to end. That is all of its
// slot, except near the end of the file: see [Reader.claim].
type block struct {
	key        blockKey
	start, end int64
	born       time.Time

	// The fetch sets these, then ready if it succeeded, then closes done.
	data      []byte
	err       error
	abandoned bool // the fetcher gave up, which says nothing about the file
	ready     atomic.Bool
	done      chan struct{}

	// Hits do not reorder the eviction list, which would need the lock. They
	// leave a credit, which eviction spends to pass the block over once.
	credit atomic.Int32
	unread atomic.Bool // fetched ahead, and not yet reached
}

// unreadCredit keeps a block that was fetched ahead until its reader arrives.
const unreadCredit = 3

// NewBlocks returns an empty cache. With nil options it is off.
func NewBlocks(opts *BlocksOptions) *Blocks {
	c := &Blocks{loaded: newLRU[*block, struct{}](0), byName: map[string]map[*block]struct{}{}}
	if opts != nil && opts.BlockSize > 0 && opts.MaxBytes >= opts.BlockSize {
		c.opts = *opts
	}
	return c
}

// Invalidate drops every version of the named file. Fetches in progress still
// answer those who wait for them, but are not stored.
func (c *Blocks) Invalidate(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for b := range c.byName[name] {
		c.drop(b)
	}
}

// Clear invalidates every file.
func (c *Blocks) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, blocks := range c.byName {
		for b := range blocks {
			c.drop(b)
		}
	}
}

// Stats returns the counters.
func (c *Blocks) Stats() BlocksStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.Hits, stats.BytesFetched = c.hits.sum(), c.fetched.Load()
	return stats
}

// find returns the block, loaded or not, that can serve key from offset on.
func (c *Blocks) find(key blockKey, offset int64) *block {
	found, ok := c.index.Load(key)
	if !ok {
		return nil
	}
	b := found.(*block)
	if b.start > offset || c.opts.MaxStaleness > 0 && time.Since(b.born) > c.opts.MaxStaleness {
		return nil
	}
	return b
}

// reserve returns the block for key, and whether it is new, in which case the
// caller must fetch it and call settle. It returns nil if fetches in progress
// fill the budget.
func (c *Blocks) reserve(key blockKey, start, end int64, ahead bool) (b *block, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b := c.find(key, start); b != nil {
		return b, false
	}
	if !ahead {
		c.stats.Misses++
	}
	size := end - start
	if c.loading+size > c.opts.MaxBytes {
		return nil, false
	}
	if old, ok := c.index.Load(key); ok {
		c.drop(old.(*block))
	}
	c.evictDownTo(c.opts.MaxBytes - size)
	c.loading += size
	c.stats.Bytes += size

	b = &block{key: key, start: start, end: end, born: time.Now(), abandoned: true, done: make(chan struct{})}
	if ahead {
		c.stats.ReadAheads++
		b.unread.Store(true)
		b.credit.Store(unreadCredit)
	}
	name := key.file.Value().name
	if c.byName[name] == nil {
		c.byName[name] = map[*block]struct{}{}
	}
	c.byName[name][b] = struct{}{}
	c.index.Store(key, b)
	return b, true
}

// settle ends the fetch of b, and keeps it unless it failed or was dropped.
func (c *Blocks) settle(b *block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(b.done)
	c.loading -= b.end - b.start
	if _, wanted := c.byName[b.key.file.Value().name][b]; wanted && b.ready.Load() {
		c.loaded.Add(b, struct{}{})
		return
	}
	c.stats.Bytes -= b.end - b.start
	c.drop(b)
}

// evictDownTo needs c.mu, and a limit that fetches in progress do not exceed.
func (c *Blocks) evictDownTo(limit int64) {
	// Hits keep adding credit meanwhile, so the passes are bounded.
	passes := unreadCredit * c.loaded.Len()
	for c.stats.Bytes > limit {
		b, _, _ := c.loaded.GetOldest()
		if passes > 0 && b.credit.Load() > 0 {
			passes--
			b.credit.Add(-1)
			c.loaded.Get(b)
			continue
		}
		c.stats.Evictions++
		c.drop(b)
	}
}

// drop takes b out of the cache. If it is still being fetched, its bytes count
// until settle. It needs c.mu.
func (c *Blocks) drop(b *block) {
	c.index.CompareAndDelete(b.key, b)
	name := b.key.file.Value().name
	delete(c.byName[name], b)
	if len(c.byName[name]) == 0 {
		delete(c.byName, name)
	}
	if c.loaded.Remove(b) {
		c.stats.Bytes -= b.end - b.start
	}
}

// A stripedCounter spreads its count over cache lines, so that processors
// which count at once do not wait for each other.
type stripedCounter [32]struct {
	n atomic.Int64
	_ [120]byte
}

func (s *stripedCounter) increment() {
	s[rand.N(len(s))].n.Add(1)
}

func (s *stripedCounter) sum() (total int64) {
	for i := range s {
		total += s[i].n.Load()
	}
	return total
}
