package local

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"path/filepath"
	"strings"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/disk"
)

// Options adjust [New].
type Options struct {
	// Fs is the storage underneath; nil means the operating system's. Every write,
	// flush, rename and removal goes through it, which makes it the place to inject
	// faults. It needs [afero.Lstater] and [afero.LinkReader] to have symbolic links.
	//
	// Other Plugins and processes are locked out only if its open directories
	// implement [syscall.Conn], as those of package os do. Otherwise conditions
	// hold among the users of this Plugin.
	Fs afero.Fs
}

// A Plugin is the local disk. It is safe for concurrent use.
type Plugin struct{ disk *disk.Disk }

// New returns a Plugin to register for the schemes "" and "file". opts may be nil.
func New(opts *Options) *Plugin {
	storage := afero.NewOsFs()
	if opts != nil && opts.Fs != nil {
		storage = opts.Fs
	}
	return &Plugin{disk.New(storage, pathOf)}
}

func pathOf(u filesystem.URI) (string, error) {
	if u.Host != "" && !strings.EqualFold(u.Host, "localhost") {
		return "", fmt.Errorf("%w: %q stands where a host would, and only localhost can be reached; write %s:///path with three slashes, or a plain path",
			fs.ErrInvalid, u.Host, u.Scheme)
	}
	if u.Path == "" {
		return "", fmt.Errorf("%w: the URI has no path", fs.ErrInvalid)
	}
	// On Windows, file:///C:/x is C:\x.
	if key := u.Key(); u.Scheme != "" && strings.HasSuffix(filepath.VolumeName(key), ":") {
		return filepath.FromSlash(key), nil
	}
	return filepath.FromSlash(u.Path), nil
}

// Capabilities implements [filesystem.Capable].
func (p *Plugin) Capabilities() filesystem.Capabilities { return p.disk.Capabilities() }

// Stat implements [filesystem.Plugin].
func (p *Plugin) Stat(ctx context.Context, u filesystem.URI, opts filesystem.StatOptions) (filesystem.Info, error) {
	return p.disk.Stat(ctx, u, opts)
}

// Open implements [filesystem.Plugin].
func (p *Plugin) Open(ctx context.Context, u filesystem.URI, opts filesystem.OpenOptions) (filesystem.Source, error) {
	return p.disk.Open(ctx, u, opts)
}

// Create implements [filesystem.Plugin].
func (p *Plugin) Create(ctx context.Context, u filesystem.URI, opts filesystem.CreateOptions) (filesystem.Sink, error) {
	return p.disk.Create(ctx, u, opts)
}

// List implements [filesystem.Plugin].
func (p *Plugin) List(ctx context.Context, u filesystem.URI, opts filesystem.ListOptions) iter.Seq2[filesystem.Info, error] {
	return p.disk.List(ctx, u, opts)
}

// Remove implements [filesystem.Plugin].
func (p *Plugin) Remove(ctx context.Context, u filesystem.URI, opts filesystem.RemoveOptions) error {
	return p.disk.Remove(ctx, u, opts)
}

// Rename implements [filesystem.Mover]. It declines to move between mounts, onto
// a pipe or device, or a relative link to another directory.
func (p *Plugin) Rename(ctx context.Context, src, dst filesystem.URI, opts filesystem.RenameOptions) (filesystem.Info, error) {
	return p.disk.Rename(ctx, src, dst, opts)
}

// CanMove implements [filesystem.Mover].
func (p *Plugin) CanMove(ctx context.Context, u filesystem.URI) (bool, error) {
	return p.disk.CanMove(ctx, u)
}

// Copy implements [filesystem.Copier]. A new file is no more open to others than
// its source.
func (p *Plugin) Copy(ctx context.Context, src, dst filesystem.URI, opts filesystem.CopyOptions) (filesystem.Info, error) {
	return p.disk.Copy(ctx, src, dst, opts)
}

// Append implements [filesystem.Appender].
func (p *Plugin) Append(ctx context.Context, u filesystem.URI, opts filesystem.AppendOptions) (filesystem.Sink, error) {
	return p.disk.Append(ctx, u, opts)
}

// Mkdir implements [filesystem.DirMaker].
func (p *Plugin) Mkdir(ctx context.Context, u filesystem.URI, opts filesystem.MkdirOptions) error {
	return p.disk.Mkdir(ctx, u, opts)
}

// SyncDir implements [filesystem.DirSyncer]. On Linux, Tree flushes the whole
// mount that holds u, and no other.
func (p *Plugin) SyncDir(ctx context.Context, u filesystem.URI, opts filesystem.SyncOptions) error {
	return p.disk.SyncDir(ctx, u, opts)
}

// Map implements [filesystem.Mapper].
func (p *Plugin) Map(ctx context.Context, u filesystem.URI) (data []byte, info filesystem.Info, unmap func() error, err error) {
	return p.disk.Map(ctx, u)
}

// Close does nothing, as a Plugin holds nothing between calls.
func (p *Plugin) Close() error { return p.disk.Close() }
