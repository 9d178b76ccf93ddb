// Package memory keeps files in the memory of one process, for tests and for
// staging. It behaves as a disk does: it has real directories, and folds "//",
// "." and ".." in a path. The host of a URI is just the first directory.
package memory

import (
	"context"
	"io/fs"
	"iter"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/tffs/tffs/filesystem"
)

// Options is empty for now, and lets [New] grow.
type Options struct{}

// A Plugin is one tree of files. It is safe for concurrent use.
type Plugin struct {
	mu   sync.RWMutex
	tree tree
}

// New returns a Plugin with no files.
func New(*Options) *Plugin { return &Plugin{tree: tree{root: newDir()}} }

// Capabilities implements [filesystem.Capable].
func (*Plugin) Capabilities() filesystem.Capabilities {
	return filesystem.Capabilities{Conditions: true, UniqueVersions: true, Concurrency: runtime.GOMAXPROCS(0)}
}

// Stat implements [filesystem.Plugin].
func (p *Plugin) Stat(_ context.Context, u filesystem.URI, _ filesystem.StatOptions) (filesystem.Info, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	n, err := p.tree.find(pathOf(u))
	if err != nil {
		return filesystem.Info{}, err
	}
	return n.info, nil
}

// Open implements [filesystem.Plugin]. The version stays readable whatever
// happens to its name.
func (p *Plugin) Open(_ context.Context, u filesystem.URI, _ filesystem.OpenOptions) (filesystem.Source, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	n, err := p.tree.findFile(pathOf(u), filesystem.Condition{})
	if err != nil {
		return nil, err
	}
	return source{n}, nil
}

// Create implements [filesystem.Plugin].
func (p *Plugin) Create(_ context.Context, u filesystem.URI, opts filesystem.CreateOptions) (filesystem.Sink, error) {
	return p.start(&sink{path: pathOf(u), cond: opts.If}, opts.SizeHint)
}

// Append implements [filesystem.Appender].
func (p *Plugin) Append(_ context.Context, u filesystem.URI, _ filesystem.AppendOptions) (filesystem.Sink, error) {
	return p.start(&sink{path: pathOf(u), appends: true}, 0)
}

// List implements [filesystem.Plugin].
func (p *Plugin) List(_ context.Context, u filesystem.URI, opts filesystem.ListOptions) iter.Seq2[filesystem.Info, error] {
	return func(yield func(filesystem.Info, error) bool) {
		p.mu.RLock()
		dir, err := p.tree.findDir(pathOf(u))
		p.mu.RUnlock()
		if err != nil {
			yield(filesystem.Info{}, err)
			return
		}
		p.walk(dir, "", opts, yield)
	}
}

// walk holds the lock for one directory at a time, as the caller may write.
func (p *Plugin) walk(dir *node, at string, opts filesystem.ListOptions, yield func(filesystem.Info, error) bool) bool {
	type entry struct {
		name string
		node *node
	}
	var entries []entry
	p.mu.RLock()
	for name, n := range dir.children {
		if name = at + name; n.info.IsDir {
			name += "/"
		}
		if strings.HasPrefix(name, opts.Prefix) || strings.HasPrefix(opts.Prefix, name) {
			entries = append(entries, entry{name, n})
		}
	}
	p.mu.RUnlock()
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	for _, e := range entries {
		info := e.node.info
		info.Name = e.name
		if !yield(info, nil) || opts.Recursive && info.IsDir && !p.walk(e.node, e.name, opts, yield) {
			return false
		}
	}
	return true
}

// Remove implements [filesystem.Plugin].
func (p *Plugin) Remove(_ context.Context, u filesystem.URI, opts filesystem.RemoveOptions) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	path := pathOf(u)
	if !opts.Dir {
		if _, err := p.tree.findFile(path, opts.If); err != nil {
			return err
		}
	} else if dir, err := p.tree.findDir(path); err != nil {
		return err
	} else if len(dir.children) > 0 {
		return filesystem.ErrNotEmpty
	}
	return p.tree.unlink(path)
}

// Mkdir implements [filesystem.DirMaker].
func (p *Plugin) Mkdir(_ context.Context, u filesystem.URI, opts filesystem.MkdirOptions) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	path := pathOf(u)
	if !opts.Parents {
		if _, err := p.tree.find(path); err == nil {
			return fs.ErrExist
		}
		if _, err := p.tree.findDir(path[:len(path)-1]); err != nil {
			return err
		}
	}
	_, err := p.tree.makeDirs(path)
	return err
}

// Copy implements [filesystem.Copier]. The two files share their memory.
func (p *Plugin) Copy(_ context.Context, src, dst filesystem.URI, opts filesystem.CopyOptions) (filesystem.Info, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tree.copy(pathOf(src), pathOf(dst), opts.IfSource, opts.If)
}

// Rename implements [filesystem.Mover].
func (p *Plugin) Rename(_ context.Context, src, dst filesystem.URI, opts filesystem.RenameOptions) (filesystem.Info, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	from, to := pathOf(src), pathOf(dst)
	info, err := p.tree.copy(from, to, opts.IfSource, opts.If)
	if err != nil || slices.Equal(from, to) {
		return info, err
	}
	return info, p.tree.unlink(from)
}

// CanMove implements [filesystem.Mover].
func (*Plugin) CanMove(context.Context, filesystem.URI) (bool, error) { return true, nil }

// Close does nothing: the files last as long as the Plugin is reachable, so it
// can be registered with another FS.
func (*Plugin) Close() error { return nil }
