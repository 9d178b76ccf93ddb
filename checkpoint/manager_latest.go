package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/tffs/tffs/checkpoint/internal/history"
	"github.com/tffs/tffs/checkpoint/internal/statefile"
	"github.com/tffs/tffs/filesystem"
)

// Saved describes one checkpoint of a folder.
type Saved struct {
	// URI is what [Open] takes.
	URI string
	// Step is the number at the end of its name, or -1.
	Step int64
	// Time is when it was saved, by the state file or else by its files.
	Time time.Time
	// Skipped, from [Manager.Latest], is what was newer and broken, newest first.
	Skipped []Skipped
}

// Skipped is a checkpoint, or a state file, that could not be used.
type Skipped struct {
	URI string
	Err error
}

func (m *Manager) stateURI() string { return filesystem.Join(m.dir, statefile.Name) }

// A folderView is a folder as its state file and one listing show it.
type folderView struct {
	*history.History
	state    filesystem.Info // zero if there is no state file
	damaged  error           // why the state file was passed over
	unlisted error           // the listing was denied
	absent   error           // the folder does not exist
}

func (m *Manager) look(ctx context.Context, fsys *filesystem.FS) (view folderView, err error) {
	var state *statefile.State
	var stateErr error
	var reading sync.WaitGroup
	reading.Go(func() { state, view.state, stateErr = readState(ctx, fsys, m.stateURI()) })
	var listing []filesystem.Info
	for info, listErr := range fsys.List(ctx, m.dir, nil) {
		if err = listErr; err == nil {
			listing = append(listing, info)
		}
	}
	reading.Wait()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		view.absent, err = err, nil
	case errors.Is(err, fs.ErrPermission):
		view.unlisted, err = err, nil
	}
	switch {
	case errors.Is(stateErr, filesystem.ErrCorrupt):
		view.damaged, stateErr = stateErr, nil
	case errors.Is(stateErr, fs.ErrNotExist), errors.Is(stateErr, filesystem.ErrIsDir):
		stateErr = nil
	}
	view.History = history.New(history.NewFolder(listing), state)
	return view, cmp.Or(err, stateErr)
}

func readState(ctx context.Context, fsys *filesystem.FS, uri string) (*statefile.State, filesystem.Info, error) {
	text, info, err := readLimited(ctx, fsys, uri, statefile.MaxSize, statefile.ErrTooLarge)
	if err != nil {
		return nil, info, err
	}
	state, err := statefile.Parse(text)
	if err != nil {
		return nil, info, nameError("read", uri, undecodable(err))
	}
	return state, info, nil
}

// stateChanged reports whether the state file is no longer the one seen.
func (m *Manager) stateChanged(ctx context.Context, seen filesystem.Info) (bool, error) {
	now, err := m.fsys.Stat(ctx, m.stateURI(), &filesystem.StatOptions{Fresh: true, FileOnly: true})
	if errors.Is(err, fs.ErrNotExist) || err == nil && now.IsDir {
		now, err = filesystem.Info{}, nil
	}
	return now.Version != seen.Version || now.Size != seen.Size || !now.ModTime.Equal(seen.ModTime), err
}

func (m *Manager) describe(it history.Item) Saved {
	return Saved{URI: filesystem.Join(m.dir, it.Path), Step: history.Step(it.Path), Time: it.When()}
}

// describeAll describes the items that have all their files in the folder.
func (m *Manager) describeAll(items []history.Item) (all []Saved) {
	for _, it := range items {
		if it.Group.Complete() {
			all = append(all, m.describe(it))
		}
	}
	return all
}

// List returns the checkpoints that the state file lists, or without one all in
// the folder, oldest first. It leaves out those with files missing, and opens none.
func (m *Manager) List(ctx context.Context) ([]Saved, error) {
	view, err := m.look(ctx, m.fsys)
	if err = cmp.Or(err, view.damaged, view.unlisted); err != nil {
		return nil, nameError("list", m.dir, err)
	}
	if len(view.Items) == 0 {
		return m.describeAll(view.Unlisted(view.Folder.Likely())), nil
	}
	return m.describeAll(view.Items), nil
}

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
		var view folderView
		if view, err = m.look(ctx, m.fsys); err == nil {
			saved, err = m.newestUsable(ctx, view)
		}
		if len(saved.Skipped) > 0 && unlessBroken(err) == nil {
			// What looks broken may have been pruned, or not yet published, when it was seen.
			changed, statErr := m.stateChanged(ctx, view.state)
			if err = cmp.Or(statErr, err); changed && statErr == nil {
				err = filesystem.ErrChanged
			}
		}
		if state = view.state; !errors.Is(err, filesystem.ErrChanged) {
			break
		}
	}
	if err != nil {
		return Saved{}, state, nameError("find latest", m.dir, err)
	}
	return saved, state, nil
}

func (m *Manager) newestUsable(ctx context.Context, view folderView) (Saved, error) {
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
			saved.URI, err = m.locateSaved(ctx, it)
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
	err := cmp.Or(view.unlisted, errorOfKind(fs.ErrNotExist, "no checkpoint has been saved there"))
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
func (m *Manager) locateSaved(ctx context.Context, it history.Item) (uri string, err error) {
	if it.Group.Complete() {
		uri = m.describe(it).URI
		return uri, checkSaved(ctx, m.fsys, uri)
	}
	for _, place := range statefile.Places(it.Path) {
		at := place.Path
		if !place.Absolute {
			at = relativeTo(m.stateURI(), at)
		} else if it.Group != nil || schemeOf(at) != schemeOf(m.dir) {
			break // as in Open, what is beside the state file wins, and the scheme stays
		}
		failure := checkSaved(ctx, m.fsys, at)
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
// which is an earlier result, or nil to take any. An after with no Time stands for
// its Step, or if that is negative for its name. Checkpoints that come and go
// between two looks are missed. While a state file stays as it is, each look is
// one request.
func (m *Manager) Wait(ctx context.Context, after *Saved) (Saved, error) {
	ticker := time.NewTicker(m.opts.PollInterval)
	defer ticker.Stop()
	for {
		saved, state, err := m.latest(ctx)
		if err == nil && saved.supersedes(after) {
			return saved, nil
		}
		if unlessBroken(err) != nil && !errors.Is(err, filesystem.ErrChanged) {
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
			if changed, err = m.stateChanged(ctx, state); err != nil {
				return Saved{}, err
			}
		}
	}
}

// supersedes reports whether s is news to someone who has seen after. An older
// checkpoint that stands in for a broken one is not.
func (s Saved) supersedes(after *Saved) bool {
	if after == nil {
		return true
	}
	if after.Time.IsZero() && after.Step >= 0 {
		return s.Step > after.Step
	}
	if after.Time.IsZero() {
		return filesystem.Base(s.URI) != filesystem.Base(after.URI)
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
