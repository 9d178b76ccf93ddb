package transaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// A State is how far a transaction has come.
type State int

const (
	// Open means undecided.
	Open State = iota
	// Committed means past the commit point, whether or not all is published yet.
	Committed
	// Aborted means that nothing of it will ever appear.
	Aborted
	// Expired means that the root no longer remembers. See [ErrExpired].
	Expired
)

// String returns "open", "committed", "aborted" or "expired".
func (s State) String() string {
	if s < Open || s > Expired {
		return fmt.Sprintf("State(%d)", int(s))
	}
	return [...]string{"open", "committed", "aborted", "expired"}[s]
}

// Info describes a transaction and what it keeps on the storage.
type Info struct {
	Root, ID string
	State    State
	// Publishing says that it has committed and may not be wholly published yet.
	Publishing bool
	// Token is set for a shared transaction that is open.
	Token string
	// Started and Updated are when its oldest and newest objects were written, by
	// the storage's clock. They are zero if it has none left.
	Started, Updated time.Time
	// Files and Bytes count its staged contents.
	Files int
	Bytes int64
}

// RootInfo describes the transactions of a root.
type RootInfo struct {
	Root string
	// Decisions counts the commits and aborts ever logged there.
	Decisions uint64
	// Transactions are those that keep anything on the storage, oldest first.
	Transactions []Info
}

// Status describes the transaction of a token, and writes nothing.
func Status(ctx context.Context, fsys *filesystem.FS, token string, _ *Options) (Info, error) {
	t, err := record.ParseToken(token)
	if err != nil {
		return Info{}, err
	}
	info, err := status(ctx, fsys, t)
	return info, opError("status", t.Root, err)
}

func status(ctx context.Context, fsys *filesystem.FS, t record.Token) (Info, error) {
	r, err := openRoot(fsys, t.Root)
	if err != nil {
		return Info{}, err
	}
	objects, err := r.listFolder(ctx, t.ID)
	if err != nil {
		return Info{}, err
	}
	h, plan, err := r.readPending(ctx)
	if err != nil {
		return Info{}, err
	}
	info := r.describe(t.ID, objects, h, plan)
	if info.State == Open {
		if objects.firstIntent() == "" {
			return Info{}, errNoTrace
		}
		info.Token = t.String()
	}
	return info, nil
}

// Inspect describes the transactions of a root, and writes nothing. A transaction
// shows up once it has staged a file or been shared.
func Inspect(ctx context.Context, fsys *filesystem.FS, root string, _ *Options) (RootInfo, error) {
	r, err := openRoot(fsys, root)
	if err != nil {
		return RootInfo{}, opError("inspect", root, err)
	}
	info, err := r.inspect(ctx)
	return info, opError("inspect", root, err)
}

func (r *root) inspect(ctx context.Context) (RootInfo, error) {
	s, err := r.survey(ctx)
	if err != nil {
		return RootInfo{}, err
	}
	infos := s.describe(r)
	indexes := make([]*Info, len(infos))
	for i := range infos {
		indexes[i] = &infos[i]
	}
	err = each(ctx, r, indexes, func(info *Info) error {
		id := record.ID(info.ID)
		first := s.folders[id].firstIntent()
		if info.State != Open || first == "" {
			return nil
		}
		intent, err := r.readIntent(ctx, id, first)
		switch {
		case errors.Is(err, ErrClosed) || errors.Is(err, filesystem.ErrCorrupt):
			return nil // it is still worth listing
		case err == nil:
			info.Token = record.Token{Root: r.uri, ID: id, Open: intent.Open}.String()
		}
		return err
	})
	return RootInfo{Root: r.uri, Decisions: s.head.Count, Transactions: infos}, err
}

// A survey is the contents of a control directory, and HEAD as read after them,
// which is therefore no older than any of the folders.
type survey struct {
	folders map[record.ID]folder
	// made holds when each folder last changed, where the storage has directories.
	made map[record.ID]time.Time
	// scratch holds the temporary files of writes of HEAD.
	scratch []filesystem.Info
	head    head
	plan    *storedPlan
}

func (r *root) survey(ctx context.Context) (s survey, err error) {
	if err := r.checkDirs(ctx, headName); err != nil {
		return s, err
	}
	s.folders, s.made = map[record.ID]folder{}, map[record.ID]time.Time{}
	for info, err := range r.fsys.List(ctx, r.at(record.ControlDir), &filesystem.ListOptions{Recursive: true, Dirs: true, Hidden: true}) {
		if unlessMissing(err) != nil {
			return s, err
		}
		first, object, inDir := strings.Cut(info.Name, "/")
		switch id := record.ID(first); {
		case !inDir && isScratch(first):
			s.scratch = append(s.scratch, info)
		case !inDir || !id.Valid():
		case object == "":
			s.folders[id], s.made[id] = folder{}, info.ModTime
		case !info.IsDir:
			s.folders[id][object] = info
		}
	}
	if s.head, s.plan, err = r.readPending(ctx); err == nil && s.head.version == "" && len(s.folders) == 0 {
		err = r.checkExists(ctx)
	}
	return s, err
}

// checkExists keeps a mistyped root from passing for an idle one.
func (r *root) checkExists(ctx context.Context) error {
	info, err := r.fsys.Stat(ctx, r.uri, &filesystem.StatOptions{Fresh: true})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fs.ErrNotExist
	case err == nil && !info.IsDir:
		return filesystem.ErrNotDir
	}
	return err
}

// describe returns the transactions, oldest first.
func (s survey) describe(r *root) []Info {
	var infos []Info
	for _, id := range slices.Sorted(maps.Keys(s.folders)) {
		info := r.describe(id, s.folders[id], s.head, s.plan)
		if info.Updated.IsZero() {
			info.Started, info.Updated = s.made[id], s.made[id]
		}
		infos = append(infos, info)
	}
	slices.SortStableFunc(infos, func(a, b Info) int { return a.Started.Compare(b.Started) })
	return infos
}

func (r *root) describe(id record.ID, objects folder, h head, plan *storedPlan) Info {
	info := Info{Root: r.uri, ID: string(id), State: h.stateOf(id), Publishing: plan != nil && plan.ID == id}
	for name, object := range objects {
		if info.Started = cmp.Or(info.Started, object.ModTime); object.ModTime.Before(info.Started) {
			info.Started = object.ModTime
		}
		if object.ModTime.After(info.Updated) {
			info.Updated = object.ModTime
		}
		if strings.HasPrefix(name, record.DataPrefix) {
			info.Files++
			info.Bytes += object.Size
		}
	}
	return info
}
