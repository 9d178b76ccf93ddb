package transaction

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// settle returns a HEAD whose commit, if it names one, is wholly published.
func (r *root) settle(ctx context.Context) (head, error) {
	h, plan, err := r.readPending(ctx)
	if err == nil && plan != nil {
		err = r.finish(ctx, plan)
	}
	return h, err
}

// readPending returns HEAD, and its plan if that may not be wholly published.
func (r *root) readPending(ctx context.Context) (head, *storedPlan, error) {
	h, err := r.readHead(ctx)
	if err != nil {
		return head{}, nil, err
	}
	plan, err := r.readPlan(ctx, h)
	return h, plan, err
}

// finish publishes a plan found on the storage. Its author may be running too, or
// may have died before making HEAD durable.
func (r *root) finish(ctx context.Context, plan *storedPlan) error {
	err := r.checkLinks(ctx, plan.Plan)
	if err == nil {
		err = r.syncDirs(ctx, record.ControlDir)
	}
	if err == nil {
		err = r.publish(ctx, plan)
	}
	if err != nil {
		return fmt.Errorf("transaction %s has committed, but %w", plan.ID, stuck(err))
	}
	_ = r.clear(ctx, plan.ID) // otherwise its author or Recover does
	return nil
}

func stuck(err error) error {
	return fmt.Errorf("publishing stopped: %w; once the cause is mended, tffs tx recover or the next transaction on the root finishes it", err)
}

// publish carries out a committed plan and then removes it. Every change of a
// file is conditional on versions that never return, so any number of processes
// may do this at any time.
func (r *root) publish(ctx context.Context, plan *storedPlan) error {
	ranks := map[filesystem.Rank][]record.Entry{}
	var dirs []record.Entry
	for _, e := range plan.Entries {
		switch {
		case e.IsDir():
			dirs = append(dirs, e)
		case e.Op == record.Put || e.Op == record.Delete && e.Noted != "":
			ranks[e.Rank] = append(ranks[e.Rank], e)
		}
	}
	for _, rank := range slices.Sorted(maps.Keys(ranks)) {
		if err := r.publishRank(ctx, plan.ID, ranks[rank]); err != nil {
			return err
		}
	}
	if err := r.publishDirs(ctx, dirs); err != nil {
		return err
	}
	return r.remove(ctx, inFolder(plan.ID, plan.name), plan.version)
}

func (r *root) publishRank(ctx context.Context, id record.ID, entries []record.Entry) error {
	if err := r.makeWay(ctx, entries); err != nil {
		return err
	}
	var mu sync.Mutex
	var spent []*record.Staged
	err := each(ctx, r, entries, func(e record.Entry) error {
		if e.Op == record.Delete {
			return r.remove(ctx, e.Path, e.Noted)
		}
		gone, err := r.publishPut(ctx, inFolder(id, e.Staged.Name), e)
		if !gone {
			mu.Lock()
			defer mu.Unlock()
			spent = append(spent, e.Staged)
		}
		return err
	})
	if err != nil {
		return err
	}
	// The targets must be durable before their staged files go. These must be gone
	// before the next rank, or a paused settler could publish one after it.
	if err := r.syncDirs(ctx, append(dirsAbove(changedPaths(entries)), "")...); err != nil {
		return err
	}
	if err := each(ctx, r, spent, func(s *record.Staged) error { return r.remove(ctx, inFolder(id, s.Name), s.Version) }); err != nil {
		return err
	}
	return r.syncDirs(ctx, inFolder(id, ""))
}

// makeWay makes the directories of the puts durable. A move into one that another
// process has made and not yet synced could outlast it in a power loss, and the
// file would be in neither place.
func (r *root) makeWay(ctx context.Context, entries []record.Entry) error {
	dirs := dirsAbove(changedPaths(slices.DeleteFunc(slices.Clone(entries), func(e record.Entry) bool { return e.Op != record.Put })))
	if !r.isTree() || len(dirs) == 0 {
		return nil
	}
	if err := each(ctx, r, dirs, func(dir string) error { return r.makeDir(ctx, dir) }); err != nil {
		return err
	}
	return r.syncDirs(ctx, append(dirs, "")...)
}

// makeDir passes over a file in the way, and storage that makes directories only for files.
func (r *root) makeDir(ctx context.Context, dir string) error {
	err := r.fsys.Mkdir(ctx, r.at(dir), &filesystem.MkdirOptions{Parents: true})
	if errors.Is(err, filesystem.ErrNotDir) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return unlessMissing(err)
}

// publishPut reports whether the staged file is known to be gone.
func (r *root) publishPut(ctx context.Context, staged string, e record.Entry) (gone bool, err error) {
	src, dst, ifSource := r.at(staged), r.at(e.Path), at(e.Staged.Version)
	err = insist(func() error {
		_, err := r.fsys.Rename(ctx, src, dst, &filesystem.RenameOptions{If: at(e.Noted), IfSource: ifSource, Atomic: true, NoSync: true})
		if gone = err == nil; errors.Is(err, errors.ErrUnsupported) {
			_, err = r.fsys.Copy(ctx, src, dst, &filesystem.CopyOptions{If: at(e.Noted), IfSource: ifSource})
		}
		return err
	})
	switch {
	case err == nil || errors.Is(err, filesystem.ErrPrecondition):
		return gone, nil
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, filesystem.ErrChanged):
		return r.explainMissing(ctx, staged, e, err)
	}
	return false, err
}

// explainMissing finds out what a move or a copy did not find. A service may say
// the same of the source, of the target's version and of a call that it lacks.
func (r *root) explainMissing(ctx context.Context, staged string, e record.Entry, cause error) (gone bool, err error) {
	source, err := r.stat(ctx, staged)
	if err != nil || source.Version != e.Staged.Version {
		return source.Version == "", err
	}
	target, err := r.stat(ctx, e.Path)
	if err != nil || versionOf(target) != e.Noted {
		return false, err
	}
	return false, cause
}

// publishDirs makes and removes empty directories. They have no versions, so one
// that another writer has got in the way of is passed over.
func (r *root) publishDirs(ctx context.Context, entries []record.Entry) error {
	if !r.isTree() {
		return each(ctx, r, entries, func(e record.Entry) error { return r.publishMarker(ctx, e) })
	}
	slices.SortFunc(entries, func(a, b record.Entry) int { return strings.Compare(b.Path, a.Path) })
	for _, e := range entries {
		var err error
		if e.Op == record.Put {
			err = r.makeDir(ctx, e.Path)
		} else {
			err = r.fsys.Remove(ctx, r.at(e.Path), &filesystem.RemoveOptions{Dir: true, NoSync: true})
		}
		if unlessMissing(err) != nil && !errors.Is(err, filesystem.ErrNotDir) && !errors.Is(err, filesystem.ErrNotEmpty) {
			return err
		}
	}
	if len(entries) == 0 {
		return nil
	}
	return r.syncDirs(ctx, append(dirsAbove(changedPaths(entries)), "")...)
}

// publishMarker goes to the plugin, as FS would also mark the directories above the root.
func (r *root) publishMarker(ctx context.Context, e record.Entry) error {
	u := filesystem.ParseURI(r.at(e.Path))
	if e.Op == record.Delete {
		return unlessMissing(r.plugin.Remove(ctx, u, filesystem.RemoveOptions{}))
	}
	sink, err := r.plugin.Create(ctx, u, filesystem.CreateOptions{If: filesystem.IfAbsent()})
	if err == nil {
		_, err = sink.Commit()
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
