package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/checkpoint/internal/history"
	"github.com/tffs/tffs/checkpoint/internal/naming"
	"github.com/tffs/tffs/checkpoint/internal/statefile"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction"
)

// folderAttempts is how often a Manager starts again when the folder changes under it.
const folderAttempts = 8

// change runs edit as one transaction on the folder, and again after a conflict.
func (m *Manager) change(ctx context.Context, edit func(*publisher) error) error {
	once := func() error {
		p, err := newPublisher(ctx, m.fsys, m.dir, m.opts.NoTransaction)
		if err != nil {
			return err
		}
		defer release(p)
		if err := edit(p); err != nil {
			return err
		}
		return p.commit()
	}
	for attempt := 1; ; attempt++ {
		err := once()
		overtaken := errors.Is(err, transaction.ErrConflict) || errors.Is(err, filesystem.ErrChanged)
		if !overtaken || attempt == folderAttempts || inTransaction(m.fsys) {
			return err
		}
	}
}

// publish is one save. The caller has the turn.
func (m *Manager) publish(ctx context.Context, step int64, write saveFunc) error {
	if step <= m.lastSwept {
		// The run has gone back to a step whose old files may still be on their way out.
		if err := m.awaitSweeps(ctx); err != nil {
			return err
		}
	}
	var later []filesystem.Info
	err := m.change(ctx, func(p *publisher) (err error) {
		if err := write(p.ctx, p.fsys, m.Prefix(step)); err != nil {
			return err
		}
		later, err = m.record(p, step)
		return err
	})
	if err != nil || inTransaction(m.fsys) {
		return err
	}
	m.sweep(ctx, later)
	return nil
}

// record makes the checkpoint of a step the latest and unpublishes those that are
// retired. It returns their data files, which the state file notes until they are
// gone: a crash then leaves nothing that cannot be shown to be garbage.
func (m *Manager) record(p *publisher, step int64) (later []filesystem.Info, err error) {
	// A damaged state file is replaced, since refusing would lose the new weights.
	view, err := m.look(p.ctx, p.fsys)
	if err = cmp.Or(err, view.unlisted); err != nil {
		return nil, err
	}
	name := filesystem.Base(m.Prefix(step))
	if !view.Folder[name].Complete() {
		return nil, invalidf("no complete checkpoint was saved at the prefix")
	}
	view.Record(name, time.Now())
	policy := history.Policy{Keep: m.opts.Keep, Every: m.opts.KeepEvery, Like: name}
	old, _, err := view.Retire(policy, func(history.Item) (bool, error) { return true, nil })
	if err != nil {
		return nil, err
	}
	proven, err := provenFiles(p.ctx, p.fsys, view.Folder, old)
	if err != nil {
		return nil, err
	}
	var now []filesystem.Info
	for _, file := range append(slices.Concat(proven...), view.Leftovers(view.state.ModTime)...) {
		if naming.Parse(file.Name).Kind == naming.Data && !inTransaction(m.fsys) {
			later = append(later, file)
		} else {
			now = append(now, file)
		}
	}
	if err := m.writeState(p, view.State(later)); err != nil {
		return nil, err
	}
	return later, p.remove(now)
}

func (m *Manager) writeState(p *publisher, state *statefile.State) error {
	text, err := state.Marshal()
	if err != nil {
		return invalidf("%w", err)
	}
	p.start(func() error {
		_, err := p.fsys.WriteFile(p.ctx, m.stateURI(), text, &filesystem.CreateOptions{Rank: rankState})
		return err
	})
	return nil
}

// sweep removes retired data in the background. After the first save it also
// clears away what saves that were killed a day or more ago had staged.
func (m *Manager) sweep(ctx context.Context, files []filesystem.Info) {
	recovering := !m.hasSaved && !m.opts.NoTransaction
	m.hasSaved = true
	if len(files) == 0 && !recovering || !m.sweeps.TryAcquire(1) {
		return
	}
	for _, file := range files {
		m.lastSwept = max(m.lastSwept, history.Step(file.Name))
	}
	m.inBackground(ctx, m.sweeps, func(ctx context.Context) {
		err := m.removeRetired(ctx, files)
		if recovering && err == nil {
			_, err = transaction.Recover(ctx, m.fsys, m.dir, nil)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		if err != nil && m.sweepFailed == nil {
			m.sweepFailed = fmt.Errorf("the save succeeded, but old files remain: %w", err)
		}
	})
}

// removeRetired removes each file unless it has been written anew.
func (m *Manager) removeRetired(ctx context.Context, files []filesystem.Info) error {
	caps, err := m.fsys.Capabilities(m.dir)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(caps.Concurrency)
	for _, file := range files {
		var cond filesystem.Condition
		if caps.Conditions && file.Version != "" && !file.IsLink {
			cond = filesystem.IfVersion(file.Version)
		}
		group.Go(func() error {
			if err := removeIfPresent(ctx, m.fsys, file.URI, cond); !errors.Is(err, filesystem.ErrPrecondition) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}
