package main

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// counters is the body of GET /_stats. Bytes are those of HTTP bodies.
type counters struct {
	Requests int
	ByKind   map[string]int
	// RoundTrips is the longest chain of requests in which each arrived after
	// the reply to the one before had begun.
	RoundTrips      int
	Stragglers      int
	BytesIn         int64
	BytesOut        int64
	PeakConcurrency int
}

// An event is one request, as GET /_log shows it. Times are seconds since the
// counters were zeroed.
type event struct {
	Kind, URI, Range  string
	Start, End        float64
	BytesIn, BytesOut int64
	Depth             int
	Straggler         bool
}

type stats struct {
	mu       sync.Mutex
	idle     sync.Cond // signalled when active falls to 0
	active   int
	c        counters
	answered int // the greatest depth whose reply has begun
	since    time.Time
	log      []event
}

// begin counts a request and fills in its place among the others.
func (s *stats) begin(e *event, m *model) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.Start, e.Depth = time.Since(s.since).Seconds(), s.answered+1
	if e.Straggler = m.straggles(s.c.Requests); e.Straggler {
		s.c.Stragglers++
	}
	s.active++
	s.c.Requests++
	s.c.ByKind[e.Kind]++
	s.c.RoundTrips = max(s.c.RoundTrips, e.Depth)
	s.c.PeakConcurrency = max(s.c.PeakConcurrency, s.active)
}

// moved counts body bytes before they leave, so that a client that has its
// answer never sees counters without them.
func (s *stats) moved(e *event, in, out int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.BytesIn += int64(in)
	e.BytesOut += int64(out)
	s.c.BytesIn += int64(in)
	s.c.BytesOut += int64(out)
	if out > 0 {
		s.answered = max(s.answered, e.Depth)
	}
}

func (s *stats) end(e *event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.End = time.Since(s.since).Seconds()
	s.log = append(s.log, *e)
	s.answered = max(s.answered, e.Depth)
	if s.active--; s.active == 0 {
		s.idle.Broadcast()
	}
}

func (s *stats) snapshot() (counters, []event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.c
	c.ByKind = maps.Clone(c.ByKind)
	return c, slices.Clip(s.log)
}

// reset waits out the requests that an earlier client left behind.
func (s *stats) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.active > 0 {
		s.idle.Wait()
	}
	s.c, s.answered, s.since, s.log = counters{ByKind: map[string]int{}}, 0, time.Now(), nil
}
