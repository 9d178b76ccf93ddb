package filesystem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// RemoveAllOptions adjust [FS.RemoveAll].
type RemoveAllOptions struct {
	Rank Rank
}

// Leftover counts what [FS.RemoveAll] tried and failed to remove.
type Leftover struct {
	Files, Dirs int
}

// RemoveAll removes the file at uri, or the directory with all below it, hidden
// names included. It never follows a symbolic link, and it empties a bucket but
// keeps it. It goes on past what it cannot remove, and returns the first such
// error with the counts. If it cannot start, as when uri is missing
// ([fs.ErrNotExist]), one directory counts as left.
//
// No transaction rooted in the tree may be running.
func (fsys *FS) RemoveAll(ctx context.Context, uri string, opts *RemoveAllOptions) (Leftover, error) {
	at, err := fsys.locate(uri)
	if err != nil {
		return Leftover{Dirs: 1}, pathError("remove", uri, err)
	}
	left, err := at.removeAll(ctx, orZero(opts).Rank)
	return left, pathError("remove", uri, err)
}

func (at place) removeAll(ctx context.Context, rank Rank) (Leftover, error) {
	if !at.flat() {
		// As rm does: these are more often an empty variable than a wish.
		if name := path.Base(at.uri.Host + at.uri.Path); name == "/" || name == "." || name == ".." {
			return Leftover{Dirs: 1}, fmt.Errorf("%w: refusing to remove a root, . or ..; name the directory itself", fs.ErrInvalid)
		}
	}
	// On a disk "link/" leads through the link, so the link is looked up without the slash.
	link := at
	if !at.flat() {
		link.uri.Path = strings.TrimRight(at.uri.Path, "/")
	}
	info, err := link.stat(ctx, StatOptions{Fresh: true})
	switch {
	case !at.flat() && errors.Is(err, fs.ErrNotExist) && at.plugin.Remove(ctx, link.uri, RemoveOptions{Rank: rank}) == nil:
		return Leftover{}, nil // a link that points nowhere
	case err != nil:
		return Leftover{Dirs: 1}, err
	case !info.IsDir && at.uri.namesDir():
		return Leftover{Dirs: 1}, belowFileError{ErrNotDir}
	case !info.IsDir || info.IsLink:
		if err := link.remove(ctx, RemoveOptions{Rank: rank}); err != nil {
			return Leftover{Files: 1}, err
		}
		return Leftover{}, nil
	}
	r := treeRemoval{root: at.with(at.uri.asDir()), rank: rank}
	return r.run(ctx)
}

type treeRemoval struct {
	root place
	rank Rank

	mu       sync.Mutex
	left     Leftover
	firstErr error
}

func (r *treeRemoval) run(ctx context.Context) (Leftover, error) {
	dirs, err := r.removeFiles(ctx)
	if err != nil {
		r.left.Dirs += max(len(dirs), 1)
		return r.left, err
	}
	// Contents come after their directory in a listing, so this empties each first.
	for _, name := range slices.Backward(dirs) {
		r.remove(ctx, name, true)
	}
	if r.firstErr != nil {
		return r.left, fmt.Errorf("%d files and %d directories are left; the first, %w", r.left.Files, r.left.Dirs, r.firstErr)
	}
	return r.left, nil
}

// removeFiles returns the directories that must be removed afterwards.
func (r *treeRemoval) removeFiles(ctx context.Context) (dirs []string, err error) {
	if !r.root.flat() {
		dirs = []string{""}
	}
	var g errgroup.Group
	g.SetLimit(r.root.caps.Concurrency)
	defer g.Wait() //nolint:errcheck // remove keeps its own errors
	opts := ListOptions{Recursive: true, Dirs: true, Hidden: true, NamesOnly: true}
	for info, err := range r.root.plugin.List(ctx, r.root.uri, opts) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return dirs, err
		}
		isDir := info.IsDir && !info.IsLink
		if isDir && !r.root.flat() {
			dirs = append(dirs, info.Name)
			continue
		}
		g.Go(func() error {
			r.remove(ctx, info.Name, isDir)
			return nil
		})
	}
	return dirs, nil
}

func (r *treeRemoval) remove(ctx context.Context, name string, isDir bool) {
	u := r.root.uri
	u.Path += name
	opts := RemoveOptions{Rank: r.rank}
	if !r.root.flat() {
		u.Path = strings.TrimRight(u.Path, "/")
		opts.Dir = isDir
		opts.NoSync = name != "" // removing the top makes the rest unreachable
	}
	err := r.root.plugin.Remove(ctx, u, opts)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if isDir {
		r.left.Dirs++
	} else {
		r.left.Files++
	}
	if r.firstErr == nil {
		r.firstErr = pathError("remove", u.String(), err)
	}
}
