package gcs

import (
	"context"
	"log/slog"
	"net/http"
	"time"
)

// A kind is a sort of request.
type kind string

const (
	kindStat    kind = "stat"
	kindRead    kind = "read"
	kindList    kind = "list"
	kindUpload  kind = "upload"
	kindCompose kind = "compose"
	kindRewrite kind = "rewrite"
	kindMove    kind = "move"
	kindDelete  kind = "delete"
)

func (k kind) mutates() bool { return k != kindStat && k != kindRead && k != kindList }

// slowServerFactor stretches the stall timeout for calls during which the
// service copies bytes and says nothing.
const slowServerFactor = 4

// A request is something asked of the service, however many attempts it takes.
type request[T any] struct {
	kind kind
	key  objectKey
	size int64 // of an upload
	// send makes one attempt. Several may run at once. An upload calls a.seal; a
	// download that succeeds leaves the attempt running, and its slot taken.
	send func(a *attempt) (T, error)
	// surplus, if set, disposes of a success that came second.
	surplus func(T)
	// advanced, if set, reports whether a failed attempt got further than the last.
	advanced func() bool

	scratch bool // key is one of our parts, which nobody else touches
	urgent  bool // requests that hold slots wait for this one, so it needs none

	// doubt is set once an attempt at a change has ended without a verdict.
	doubt bool
}

// An outcome is how an attempt ended.
type outcome[T any] struct {
	attempt *attempt
	value   T
	err     error
}

// do sends the request until it succeeds, fails for good, or runs out of tries.
func (r *request[T]) do(ctx context.Context, s *session) (T, error) {
	for retrier := s.newRetrier(); ; {
		value, err := r.try(ctx, s)
		if err == nil {
			return value, nil
		}
		if r.advanced != nil && r.advanced() {
			retrier.progress()
		}
		if err := retrier.again(ctx, err); err != nil {
			return value, err
		}
	}
}

// try waits for the name's turn and a slot, and runs one race.
func (r *request[T]) try(ctx context.Context, s *session) (value T, err error) {
	paced := r.kind.mutates() && !r.scratch
	if paced {
		err = s.plugin.names.awaitTurn(ctx, r.key, s.writeInterval())
	}
	if err == nil && !r.urgent {
		err = s.slots.Acquire(ctx, 1)
	}
	if err != nil {
		return value, err
	}
	value, err = r.race(ctx, s)
	if !r.urgent && (r.kind != kindRead || err != nil) {
		s.slots.Release(1)
	}
	if paced && status(err) == http.StatusTooManyRequests {
		s.plugin.names.throttled(r.key)
	}
	return value, err
}

func (r *request[T]) newAttempt(ctx context.Context, s *session) *attempt {
	patience := s.StallTimeout
	switch {
	case r.kind == kindRewrite || r.kind == kindCompose:
		patience *= slowServerFactor
	case r.kind == kindDelete && r.scratch:
		patience = min(patience, cleanupTimeout/3)
	}
	return s.newAttempt(ctx, patience, r.scratch && r.kind != kindDelete && r.kind.mutates())
}

func (r *request[T]) run(s *session, a *attempt, class *latencyClass) outcome[T] {
	out := outcome[T]{attempt: a, err: context.Canceled}
	if r.kind == kindUpload || a.seal() {
		out.value, out.err = r.send(a)
	}
	out.err = a.failure(out.err)
	took := time.Since(a.started)
	if out.err == nil || status(out.err) == http.StatusNotFound {
		class.record(took)
	}
	if logger := s.logger(); logger.Enabled(a.ctx, slog.LevelDebug) {
		logger.DebugContext(a.ctx, "gcs request", "kind", r.kind, "bucket", r.key.bucket, "name", r.key.name, "took", took, "error", out.err)
	}
	if r.kind != kindRead || out.err != nil {
		a.end()
	}
	return out
}

func (r *request[T]) note(out outcome[T]) {
	if out.err != nil && out.attempt.sealed() && inconclusive(out.err) {
		r.doubt = true
	}
}
