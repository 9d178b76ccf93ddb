package transaction

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// grace is how long work that should not be left half done outlives its context.
const grace = 30 * time.Second

// withGrace returns a context that ends some time after ctx.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(grace):
			cancel()
		case <-longer.Done():
		}
	})
	return longer, func() {
		stop()
		cancel()
	}
}

// A decider takes one transaction to its outcome. It keeps what a second try
// needs after an error.
type decider struct {
	root *root
	id   record.ID
	head head // settled, unless decide has failed since
	// private says that no other process could commit the transaction.
	private bool
	// sent says that a write to replace this version of HEAD may yet land. Once HEAD
	// is seen to have moved on, that write has landed or never will.
	sent bool
}

// A verdict is the outcome that a decider found or made.
type verdict struct {
	state State
	// objection is why this decider would not commit.
	objection error
}

// decide commits c, or aborts if it is nil or invalid. When it returns no error
// the outcome is durable and published, and the folder may be cleared.
func (d *decider) decide(ctx context.Context, c *candidate) (v verdict, err error) {
	for stalls := 0; d.undecided(); {
		v.state = Aborted
		if c != nil {
			if v.objection, err = c.validate(ctx); err != nil {
				// Whoever decided it first may have cleared the folder under the checks.
				if d.resettle(ctx) == nil && !d.undecided() {
					break
				}
				return v, d.doubt(err)
			}
			if v.objection == nil {
				v.state = Committed
			}
		}
		if v.state == Aborted && d.canAbortSilently() {
			return v, nil
		}
		if err := ctx.Err(); err != nil {
			return v, d.doubt(err)
		}
		lost, err := d.conclude(ctx, c, v.state)
		if lost == nil || err != nil {
			return v, err
		}
		// No rival's success explains this failure.
		if d.sent {
			if stalls++; stalls == attempts {
				return v, d.doubt(lost)
			}
		}
	}
	// Whoever logged the outcome may have died before making it durable.
	v.state = d.head.stateOf(d.id)
	return v, d.root.syncDirs(ctx, record.ControlDir)
}

func (d *decider) undecided() bool { return d.head.stateOf(d.id) == Open }

// canAbortSilently reports whether nothing but this decider could still commit the transaction.
func (d *decider) canAbortSilently() bool { return d.private && !d.sent && d.undecided() }

// conclude tries to log the outcome, which is the commit point, and publishes a
// commit. If the write is refused or in doubt it returns why, with HEAD read anew.
func (d *decider) conclude(ctx context.Context, c *candidate, outcome State) (lost, err error) {
	// An interrupt should not leave a commit half published.
	ctx, cancel := withGrace(ctx)
	defer cancel()
	plan := ""
	if outcome == Committed {
		plan = c.plan.name
	}
	next := d.head.Next(d.id, plan)
	d.sent = true
	info, err := d.root.write(ctx, headName, &next, at(d.head.version))
	if errors.Is(err, filesystem.ErrPrecondition) || errors.Is(err, filesystem.ErrOutcomeUnknown) {
		return err, d.resettle(ctx)
	} else if err != nil {
		return nil, d.doubt(err)
	}
	d.head, d.sent = head{next, info.Version}, false
	if outcome == Committed {
		if err := c.publish(ctx); err != nil {
			return nil, fmt.Errorf("%w, but %w", ErrCommitted, stuck(err))
		}
	}
	return nil, nil
}

// resettle brings the decider's HEAD up to date.
func (d *decider) resettle(ctx context.Context) error {
	h, err := d.root.settle(ctx)
	switch {
	case err != nil && (h.stateOf(d.id) == Committed || d.head.stateOf(d.id) == Committed):
		return fmt.Errorf("%w: %w", ErrCommitted, err)
	case err != nil:
		return d.doubt(err)
	case h.version != d.head.version:
		d.head, d.sent = h, false
	}
	return nil
}

// doubt marks an error after which a write of HEAD may have decided the transaction.
func (d *decider) doubt(err error) error {
	if !d.sent {
		return err
	}
	return fmt.Errorf("%w (ask for the status, or repeat the call): %w", filesystem.ErrOutcomeUnknown, err)
}
