package gcs

import (
	"cmp"
	"context"
	"maps"
	"math/bits"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tffs/tffs/internal/crc"
)

const (
	minPage   = kib
	pageSizes = 9 // each twice the last
	maxPage   = minPage << (pageSizes - 1)

	// spillAfter is how long a buffer may sit unsent while others wait for memory.
	spillAfter = 50 * time.Millisecond
)

// A budget is the memory that all the writers of a plugin share.
//
// Memory comes back when a buffer has been sent, and a buffer is sent when it
// is full, which it may never be: writers can sit half full, even on the
// goroutine that now waits. So while anyone waits, the largest idle buffers are
// sent as they are, until unsent ones hold at most half. No request for memory
// exceeds a quarter, so every one is met.
type budget struct {
	limit int64
	free  *semaphore.Weighted
	// chunks is the room for the library's buffers of resumable streams, which
	// cannot be spilled. Nobody waits for it: without it a stream sends tiny chunks.
	chunks *semaphore.Weighted
	pages  [pageSizes]sync.Pool // of *[]byte

	mu      sync.Mutex // taken after a holder's own lock
	unsent  map[holder]holding
	waiters int
	timer   *time.Timer // runs while there are waiters
}

// A holder is a writer that can be made to send its buffer early.
type holder interface{ spill() }

type holding struct {
	bytes int64
	since time.Time
}

func newBudget(limit int64) *budget {
	b := &budget{limit: limit, free: semaphore.NewWeighted(limit), chunks: semaphore.NewWeighted(limit / 4), unsent: map[holder]holding{}}
	for i := range b.pages {
		b.pages[i].New = func() any { return new(make([]byte, minPage<<i)) }
	}
	return b
}

// acquire waits for n bytes. The caller holds no lock that spill needs.
func (b *budget) acquire(ctx context.Context, n int64) error {
	if b.free.TryAcquire(n) {
		return nil
	}
	b.addWaiters(1)
	defer b.addWaiters(-1)
	return b.free.Acquire(ctx, n)
}

func (b *budget) addWaiters(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch b.waiters += n; {
	case b.waiters == 0:
		b.timer.Stop()
		b.timer = nil
	case b.timer == nil:
		b.timer = time.AfterFunc(spillAfter, func() {
			for _, h := range b.victims() {
				h.spill()
			}
		})
	}
}

// victims picks the holders that must spill, and sets the timer again.
func (b *budget) victims() []holder {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.timer == nil {
		return nil
	}
	b.timer.Reset(spillAfter)
	excess := -b.limit / 2
	for _, h := range b.unsent {
		excess += h.bytes
	}
	var victims []holder
	largestFirst := func(x, y holder) int { return cmp.Compare(b.unsent[y].bytes, b.unsent[x].bytes) }
	for _, h := range slices.SortedFunc(maps.Keys(b.unsent), largestFirst) {
		if excess > 0 && time.Since(b.unsent[h].since) >= spillAfter {
			victims, excess = append(victims, h), excess-b.unsent[h].bytes
		}
	}
	return victims
}

// hold records how much memory h has in a buffer that is not on its way.
func (b *budget) hold(h holder, bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old, ok := b.unsent[h]
	switch {
	case bytes == 0:
		delete(b.unsent, h)
	case ok:
		b.unsent[h] = holding{bytes, old.since}
	default:
		b.unsent[h] = holding{bytes, time.Now()}
	}
}

// A buffer is bytes in pooled pages, so that it grows without copying and a
// tiny file takes tiny memory.
type buffer struct {
	budget   *budget
	reserved int64 // taken from the budget, in multiples of minPage
	paged    int64 // the part of reserved that has pages
	pages    []*[]byte
	size     int64
	sum      uint32
}

// write adds as much of p as the reservation has room for.
func (b *buffer) write(p []byte) int {
	p = p[:min(int64(len(p)), b.reserved-b.size)]
	for rest := p; len(rest) > 0; {
		if b.size == b.paged {
			page := b.budget.pages[pageClass(min(b.reserved-b.paged, maxPage))].Get().(*[]byte)
			b.pages, b.paged = append(b.pages, page), b.paged+int64(len(*page))
		}
		page := *b.pages[len(b.pages)-1]
		n := copy(page[int64(len(page))-(b.paged-b.size):], rest)
		b.sum = crc.Update(b.sum, rest[:n])
		b.size, rest = b.size+int64(n), rest[n:]
	}
	return len(p)
}

// pageClass returns the index of the largest page of at most n bytes.
func pageClass(n int64) int { return bits.Len64(uint64(n/minPage)) - 1 }

// chunks returns the contents in order.
func (b *buffer) chunks() [][]byte {
	chunks, left := make([][]byte, len(b.pages)), b.size
	for i, page := range b.pages {
		chunks[i] = (*page)[:min(int64(len(*page)), left)]
		left -= int64(len(chunks[i]))
	}
	return chunks
}

// release gives the memory back. The size and checksum stay.
func (b *buffer) release() {
	for _, page := range b.pages {
		b.budget.pages[pageClass(int64(len(*page)))].Put(page)
	}
	b.budget.free.Release(b.reserved)
	b.pages, b.reserved = nil, 0
}
