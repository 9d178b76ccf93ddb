package transfer

import (
	"context"
	"iter"
	"sync"

	"github.com/tffs/tffs/filesystem"
)

// An earlyWalk lists the first source of a recursive copy from a bucket while the
// job is still finding out whether it is a directory, which saves a round trip.
type earlyWalk struct {
	job *job
	uri string // empty if nothing is being listed

	fetching sync.WaitGroup // the first entry
	first    filesystem.Info
	firstErr error
	found    bool
	next     func() (filesystem.Info, error, bool)
	ends     []func()
}

// watch passes paths on, and starts listing the first if that may help.
func (w *earlyWalk) watch(ctx context.Context, paths Paths) Paths {
	return func(yield func(Path, error) bool) {
		// A move lists hidden names too, and an atomic copy lists inside its transaction.
		wanted := w.job.opts.Recursive && !w.job.moving && !w.job.opts.Atomic
		for path, err := range paths {
			if wanted && err == nil && path.Info == nil && w.job.flat(path.URI) {
				w.start(ctx, filesystem.ParseURI(path.URI).String())
			}
			if wanted = false; !yield(path, err) {
				return
			}
		}
	}
}

func (w *earlyWalk) start(ctx context.Context, uri string) {
	ctx, cancel := context.WithCancel(ctx)
	next, stop := iter.Pull2(w.job.walk(ctx, uri, false))
	w.uri, w.next, w.ends = uri, next, []func(){cancel, w.fetching.Wait, stop}
	w.fetching.Go(func() { w.first, w.firstErr, w.found = next() })
}

// walk is [job.walk], which it takes over from the early one if that is of dir.
func (w *earlyWalk) walk(ctx context.Context, dir string, hidden bool) iter.Seq2[filesystem.Info, error] {
	if dir != w.uri {
		return w.job.walk(ctx, dir, hidden)
	}
	w.uri = ""
	return func(yield func(filesystem.Info, error) bool) {
		w.fetching.Wait()
		for info, err, ok := w.first, w.firstErr, w.found; ok && yield(info, err); {
			info, err, ok = w.next()
		}
	}
}

func (w *earlyWalk) stop() {
	for _, end := range w.ends {
		end()
	}
}
