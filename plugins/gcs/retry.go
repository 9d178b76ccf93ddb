package gcs

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

// maxPauseFactor caps a pause, in units of the first.
const maxPauseFactor = 100

// A retrier decides whether to try again, and pauses first. It is the only
// place that does.
type retrier struct {
	s        *session
	failures int
	since    time.Time // of the last progress
}

func (s *session) newRetrier() retrier { return retrier{s: s, since: time.Now()} }

// progress renews the allowance of tries and time.
func (r *retrier) progress() { r.failures, r.since = 0, time.Now() }

// again returns nil when it is time to repeat what failed with err, and
// otherwise the error to give up with.
func (r *retrier) again(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case !transient(err):
		return err
	case r.failures >= r.s.MaxRetries:
		return r.giveUp(err)
	}
	return r.pause(ctx, err)
}

// afterRace is like again, for a write that another got in ahead of. That is
// progress for somebody, so only time limits the tries.
func (r *retrier) afterRace(ctx context.Context, err error) error {
	if r.failures == 0 {
		r.failures++ // the first try rested on a guess
		return ctx.Err()
	}
	return r.pause(ctx, err)
}

func (r *retrier) pause(ctx context.Context, err error) error {
	longest := r.s.RetryPause * time.Duration(min(1<<min(r.failures, 30), maxPauseFactor))
	pause := longest/2 + rand.N(longest/2+1)
	// One stall may use up all the time, and still deserves a second try.
	if r.failures > 0 && time.Since(r.since)+pause > r.s.RetryTimeout {
		return r.giveUp(err)
	}
	r.failures++
	r.s.plugin.counters.retries.Add(1)
	r.s.logger().DebugContext(ctx, "gcs retry", "failures", r.failures, "pause", pause, "error", err)
	return sleep(ctx, pause)
}

func (r *retrier) giveUp(err error) error {
	if r.failures == 0 {
		return err
	}
	return fmt.Errorf("gave up after %d tries in %v: %w", r.failures+1, time.Since(r.since).Round(time.Millisecond), err)
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err()
}
