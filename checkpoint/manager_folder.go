package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/tffs/tffs/checkpoint/internal/history"
	"github.com/tffs/tffs/checkpoint/internal/statefile"
	"github.com/tffs/tffs/checkpoint/internal/table"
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
	if err != nil && holdsWeights(text) {
		// Unlike a damaged state file, this must not be replaced.
		return nil, info, nameError("read", uri, errorOfKind(errors.ErrUnsupported, "it is another file under the state file's name: move it away"))
	}
	if err != nil {
		return nil, info, nameError("read", uri, undecodable(err))
	}
	return state, info, nil
}

// holdsWeights reports whether a file is a checkpoint, or is often taken for one.
func holdsWeights(file []byte) bool {
	_, err := table.ParseFooter(file[max(0, len(file)-table.FooterSize):], int64(len(file)))
	return err == nil || looksLikeSafetensors(file) || foreignFormat(file) != ""
}

// stateChanged reports whether the state file is no longer the one seen.
func (m *Manager) stateChanged(ctx context.Context, fsys *filesystem.FS, seen filesystem.Info) (bool, error) {
	now, err := fsys.Stat(ctx, m.stateURI(), &filesystem.StatOptions{Fresh: true, FileOnly: true})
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
	var view folderView
	err := m.readThrough(ctx, func(fsys *filesystem.FS) (err error) {
		view, err = m.look(ctx, fsys)
		return err
	})
	if err = cmp.Or(err, view.damaged, view.unlisted); err != nil {
		return nil, nameError("list", m.dir, err)
	}
	if len(view.Items) == 0 {
		return m.describeAll(view.Unlisted(view.Folder.Likely())), nil
	}
	return m.describeAll(view.Items), nil
}
