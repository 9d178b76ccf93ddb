package filesystem

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"golang.org/x/sync/errgroup"
)

// This file makes directories out of the prefixes and markers of flat storage.

func (at place) flat() bool { return at.caps.Layout != Tree }

// hasFlatDir reports whether any name starts with the URI and a slash. A host
// that can be listed is a directory even when empty.
func (at place) hasFlatDir(ctx context.Context) (bool, error) {
	for _, err := range at.plugin.List(ctx, at.uri.asDir(), probeOptions(1)) {
		return err == nil, err
	}
	return at.uri.Key() == "", nil
}

func probeOptions(entries int) ListOptions {
	return ListOptions{Recursive: true, Hidden: true, NamesOnly: true, Expect: entries}
}

func (at place) statFlatDir(ctx context.Context) (Info, error) {
	found, err := at.hasFlatDir(ctx)
	if err != nil {
		return Info{}, err
	}
	if found {
		return at.named(Info{IsDir: true}), nil
	}
	if err = at.whyNoFlatDir(ctx); errors.Is(err, ErrNotDir) {
		err = belowFileError{err}
	}
	return Info{}, err
}

// whyNoFlatDir is the error for a directory with no name in it.
func (at place) whyNoFlatDir(ctx context.Context) error {
	file := at.withoutSlash()
	if err := file.checkNoFile(ctx); err != nil {
		return err
	}
	if at.caps.Layout == FlatChecked && errors.Is(file.checkParents(ctx), ErrNotDir) {
		return belowFileError{ErrNotDir}
	}
	return fs.ErrNotExist
}

func (at place) withoutSlash() place {
	at.uri.Path = strings.TrimSuffix(at.uri.Path, "/")
	return at
}

// checkNoFile returns ErrNotDir if a file has the name.
func (at place) checkNoFile(ctx context.Context) error {
	if at.spelledAsDir() {
		return nil
	}
	_, err := at.plugin.Stat(ctx, at.uri, StatOptions{Fresh: true, FileOnly: true})
	switch {
	case err == nil:
		return ErrNotDir
	case errors.Is(err, fs.ErrNotExist):
		return nil
	}
	return err
}

// parents returns the directories between the host and the URI, outermost first.
func (at place) parents() []place {
	var dirs []place
	for i := 1; i < len(at.uri.Path); i++ {
		if at.uri.Path[i] == '/' {
			dir := at
			dir.uri.Path = at.uri.Path[:i]
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// checkParents returns ErrNotDir if a file has the name of one of the parents.
func (at place) checkParents(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(at.caps.Concurrency)
	for _, dir := range at.parents() {
		g.Go(func() error { return dir.checkNoFile(ctx) })
	}
	return g.Wait()
}

// checkTarget refuses a URI at which no file can be written.
func (at place) checkTarget(ctx context.Context) error {
	if at.spelledAsDir() {
		return ErrIsDir
	}
	if at.caps.Layout != FlatChecked {
		return nil
	}
	if found, err := at.hasFlatDir(ctx); err != nil {
		return err
	} else if found {
		return ErrIsDir
	}
	return at.checkParents(ctx)
}

func (at place) makeFlatDir(ctx context.Context, opts MkdirOptions) error {
	at = at.withoutSlash()
	info, err := at.stat(ctx, StatOptions{Fresh: true})
	switch {
	case err == nil && !opts.Parents:
		return fs.ErrExist
	case err == nil && !info.IsDir:
		return ErrNotDir
	case err != nil && (at.uri.Key() == "" || !errors.Is(err, fs.ErrNotExist)):
		return err
	}
	if err := at.checkParents(ctx); err != nil || at.uri.Key() == "" {
		return err
	}
	// With Parents each level gets a marker, so that it outlives its contents as on a disk.
	dirs := append(at.parents(), at)
	if !opts.Parents {
		if n := len(dirs); n > 1 {
			if _, err := dirs[n-2].statFlatDir(ctx); err != nil {
				return fmt.Errorf("parent: %w", err)
			}
		}
		return at.createMarker(ctx)
	}
	for _, dir := range dirs {
		if err := dir.createMarker(ctx); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func (at place) createMarker(ctx context.Context) error {
	var opts CreateOptions
	if at.caps.Conditions {
		opts.If = IfAbsent()
	}
	sink, err := at.plugin.Create(ctx, at.uri.asDir(), opts)
	if err == nil {
		_, err = sink.Commit()
	}
	return opts.If.explain(err)
}

func (at place) removeFlatDir(ctx context.Context) error {
	if at.uri.Key() == "" {
		return fmt.Errorf("%w: a bucket cannot be removed", fs.ErrInvalid)
	}
	marked := false
	for info, err := range at.plugin.List(ctx, at.uri.asDir(), probeOptions(2)) {
		if err != nil {
			return err
		}
		if info.Name != "" || !info.IsDir {
			return ErrNotEmpty
		}
		marked = true
	}
	if !marked {
		return at.whyNoFlatDir(ctx)
	}
	return at.plugin.Remove(ctx, at.uri.asDir(), RemoveOptions{})
}
