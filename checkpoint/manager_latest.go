package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/tffs/tffs/checkpoint/internal/history"
	"github.com/tffs/tffs/checkpoint/internal/statefile"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction"
)

// Latest returns the newest checkpoint whose index can be read and whose data is
// all there. The newest is what the state file says; without one it is that of
// the highest step or, if the names do not form one series, the last written.
//
// It fails with [fs.ErrNotExist] if nothing has been saved, and with
// [filesystem.ErrCorrupt] if all that was is broken: a run must not take that
// for a fresh start.
func (m *Manager) Latest(ctx context.Context) (Saved, error) {
	saved, _, err := m.latest(ctx)
	return saved, err
}

func (m *Manager) latest(ctx context.Context) (saved Saved, state filesystem.Info, err error) {
	for range folderAttempts {
		err = m.readThrough(ctx, func(fsys *filesystem.FS) error {
			view, err := m.look(ctx, fsys)
			if saved, state = (Saved{}), view.state; err == nil {
				saved, err = m.newestUsable(ctx, fsys, view)
			}
			return err
		})
		if len(saved.Skipped) > 0 && unlessBroken(err) == nil {
			// What looks broken may have been pruned since the state file was read.
			err = cmp.Or(m.checkStateStill(ctx, state), err)
		}
		if !errors.Is(err, filesystem.ErrChanged) {
			break
		}
	}
	if err != nil {
		return Saved{}, state, nameError("find latest", m.dir, err)
	}
	return saved, state, nil
}

// readThrough runs read so that a save that was killed after its commit looks
// finished, as it does to Open.
func (m *Manager) readThrough(ctx context.Context, read func(*filesystem.FS) error) error {
	return transaction.ReadThrough(ctx, m.fsys, []string{m.dir}, read)
}

// checkStateStill returns ErrChanged if the state file is not the one seen, or is
// about to be replaced. It looks for a commit first: one that ends after that has
// replaced the file by the time it is looked at.
func (m *Manager) checkStateStill(ctx context.Context, seen filesystem.Info) error {
	var view *filesystem.FS
	err := m.readThrough(ctx, func(fsys *filesystem.FS) error {
		view = fsys
		return nil
	})
	if err != nil {
		return err
	}
	changed, err := m.stateChanged(ctx, view, seen)
	if err == nil && changed {
		return filesystem.ErrChanged
	}
	return err
}

func (m *Manager) newestUsable(ctx context.Context, fsys *filesystem.FS, view folderView) (Saved, error) {
	var skipped []Skipped
	if view.damaged != nil {
		skipped = append(skipped, Skipped{m.stateURI(), view.damaged})
	}
	everSaved, unlisted := view.damaged != nil, view.Unlisted(view.Folder.Likely())
	for _, it := range slices.Backward(slices.Concat(unlisted, view.Items)) {
		saved := m.describe(it)
		err := errUnfinished
		if !it.Unlisted || it.Group.Complete() {
			everSaved = true
			saved.URI, err = m.locateSaved(ctx, fsys, it)
		}
		if err == nil && !it.Unlisted {
			skipped = append(m.unfinishedAfter(it, unlisted), skipped...)
		}
		if saved.Skipped = skipped; unlessBroken(err) == nil && err != nil {
			skipped = append(skipped, Skipped{saved.URI, withoutPath(err)})
			continue
		}
		return saved, err
	}
	err := cmp.Or(view.unlisted, view.absent, errorOfKind(fs.ErrNotExist, "no checkpoint has been saved there"))
	if everSaved {
		err = corruptf("no checkpoint there can be used: %s: %s", filesystem.Base(skipped[0].URI), withoutPath(skipped[0].Err).Error())
	}
	return Saved{Skipped: skipped}, err
}

var errUnfinished = errorOfKind(fs.ErrNotExist, "its save has not finished: files are missing")

// unfinishedAfter returns the later steps of a series that have only some of their files.
func (m *Manager) unfinishedAfter(latest history.Item, unlisted []history.Item) (skipped []Skipped) {
	series, step := history.Split(latest.Path)
	for _, it := range slices.Backward(unlisted) {
		if s, n := history.Split(it.Path); s == series && n > step && !it.Group.Complete() {
			skipped = append(skipped, Skipped{m.describe(it).URI, errUnfinished})
		}
	}
	return skipped
}

// locateSaved returns where a recorded checkpoint is, and whether it is complete.
func (m *Manager) locateSaved(ctx context.Context, fsys *filesystem.FS, it history.Item) (uri string, err error) {
	if it.Group.Complete() {
		uri = m.describe(it).URI
		return uri, checkSaved(ctx, fsys, uri)
	}
	for _, place := range statefile.Places(it.Path) {
		at := place.Path
		if !place.Absolute {
			at = relativeTo(m.stateURI(), at)
		} else if it.Group != nil || schemeOf(at) != schemeOf(m.dir) {
			break // as in Open, what is beside the state file wins, and the scheme stays
		}
		failure := checkSaved(ctx, fsys, at)
		if !missed(failure) {
			return at, failure
		}
		if err == nil {
			uri, err = at, failure
		}
	}
	return uri, err
}

// checkSaved returns why the checkpoint at uri is not complete, or nil.
func checkSaved(ctx context.Context, fsys *filesystem.FS, uri string) error {
	r, err := Open(ctx, fsys, uri, nil)
	if err != nil {
		return err
	}
	defer r.Close()
	return r.CheckComplete()
}

// unlessBroken returns err unless it is the checkpoint's own fault. A denied or
// failed request says nothing about the checkpoint, and must not get it skipped.
func unlessBroken(err error) error {
	for _, fault := range []error{fs.ErrNotExist, filesystem.ErrCorrupt, errors.ErrUnsupported, ErrAmbiguous} {
		if errors.Is(err, fault) {
			return nil
		}
	}
	return err
}

// Wait returns the latest checkpoint as soon as there is one newer than after,
// which is an earlier result, or nil or zero to take any. Any other with no Time
// stands for its Step or, if that is not positive, for the step or else the name that
// its URI ends in. Checkpoints that come and go between two looks are missed. While
// a state file stays as it is, each look is one request.
//
// The result can be pruned before it is read. Opening it then fails with
// [fs.ErrNotExist], or reading it with [filesystem.ErrChanged]: wait again.
func (m *Manager) Wait(ctx context.Context, after *Saved) (Saved, error) {
	ticker := time.NewTicker(m.opts.PollInterval)
	defer ticker.Stop()
	for {
		saved, state, err := m.latest(ctx)
		if err == nil && saved.supersedes(after) {
			return saved, nil
		}
		if err != nil && !looksChanged(err) && !errors.Is(err, filesystem.ErrChanged) {
			return Saved{}, err
		}
		// Otherwise files can arrive without the state file changing.
		settled := err == nil && len(saved.Skipped) == 0 && state.Version != ""
		for changed := false; !changed; {
			select {
			case <-ctx.Done():
				return Saved{}, nameError("wait", m.dir, ctx.Err())
			case <-ticker.C:
			}
			if !settled {
				break
			}
			if changed, err = m.stateChanged(ctx, m.fsys, state); err != nil {
				return Saved{}, err
			}
		}
	}
}

// supersedes reports whether s is news to someone who has seen after. An older
// checkpoint that stands in for a broken one is not.
func (s Saved) supersedes(after *Saved) bool {
	if after == nil || after.URI == "" && after.Step == 0 && after.Time.IsZero() {
		return true
	}
	if after.Time.IsZero() {
		name, step := filesystem.Base(after.URI), after.Step
		if step <= 0 {
			step = history.Step(name)
		}
		if step == history.NoStep {
			return filesystem.Base(s.URI) != name
		}
		return s.Step > step
	}
	if len(s.Skipped) > 0 && s.Time.Before(after.Time) {
		return false
	}
	return s.URI != after.URI || !s.Time.Equal(after.Time)
}

// Restore is [Reader.Restore] from [Manager.Latest], and starts again if a trainer
// prunes or replaces that checkpoint meanwhile. Only a folder in which nothing has
// been saved gives [fs.ErrNotExist].
func (m *Manager) Restore(ctx context.Context, tree Tree, opts *RestoreOptions) (saved Saved, report *RestoreReport, err error) {
	for range folderAttempts {
		if saved, err = m.Latest(ctx); err != nil {
			break
		}
		var r *Reader
		if r, err = Open(ctx, m.fsys, saved.URI, nil); err == nil {
			report, err = r.Restore(ctx, tree, opts)
			r.Close()
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = nameError("restore", saved.URI, filesystem.ErrChanged)
		}
		if !errors.Is(err, filesystem.ErrChanged) {
			break
		}
	}
	return saved, report, err
}
