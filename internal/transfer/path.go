package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"strings"
	"sync"

	"github.com/tffs/tffs/filesystem"
)

// A Path is a file or a directory to work on.
type Path struct {
	URI string
	// Info, if the caller has it from a listing, saves a request.
	Info *filesystem.Info
}

// Stat describes p, without a request if that is known.
func (p Path) Stat(ctx context.Context, fsys *filesystem.FS) (filesystem.Info, error) {
	if p.Info != nil {
		return *p.Info, nil
	}
	return fsys.Stat(ctx, p.URI, nil)
}

// Paths are the operands of a job. An error among them that is not
// [fs.ErrNotExist] counts as a failed listing.
type Paths = iter.Seq2[Path, error]

// A source is a path that has been looked at.
type source struct {
	filesystem.Info
	err error
	// unlisted says that err came from the search for paths.
	unlisted bool
}

// describe looks at paths, a batch at once. Only the last batch is not full.
func (j *job) describe(ctx context.Context, paths Paths) iter.Seq[[]*source] {
	return func(yield func([]*source) bool) {
		var batch []*source
		var looking sync.WaitGroup
		for path, err := range paths {
			s := &source{err: err, unlisted: err != nil}
			if err == nil {
				looking.Go(func() {
					s.Info, s.err = j.look(ctx, path)
					s.URI = filesystem.ParseURI(path.URI).String()
				})
			}
			if batch = append(batch, s); len(batch) == slots {
				looking.Wait()
				if !yield(batch) {
					return
				}
				batch = nil
			}
		}
		looking.Wait()
		if len(batch) > 0 {
			yield(batch)
		}
	}
}

// look takes what is no file in a bucket to be a directory. The listing that
// follows finds out, without a request more.
func (j *job) look(ctx context.Context, path Path) (filesystem.Info, error) {
	if path.Info != nil || !j.opts.Recursive || !j.flat(path.URI) {
		return path.Stat(ctx, j.fsys)
	}
	if key := filesystem.ParseURI(path.URI).Key(); key != "" && !strings.HasSuffix(key, "/") {
		info, err := j.fsys.Stat(ctx, path.URI, &filesystem.StatOptions{FileOnly: true})
		if err == nil && info.Size == 0 {
			err = j.checkNoPlaceholder(ctx, path.URI)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return info, err
		}
	}
	return filesystem.Info{IsDir: true}, nil
}

// checkNoPlaceholder refuses an empty object that has a directory's name, as some
// tools make for each. Taking it for the whole would pass over the tree in silence.
func (j *job) checkNoPlaceholder(ctx context.Context, uri string) error {
	dir, err := j.hasPrefix(ctx, filesystem.ParseURI(uri))
	switch {
	case dir:
		return fmt.Errorf("%s is both an empty file and a directory; end it with / to mean the directory", uri)
	case errors.Is(err, fs.ErrPermission):
		return nil // one file needs no right to list
	}
	return err
}

// failSource reports a source that could not be looked at.
func (j *job) failSource(s *source) {
	if s.unlisted || errors.Is(s.err, fs.ErrNotExist) {
		j.failListing(s.err, false)
	} else {
		j.fail(s.err)
	}
}

// walk lists a whole tree. Its callers rely on the order, so it checks that.
func (j *job) walk(ctx context.Context, dir string, hidden bool) iter.Seq2[filesystem.Info, error] {
	return func(yield func(filesystem.Info, error) bool) {
		last := ""
		for info, err := range j.fsys.List(ctx, dir, &filesystem.ListOptions{Recursive: true, Dirs: true, Hidden: hidden}) {
			if err == nil && info.Name <= last {
				err = refuse("list", dir, fmt.Errorf("the storage listed %q after %q", info.Name, last))
			}
			if !yield(info, err) || err != nil {
				return
			}
			last = info.Name
		}
	}
}
