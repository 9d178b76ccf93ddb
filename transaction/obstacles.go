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

// This file finds what would stop a plan from being published, or lead it out of
// its root. After the commit point it would block the root until mended.

var errLink = fmt.Errorf("%w: a transaction does not write through a symbolic link, which may lead out of its root", fs.ErrInvalid)

// An obstacle is something on the storage that is in the way of a change.
type obstacle struct {
	uri   string
	cause error
}

func (o *obstacle) Error() string { return o.uri + ": " + o.cause.Error() }
func (o *obstacle) Unwrap() error { return o.cause }

// dirsAbove returns every directory below the root that holds one of the names,
// or is one of them.
func dirsAbove(names []string) []string {
	dirs := map[string]bool{}
	for _, name := range names {
		for dir := dirOf(name); dir != "" && !dirs[dir]; dir = parentOf(dir) {
			dirs[dir] = true
		}
	}
	return slices.Sorted(maps.Keys(dirs))
}

// changedPaths returns the paths of the puts and deletes.
func changedPaths(entries []record.Entry) (paths []string) {
	for _, e := range entries {
		if e.Op != record.Read {
			paths = append(paths, e.Path)
		}
	}
	return paths
}

// checkDirs refuses names that lie below a file or a symbolic link.
func (r *root) checkDirs(ctx context.Context, names ...string) error {
	if !r.hasHierarchy() {
		return nil
	}
	return each(ctx, r, dirsAbove(names), func(dir string) error {
		info, err := r.stat(ctx, dir)
		switch {
		case info.IsLink:
			return &obstacle{info.URI, errLink}
		case info.URI != "" && !info.IsDir:
			return &obstacle{info.URI, filesystem.ErrNotDir}
		}
		return err
	})
}

// checkLinks refuses a plan that would write through a symbolic link. It lists
// the directories, because a stat takes a link that leads nowhere for no file.
func (r *root) checkLinks(ctx context.Context, plan *record.Plan) error {
	if !r.isTree() {
		return nil
	}
	names := dirsAbove(append(changedPaths(plan.Entries), inFolder(plan.ID, "")))
	for _, e := range plan.Entries {
		if e.Staged != nil {
			names = append(names, e.Path, inFolder(plan.ID, e.Staged.Name))
		}
	}
	followed, dirs := map[string]bool{}, map[string]bool{}
	for _, name := range names {
		followed[strings.TrimSuffix(name, "/")], dirs[parentOf(name)] = true, true
	}
	// In this order a link is met before anything is listed through it.
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		for info, err := range r.fsys.List(ctx, r.at(dir), &filesystem.ListOptions{Hidden: true, NamesOnly: true}) {
			if unlessMissing(err) != nil && !errors.Is(err, filesystem.ErrNotDir) {
				return err
			}
			if info.IsLink && followed[dir+strings.TrimSuffix(info.Name, "/")] {
				return &obstacle{info.URI, errLink}
			}
		}
	}
	// On a disk that ignores case the names above may not have matched.
	return each(ctx, r, names, func(name string) error {
		info, err := r.stat(ctx, name)
		if info.IsLink {
			return &obstacle{info.URI, errLink}
		}
		return err
	})
}

// checkPermission refuses changes in a local directory that is read-only.
func (r *root) checkPermission(plan *record.Plan) error {
	if !r.isTree() || !isLocal(filesystem.ParseURI(r.uri)) {
		return nil
	}
	checked := map[string]bool{}
	for _, name := range changedPaths(plan.Entries) {
		dir := parentOf(name)
		if checked[dir] {
			continue
		}
		checked[dir] = true
		// A directory that is missing is made in the nearest one that is not.
		for dir != "" && !existsLocally(r.key+dir) {
			dir = parentOf(dir)
		}
		if err := checkAccess(r.key + dir); err != nil {
			return &obstacle{r.at(dir), err}
		}
	}
	return nil
}

// longName is a length that every disk allows for one part of a path.
const longName = 128

// checkLengths refuses a name that is too long for the disk, which says so only
// in a directory that exists, such as the transaction's folder.
func (r *root) checkLengths(ctx context.Context, plan *record.Plan) error {
	if !r.isTree() {
		return nil
	}
	for _, name := range changedPaths(plan.Entries) {
		for part := range strings.SplitSeq(name, "/") {
			if len(part) <= longName {
				continue
			}
			if _, err := r.stat(ctx, inFolder(plan.ID, part)); errors.Is(err, fs.ErrInvalid) {
				return &obstacle{r.at(name), withoutPath(err)}
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}
