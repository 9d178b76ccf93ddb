package gcs

import (
	"context"
	"errors"
	"io/fs"

	"cloud.google.com/go/storage"
)

// composeSupport is how far a bucket, with our permissions, suits parallel parts.
type composeSupport int

const (
	composeUnknown composeSupport = iota
	composeRefused                // parts could not be composed, or not removed
	composeKeeps                  // compose leaves its sources, as emulators do
	composeDeletes
)

var errNoCompose = errors.New("parts cannot be composed or removed here")

// A probe finds out whether an upload can use parts. Parts set out while it
// runs, but each keeps its last byte back until the verdict, so the probe takes
// no time from a bucket that passes and strands no part in one that fails.
type probe struct {
	decided chan struct{} // nil until the probe starts; support may be read once it is closed
	support composeSupport
}

// startProbe needs u.mu, unless nothing has been written yet.
func (u *upload) startProbe() {
	u.decided = make(chan struct{})
	if u.s.NoCompose || !u.tree.scratch.fits() {
		u.support = composeRefused
	} else {
		u.support, _ = u.s.compose.Lookup(u.key.bucket)
	}
	if u.support != composeUnknown {
		close(u.decided)
		return
	}
	u.tasks.Go(func() {
		var made []objectKey
		var err error
		u.support, err = u.s.compose.Get(u.ctx, u.key.bucket, func(ctx context.Context) (composeSupport, error) {
			support, err := u.tryParts(ctx, &made)
			if errors.Is(err, fs.ErrPermission) || unoffered(err) {
				u.s.logger().DebugContext(ctx, "gcs uploads will not use parts", "bucket", u.key.bucket, "reason", err)
				return composeRefused, nil
			}
			return support, err
		})
		if err != nil {
			u.fail(&taskError{err}) // before anyone takes the verdict for a refusal
		}
		close(u.decided)
		_ = u.tree.scratch.remove(u.ctx, made) // the clean-up tries again, and reports
	})
}

// tryParts does to an empty part all that an upload does to its own.
func (u *upload) tryParts(ctx context.Context, made *[]objectKey) (composeSupport, error) {
	sc := u.tree.scratch
	// Without the right to delete, even this is refused, and nothing has been made.
	if err := sc.removeOne(ctx, sc.next(), true); err != nil {
		return composeUnknown, err
	}
	part := &node{key: sc.next()}
	put := u.s.newPut(part.key, storage.ObjectAttrs{}, &buffer{}, nil)
	put.urgent = true
	o, err := sc.create(ctx, put)
	if err != nil {
		return composeUnknown, err
	}
	part.gen = o.gen
	compose := u.tree.newCompose(sc.next(), storage.ObjectAttrs{}, nil, []*node{part})
	compose.urgent = true
	if _, err := sc.create(ctx, compose); err != nil {
		return composeUnknown, err
	}
	*made = append(*made, compose.key)
	kept, err := orAbsent(u.s.statWith(ctx, &request[*object]{kind: kindStat, key: part.key, urgent: true}))
	switch {
	case err != nil:
		return composeUnknown, err
	case kept != nil: // a retention policy shows here, if not before
		return composeKeeps, sc.removeOne(ctx, part.key, true)
	}
	sc.forget([]objectKey{part.key})
	return composeDeletes, nil
}

// verdict waits for the probe, and returns errNoCompose if parts cannot be used.
func (p *probe) verdict(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-p.decided:
		return p.verdictSoFar()
	}
}

// verdictSoFar is like verdict, but is nil while the probe runs.
func (p *probe) verdictSoFar() error {
	select {
	case <-p.decided:
		if p.support != composeKeeps && p.support != composeDeletes {
			return errNoCompose
		}
	default:
	}
	return nil
}
