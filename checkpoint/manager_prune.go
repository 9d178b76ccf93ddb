package checkpoint

import (
	"cmp"
	"context"
	"slices"

	"github.com/tffs/tffs/checkpoint/internal/history"
	"github.com/tffs/tffs/filesystem"
)

// PruneOptions adjust [Manager.Prune].
type PruneOptions struct {
	// DryRun reports what would be removed, and changes nothing.
	DryRun bool
	// Unlisted also prunes the numbered checkpoints that the state file does not
	// list, if they are of the same series as the latest and older. Those that
	// KeepEvery or TensorFlow once kept for good are among them.
	Unlisted bool
}

// A PruneReport says what [Manager.Prune] did. Checkpoints are oldest first.
type PruneReport struct {
	Removed []Saved
	Kept    []Saved
	// Unlisted were not considered, because the state file does not list them.
	Unlisted []Saved
	// Files are the URIs of the files removed, and Bytes their total size.
	Files []string
	Bytes int64
}

// Prune removes all but the newest [ManagerOptions.Keep] complete checkpoints of
// each series in the folder, such as ckpt-N and best-N, whoever saved them, in one
// transaction. It removes only files that are directly in the folder and whose
// content shows them to be a checkpoint's.
func (m *Manager) Prune(ctx context.Context, opts *PruneOptions) (*PruneReport, error) {
	o := orDefault(opts)
	var plan *prunePlan
	var err error
	switch {
	case m.opts.Keep == 0:
		err = invalidf("say how many checkpoints to keep: at least 1")
	case o.DryRun:
		err = m.readThrough(ctx, func(fsys *filesystem.FS) (err error) {
			plan, err = m.planPrune(ctx, fsys, o)
			return err
		})
	default:
		err = m.change(ctx, func(p *publisher) (err error) {
			if plan, err = m.planPrune(p.ctx, p.fsys, o); err != nil {
				return err
			}
			return m.applyPrune(p, plan)
		})
	}
	if err != nil {
		return nil, nameError("prune", m.dir, err)
	}
	return &plan.report, nil
}

type prunePlan struct {
	history *history.History
	files   []filesystem.Info
	changed bool // whether the state file is
	report  PruneReport
}

func (m *Manager) planPrune(ctx context.Context, fsys *filesystem.FS, opts PruneOptions) (*prunePlan, error) {
	view, err := m.look(ctx, fsys)
	if err = cmp.Or(err, view.damaged, view.unlisted, view.absent); err != nil {
		return nil, err
	}
	if opts.Unlisted {
		if err := view.includeUnlisted(); err != nil {
			return nil, err
		}
	}
	plan := &prunePlan{history: view.History, files: view.Leftovers(view.state.ModTime)}
	plan.report.Unlisted = m.describeAll(view.Unlisted(view.Folder.Likely()))

	policy := history.Policy{Keep: m.opts.Keep, Every: m.opts.KeepEvery, Untimed: true}
	old, preserved, err := view.Retire(policy, func(it history.Item) (bool, error) {
		err := checkSaved(ctx, fsys, filesystem.Join(m.dir, it.Path))
		return err == nil, unlessBroken(err)
	})
	if err != nil {
		return nil, err
	}
	proven, err := provenFiles(ctx, fsys, view.Folder, old)
	if err != nil {
		return nil, err
	}
	listed := func(it history.Item) bool { return !it.Unlisted }
	plan.changed = len(plan.files) > 0 || slices.ContainsFunc(old, listed) || slices.ContainsFunc(preserved, listed)
	for i, it := range old {
		if len(proven[i]) > 0 {
			plan.report.Removed, plan.files = append(plan.report.Removed, m.describe(it)), append(plan.files, proven[i]...)
		} else {
			preserved = append(preserved, it)
		}
	}
	plan.report.Kept = m.describeAll(append(preserved, view.Items...))
	for _, file := range plan.files {
		plan.report.Files, plan.report.Bytes = append(plan.report.Files, file.URI), plan.report.Bytes+file.Size
	}
	return plan, nil
}

// includeUnlisted adds the rest of the latest checkpoint's series to the history.
func (v *folderView) includeUnlisted() error {
	var all []string
	for _, g := range v.Folder.Likely() {
		if history.Step(g.Stem) != history.NoStep {
			all = append(all, history.SeriesOf(g.Stem))
		}
	}
	slices.Sort(all)
	if all = slices.Compact(all); len(v.Items) > 0 {
		all = []string{history.SeriesOf(v.Items[len(v.Items)-1].Path)}
	}
	if len(all) > 1 {
		return errorOfKind(ErrAmbiguous, "the folder has no state file and several series of checkpoints: %s", someOf(all))
	}
	if len(all) == 1 {
		v.Insert(v.Unlisted(v.Folder.Series(all[0])))
	}
	return nil
}

func (m *Manager) applyPrune(p *publisher, plan *prunePlan) error {
	if !plan.changed && len(plan.files) == 0 {
		p.discard()
		return nil
	}
	if state := plan.history.State(nil); plan.changed && state != nil {
		if err := m.writeState(p, state); err != nil {
			return err
		}
	}
	return p.remove(plan.files)
}
