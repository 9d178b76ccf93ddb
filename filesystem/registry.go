package filesystem

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// An FS routes URIs to the plugins registered for their schemes. It is safe for
// concurrent use.
type FS struct {
	buffers *streamBuffers

	mu      sync.RWMutex
	plugins map[string]Plugin
	closed  bool
}

// New returns an FS with no plugins.
func New() *FS {
	return &FS{plugins: map[string]Plugin{}, buffers: newStreamBuffers()}
}

// Register makes p serve a scheme; the empty scheme stands for plain paths. One
// plugin may serve several. A scheme that is taken is [fs.ErrExist]. From now
// on the FS owns p, and closes it.
func (fsys *FS) Register(scheme string, p Plugin) error {
	scheme = strings.ToLower(scheme)
	fsys.mu.Lock()
	defer fsys.mu.Unlock()
	var err error
	switch {
	case fsys.closed:
		err = fs.ErrClosed
	case p == nil:
		err = fmt.Errorf("%w: nil plugin", fs.ErrInvalid)
	case scheme != "" && !validScheme(scheme):
		err = fmt.Errorf("%w: a scheme is a letter and then one or more letters, digits, +, - or dots", fs.ErrInvalid)
	case fsys.plugins[scheme] != nil:
		err = fmt.Errorf("the scheme has a plugin: %w", fs.ErrExist)
	default:
		fsys.plugins[scheme] = p
	}
	return pathError("register", scheme+"://", err)
}

// Schemes returns the registered schemes in order.
func (fsys *FS) Schemes() []string {
	fsys.mu.RLock()
	defer fsys.mu.RUnlock()
	return slices.Sorted(maps.Keys(fsys.plugins))
}

// Plugin returns the plugin that serves a scheme, for what only it can do.
func (fsys *FS) Plugin(scheme string) (Plugin, bool) {
	fsys.mu.RLock()
	defer fsys.mu.RUnlock()
	p, ok := fsys.plugins[strings.ToLower(scheme)]
	return p, ok
}

// Capabilities returns those of the plugin that serves uri, with the defaults
// filled in. It does no I/O.
func (fsys *FS) Capabilities(uri string) (Capabilities, error) {
	at, err := fsys.locate(uri)
	return at.caps, pathError("capabilities", uri, err)
}

// Close closes every plugin, once. Later calls on the FS fail with [fs.ErrClosed].
func (fsys *FS) Close() error {
	fsys.mu.Lock()
	wasClosed := fsys.closed
	fsys.closed = true
	fsys.mu.Unlock()
	if wasClosed {
		return nil
	}
	var errs []error
	for _, p := range fsys.distinctPlugins() {
		errs = append(errs, p.Close())
	}
	return errors.Join(errs...)
}

func (fsys *FS) distinctPlugins() []Plugin {
	var all []Plugin
	for _, scheme := range fsys.Schemes() {
		p, _ := fsys.Plugin(scheme)
		if !slices.ContainsFunc(all, func(q Plugin) bool { return samePlugin(p, q) }) {
			all = append(all, p)
		}
	}
	return all
}

// samePlugin is ==, which would panic on a plugin that is a struct holding a map.
func samePlugin(a, b Plugin) bool { return reflect.ValueOf(a).Comparable() && a == b }

// A place is a URI together with the plugin that serves it.
type place struct {
	uri    URI
	plugin Plugin
	caps   Capabilities
}

func (fsys *FS) locate(uri string) (place, error) {
	if uri == "" {
		return place{}, fmt.Errorf("%w: empty path", fs.ErrInvalid)
	}
	u := ParseURI(uri)
	p, err := fsys.pluginFor(u)
	if err != nil {
		return place{}, err
	}
	at := place{uri: u, plugin: p}
	if c, ok := p.(Capable); ok {
		at.caps = c.Capabilities()
	}
	if at.caps.Concurrency <= 0 {
		at.caps.Concurrency = 4
	}
	if at.caps.PieceSize <= 0 {
		at.caps.PieceSize = 8 << 20
	}
	return at, nil
}

func (fsys *FS) pluginFor(u URI) (Plugin, error) {
	fsys.mu.RLock()
	defer fsys.mu.RUnlock()
	if fsys.closed {
		return nil, fs.ErrClosed
	}
	if u.Scheme == "" {
		// path.Join and pathlib turn gs://b into gs:/b. Taken as a local path, it
		// would put a checkpoint in a folder named "gs:" and report success.
		head, rest, _ := strings.Cut(strings.ReplaceAll(u.Path, `\`, "/"), ":")
		if scheme := strings.ToLower(strings.TrimSpace(head)); scheme != "" && fsys.plugins[scheme] != nil && strings.HasPrefix(rest, "/") {
			return nil, fmt.Errorf("%w: a URI starts with exactly %s://; for a local path of this name, put ./ in front", fs.ErrInvalid, scheme)
		}
	}
	if p := fsys.plugins[u.Scheme]; p != nil {
		return p, nil
	}
	known := slices.Sorted(maps.Keys(fsys.plugins))
	return nil, fmt.Errorf("%w: no plugin for the scheme %q (have %q)", errors.ErrUnsupported, u.Scheme, known)
}

// with returns another URI on the same storage.
func (at place) with(u URI) place {
	at.uri = u
	return at
}

// named fills in the fields of an Info that plugins leave to the FS.
func (at place) named(info Info) Info {
	info.URI = at.uri.String()
	info.Name = Base(info.URI)
	return info
}

// accepts refuses a condition that the plugin cannot decide.
func (at place) accepts(c Condition) error {
	if version, ok := c.Version(); ok && version == "" {
		return fmt.Errorf("%w: condition on an empty version", fs.ErrInvalid)
	}
	if !c.IsZero() && !at.caps.Conditions {
		return fmt.Errorf("%w: this storage has no conditional writes", errors.ErrUnsupported)
	}
	return nil
}
