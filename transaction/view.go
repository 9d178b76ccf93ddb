package transaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// ViewOptions adjust [View].
type ViewOptions struct {
	// ReadOnly reads through a commit that was cut short instead of finishing it.
	// A caller that may not write gets this in any case.
	ReadOnly bool
	// Attempts bounds how often the function runs. 0 means 100.
	Attempts int
}

// View runs read so that it sees all or none of each transaction on root, and
// returns its error. read gets a read-only FS, and is run again whenever a
// transaction was decided meanwhile, so only its last run counts. If the root is
// too busy for that to end, the error is [filesystem.ErrChanged].
//
// Inside a transaction read runs once, on fsys itself: Commit checks what it read.
func View(ctx context.Context, fsys *filesystem.FS, root string, opts *ViewOptions, read func(*filesystem.FS) error) error {
	if tx, inside := From(fsys); inside && tx.Covers(root) {
		return read(fsys)
	}
	r, err := openRoot(fsys, root)
	if err != nil {
		return opError("view", root, err)
	}
	o := *cmp.Or(opts, &ViewOptions{})
	limit := cmp.Or(max(o.Attempts, 0), 100)
	h, err := r.readHead(ctx)
	for range limit {
		var p *pending
		if err == nil {
			p, err = r.viewAt(ctx, h, o.ReadOnly)
		}
		if err != nil {
			return opError("view", root, err)
		}
		readErr, before := read(p.fsys), h.version
		// A staged file that was being read may have been moved into place.
		moved := len(p.ledger.entries) > 0 && errors.Is(readErr, filesystem.ErrChanged)
		if h, err = r.readHead(ctx); err == nil && h.version == before && !moved {
			return readErr
		}
	}
	return opError("view", root, cmp.Or(err, fmt.Errorf("%w: transactions overtook all %d attempts", filesystem.ErrChanged, limit)))
}

// viewAt shows the root as h leaves it.
func (r *root) viewAt(ctx context.Context, h head, readOnly bool) (*pending, error) {
	plan, err := r.readPlan(ctx, h)
	if err != nil {
		return nil, err
	}
	if plan != nil && !readOnly {
		if err := r.finish(ctx, plan); err == nil {
			plan = nil
		} else if !errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
	}
	return r.newPending(ctx, plan)
}

// ReadThrough runs read so that a commit that was cut short on one of the roots
// looks finished, and returns its error. It never writes, and costs no round trip
// beyond the two that it makes for each root while read is already running on fsys.
//
// Only if a commit turns out to be unfinished is read run a second time, on a
// read-only FS that shows it whole and stays usable afterwards. Only the last
// run counts, so the second should first close what the first has opened.
//
// It promises less than [View]: a commit that is running may still land between
// two reads, and a read that is not Fresh may be answered from before the last
// commit. The caller must detect that by other means, such as checksums. A root
// that is no directory, that has had no transaction or whose control objects may
// not be read is passed over. So is a damaged HEAD on a root that has no plan.
func ReadThrough(ctx context.Context, fsys *filesystem.FS, roots []string, read func(*filesystem.FS) error) error {
	plans := make([]*storedPlan, len(roots))
	tx, inside := From(fsys)
	var g errgroup.Group
	for i, uri := range roots {
		if inside && tx.Covers(uri) {
			continue // settled at Begin, and Commit checks what is read there
		}
		if r, err := newRoot(fsys, uri); err == nil && r.transactional() {
			g.Go(func() (err error) {
				if _, plans[i], err = r.readPending(ctx); errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrInvalid) {
					return nil
				}
				if errors.Is(err, filesystem.ErrCorrupt) && r.hasNoPlan(ctx) {
					return nil
				}
				return opError("read", uri, err)
			})
		}
	}
	readErr := read(fsys)
	if err := g.Wait(); err != nil {
		return err
	}
	through := fsys
	for i, plan := range plans {
		if plan == nil {
			continue
		}
		r, err := newRoot(through, roots[i])
		if err != nil {
			return opError("read", roots[i], err)
		}
		p, err := r.newPending(ctx, plan)
		if err != nil {
			return opError("read", roots[i], err)
		}
		through = p.fsys
	}
	if through == fsys {
		return readErr
	}
	return read(through)
}

// hasNoPlan reports whether it is certain, without HEAD, that no commit is partly
// published: a plan is removed only after its last file has been.
func (r *root) hasNoPlan(ctx context.Context) bool {
	for info, err := range r.fsys.List(ctx, r.at(record.ControlDir), &filesystem.ListOptions{Recursive: true, Hidden: true}) {
		if err != nil || strings.Contains(info.Name, "/"+record.PlanPrefix) {
			return false
		}
	}
	return true
}

// pending is the layer of a commit that may be partly published. It shows each
// path as publishing will leave it.
type pending struct {
	root   *root
	id     record.ID
	ledger *ledger // never changes
	fsys   *filesystem.FS
}

// newPending accepts nil for no plan.
func (r *root) newPending(ctx context.Context, plan *storedPlan) (p *pending, err error) {
	p = &pending{root: r, ledger: newLedger(nil)}
	if plan != nil {
		if err := r.checkLinks(ctx, plan.Plan); err != nil {
			return nil, err
		}
		p.id, p.ledger = plan.ID, newLedger(plan.Entries)
	}
	p.fsys, err = wrap(r, p, func(o *overlay) filesystem.Plugin { return o })
	return p, err
}

func (p *pending) read(look func(*ledger)) { look(p.ledger) }

func (p *pending) redirect(ctx context.Context, name string) (record.Entry, bool, error) {
	e, known := p.ledger.entries[name]
	if !known || e.Op == record.Read {
		return e, false, nil
	}
	info, err := p.root.stat(ctx, name)
	return e, p.overrides(e, versionOf(info)), err
}

// overrides is false once the path is published, or a plain writer has changed it.
func (*pending) overrides(e record.Entry, version string) bool { return version == e.Noted }

func (p *pending) stagedAt(e record.Entry) string { return inFolder(p.id, e.Staged.Name) }

func (*pending) lost() error { return nil }

func (*pending) observe(context.Context, string, string) error { return nil }
