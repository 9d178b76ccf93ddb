package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"github.com/tffs/tffs/filesystem"
)

// Copy copies files, and with [Options.Recursive] directories, to dst. A link to
// a file is followed. A link to a directory is followed only if it is a source.
func Copy(ctx context.Context, fsys *filesystem.FS, sources Paths, dst string, opts Options) (Summary, error) {
	j := newJob(fsys, opts)
	return j.end(ctx, j.copy(ctx, sources, dst))
}

// A copier plans a Copy or a Move.
type copier struct {
	*planner
	// inside says that each source keeps its name, in the destination.
	inside bool
	early  *earlyWalk
}

func (j *job) copy(ctx context.Context, sources Paths, dst string) error {
	var state targetState
	var probeErr error
	var probing sync.WaitGroup
	defer probing.Wait()
	probing.Go(func() { state, probeErr = j.probe(ctx, dst) })

	early := &earlyWalk{job: j}
	defer early.stop()

	var c *copier
	for batch := range j.describe(ctx, early.watch(ctx, sources)) {
		if c == nil {
			var err error
			if probing.Wait(); probeErr != nil {
				return probeErr
			}
			if c, err = j.newCopier(j.newDestination(dst, state), len(batch) > 1); err != nil {
				return err
			}
			c.early = early
			if j.moving && len(batch) == 1 && c.renameTree(ctx, batch[0]) {
				return nil
			}
			if err := c.beginFor(ctx, batch); err != nil {
				return err
			}
		}
		for _, s := range batch {
			c.addSource(ctx, s)
		}
	}
	if err := j.planned(ctx); err != nil || c == nil {
		return err
	}
	if j.moving {
		return c.move(ctx)
	}
	return c.publish(ctx)
}

func (j *job) newCopier(dst *destination, several bool) (*copier, error) {
	c := &copier{planner: j.newPlanner(dst)}
	spelledAsDir := strings.HasSuffix(dst.uri, "/") || dst.flat && filesystem.ParseURI(dst.uri).Key() == "" ||
		!dst.flat && strings.HasSuffix(dst.uri, "/.")
	if several {
		c.claims = map[pathKey]pathKey{}
	}
	switch place := j.opts.Placement; {
	case place == Exactly && !several:
	case place != Exactly && (spelledAsDir || dst.state == isDir):
		c.inside = true
	case place == Guess && !several:
	case place != Exactly && dst.flat && dst.state != isFile:
		c.inside = true // a bucket has no directories to make first
	default:
		return nil, refuse(j.verb()+" to", dst.uri, ErrNeedsDirectory)
	}
	return c, nil
}

// beginFor starts an atomic copy on the innermost directory that holds all of its
// targets, where a later save of the same checkpoint would have its root too.
func (c *copier) beginFor(ctx context.Context, first []*source) error {
	switch s := first[0]; {
	case len(first) > 1:
		return c.begin(ctx, c.dst.uri)
	case s.err != nil || !s.IsDir || c.checkTree(s, c.topFor(s)) != nil:
		return nil // one file is atomic by itself, and a refusal changes nothing
	default:
		return c.begin(ctx, c.target(c.nameFor(s)))
	}
}

// topFor is nameFor as the start of the names in a tree.
func (c *copier) topFor(s *source) string {
	if name := c.nameFor(s); name != "" {
		return name + "/"
	}
	return ""
}

// nameFor returns the name that s takes, relative to the destination.
func (c *copier) nameFor(s *source) string {
	if c.inside {
		return c.ownName(s.URI)
	}
	return ""
}

func (c *copier) addSource(ctx context.Context, s *source) {
	switch {
	case s.err != nil:
		c.failSource(s)
		c.abandonTree("")
	case s.IsDir:
		c.addTree(ctx, s)
	case !c.inside && (c.dst.state == isDir || strings.HasSuffix(c.dst.uri, "/")):
		c.fail(refuse(c.verb()+" to", c.dst.uri, filesystem.ErrIsDir))
	case !c.opts.Exclude.matches(c.ownName(s.URI)):
		c.addFile(pair{from: s.Info, canonical: c.canonical(s.URI), name: c.nameFor(s)})
	}
}

// checkTree refuses a directory that cannot go to the target name.
func (c *copier) checkTree(s *source, name string) error {
	switch {
	case !c.opts.Recursive:
		return ErrNeedsRecursive
	case c.dst.state == isFile:
		return fmt.Errorf("%s: %w", c.dst.uri, filesystem.ErrNotDir)
	case c.moving && c.nameless(s.URI):
		return errNameless
	case c.moving && isLink(s.URI):
		return errors.New("is a link to a directory; name the directory itself")
	}
	// Once for the tree, or each of its files would be refused in turn.
	if _, err := c.dst.vet(name); err != nil {
		return err
	}
	if within(c.dst.canonical+name, c.canonical(s.URI)) {
		return fmt.Errorf("%w: %s is the directory itself or lies within it", fs.ErrInvalid, c.target(name))
	}
	return nil
}

func (c *copier) addTree(ctx context.Context, s *source) {
	top := c.topFor(s)
	if err := c.checkTree(s, top); err != nil {
		// So far, that a directory is there may be only a guess.
		if _, statErr := c.fsys.Stat(ctx, s.URI, nil); statErr != nil {
			c.fail(statErr)
		} else {
			c.fail(refuse(c.verb(), s.URI, err))
		}
		c.abandonTree(top)
		return
	}
	canonical, last := c.canonical(s.URI), ""
	c.openDir = &item{Source: s.URI, Target: top}
	for info, err := range c.early.walk(ctx, s.URI, c.moving && !c.staged) {
		if err == nil && c.moving {
			err = c.noteMoved(s.URI, info)
		}
		if err != nil {
			c.failListing(err, last != "")
			c.abandonTree(top + last)
			return
		}
		if last = info.Name; !isHidden(last) {
			c.addEntry(pair{from: info, canonical: canonical + last, name: top + last})
		}
	}
	c.closeDir()
	if c.moving {
		c.addTopDir(s.URI)
	}
}

func isHidden(name string) bool { return strings.Contains("/"+name, "/"+filesystem.HiddenPrefix) }
