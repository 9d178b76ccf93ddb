package gcs

import "sync/atomic"

// Stats counts what a [Plugin] has done since it was made.
type Stats struct {
	// Requests counts all requests, retries and hedges included.
	Requests int64
	// Retries counts the requests that repeated a failed one, and Hedges those
	// that raced a slow one.
	Retries, Hedges int64
	// BytesRead and BytesWritten count objects' bytes, each time they travel.
	BytesRead, BytesWritten int64
	// StatHits and StatMisses count lookups in the stat cache.
	StatHits, StatMisses int64
	// BlockHits and BlockMisses count lookups in the block cache.
	BlockHits, BlockMisses int64
}

type counters struct {
	requests, retries, hedges, bytesRead, bytesWritten atomic.Int64
}

// Stats returns the counters.
func (p *Plugin) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	s, c := p.retired, &p.counters
	s.addCaches(p.state.Load())
	s.Requests, s.Retries, s.Hedges = c.requests.Load(), c.retries.Load(), c.hedges.Load()
	s.BytesRead, s.BytesWritten = c.bytesRead.Load(), c.bytesWritten.Load()
	return s
}

func (s *Stats) addCaches(st *state) {
	stats, blocks := st.stats.Stats(), st.blocks.Stats()
	s.StatHits += stats.Hits
	s.StatMisses += stats.Misses
	s.BlockHits += blocks.Hits
	s.BlockMisses += blocks.Misses
}
