package gcstest

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
)

// A Fault is something that goes wrong with one request.
type Fault struct {
	name   string
	stage  stage
	action action
	status int
	hook   func(Request)
}

// A stage is the point in a request's life at which a fault strikes.
type stage int

const (
	midRequest stage = iota + 1
	beforeEffect
	afterEffect
	midReply
)

type action int

const (
	actStatus action = iota + 1
	actDrop
	actHold
	actFlip
	actLate
	actHook
)

// String names the fault in a form fit for a subtest.
func (f Fault) String() string { return f.name }

// Status answers with an HTTP error, such as 429 or 503, and does nothing.
func Status(code int) Fault {
	return Fault{name: fmt.Sprint("status-", code), stage: beforeEffect, action: actStatus, status: code}
}

// StatusAfter carries the request out and then answers with an HTTP error.
func StatusAfter(code int) Fault {
	return Fault{name: fmt.Sprint("status-after-", code), stage: afterEffect, action: actStatus, status: code}
}

// ResetRequest breaks the connection halfway through the request's body, or at
// once if it has none. The request has no effect.
func ResetRequest() Fault { return Fault{name: "reset-request", stage: midRequest, action: actDrop} }

// ResetReply breaks the connection halfway through the reply's body.
func ResetReply() Fault { return Fault{name: "reset-reply", stage: midReply, action: actDrop} }

// StallRequest stops reading halfway through the request's body, until released.
func StallRequest() Fault { return Fault{name: "stall-request", stage: midRequest, action: actHold} }

// StallReply stops writing halfway through the reply's body, until released or
// until the client gives up.
func StallReply() Fault { return Fault{name: "stall-reply", stage: midReply, action: actHold} }

// FlipRequest damages the middle byte of the object data in an upload. Other
// requests pass unharmed: only object data has an end-to-end checksum.
func FlipRequest() Fault { return Fault{name: "flip-request", stage: midRequest, action: actFlip} }

// FlipReply damages the middle byte of the object data in a read. Other replies
// pass unharmed.
func FlipReply() Fault { return Fault{name: "flip-reply", stage: midReply, action: actFlip} }

// LoseReply carries the request out and then breaks the connection.
func LoseReply() Fault { return Fault{name: "lose-reply", stage: afterEffect, action: actDrop} }

// Late breaks the connection but keeps the request, and carries it out when
// released, by which time the client may have retried or moved on.
func Late() Fault { return Fault{name: "late", stage: beforeEffect, action: actLate} }

// PauseBefore holds the request until released. It is then carried out, even
// if the client has given up.
func PauseBefore() Fault { return Fault{name: "pause-before", stage: beforeEffect, action: actHold} }

// PauseAfter carries the request out and holds its reply until released.
func PauseAfter() Fault { return Fault{name: "pause-after", stage: afterEffect, action: actHold} }

// Before calls f just before the request is carried out. f runs on the server's
// goroutine and may use the server, say to overwrite the object.
func Before(f func(Request)) Fault {
	return Fault{name: "before", stage: beforeEffect, action: actHook, hook: f}
}

// After calls f between the request's effect and its reply.
func After(f func(Request)) Fault {
	return Fault{name: "after", stage: afterEffect, action: actHook, hook: f}
}

// Faults returns the faults that a client should survive at any request. The
// stalls need a client with a timeout, and Late a call to [Injection.Release].
func Faults() []Fault {
	return []Fault{
		Status(http.StatusTooManyRequests), Status(http.StatusServiceUnavailable),
		StatusAfter(http.StatusServiceUnavailable), LoseReply(), Late(),
		ResetRequest(), ResetReply(), StallRequest(), StallReply(), FlipRequest(), FlipReply(),
	}
}

// A Match picks requests as they arrive. It runs under the server's lock, so it
// may keep state of its own but must not call the server.
type Match func(Request) bool

// At matches the request with the given index.
func At(index int) Match { return func(r Request) bool { return r.Index == index } }

// From matches the request with the given index and all later ones.
func From(index int) Match { return func(r Request) bool { return r.Index >= index } }

// On matches requests of one kind whose object name contains part.
func On(kind Kind, part string) Match {
	return func(r Request) bool { return r.Kind == kind && strings.Contains(r.Object, part) }
}

// An Injection is a fault that waits for its requests.
type Injection struct {
	server   *Server
	match    Match
	fault    Fault
	reached  chan struct{}
	released chan struct{}
	dropped  chan struct{} // closed by Server.Reset

	reachOnce, releaseOnce sync.Once

	// Guarded by Server.mu.
	left    int // negative for no limit
	hits    int
	pending []chan struct{} // one a held request, closed once it is carried out or dropped
}

// Inject applies the fault to the first request that matches. If several
// injections match a request, the oldest takes it.
func (s *Server) Inject(m Match, f Fault) *Injection { return s.InjectN(1, m, f) }

// InjectAll applies the fault to every request that matches, until removed.
func (s *Server) InjectAll(m Match, f Fault) *Injection { return s.InjectN(-1, m, f) }

// InjectN applies the fault to the first n requests that match.
func (s *Server) InjectN(n int, m Match, f Fault) *Injection {
	in := &Injection{
		server: s, match: m, fault: f, left: n,
		reached: make(chan struct{}), released: make(chan struct{}), dropped: make(chan struct{}),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.injections = append(s.injections, in)
	return in
}

// KillFrom acts as if the client died just before the request with the given
// index: until the injection is removed, neither it nor any later one has an
// effect. They get a status that no client retries or gives a meaning to, so
// the dead client's code returns at once.
func (s *Server) KillFrom(index int) *Injection {
	dead := Status(http.StatusTeapot)
	dead.name = "dead"
	return s.InjectAll(From(index), dead)
}

// Reached is closed when the fault first strikes. For PauseAfter, for example,
// the request has by then had its effect.
func (in *Injection) Reached() <-chan struct{} { return in.reached }

// Hits returns how many requests the injection has picked.
func (in *Injection) Hits() int {
	in.server.mu.Lock()
	defer in.server.mu.Unlock()
	return in.hits
}

// Release lets held requests go on, now and in future, and returns once those
// held by Late or PauseBefore have had their effect. It does no harm with other
// faults, or when called again.
func (in *Injection) Release() {
	in.releaseOnce.Do(func() { close(in.released) })
	in.server.mu.Lock()
	pending := in.pending
	in.server.mu.Unlock()
	for _, done := range pending {
		<-done
	}
}

// Remove stops the injection from picking more requests. Held ones stay held.
func (in *Injection) Remove() {
	in.server.mu.Lock()
	defer in.server.mu.Unlock()
	in.left = 0
}

// pick returns the injection that takes the request, or nil. The caller holds mu.
func (s *Server) pick(r *Request) *Injection {
	for _, in := range s.injections {
		if in.left != 0 && in.match(*r) {
			in.left--
			in.hits++
			r.Fault = in.fault.name
			return in
		}
	}
	return nil
}

// at returns what the injection, which may be nil, does at a stage.
func (in *Injection) at(st stage) action {
	if in == nil || in.fault.stage != st {
		return 0
	}
	return in.fault.action
}

func (in *Injection) strike() { in.reachOnce.Do(func() { close(in.reached) }) }

// hold waits for Release and reports whether it came. gone may be nil.
func (in *Injection) hold(gone <-chan struct{}) bool {
	in.strike()
	select {
	case <-in.released:
	case <-in.dropped:
	case <-in.server.closed:
	case <-gone:
	}
	// Both may have happened by now, and a dropped request must never land.
	return isClosed(in.released) && !isClosed(in.dropped)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
