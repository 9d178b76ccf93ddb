package transaction

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// A layer is a set of changes that are not, or not all, at their final names:
// those of an open transaction, or of a commit that is being published.
type layer interface {
	// read gives a look at the changes.
	read(look func(*ledger))
	// redirect returns the change that stands in for a file, if any.
	redirect(ctx context.Context, name string) (e record.Entry, changed bool, err error)
	// overrides says the same of a change whose path is listed with this version.
	overrides(e record.Entry, version string) bool
	// stagedAt returns the name of a put's contents.
	stagedAt(e record.Entry) string
	// lost is told that those contents are gone, and returns nil if the path has them now.
	lost() error
	// observe is told the version that a read found at its final name.
	observe(ctx context.Context, name, version string) error
}

// An overlay is a read-only plugin that shows a layer on top of another plugin.
type overlay struct {
	base   filesystem.Plugin
	scheme string
	caps   filesystem.Capabilities
	root   *root
	layer  layer
	// hasRoot says that base serves the root. Otherwise everything is outside it.
	hasRoot bool
}

// wrap returns an FS that has an overlay, passed through finish, for each plugin
// of the root's FS.
func wrap(r *root, l layer, finish func(*overlay) filesystem.Plugin) (*filesystem.FS, error) {
	fsys := filesystem.New()
	var bases, wrappers []filesystem.Plugin
	for _, scheme := range r.fsys.Schemes() {
		base, _ := r.fsys.Plugin(scheme)
		i := 0
		for i < len(bases) && !samePlugin(bases[i], base) {
			i++
		}
		if i == len(bases) {
			o := &overlay{base: base, scheme: scheme, root: r, layer: l}
			o.hasRoot = r.servedBy(base) || scheme == filesystem.ParseURI(r.uri).Scheme
			if c, ok := base.(filesystem.Capable); ok {
				o.caps = c.Capabilities()
			}
			bases, wrappers = append(bases, base), append(wrappers, finish(o))
		}
		if err := fsys.Register(scheme, wrappers[i]); err != nil {
			return nil, err
		}
	}
	return fsys, nil
}

func (o *overlay) nameOf(u filesystem.URI) (name string, inside bool) {
	if !o.hasRoot {
		return "", false
	}
	return o.root.nameOf(u)
}

// A found is what one request for a file returned.
type found[T any] struct {
	value   T
	info    filesystem.Info
	release func() error // nil if value holds nothing
}

func (f found[T]) drop() {
	if f.release != nil {
		_ = f.release() // nothing was written through it
	}
}

// lookUp fetches what the layer shows at u. get is told whether it must go past the caches.
func lookUp[T any](ctx context.Context, o *overlay, u filesystem.URI, get func(u filesystem.URI, fresh bool) (found[T], error)) (found[T], error) {
	name, inside := o.nameOf(u)
	if !inside || name == "" || record.InControlDir(name) {
		return get(u, inside)
	}
	e, changed, err := o.layer.redirect(ctx, name)
	switch {
	case err != nil:
		return found[T]{}, err
	case changed && e.Staged != nil:
		f, err := get(filesystem.ParseURI(o.root.at(o.layer.stagedAt(e))), true)
		if err == nil && f.info.Version == e.Staged.Version {
			return f, nil
		}
		f.drop()
		if unlessMissing(err) != nil {
			return found[T]{}, err
		}
		if now, _, _ := o.layer.redirect(ctx, name); now.Staged != e.Staged {
			return lookUp(ctx, o, u, get) // changed again meanwhile
		}
		if err := o.layer.lost(); err != nil {
			return found[T]{}, err
		}
		return get(u, true)
	}
	if err := o.shapeAt(name); err != nil {
		return found[T]{}, err
	}
	if changed {
		return found[T]{}, fs.ErrNotExist
	}
	f, err := get(u, true)
	missing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, filesystem.ErrNotDir)
	if missing || err == nil && !f.info.IsDir {
		if err := o.layer.observe(ctx, name, f.info.Version); err != nil {
			f.drop()
			return found[T]{}, err
		}
	}
	return f, err
}

// shapeAt returns the error for a name that the layer's directories and files
// leave no room for a file at. On flat storage FS works that out from listings.
func (o *overlay) shapeAt(name string) (err error) {
	o.layer.read(func(l *ledger) {
		switch {
		case !o.root.isTree():
		case l.belowFile(name):
			err = filesystem.ErrNotDir
		case l.makesDir(name + "/"):
			err = filesystem.ErrIsDir
		case l.removesDir(name + "/"):
			err = fs.ErrNotExist
		}
	})
	return err
}

func (o *overlay) Stat(ctx context.Context, u filesystem.URI, opts filesystem.StatOptions) (filesystem.Info, error) {
	f, err := lookUp(ctx, o, u, func(u filesystem.URI, fresh bool) (found[struct{}], error) {
		opts.Fresh = opts.Fresh || fresh
		info, err := o.base.Stat(ctx, u, opts)
		return found[struct{}]{info: info}, err
	})
	if errors.Is(err, filesystem.ErrIsDir) {
		return filesystem.Info{IsDir: true}, nil
	}
	return f.info, err
}

func (o *overlay) Open(ctx context.Context, u filesystem.URI, opts filesystem.OpenOptions) (filesystem.Source, error) {
	f, err := lookUp(ctx, o, u, func(u filesystem.URI, fresh bool) (found[filesystem.Source], error) {
		opts.Fresh = opts.Fresh || fresh
		source, err := o.base.Open(ctx, u, opts)
		if err != nil {
			return found[filesystem.Source]{}, err
		}
		return found[filesystem.Source]{source, source.Info(), source.Close}, nil
	})
	return f.value, err
}

func (o *overlay) Map(ctx context.Context, u filesystem.URI) ([]byte, filesystem.Info, func() error, error) {
	mapper, ok := o.base.(filesystem.Mapper)
	if !ok {
		return nil, filesystem.Info{}, nil, errors.ErrUnsupported
	}
	f, err := lookUp(ctx, o, u, func(u filesystem.URI, _ bool) (f found[[]byte], err error) {
		f.value, f.info, f.release, err = mapper.Map(ctx, u)
		return f, err
	})
	return f.value, f.info, f.release, err
}

var errReadOnly = fmt.Errorf("%w: a view is read-only", fs.ErrPermission)

func (*overlay) Create(context.Context, filesystem.URI, filesystem.CreateOptions) (filesystem.Sink, error) {
	return nil, errReadOnly
}

func (*overlay) Append(context.Context, filesystem.URI, filesystem.AppendOptions) (filesystem.Sink, error) {
	return nil, errReadOnly
}

func (*overlay) Remove(context.Context, filesystem.URI, filesystem.RemoveOptions) error {
	return errReadOnly
}

func (*overlay) Mkdir(context.Context, filesystem.URI, filesystem.MkdirOptions) error {
	return errReadOnly
}

func (o *overlay) Capabilities() filesystem.Capabilities { return o.caps }

func (o *overlay) FlushCaches() {
	if c, ok := o.base.(filesystem.CacheFlusher); ok {
		c.FlushCaches()
	}
}

func (o *overlay) Settings() []filesystem.Setting {
	settings, _ := o.root.fsys.Settings(o.scheme) // a closed FS has none
	return settings
}

func (o *overlay) Configure(values map[string]string) error {
	return o.root.fsys.Configure(o.scheme, values)
}

// Close leaves the base to its owner.
func (*overlay) Close() error { return nil }
