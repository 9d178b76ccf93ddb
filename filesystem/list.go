package filesystem

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"strings"
)

// List yields what is in the directory at uri, in byte order of the whole path,
// holding only a bounded part of it in memory. An error ends the listing; a
// file at uri is [ErrNotDir]. A listing is not a snapshot, and a recursive one
// does not enter symbolic links.
func (fsys *FS) List(ctx context.Context, uri string, opts *ListOptions) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		at, err := fsys.locate(uri)
		if err == nil {
			err = at.list(ctx, orZero(opts), func(info Info) bool { return yield(info, nil) })
		}
		if err != nil {
			yield(Info{}, pathError("list", uri, err))
		}
	}
}

// list returns nil once yield has returned false.
func (at place) list(ctx context.Context, opts ListOptions, yield func(Info) bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	dir := at.uri
	if at.flat() {
		dir = dir.asDir()
	}
	out := listFilter{opts: opts, base: dir.String(), yield: yield}
	asked := opts
	if slash := strings.IndexByte(opts.Prefix, '/'); slash > 0 && !opts.Recursive {
		asked.Prefix = opts.Prefix[:slash] // an object store would list below the slash
	}
	empty := true
	for info, err := range at.plugin.List(ctx, dir, asked) {
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			if opts.Prefix != "" && empty && !at.flat() && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrNotDir)) {
				return nil
			}
			return at.explainDir(ctx, err)
		}
		empty = false
		if !out.add(info) {
			return nil
		}
	}
	if empty && at.flat() && opts.Prefix == "" && dir.Key() != "" {
		return at.whyNoFlatDir(ctx)
	}
	return nil
}

// listFilter turns what a plugin lists into what the caller asked for.
type listFilter struct {
	opts  ListOptions
	base  string
	yield func(Info) bool
	last  string // the previous name; its parents have been yielded
}

func (f *listFilter) add(info Info) bool {
	if f.opts.Recursive && f.opts.Dirs {
		// Flat storage implies most of its directories.
		for i := range len(info.Name) - 1 {
			dir := info.Name[:i+1]
			if info.Name[i] == '/' && !strings.HasPrefix(f.last, dir) && !f.emit(Info{Name: dir, IsDir: true}) {
				return false
			}
		}
		f.last = info.Name
	}
	return f.emit(info)
}

func (f *listFilter) emit(info Info) bool {
	unwantedDir := info.IsDir && (info.Name == "" || f.opts.Recursive && !f.opts.Dirs)
	if unwantedDir || !strings.HasPrefix(info.Name, f.opts.Prefix) || !f.opts.Hidden && isHidden(info.Name) {
		return true
	}
	info.URI = Join(f.base, info.Name)
	return f.yield(info)
}
