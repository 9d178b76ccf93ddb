package gcstest

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// A Kind says what a request asks for.
type Kind string

// The kinds of request.
const (
	KindStat         Kind = "stat"
	KindRead         Kind = "read" // an object's bytes, by the XML or the JSON API
	KindList         Kind = "list"
	KindUpload       Kind = "upload" // a whole object in one request
	KindUploadStart  Kind = "upload-start"
	KindUploadChunk  Kind = "upload-chunk" // also a status query
	KindUploadCancel Kind = "upload-cancel"
	KindCompose      Kind = "compose"
	KindRewrite      Kind = "rewrite"
	KindCopy         Kind = "copy"
	KindMove         Kind = "move"
	KindPatch        Kind = "patch"
	KindDelete       Kind = "delete"
	KindBucket       Kind = "bucket" // any call on a bucket itself
	KindOther        Kind = "other"
)

// Mutates reports whether a request of this kind can change an object.
func (k Kind) Mutates() bool {
	switch k {
	case KindUpload, KindUploadChunk, KindCompose, KindRewrite, KindCopy, KindMove, KindPatch, KindDelete:
		return true
	}
	return false
}

// A Request is one entry of the log.
type Request struct {
	// Index counts arrivals from 0, since the log was last emptied.
	Index  int
	Kind   Kind
	Bucket string
	// Object is the name read or written, or the prefix of a listing.
	Object string
	// Source is the object that a copy, rewrite or move starts from.
	Source string
	Query  url.Values
	Header http.Header

	// The rest is filled in before the reply leaves, so a Match cannot use it.

	// Status is the service's answer, even if a fault then lost it. It is 0
	// for a request that is still held or was never carried out.
	Status int
	// BytesIn and BytesOut are the sizes of the two bodies, before faults.
	BytesIn, BytesOut int64
	// Fault names the injected fault, if any.
	Fault string
}

func (r Request) String() string {
	return strings.TrimSpace(fmt.Sprintf("#%d %s %s/%s %d (%d in, %d out) %s",
		r.Index, r.Kind, r.Bucket, r.Object, r.Status, r.BytesIn, r.BytesOut, r.Fault))
}

// A Log is a list of requests in order of arrival.
type Log []Request

// Of returns the requests of the given kinds, or all if none is given.
func (l Log) Of(kinds ...Kind) Log {
	return slices.DeleteFunc(slices.Clone(l), func(r Request) bool {
		return len(kinds) > 0 && !slices.Contains(kinds, r.Kind)
	})
}

// BytesIn returns the total size of the request bodies.
func (l Log) BytesIn() (n int64) {
	for _, r := range l {
		n += r.BytesIn
	}
	return n
}

// BytesOut returns the total size of the reply bodies.
func (l Log) BytesOut() (n int64) {
	for _, r := range l {
		n += r.BytesOut
	}
	return n
}

// String returns one line a request.
func (l Log) String() string {
	var b strings.Builder
	for _, r := range l {
		fmt.Fprintln(&b, r)
	}
	return b.String()
}

// Log returns a copy of the log.
func (s *Server) Log() Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	log := make(Log, len(s.log))
	for i, r := range s.log {
		log[i] = *r
	}
	return log
}

// Count returns how many requests of the given kinds, or of any, are in the log.
func (s *Server) Count(kinds ...Kind) int { return len(s.Log().Of(kinds...)) }

// PeakInFlight returns the most requests that awaited an answer at once, since
// the log was last emptied.
func (s *Server) PeakInFlight() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peak
}

// ResetLog empties the log, so that the next request has index 0.
func (s *Server) ResetLog() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log, s.peak = nil, 0
}

// RoundTrips runs f and returns how many sequential round trips it made: the
// longest chain of requests in which each arrived after the one before was
// answered. Meanwhile every request is delayed alike, so that requests that do
// not wait for one another overlap.
//
// In a synctest bubble (see [Options.InMemory]) the count is exact, because the
// delay ends only when the client can do nothing more without an answer. On the
// real clock a starved client can make it too high, but never too low.
func (s *Server) RoundTrips(f func()) int {
	const delay = 50 * time.Millisecond
	s.mu.Lock()
	before, latency := s.depth, s.opts.Latency
	s.opts.Latency = max(latency, delay)
	s.mu.Unlock()

	f()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.opts.Latency = latency
	return s.depth - before
}
