package filesystem

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/filesystem/internal/wildcard"
)

// GlobOptions adjust [FS.Glob].
type GlobOptions struct {
	// Hidden lets wildcards match the names that start with [HiddenPrefix].
	Hidden bool
}

// Glob yields the files and directories that match pattern, in byte order. A
// directory's URI ends in "/", and Name is the path from the directory before
// the first wildcard. No match is no error; a malformed pattern is [fs.ErrInvalid].
//
//	?  *             one character, or any number, within a name
//	[a-z] [^a] [!a]  one character in a set, or not in it
//	**               any number of characters, across directories
//	\x               x itself; on Windows, write [x] in a local path
//
// Wildcards match a leading dot. A final slash keeps only directories. Only
// names under the fixed start of each part of the pattern are listed.
func (fsys *FS) Glob(ctx context.Context, pattern string, opts *GlobOptions) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		err := fsys.glob(ctx, pattern, orZero(opts), func(info Info) bool { return yield(info, nil) })
		if err != nil && !errors.Is(err, errStopped) {
			yield(Info{}, pathError("glob", pattern, err))
		}
	}
}

// IsPattern reports whether s has a wildcard that [FS.Glob] would expand.
func IsPattern(s string) bool { return wildcard.Has(ParseURI(s).String()) }

// QuotePattern returns the pattern that matches only s.
func QuotePattern(s string) string { return wildcard.Quote(ParseURI(s).String()) }

var errStopped = errors.New("the caller has stopped")

func (fsys *FS) glob(ctx context.Context, pattern string, opts GlobOptions, yield func(Info) bool) error {
	at, err := fsys.locate(pattern)
	if err != nil {
		return err
	}
	p, err := wildcard.Parse(at.uri.String())
	if err != nil {
		return err
	}
	g := globber{fsys: fsys, opts: opts, pattern: p, width: at.caps.Concurrency}
	return g.walk(ctx, "", p.Steps, yield)
}

type globber struct {
	fsys    *FS
	opts    GlobOptions
	pattern wildcard.Pattern
	width   int // how many directories to search at once
}

// walk yields the matches of steps in dir, which is relative to the pattern's
// base and is empty or ends in a slash.
func (g globber) walk(ctx context.Context, dir string, steps []wildcard.Step, yield func(Info) bool) error {
	step, rest := steps[0], steps[1:]
	if step.Literal && len(rest) > 0 {
		return g.walk(ctx, dir+step.Prefix+"/", rest, yield)
	}
	var subdirs []string
	for info, err := range g.candidates(ctx, dir, step) {
		switch {
		case errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrNotDir):
			return nil
		case err != nil:
			return err
		case !step.Match(strings.TrimSuffix(info.Name, "/")) || !info.IsDir && (len(rest) > 0 || g.pattern.DirsOnly):
			continue
		}
		info.Name = dir + info.Name
		info.URI = g.pattern.Base + info.Name
		if len(rest) > 0 {
			subdirs = append(subdirs, info.Name)
		} else if !yield(info) {
			return errStopped
		}
	}
	return g.walkEach(ctx, subdirs, rest, yield)
}

// candidates yields what a step may match in dir, named as a listing names it.
func (g globber) candidates(ctx context.Context, dir string, step wildcard.Step) iter.Seq2[Info, error] {
	uri := g.pattern.Base + dir
	if step.Literal {
		return func(yield func(Info, error) bool) {
			info, err := g.fsys.Stat(ctx, uri+step.Prefix, nil)
			if info.Name = step.Prefix; info.IsDir {
				info.Name += "/"
			}
			yield(info, err)
		}
	}
	if uri == "" {
		uri = "."
	}
	return g.fsys.List(ctx, uri, &ListOptions{Recursive: step.Deep, Dirs: true, Prefix: step.Prefix, Hidden: g.opts.Hidden})
}

// walkEach searches several directories at once, and yields in order. A deep
// step streams one directory after another, as its matches are unbounded.
func (g globber) walkEach(ctx context.Context, dirs []string, steps []wildcard.Step, yield func(Info) bool) error {
	if len(dirs) < 2 || g.width == 1 || steps[len(steps)-1].Deep {
		for _, dir := range dirs {
			if err := g.walk(ctx, dir, steps, yield); err != nil {
				return err
			}
		}
		return nil
	}
	inner := g
	inner.width = 1
	for batch := range slices.Chunk(dirs, g.width) {
		found := make([][]Info, len(batch))
		group, ctx := errgroup.WithContext(ctx)
		for i, dir := range batch {
			group.Go(func() error {
				return inner.walk(ctx, dir, steps, func(info Info) bool {
					found[i] = append(found[i], info)
					return true
				})
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for _, info := range slices.Concat(found...) {
			if !yield(info) {
				return errStopped
			}
		}
	}
	return nil
}
