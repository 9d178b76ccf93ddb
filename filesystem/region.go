package filesystem

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
)

// A Region is a whole file as read-only memory. It is safe for concurrent use.
type Region struct {
	data  []byte
	info  Info
	unmap func() error
}

// Map returns the file at uri as memory. A local file is mapped, so its pages
// are read when touched, and another program must not cut it short meanwhile.
// Any other is read whole. An empty file is [fs.ErrInvalid], as in TensorFlow.
func (fsys *FS) Map(ctx context.Context, uri string, opts *OpenOptions) (*Region, error) {
	r, err := fsys.mapFile(ctx, uri, orZero(opts))
	if err == nil && len(r.data) == 0 {
		_ = r.Close()
		err = fmt.Errorf("%w: an empty file cannot be mapped", fs.ErrInvalid)
	}
	if err != nil {
		return nil, pathError("map", uri, err)
	}
	return r, nil
}

func (fsys *FS) mapFile(ctx context.Context, uri string, opts OpenOptions) (*Region, error) {
	at, err := fsys.locate(uri)
	if err != nil {
		return nil, err
	}
	if m, ok := at.plugin.(Mapper); ok && !at.spelledAsDir() && ctx.Err() == nil {
		data, info, unmap, err := m.Map(ctx, at.uri)
		if err == nil {
			return &Region{data, at.named(info), sync.OnceValue(unmap)}, nil
		}
		if !errors.Is(err, errors.ErrUnsupported) {
			return nil, at.explain(ctx, err, opts.FileOnly)
		}
	}
	data, info, err := fsys.readFile(ctx, uri, opts)
	return &Region{data, info, func() error { return nil }}, err
}

// Bytes returns the file's contents. They must not be changed, or used after Close.
func (r *Region) Bytes() []byte { return r.data }

// Info describes the version that was mapped.
func (r *Region) Info() Info { return r.info }

// Close releases the memory. A later Close does nothing more.
func (r *Region) Close() error { return pathError("unmap", r.info.URI, r.unmap()) }
