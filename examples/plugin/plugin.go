package plugin

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"strings"
	"time"

	"github.com/tffs/tffs/cache"
	"github.com/tffs/tffs/filesystem"
)

type store struct {
	client Client
	stats  *cache.Expiring[filesystem.URI, filesystem.Info]
	blocks *cache.Blocks
}

// New returns a plugin for the store behind client.
func New(client Client) filesystem.Plugin {
	return &store{
		client: client,
		stats:  cache.NewExpiring[filesystem.URI, filesystem.Info](&cache.ExpiringOptions{MaxAge: 5 * time.Second, MaxEntries: 4096}),
		blocks: cache.NewBlocks(&cache.BlocksOptions{BlockSize: 1 << 20, MaxBytes: 64 << 20}),
	}
}

func (*store) Capabilities() filesystem.Capabilities {
	return filesystem.Capabilities{
		Layout:         filesystem.Flat,
		Conditions:     true,
		UniqueVersions: true,
		Concurrency:    16,
		PieceSize:      16 << 20,
		Gap:            1 << 20,
	}
}

func (o Object) info() filesystem.Info {
	return filesystem.Info{IsDir: strings.HasSuffix(o.Key, "/"), Size: o.Size, Version: o.Version}
}

// cacheKey is the same under every scheme that the plugin is registered for.
func cacheKey(u filesystem.URI) filesystem.URI { return filesystem.URI{Host: u.Host, Path: u.Path} }

func (s *store) Stat(ctx context.Context, u filesystem.URI, opts filesystem.StatOptions) (filesystem.Info, error) {
	head := func(ctx context.Context) (filesystem.Info, error) {
		o, err := s.client.Head(ctx, u.Host, u.Key())
		return o.info(), err
	}
	if opts.Fresh {
		return s.stats.Refresh(ctx, cacheKey(u), head)
	}
	return s.stats.Get(ctx, cacheKey(u), head)
}

func (s *store) Open(ctx context.Context, u filesystem.URI, opts filesystem.OpenOptions) (filesystem.Source, error) {
	info, err := s.Stat(ctx, u, filesystem.StatOptions{Fresh: opts.Fresh})
	if err != nil {
		return nil, err
	}
	src := &source{store: s, uri: u, info: info}
	src.cached = s.blocks.Open(cache.Source{Name: u.Host + u.Path, Version: info.Version, Size: info.Size, Fetch: src.fetch})
	return src, nil
}

type source struct {
	store  *store
	uri    filesystem.URI
	info   filesystem.Info
	cached *cache.Reader
}

func (s *source) Info() filesystem.Info { return s.info }
func (s *source) Close() error          { return s.cached.Close() }

func (s *source) ReadRange(ctx context.Context, off, n int64) (io.ReadCloser, error) {
	body, err := s.store.client.Get(ctx, s.uri.Host, s.uri.Key(), filesystem.IfVersion(s.info.Version), off, n)
	if errors.Is(err, filesystem.ErrPrecondition) || errors.Is(err, fs.ErrNotExist) {
		s.store.stats.Invalidate(cacheKey(s.uri)) // so that opening again finds the new version
		return nil, filesystem.ErrChanged
	}
	return body, err
}

func (s *source) ReadAt(ctx context.Context, p []byte, off int64) error {
	_, err := s.cached.ReadAt(ctx, p, off)
	return err
}

func (s *source) fetch(ctx context.Context, p []byte, off int64) error {
	body, err := s.ReadRange(ctx, off, int64(len(p)))
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.ReadFull(body, p)
	return err
}

func (s *store) Create(ctx context.Context, u filesystem.URI, opts filesystem.CreateOptions) (filesystem.Sink, error) {
	return &sink{ctx: ctx, store: s, uri: u, cond: opts.If}, nil
}

// A sink holds the whole file. For large ones, send parts as they fill.
type sink struct {
	bytes.Buffer
	ctx   context.Context
	store *store
	uri   filesystem.URI
	cond  filesystem.Condition
}

func (s *sink) Commit() (filesystem.Info, error) {
	defer s.store.stats.Invalidate(cacheKey(s.uri)) // even a failure may have changed it
	o, err := s.store.client.Put(s.ctx, s.uri.Host, s.uri.Key(), s.cond, s.Bytes())
	return o.info(), err
}

func (*sink) Abort() error { return nil }

func (s *store) Remove(ctx context.Context, u filesystem.URI, opts filesystem.RemoveOptions) error {
	defer s.stats.Invalidate(cacheKey(u))
	return s.client.Delete(ctx, u.Host, u.Key(), opts.If)
}

func (s *store) List(ctx context.Context, u filesystem.URI, opts filesystem.ListOptions) iter.Seq2[filesystem.Info, error] {
	return func(yield func(filesystem.Info, error) bool) {
		for o, err := range s.client.List(ctx, u.Host, u.Key()+opts.Prefix, !opts.Recursive) {
			info := o.info()
			info.Name = strings.TrimPrefix(o.Key, u.Key())
			if !yield(info, err) || err != nil {
				return
			}
		}
	}
}

func (s *store) FlushCaches() {
	s.stats.Clear()
	s.blocks.Clear()
}

func (*store) Close() error { return nil }
