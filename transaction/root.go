package transaction

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"reflect"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// A root is the directory that transactions belong to. Below it a "name" is a
// path from the root, which for a directory ends in "/".
type root struct {
	fsys   *filesystem.FS
	plugin filesystem.Plugin
	caps   filesystem.Capabilities
	uri    string // absolute
	key    string // what the key of everything inside starts with
}

func newRoot(fsys *filesystem.FS, uri string) (*root, error) {
	caps, err := fsys.Capabilities(uri)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	u := filesystem.ParseURI(uri)
	r := &root{fsys: fsys, caps: caps}
	r.plugin, _ = fsys.Plugin(u.Scheme)
	if u.Scheme == "" {
		if u.Path, err = absolute(u); err != nil {
			return nil, err
		}
	}
	r.uri, r.key = u.String(), asDir(r.keyOf(u))
	return r, nil
}

// openRoot is newRoot for a caller that needs the protocol to be sound there.
func openRoot(fsys *filesystem.FS, uri string) (*root, error) {
	if _, inside := From(fsys); inside {
		return nil, fmt.Errorf("%w: this FS is already inside a transaction, and they do not nest", fs.ErrInvalid)
	}
	r, err := newRoot(fsys, uri)
	if err == nil && !r.transactional() {
		err = fmt.Errorf("%w: transactions need storage with conditional writes and versions that never repeat", errors.ErrUnsupported)
	}
	return r, err
}

func (r *root) transactional() bool { return r.caps.Conditions && r.caps.UniqueVersions }

func (r *root) isTree() bool { return r.caps.Layout == filesystem.Tree }

// hasHierarchy reports whether a file and a directory cannot share a name.
func (r *root) hasHierarchy() bool { return r.caps.Layout != filesystem.Flat }

func (r *root) servedBy(p filesystem.Plugin) bool { return samePlugin(r.plugin, p) }

// samePlugin is ==, which would panic on a plugin that is a struct holding a map.
func samePlugin(a, b filesystem.Plugin) bool { return reflect.ValueOf(a).Comparable() && a == b }

func asDir(name string) string {
	if name == "" || strings.HasSuffix(name, "/") {
		return name
	}
	return name + "/"
}

// keyOf spells u so that two names of one place on the root's storage are equal.
func (r *root) keyOf(u filesystem.URI) string {
	switch {
	case !r.isTree():
		return u.Host + u.Path
	case !isLocal(u):
		return path.Clean("/" + u.Host + "/" + u.Path)
	}
	name, _ := absolute(u) // without a working directory no relative path is inside
	return name
}

// nameOf returns the name of u, which is empty for the root itself, or false if
// u lies outside.
func (r *root) nameOf(u filesystem.URI) (string, bool) {
	key := r.keyOf(u)
	name, inside := cutDir(key, r.key)
	if !inside && r.isTree() && isLocal(u) {
		// The root, or the working directory, may be spelled through a link.
		dir, base := path.Split(key)
		return cutDir(realDir(dir)+base, realDir(r.key))
	}
	return name, inside
}

func cutDir(key, dir string) (string, bool) {
	if key+"/" == dir {
		return "", true
	}
	return strings.CutPrefix(key, dir)
}

// checkName refuses a name that a plan may not hold on this storage.
func (r *root) checkName(name string) error {
	if err := record.CheckPath(name); err != nil {
		return err
	}
	// Windows has another separator, drives and devices.
	if r.isTree() && (!filepath.IsLocal(name) || filepath.ToSlash(name) != name || strings.Contains(name, "//")) {
		return errors.New("a path in a transaction must be a plain name below the root")
	}
	return nil
}

func (r *root) at(name string) string { return filesystem.Join(r.uri, name) }

// inFolder returns the name of an object of a transaction, or with no object
// that of its folder.
func inFolder(id record.ID, object string) string {
	return record.ControlDir + "/" + string(id) + "/" + object
}

// dirOf returns name if that is a directory's, and otherwise the directory that holds it.
func dirOf(name string) string { return name[:strings.LastIndexByte(name, '/')+1] }

// parentOf returns the directory that holds name.
func parentOf(name string) string { return dirOf(strings.TrimSuffix(name, "/")) }

// each runs do on every item, as many at once as keep the storage busy, and stops
// starting more after an error.
func each[T any](ctx context.Context, r *root, items []T, do func(T) error) error {
	g, running := errgroup.WithContext(ctx)
	g.SetLimit(r.caps.Concurrency)
	for _, item := range items {
		if running.Err() != nil {
			break
		}
		g.Go(func() error { return do(item) })
	}
	if err := g.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// together runs the steps at once, waits for all and returns the first error.
func together(steps ...func() error) error {
	var g errgroup.Group
	for _, step := range steps {
		g.Go(step)
	}
	return g.Wait()
}
