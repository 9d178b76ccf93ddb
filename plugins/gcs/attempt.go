package gcs

import (
	"context"
	"fmt"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

// settleGrace is how long a cancelled call waits to hear whether a part that it
// had sent was stored, so that it can remove it.
const settleGrace = 5 * time.Second

// An attempt is one call into the storage library, with that library's own
// retries off. It is cancelled when it stalls.
type attempt struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	detach  func() bool // stops the caller's context from cancelling it
	started time.Time

	patience time.Duration
	watchdog *time.Timer
	idle     atomic.Bool

	phase     atomic.Int32
	sent      atomic.Bool // a request has set out
	streaming atomic.Bool // a download's headers are in
}

// An attempt is sealed once the service may have all that it needs to act.
const (
	phaseOpen int32 = iota
	phaseSealed
	phaseWithdrawn
)

// newAttempt starts the clock. With settle, the end of ctx leaves a sealed
// attempt a little time to finish.
func (s *session) newAttempt(ctx context.Context, patience time.Duration, settle bool) *attempt {
	a := &attempt{started: time.Now(), patience: patience}
	a.ctx, a.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	a.watchdog = time.AfterFunc(patience, func() {
		if !a.idle.Load() {
			a.abandon(fmt.Errorf("%w for %v", errStalled, patience))
		}
	})
	a.detach = context.AfterFunc(ctx, func() {
		if !a.withdraw() && settle {
			_ = sleep(a.ctx, settleGrace) // cut short when the attempt ends
		}
		a.cancel(ctx.Err())
	})
	s.plugin.counters.requests.Add(1)
	a.ctx = httptrace.WithClientTrace(a.ctx, &httptrace.ClientTrace{
		GetConn: func(string) {
			switch {
			case a.streaming.Load():
				// The library reopens a broken download at once and without end.
				a.cancel(errCut)
			case a.sent.Swap(true): // an empty page, a rewrite token, a chunk
				s.plugin.counters.requests.Add(1)
				a.progress()
			}
		},
		GotFirstResponseByte: a.progress,
	})
	return a
}

// progress restarts the stall timeout.
func (a *attempt) progress() {
	if a.ctx.Err() == nil {
		a.watchdog.Reset(a.patience)
	}
}

// setIdle stops the stall timeout while the wait is of our own making, or restarts it.
func (a *attempt) setIdle(idle bool) {
	a.progress()
	a.idle.Store(idle)
}

// seal is called before the last byte of a request is sent, and reports whether
// it may be.
func (a *attempt) seal() bool {
	return a.phase.CompareAndSwap(phaseOpen, phaseSealed) || a.sealed()
}

func (a *attempt) sealed() bool { return a.phase.Load() == phaseSealed }

// withdraw keeps the attempt from being sealed, and reports whether it came in time.
func (a *attempt) withdraw() bool {
	return a.phase.CompareAndSwap(phaseOpen, phaseWithdrawn) || !a.sealed()
}

func (a *attempt) abandon(cause error) {
	a.withdraw()
	a.cancel(cause)
}

// failure says why a library call returned err.
func (a *attempt) failure(err error) error {
	if err = explain(err); err != nil && status(err) == 0 && a.ctx.Err() != nil {
		return context.Cause(a.ctx)
	}
	return err
}

// end releases the attempt's timer and context.
func (a *attempt) end() {
	a.detach()
	a.cancel(context.Canceled)
	a.watchdog.Stop()
}
