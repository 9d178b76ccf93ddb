package gcs

import (
	"math/bits"
	"slices"
	"sync"
	"time"
)

const (
	// minHedgeDelay is the least that a request is given, and the margin on top
	// of its limit.
	minHedgeDelay = 30 * time.Millisecond
	// blindHedgeDelay is the time given to a request with none like it to go by.
	blindHedgeDelay = time.Second
	// maxTimerLag is how late a timer may fire before the processors count as overloaded.
	maxTimerLag = 10 * time.Millisecond
	// nearby is a round trip so short that the service must be on this machine,
	// where a slow answer means busy processors and a second copy makes it worse.
	nearby = 3 * time.Millisecond

	// A hedge costs as much credit as this many answered requests earn, so an
	// overloaded service gets at most a tenth more to do.
	hedgeCost = 10
	maxCredit = 32 * hedgeCost
	// startCredit covers the stragglers of the first wave of requests.
	startCredit = 4 * hedgeCost

	samplesKept = 64
)

// latencies learns how long requests usually take, to tell which are stragglers.
type latencies struct {
	mu      sync.Mutex
	classes map[classKey]*latencyClass
	fastest time.Duration // of any request
	seen    bool
	spent   int // credit used, less credit earned
}

type classKey struct {
	kind      kind
	magnitude int
}

// A latencyClass is the recent times of requests that should take about as long
// as each other. For a download that is the time to the first byte.
type latencyClass struct {
	all     *latencies
	small   bool // the time is mostly a round trip
	samples [samplesKept]time.Duration
	count   int
	limit   time.Duration // beyond which a request straggles
}

func (l *latencies) class(k kind, size int64) *latencyClass {
	key := classKey{k, bits.Len64(uint64(max(size-1, 0) / (256 * kib)))}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.classes == nil {
		l.classes = map[classKey]*latencyClass{}
	}
	if l.classes[key] == nil {
		l.classes[key] = &latencyClass{all: l, small: key.magnitude == 0}
	}
	return l.classes[key]
}

func (c *latencyClass) record(took time.Duration) {
	l := c.all
	l.mu.Lock()
	defer l.mu.Unlock()
	c.samples[c.count%samplesKept] = took
	// Sorting for every request would show in a copy of small files.
	if c.count++; c.count < samplesKept || c.count%(samplesKept/8) == 0 {
		all := c.samples
		recent := all[:min(c.count, samplesKept)]
		slices.Sort(recent)
		// The second bound is the lower one in a burst, whose requests queue behind each other.
		c.limit = min(2*recent[len(recent)*2/3], recent[len(recent)*9/10]+recent[0]) + minHedgeDelay
	}
	if !l.seen || took < l.fastest {
		l.fastest, l.seen = took, true
	}
	l.spent = max(l.spent-1, startCredit-maxCredit)
}

// untilHedge returns how much longer to wait before asking again, or 0 if a
// request that has run for elapsed should be hedged now, which it then charges for.
func (c *latencyClass) untilHedge(elapsed time.Duration) time.Duration {
	l := c.all
	l.mu.Lock()
	defer l.mu.Unlock()
	// Answers that arrive meanwhile may lower the limit, so look again soon.
	recheck := max(elapsed/4, minHedgeDelay)
	limit := blindHedgeDelay
	switch {
	case l.seen && l.fastest < nearby, c.count == 0 && !c.small:
		return recheck
	case c.count > 0:
		limit = c.limit
	case l.seen:
		limit = min(limit, 10*l.fastest+minHedgeDelay)
	}
	if elapsed < limit {
		return min(limit-elapsed, recheck)
	}
	if l.spent+hedgeCost > startCredit {
		return recheck
	}
	l.spent += hedgeCost
	return 0
}
