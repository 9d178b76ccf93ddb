package transaction

import (
	"context"
	"errors"
	"fmt"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// maxStalls bounds the failed writes of HEAD that no rival's success explains.
const maxStalls = 3

// A decider takes one transaction to its outcome. It keeps what a second try
// needs after an error.
type decider struct {
	root *root
	id   record.ID
	head head // settled
	// private says that no other process could commit the transaction.
	private bool
	// sent says that a write has been sent to replace this version of HEAD, and may
	// yet land. Once HEAD is seen to have moved on, that write has landed or never will.
	sent bool
}

// A proposal is a plan that a decider should commit if it can.
type proposal interface {
	// validate stores the plan and returns its name, or else why it cannot commit.
	validate(ctx context.Context) (plan string, objection, err error)
	// publish is called once HEAD names the plan.
	publish(ctx context.Context) error
}

// A verdict is what a decider found or made.
type verdict struct {
	state State
	// objection is why this decider aborted the transaction.
	objection error
}

// decide commits p, or aborts if it is nil or invalid. When it returns no error
// the outcome is durable and published, and the folder may be cleared.
func (d *decider) decide(ctx context.Context, p proposal) (v verdict, err error) {
	for stalls := 0; ; {
		if v.state = d.head.stateOf(d.id); v.state != Open {
			// Whoever logged it may have died before making that durable.
			return v, d.root.syncDirs(ctx, record.ControlDir)
		}
		plan := ""
		if p != nil {
			if plan, v.objection, err = p.validate(ctx); err != nil {
				return v, d.doubt(err)
			}
		}
		if plan == "" && d.private && !d.sent {
			v.state = Aborted
			return v, nil
		}
		writeErr := d.replaceHead(ctx, plan)
		if writeErr == nil {
			return d.won(ctx, p, v)
		}
		if !errors.Is(writeErr, filesystem.ErrPrecondition) && !errors.Is(writeErr, filesystem.ErrOutcomeUnknown) {
			return v, d.doubt(writeErr)
		}
		if err := d.resettle(ctx); err != nil {
			return v, err
		}
		if d.sent {
			if stalls++; stalls == maxStalls {
				return v, d.doubt(writeErr)
			}
		}
	}
}

// replaceHead is the commit point.
func (d *decider) replaceHead(ctx context.Context, plan string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	d.sent = true
	_, err := d.root.write(ctx, headName, new(d.head.Next(d.id, plan)), at(d.head.version))
	return err
}

func (d *decider) won(ctx context.Context, p proposal, v verdict) (verdict, error) {
	if p == nil || v.objection != nil {
		v.state = Aborted
		return v, nil
	}
	v.state = Committed
	if err := p.publish(ctx); err != nil {
		return v, fmt.Errorf("%w, but %w", ErrCommitted, stuck(err))
	}
	return v, nil
}

// resettle brings the decider's HEAD up to date.
func (d *decider) resettle(ctx context.Context) error {
	h, err := d.root.settle(ctx)
	switch {
	case err != nil && h.version != "" && h.stateOf(d.id) == Committed:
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
