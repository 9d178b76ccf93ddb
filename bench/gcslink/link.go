package main

import (
	"encoding/json"
	"io"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// quantum is the most that is sent or received between two pauses.
	quantum = 256 << 10
	// slack is how far a pacer may catch up after a late wake-up.
	slack = 10 * time.Millisecond
)

// A model describes the link. Its zero value is no delay and no caps.
type model struct {
	Latency time.Duration
	// StreamMiB caps one request and TotalMiB all together, in MiB a second.
	StreamMiB, TotalMiB float64
	// Of every StraggleEvery requests, the one at StraggleAt waits StraggleFor longer.
	StraggleEvery, StraggleAt int
	StraggleFor               time.Duration
	// NoMove refuses objects.move, like a bucket that lacks it.
	NoMove bool

	total pacer
}

func (m *model) straggles(request int) bool {
	return m.StraggleEvery > 0 && request%m.StraggleEvery == m.StraggleAt
}

// link delays, paces and counts the requests on their way to the API.
type link struct {
	api   *api
	model atomic.Pointer[model]
	stats stats
}

func newLink(a *api) *link {
	l := &link{api: a}
	l.stats.idle.L = &l.stats.mu
	l.adopt(&model{})
	return l
}

func (l *link) adopt(m *model) {
	l.stats.reset()
	m.total.rate = m.TotalMiB * mib
	l.model.Store(m)
}

func (l *link) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.Method + " " + r.URL.Path {
	case "GET /_stats":
		c, _ := l.stats.snapshot()
		writeJSON(w, c)
	case "GET /_log":
		_, log := l.stats.snapshot()
		writeJSON(w, log)
	case "POST /_link":
		var m model
		if err := json.NewDecoder(r.Body).Decode(&m); err != nil {
			writeError(w, err)
			return
		}
		l.adopt(&m)
	case "POST /_clear":
		l.stats.reset()
		l.api.store.clear(outBucket)
		l.api.uploads.Clear()
		runtime.GC() // now, rather than during the next measurement
	default:
		l.carry(w, r)
	}
}

func (l *link) carry(w http.ResponseWriter, r *http.Request) {
	m := l.model.Load()
	kind, serve := l.api.route(r)
	if kind == "move" && m.NoMove {
		serve = func(w http.ResponseWriter, _ *http.Request) { writeError(w, errNoMove) }
	}
	f := &flow{ResponseWriter: w, ReadCloser: r.Body, stats: &l.stats, total: &m.total}
	f.event = event{Kind: kind, URI: r.URL.RequestURI(), Range: r.Header.Get("Range")}
	l.stats.begin(&f.event, m)
	defer l.stats.end(&f.event)

	delay := m.Latency
	if f.event.Straggler {
		delay += m.StraggleFor
	}
	var abandoned <-chan struct{}
	if r.Method == http.MethodGet { // a change lands even if its client has left
		abandoned = r.Context().Done()
	}
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-abandoned:
			return
		}
	}
	f.own.rate, f.own.free = m.StreamMiB*mib, time.Now()
	paced := *r
	paced.Body = f
	serve(f, &paced)
}

// flow is the request body and the response writer of one paced request.
type flow struct {
	http.ResponseWriter
	io.ReadCloser
	stats *stats
	event event
	own   pacer
	total *pacer
}

func (f *flow) Read(p []byte) (int, error) {
	n, err := f.ReadCloser.Read(p[:min(len(p), quantum)])
	f.wait(n)
	f.stats.moved(&f.event, n, 0)
	return n, err
}

func (f *flow) Write(p []byte) (int, error) {
	done := 0
	for done < len(p) {
		piece := p[done:min(len(p), done+quantum)]
		f.wait(len(piece))
		f.stats.moved(&f.event, 0, len(piece))
		n, err := f.ResponseWriter.Write(piece)
		done += n
		if err != nil {
			return done, err
		}
	}
	return done, nil
}

// wait sleeps until n more bytes have crossed both the request's own pipe and
// the shared one.
func (f *flow) wait(n int) {
	time.Sleep(max(f.own.reserve(n), f.total.reserve(n)))
}

// pacer is a pipe of fixed bandwidth, used first come, first served.
type pacer struct {
	rate float64 // bytes per second; 0 is no cap
	mu   sync.Mutex
	free time.Time // when the pipe has carried everything reserved so far
}

// reserve books n bytes and says how long it is until they have passed.
func (p *pacer) reserve(n int) time.Duration {
	if p.rate == 0 {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if earliest := now.Add(-slack); p.free.Before(earliest) {
		p.free = earliest
	}
	p.free = p.free.Add(time.Duration(float64(n) / p.rate * float64(time.Second)))
	return p.free.Sub(now)
}
