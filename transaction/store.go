package transaction

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// This file reads and writes the objects under ROOT/.tffs-tx, always past the caches.

const (
	headName = record.ControlDir + "/" + record.HeadName
	// prefetch lets the request that opens a control object fetch it too.
	prefetch = 4 << 20
	// rereads bounds how often an object may be replaced while it is being read.
	rereads = 20
	// attempts bounds the tries of a change whose outcome stays unknown.
	attempts = 3
)

// A head is HEAD at one version, which is empty if it is absent.
type head struct {
	record.Head
	version string
}

func (h head) stateOf(id record.ID) State {
	switch d, logged := h.Find(id); {
	case logged && d.Committed:
		return Committed
	case logged:
		return Aborted
	case !h.Covers(id):
		return Expired
	}
	return Open
}

// at is the condition that a path still has a noted version.
func at(version string) filesystem.Condition {
	if version == "" {
		return filesystem.IfAbsent()
	}
	return filesystem.IfVersion(version)
}

// load decodes an object and returns its version, which is empty if it is absent.
func (r *root) load(ctx context.Context, name string, into record.Record) (version string, err error) {
	for range rereads {
		if version, err = r.loadOnce(ctx, name, into); !errors.Is(err, filesystem.ErrChanged) {
			break
		}
	}
	return version, err
}

func (r *root) loadOnce(ctx context.Context, name string, into record.Record) (string, error) {
	f, err := r.fsys.Open(ctx, r.at(name), &filesystem.OpenOptions{Fresh: true, FileOnly: true, Prefetch: prefetch})
	if err != nil {
		return "", unlessMissing(err)
	}
	defer f.Close()
	if f.Info().Size > record.MaxSize {
		return "", r.unreadable(name, fmt.Errorf("%w: it has %d bytes", filesystem.ErrCorrupt, f.Info().Size))
	}
	data := make([]byte, f.Info().Size)
	if _, err := f.ReadRanges(ctx, []filesystem.Range{{Data: data}}); err != nil {
		return "", err
	}
	if err := record.Decode(data, into); err != nil {
		return "", r.unreadable(name, err)
	}
	return f.Info().Version, nil
}

// unreadable says what to do about a control object that cannot be used.
func (r *root) unreadable(name string, cause error) error {
	advice := ""
	switch {
	case !errors.Is(cause, filesystem.ErrCorrupt):
	case strings.Contains(name, "/"+record.IntentPrefix):
		advice = "; abort the transaction and stage its files again"
	default:
		advice = "; nothing was removed: restore the object, or stop all writers, move " + r.at(record.ControlDir) +
			" out of the root and check the files of the last commit, which may be only partly published"
	}
	return fmt.Errorf("%s: %w%s", r.at(name), cause, advice)
}

func (r *root) readHead(ctx context.Context) (h head, err error) {
	h.version, err = r.load(ctx, headName, &h.Head)
	return h, err
}

// A storedPlan is a plan with its name in its folder, and its version there.
type storedPlan struct {
	*record.Plan
	name, version string
}

// readPlan returns the plan that h names, or nil if there is none or it is finished.
func (r *root) readPlan(ctx context.Context, h head) (_ *storedPlan, err error) {
	if h.Plan == "" {
		return nil, nil
	}
	plan, name := &storedPlan{Plan: &record.Plan{}, name: h.Plan}, inFolder(h.Last().ID, h.Plan)
	if plan.version, err = r.load(ctx, name, plan.Plan); plan.version == "" {
		return nil, err
	}
	return plan, r.checkLoaded(name, h.Last().ID, plan.ID, plan.Entries)
}

// checkLoaded makes the checks that depend on where an object was found.
func (r *root) checkLoaded(name string, want, got record.ID, entries []record.Entry) error {
	if got != want {
		return r.unreadable(name, fmt.Errorf("%w: it belongs to transaction %s", filesystem.ErrCorrupt, got))
	}
	for _, e := range entries {
		if err := r.checkName(e.Path); err != nil {
			return r.unreadable(name, fmt.Errorf("%w: path %.200q: %w", filesystem.ErrCorrupt, e.Path, err))
		}
	}
	return nil
}

func (r *root) write(ctx context.Context, name string, rec record.Record, cond filesystem.Condition) (filesystem.Info, error) {
	data, err := record.Encode(rec)
	if err != nil {
		return filesystem.Info{}, err
	}
	return r.fsys.WriteFile(ctx, r.at(name), data, &filesystem.CreateOptions{If: cond})
}

// insist repeats a change whose condition makes that safe, while its outcome is unknown.
func insist(change func() error) (err error) {
	for range attempts {
		if err = change(); !errors.Is(err, filesystem.ErrOutcomeUnknown) {
			return err
		}
	}
	// The cause is hidden, lest it pass for a refusal that settles the matter.
	return fmt.Errorf("%w after %d tries: %s", filesystem.ErrOutcomeUnknown, attempts, err.Error())
}

// create writes an object of a transaction's folder and returns its version.
func (r *root) create(ctx context.Context, name string, rec record.Record) (string, error) {
	var info filesystem.Info
	err := insist(func() (err error) {
		info, err = r.write(ctx, name, rec, filesystem.IfAbsent())
		return err
	})
	info, err = r.created(ctx, name, info, err)
	return info.Version, err
}

// created completes the result of creating a name that nobody else would choose.
// If it is taken, some try of the same request took it.
func (r *root) created(ctx context.Context, name string, info filesystem.Info, err error) (filesystem.Info, error) {
	if errors.Is(err, fs.ErrExist) || errors.Is(err, filesystem.ErrOutcomeUnknown) {
		if found, _ := r.stat(ctx, name); found.Version != "" {
			return found, r.syncDirs(ctx, dirOf(name))
		}
	}
	return info, err
}

// stat describes what is at name, and gives the zero Info for nothing.
func (r *root) stat(ctx context.Context, name string) (filesystem.Info, error) {
	info, err := r.fsys.Stat(ctx, r.at(strings.TrimSuffix(name, "/")), &filesystem.StatOptions{Fresh: true, FileOnly: !r.hasHierarchy()})
	return info, unlessMissing(err)
}

// versionOf returns the version of a file, and the empty one for anything else.
func versionOf(info filesystem.Info) string {
	if info.IsDir {
		return ""
	}
	return info.Version
}

// remove removes a file if it still has this version, or with none whatever it
// has, which costs an object store another round trip. The caller syncs.
func (r *root) remove(ctx context.Context, name, version string) error {
	opts := filesystem.RemoveOptions{FileOnly: true, NoSync: true}
	if version != "" {
		opts.If = filesystem.IfVersion(version)
	}
	err := insist(func() error { return r.fsys.Remove(ctx, r.at(name), &opts) })
	if errors.Is(err, filesystem.ErrPrecondition) || errors.Is(err, filesystem.ErrIsDir) {
		return nil
	}
	return unlessMissing(err)
}

// isScratch reports whether a plugin keeps this name for a write in progress.
func isScratch(name string) bool { return strings.HasPrefix(name, filesystem.HiddenPrefix) }

// A folder holds the objects of one transaction by their names within it.
type folder map[string]filesystem.Info

func (r *root) listFolder(ctx context.Context, id record.ID) (folder, error) {
	if err := r.checkDirs(ctx, inFolder(id, "")); err != nil {
		return nil, err
	}
	// With a prefix, a missing folder costs no request to explain.
	prefix := string(id) + "/"
	objects := folder{}
	for info, err := range r.fsys.List(ctx, r.at(record.ControlDir), &filesystem.ListOptions{Recursive: true, Hidden: true, Prefix: prefix}) {
		if err != nil {
			return objects, unlessMissing(err)
		}
		objects[strings.TrimPrefix(info.Name, prefix)] = info
	}
	return objects, nil
}

// clear removes the folder of a transaction that is decided and, if committed, published.
func (r *root) clear(ctx context.Context, id record.ID) error {
	objects, err := r.listFolder(ctx, id)
	if err != nil {
		return err
	}
	return r.clearListed(ctx, id, objects)
}

func (r *root) clearListed(ctx context.Context, id record.ID, objects folder) error {
	err := each(ctx, r, slices.Collect(maps.Keys(objects)), func(object string) error {
		if r.isTree() {
			return r.remove(ctx, inFolder(id, object), "") // a temporary file may still be growing
		}
		return r.remove(ctx, inFolder(id, object), objects[object].Version)
	})
	if err != nil || !r.isTree() {
		return err
	}
	err = r.fsys.Remove(ctx, r.at(inFolder(id, "")), &filesystem.RemoveOptions{Dir: true, NoSync: true})
	if errors.Is(err, filesystem.ErrNotEmpty) {
		return nil // a participant is still writing, and will find the transaction closed
	}
	return unlessMissing(err)
}

// syncDirs makes the entries of those of the directories that exist durable.
func (r *root) syncDirs(ctx context.Context, dirs ...string) error {
	return each(ctx, r, dirs, func(dir string) error {
		if err := r.fsys.SyncDir(ctx, r.at(dir), nil); !errors.Is(err, filesystem.ErrNotDir) {
			return unlessMissing(err)
		}
		return nil
	})
}
