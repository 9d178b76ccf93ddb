package transaction

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

func (o *overlay) List(ctx context.Context, u filesystem.URI, opts filesystem.ListOptions) iter.Seq2[filesystem.Info, error] {
	return func(yield func(filesystem.Info, error) bool) {
		l, err := o.newListing(u, opts)
		switch {
		case err != nil:
		case l == nil:
			o.base.List(ctx, u, opts)(yield)
		default:
			err = l.merge(ctx, func(info filesystem.Info) bool { return yield(info, nil) })
		}
		if err != nil {
			yield(filesystem.Info{}, err)
		}
	}
}

// A listing merges what the base lists in one directory with the layer's changes.
type listing struct {
	*overlay
	uri  filesystem.URI
	opts filesystem.ListOptions
	// control is the root's control directory as the listing would name it, if it could.
	control string
	// changes are keyed by their names in the listing.
	changes map[string]record.Entry
	// staged holds what the puts add to the listing.
	staged map[string]filesystem.Info
	// thinned holds the directories of the listing that have a delete below them.
	thinned map[string]bool
}

// newListing returns nil for a directory that has nothing to do with the root.
func (o *overlay) newListing(u filesystem.URI, opts filesystem.ListOptions) (*listing, error) {
	name, inside := o.nameOf(u)
	dir, toRoot := asDir(name), ""
	if !inside {
		var above bool
		if toRoot, above = strings.CutPrefix(o.root.key, asDir(o.root.keyOf(u))); !above || !o.hasRoot {
			return nil, nil
		}
		dir = ""
	}
	l := &listing{overlay: o, uri: u, opts: opts, changes: map[string]record.Entry{}, staged: map[string]filesystem.Info{}, thinned: map[string]bool{}}
	if dir == "" {
		l.control = toRoot + record.ControlDir + "/"
	}
	var changes map[string]record.Entry
	var err error
	o.layer.read(func(all *ledger) {
		switch changes = all.changesIn(dir); {
		case !o.root.isTree():
		case all.belowFile(dir):
			err = filesystem.ErrNotDir
		case all.removesDir(dir):
			err = fs.ErrNotExist
		}
	})
	for path, e := range changes {
		l.add(toRoot+strings.TrimPrefix(path, dir), e)
	}
	if len(changes) > 0 {
		l.opts.NamesOnly = false // the layer may ask for versions
	}
	return l, err
}

func (l *listing) add(name string, e record.Entry) {
	l.changes[name] = e
	child, deeper := name, false
	if slash := strings.IndexByte(name, '/'); slash >= 0 && !l.opts.Recursive {
		child, deeper = name[:slash+1], true
	}
	switch {
	case e.Op == record.Delete && deeper:
		l.thinned[child] = true
	case e.Op == record.Delete:
	case deeper || e.IsDir():
		l.staged[child] = filesystem.Info{IsDir: true}
	default:
		l.staged[child] = e.Staged.Info()
	}
	// A tree lists its directories, and these will exist.
	for dir := parentOf(child); dir != "" && e.Op == record.Put && l.root.isTree(); dir = parentOf(dir) {
		l.staged[dir] = filesystem.Info{IsDir: true}
	}
}

// merge returns nil once yield has returned false.
func (l *listing) merge(ctx context.Context, yield func(filesystem.Info) bool) error {
	names := slices.Sorted(maps.Keys(l.staged))
	// flush yields the staged names that the base lacks, for as long as they pass.
	flush := func(pass func(string) bool) bool {
		for ; len(names) > 0 && pass(names[0]); names = names[1:] {
			name := names[0]
			info := l.staged[name]
			info.Name = name
			own := name == "" && l.root.isTree()
			if !own && (info.IsDir || l.layer.overrides(l.changes[name], "")) && !yield(info) {
				return false
			}
		}
		return true
	}
	for info, err := range l.base.List(ctx, l.uri, l.opts) {
		if len(l.staged) > 0 && l.root.isTree() && errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err != nil {
			return err
		}
		if !flush(func(name string) bool { return name < info.Name }) {
			return nil
		}
		if len(names) > 0 && names[0] == info.Name {
			names = names[1:]
		}
		info, shown, err := l.show(ctx, info)
		if err != nil || shown && !yield(info) {
			return err
		}
	}
	flush(func(string) bool { return true })
	return nil
}

// show returns what the layer makes of something that the base has listed.
func (l *listing) show(ctx context.Context, info filesystem.Info) (_ filesystem.Info, shown bool, err error) {
	name := info.Name
	e, changed := l.changes[name]
	staged, isStaged := l.staged[name]
	switch {
	case l.control != "" && strings.HasPrefix(name, l.control):
		return info, false, nil
	case !info.IsDir && changed && l.layer.overrides(e, info.Version):
		staged.Name = name
		return staged, isStaged, nil
	case !info.IsDir || isStaged:
		return info, true, nil
	case l.thinned[name] && !l.root.isTree():
		shown, err = l.hasAnything(ctx, name)
		return info, shown, err
	}
	return info, e.Op != record.Delete, nil
}

// hasAnything reports whether the deletes leave a name below a prefix of flat storage.
func (l *listing) hasAnything(ctx context.Context, prefix string) (bool, error) {
	u := l.uri
	u.Path += prefix
	for _, err := range l.List(ctx, u, filesystem.ListOptions{Recursive: true, Hidden: true}) {
		return err == nil, err
	}
	return false, nil
}
