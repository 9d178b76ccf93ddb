package gcs

import (
	"context"
	"errors"
	"slices"
	"time"
)

// maxRacers allows for a hedge that straggles too, which among thousands of
// requests is common.
const maxRacers = 3

var errOvertaken = errors.New("another copy of the request finished first")

// A racer is an attempt on a goroutine of its own.
type racer[T any] struct {
	outcome[T] // but for its attempt, to be read once done is closed
	done       chan struct{}
}

// race makes one attempt, and another beside it whenever the latest straggles.
func (r *request[T]) race(ctx context.Context, s *session) (T, error) {
	class := s.plugin.latencies.class(r.kind, r.size)
	if s.NoHedge || r.kind == kindRewrite || r.kind == kindMove {
		out := r.run(s, r.newAttempt(ctx, s), class)
		r.note(out)
		return out.value, out.err
	}
	ended := make(chan *racer[T], maxRacers)
	var running []*racer[T]
	var first *racer[T]
	for first == nil {
		next := &racer[T]{outcome[T]{attempt: r.newAttempt(ctx, s)}, make(chan struct{})}
		go func() {
			out := r.run(s, next.attempt, class)
			next.value, next.err = out.value, out.err
			close(next.done)
			ended <- next
		}()
		if running = append(running, next); len(running) == maxRacers {
			first = <-ended
		} else if first = awaitUnlessStraggling(ctx, next.attempt, class, ended); first == nil {
			s.plugin.counters.hedges.Add(1)
		}
	}
	best, rivals := r.decide(first, running, ended)
	best = r.dismiss(s, best, rivals)
	return best.value, best.err
}

// awaitUnlessStraggling returns the first racer to end, or nil when it is time to hedge a.
func awaitUnlessStraggling[T any](ctx context.Context, a *attempt, class *latencyClass, ended <-chan *racer[T]) *racer[T] {
	for wait := minHedgeDelay; wait > 0; {
		due := time.Now().Add(wait)
		select {
		case first := <-ended:
			return first
		case <-time.After(wait):
		}
		// If even the timer is late, it is this process that is slow.
		if wait = minHedgeDelay; time.Since(due) < maxTimerLag && !a.idle.Load() && ctx.Err() == nil {
			wait = class.untilHedge(time.Since(a.started))
		}
	}
	return nil
}

// decide waits, from the first racer to end on, for a result that settles the
// race. It returns that, and the racers that have not been heard from.
func (r *request[T]) decide(next *racer[T], running []*racer[T], ended <-chan *racer[T]) (best *racer[T], rivals []*racer[T]) {
	for ; ; next = <-ended {
		r.note(next.outcome)
		running = slices.DeleteFunc(running, func(other *racer[T]) bool { return other == next })
		if best == nil || next.err == nil || transient(best.err) {
			best = next
		}
		// A refused change may have been refused because a rival made it.
		unsettled := best.err != nil && (transient(best.err) || r.kind.mutates() && !r.scratch)
		if !unsettled || len(running) == 0 {
			return best, running
		}
	}
}

// dismiss ends the rivals, and returns best unless it failed and one of them has a result.
func (r *request[T]) dismiss(s *session, best *racer[T], rivals []*racer[T]) *racer[T] {
	var sealed, others []*racer[T]
	for _, rival := range rivals {
		if best.err == nil && r.kind == kindUpload && r.surplus != nil && !rival.attempt.withdraw() {
			sealed = append(sealed, rival)
		} else {
			others = append(others, rival)
		}
	}
	if len(sealed) > 0 && !r.letLand(s, sealed) {
		others = rivals
	}
	for _, rival := range others {
		rival.attempt.abandon(errOvertaken)
		<-rival.done
		r.note(rival.outcome)
		switch {
		case rival.err == nil && best.err != nil && r.kind != kindRead: // an abandoned download has lost its body
			best = rival
		case rival.err == nil && r.surplus != nil:
			r.surplus(rival.value)
		}
	}
	return best
}

// letLand waits in the background for uploads that lost their race but cannot be
// called back. If the winner's object were removed before one lands, it would
// bring that back, so our own writes to the name wait, and a landing is undone.
func (r *request[T]) letLand(s *session, rivals []*racer[T]) bool {
	r.doubt = true
	for _, rival := range rivals {
		rival.attempt.detach()
	}
	release := s.plugin.names.hold(r.key)
	started := s.plugin.linger(func() {
		defer release()
		for _, rival := range rivals {
			select {
			case <-rival.done:
			case <-s.plugin.life.Done():
				rival.attempt.abandon(errOvertaken)
			}
			if <-rival.done; rival.err == nil {
				r.surplus(rival.value)
			}
		}
	})
	if !started {
		release()
	}
	return started
}
