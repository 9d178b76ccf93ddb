package filesystem

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"path"
	"strings"
	"time"
)

// SweepOptions adjust [FS.Sweep].
type SweepOptions struct {
	// OlderThan spares younger files, which a running write may still need. 0
	// means 24 hours, and a negative value spares none.
	OlderThan time.Duration
	// DryRun yields the files without removing them.
	DryRun bool
}

// Sweep removes the temporary files and upload parts that killed processes left
// below uri, and yields each. One that cannot be removed is yielded with its
// error, and the sweep goes on. Sweeping a file of a running write makes that
// write fail. The folders of transactions are left to their own recovery.
func (fsys *FS) Sweep(ctx context.Context, uri string, opts *SweepOptions) iter.Seq2[Info, error] {
	o := orZero(opts)
	age := cmp.Or(o.OlderThan, 24*time.Hour)
	return func(yield func(Info, error) bool) {
		for info, err := range fsys.List(ctx, uri, &ListOptions{Recursive: true, Hidden: true}) {
			if err == nil && (!isScratch(info.Name) || age > 0 && time.Since(info.ModTime) < age) {
				continue
			}
			if err == nil && !o.DryRun {
				if err = fsys.Remove(ctx, info.URI, &RemoveOptions{FileOnly: true, NoSync: true}); errors.Is(err, fs.ErrNotExist) {
					continue
				}
			}
			if !yield(info, err) {
				return
			}
		}
	}
}

func isScratch(name string) bool {
	dir, base := path.Split(name)
	return !isHidden(dir) && (strings.HasPrefix(base, TempPrefix) || strings.HasPrefix(base, PartPrefix))
}
