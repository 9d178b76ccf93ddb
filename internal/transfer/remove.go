package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/txname"
)

// removalRank puts a transaction's removals after its writes, in falling order.
const removalRank filesystem.Rank = 1000

// errNameless guards as rm does: these are more often an empty variable than a wish.
var errNameless = fmt.Errorf("%w: refusing a root, . or ..; name the directory itself", fs.ErrInvalid)

// A stoppedError says what a job left undone because of failures already reported.
type stoppedError struct{ undone string }

func (e *stoppedError) Error() string { return e.undone + ", because of the errors above" }

// IsConsequence reports whether err only follows from failures that the
// [Observer] has been given.
func IsConsequence(err error) bool {
	return errors.As(err, new(*stoppedError)) || errors.Is(err, ErrWithheld)
}

// Remove removes files, and with [Options.Recursive] directories and all below
// them. It never follows a link, and it empties a bucket but keeps it. If any
// listing fails, or finds a transaction that has not ended, it removes nothing.
func Remove(ctx context.Context, fsys *filesystem.FS, paths Paths, opts Options) (Summary, error) {
	j := newJob(fsys, opts)
	j.emptying = !j.staged
	for batch := range j.describe(ctx, paths) {
		for _, s := range batch {
			j.planRemoval(ctx, s)
		}
	}
	err := j.planned(ctx)
	if err == nil && j.blind {
		err = &stoppedError{"nothing was removed"}
	}
	if err == nil {
		err = j.removeAll(ctx)
	}
	return j.end(ctx, err)
}

func (j *job) planRemoval(ctx context.Context, s *source) {
	switch {
	case isLink(s.URI): // even one that points nowhere
		j.addRemoval(filesystem.Info{URI: s.URI, IsLink: true}, false)
	case s.err != nil:
		j.failSource(s)
	case !s.IsDir:
		j.addRemoval(s.Info, false)
	case !j.opts.Recursive:
		j.fail(refuse("remove", s.URI, ErrNeedsRecursive))
	case j.nameless(s.URI):
		j.fail(refuse("remove", s.URI, errNameless))
	default:
		j.planTreeRemoval(ctx, s.URI)
	}
}

func (j *job) nameless(uri string) bool { return !j.flat(uri) && j.ownName(uri) == "" }

func (j *job) planTreeRemoval(ctx context.Context, top string) {
	started := false
	for info, err := range j.walk(ctx, top, !j.staged) {
		if err == nil {
			err = checkIdle(top, info)
		}
		if err != nil {
			j.failListing(err, started)
			return
		}
		started = true
		j.addRemoval(info, false)
	}
	j.addTopDir(top)
}

// checkIdle refuses an entry of the tree top that belongs to a transaction. Its
// commit would take a missing staged file for a published one.
func checkIdle(top string, info filesystem.Info) error {
	if root, busy := txname.RootOf(info.Name); busy && !info.IsDir {
		return refuse("root", filesystem.Join(top, root), ErrBusy)
	}
	return nil
}

// addRemoval plans to remove a listed entry: if pinned, only in that version.
func (j *job) addRemoval(info filesystem.Info, pinned bool) {
	if info.IsDir && !info.IsLink {
		j.addOldDir(info)
		return
	}
	it := item{Source: info.URI, Size: info.Size, Link: info.IsLink, Rank: j.rank(info.URI)}
	// In a bucket the version also makes the request safe to repeat.
	if pinned || j.flat(info.URI) {
		it.Version = info.Version
	}
	if it.Link {
		it.Source = strings.TrimRight(it.Source, "/")
	}
	j.removals.add(-int(it.Rank), it)
	j.opts.Observer.Expect(1, 0)
}

func (j *job) addOldDir(info filesystem.Info) {
	// A directory in a bucket that has no marker goes with its last file.
	if !j.flat(info.URI) || info.Version != "" {
		j.oldDirs.add(-depth(info.URI), item{Source: info.URI})
	}
}

// addTopDir plans to remove a directory that was listed, and so may have a marker.
func (j *job) addTopDir(uri string) {
	if !j.flat(uri) || filesystem.ParseURI(uri).Key() != "" && !j.opts.DryRun {
		j.oldDirs.add(-depth(asDir(uri)), item{Source: asDir(uri)})
	}
}

func depth(uri string) int { return strings.Count(uri, "/") }

func (j *job) removeAll(ctx context.Context) error {
	err := j.run(ctx, &j.removals, func(ctx context.Context, it item) {
		defer j.opts.Observer.Advance(1, 0)
		if err := j.removeFile(ctx, it); err != nil {
			j.fail(err)
		} else {
			j.did(Event{Action: Removed, Target: it.Source, Size: it.Size})
		}
	})
	if err != nil {
		return err
	}
	return j.run(ctx, &j.oldDirs, j.removeDir)
}

// removeFile counts a file that is already gone as removed.
func (j *job) removeFile(ctx context.Context, it item) error {
	if !j.order.mayRemove(it.Source, it.Rank) {
		return refuse("remove", it.Source, fmt.Errorf("%w, as a file that may refer to it stays", ErrWithheld))
	}
	if j.opts.DryRun {
		return nil
	}
	// An index must stay gone after a power loss. Other files may come back unharmed.
	opts := &filesystem.RemoveOptions{Rank: removalRank - it.Rank, FileOnly: true, NoSync: it.Rank == 0}
	if it.Version != "" && !it.Link { // a link has its target's version
		opts.If = filesystem.IfVersion(it.Version)
	}
	err := j.fsys.Remove(ctx, it.Source, opts)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	j.order.notRemoved(it.Source, it.Rank)
	return err
}

// removeDir leaves a directory that still holds something. That is news only if
// the job was to empty it: the rest may have been skipped, excluded or reported.
func (j *job) removeDir(ctx context.Context, it item) {
	var err error
	switch {
	case j.opts.DryRun:
	case j.flat(it.Source):
		err = j.fsys.Remove(ctx, it.Source, &filesystem.RemoveOptions{Dir: true})
	default:
		err = j.fsys.Remove(ctx, strings.TrimRight(it.Source, "/"), &filesystem.RemoveOptions{Dir: true, NoSync: true})
	}
	switch {
	case err == nil && !j.moving:
		j.did(Event{Action: RemovedDir, Target: it.Source})
	case err == nil, errors.Is(err, fs.ErrNotExist), errors.Is(err, filesystem.ErrNotDir):
	case !errors.Is(err, filesystem.ErrNotEmpty) || j.emptying && !j.hasFailed():
		j.fail(err)
	}
}
