package gcs

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/tffs/tffs/cache"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/crc"
)

const (
	// defaultPrefetch takes a fraction of a round trip to arrive.
	defaultPrefetch = 256 * kib
	maxPrefetch     = 16 * mib
)

// A source is one generation of an object, open for reading.
type source struct {
	s      *session
	key    objectKey
	object *object
	head   head
	store  *cache.Blocks
	blocks *cache.Reader // of store
	cached bool          // it was opened because the block cache holds all of it

	mu       sync.Mutex
	headRead int64 // where the bulk path has read the head to
}

// A head is the bytes that came with the request that opened an object.
type head struct {
	off  int64
	data []byte
	// cacheable says that the reply may have come from a cache on the way.
	cacheable bool
}

// from returns what the head has of the n bytes at off, if it has the first.
func (h head) from(off, n int64) []byte {
	if off < h.off || off >= h.off+int64(len(h.data)) {
		return nil
	}
	rest := h.data[off-h.off:]
	return rest[:min(int64(len(rest)), n)]
}

// Open implements [filesystem.Plugin].
func (p *Plugin) Open(ctx context.Context, u filesystem.URI, opts filesystem.OpenOptions) (filesystem.Source, error) {
	s, key, err := p.begin(ctx, u)
	if err != nil {
		return nil, err
	}
	if !opts.Fresh {
		if src := s.openCached(key); src != nil {
			return src, nil
		}
	}
	n := min(opts.Prefetch, maxPrefetch)
	// Whoever comes back to a file has its start cached, or is following its end.
	if n == 0 && !p.names.get(key).opened {
		n = defaultPrefetch
	}
	var h head
	o, err := s.stats.Refresh(ctx, key, func(ctx context.Context) (o *object, err error) {
		o, h, err = s.openLive(ctx, key, opts.PrefetchOffset, n)
		return o, err
	})
	if err != nil {
		return nil, err
	}
	p.names.update(key, func(e *note) {
		if e.opened = true; e.last.generation() != o.gen {
			e.last = o
		}
	})
	return s.newSource(key, o, h), nil
}

// openCached opens an object with no request, if none will be needed to read it
// either. Trusting the stat cache any further could pin a generation that is
// already gone, and fail a read that began after the change.
func (s *session) openCached(key objectKey) *source {
	o, ok := s.stats.Lookup(key)
	if !ok {
		return nil
	}
	src := s.newSource(key, o, head{})
	if src.cached = src.blocks.Complete(); !src.cached {
		src.Close()
		return nil
	}
	return src
}

// openLive describes the live generation, and if it can, fetches up to n of its
// bytes from off with the same request.
func (s *session) openLive(ctx context.Context, key objectKey, off, n int64) (*object, head, error) {
	for retrier := s.newRetrier(); n > 0; {
		o, h, err := s.prefetch(ctx, key, off, n)
		switch {
		case o != nil && h.cacheable:
			return s.confirm(ctx, key, o, h)
		case o != nil:
			return o, h, nil
		case err == nil || status(err) == http.StatusRequestedRangeNotSatisfiable:
			n = 0
		default:
			if err := retrier.again(ctx, err); err != nil {
				return nil, head{}, err
			}
		}
	}
	o, err := s.stat(ctx, key)
	return o, head{}, err
}

// confirm describes the live generation, and keeps h if it is of that one. The
// download of a public object may be an hour old; its metadata never is.
func (s *session) confirm(ctx context.Context, key objectKey, downloaded *object, h head) (*object, head, error) {
	live, err := s.stat(ctx, key)
	if live.generation() != downloaded.gen {
		h = head{}
	}
	return live, h, err
}

// cacheable reports whether a reply's Cache-Control lets shared caches serve it again.
func cacheable(control string) bool {
	for directive := range strings.SplitSeq(strings.ToLower(control), ",") {
		switch strings.TrimSpace(directive) {
		case "private", "no-cache", "no-store":
			return false
		}
	}
	return control != ""
}

// prefetch returns neither an object nor an error if the reply's headers do not
// describe the stored object in full.
func (s *session) prefetch(ctx context.Context, key objectKey, off, n int64) (*object, head, error) {
	r, err := s.getRequest(key, nil, off, n).try(ctx, s)
	if err != nil {
		return nil, head{}, err
	}
	a := &r.Attrs
	o := &object{gen: a.Generation, size: a.Size, crc: checksum(a.CRC32C, a.Size), modified: a.LastModified, gzip: a.ContentEncoding == "gzip"}
	if a.Decompressed || o.gzip && s.Client != nil || a.StartOffset != off || o.size < off || o.gen <= 0 || !o.crc.Known || o.modified.IsZero() {
		s.release(r)
		return nil, head{}, nil
	}
	data := make([]byte, min(n, o.size-off))
	d := s.newDownload(ctx, key, o, off, int64(len(data)))
	d.reply = r
	err = d.fill(data)
	switch {
	case errors.Is(err, filesystem.ErrChanged): // nothing is pinned until Open returns
		return nil, head{}, errCut
	case err != nil && transient(err): // the download has used up the retries
		return nil, head{}, errors.New(err.Error())
	case err != nil:
		return nil, head{}, err
	case int64(len(data)) == o.size && crc.Checksum(data) != o.crc.Value:
		return nil, head{}, errDamaged
	}
	return o, head{off, data, cacheable(a.CacheControl)}, nil
}

func (s *session) newSource(key objectKey, o *object, h head) *source {
	src := &source{s: s, key: key, object: o, head: h, store: s.blocks}
	if s.BlockCacheBytes < s.BlockSize {
		// With no shared cache each file buffers one block, as in TensorFlow.
		src.store = cache.NewBlocks(&cache.BlocksOptions{BlockSize: s.BlockSize, MaxBytes: s.BlockSize})
	}
	src.blocks = src.store.Open(cache.Source{Name: key.String(), Version: o.version(), Size: o.size, Fetch: src.fetch})
	return src
}

func (src *source) Info() filesystem.Info { return src.object.info(src.key.name) }

func (src *source) Close() error { return src.blocks.Close() }

func (src *source) ReadRange(ctx context.Context, off, n int64) (io.ReadCloser, error) {
	if src.cached {
		return io.NopCloser(io.NewSectionReader(blockReader{ctx, src.blocks}, off, n)), nil
	}
	have := src.head.from(off, n)
	if int64(len(have)) == src.object.size {
		return io.NopCloser(bytes.NewReader(have)), nil
	}
	// The head of a longer object is unchecked, so the bulk path uses it once: the
	// second reading after a failed checksum must not meet the same damage.
	if len(have) > 0 && !src.firstUseOfHead(off, int64(len(have))) {
		have = nil
	}
	rest := src.s.newDownload(ctx, src.key, src.object, off+int64(len(have)), n-int64(len(have)))
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(have), rest), rest}, nil
}

type blockReader struct {
	ctx    context.Context
	blocks *cache.Reader
}

func (r blockReader) ReadAt(p []byte, off int64) (int, error) { return r.blocks.ReadAt(r.ctx, p, off) }

func (src *source) ReadAt(ctx context.Context, p []byte, off int64) error {
	// A head that is the whole object enters the cache through fetch, for the
	// next reader. Any other would need a request to complete its block.
	if have := src.head.from(off, int64(len(p))); len(have) == len(p) && int64(len(src.head.data)) < src.object.size {
		copy(p, have)
		return nil
	}
	_, err := src.blocks.ReadAt(ctx, p, off)
	return err
}

// fetch serves the block cache.
func (src *source) fetch(ctx context.Context, p []byte, off int64) error {
	have := copy(p, src.head.from(off, int64(len(p))))
	for retrier := src.s.newRetrier(); ; have = 0 {
		err := src.s.newDownload(ctx, src.key, src.object, off+int64(have), int64(len(p)-have)).fill(p[have:])
		if err != nil || src.s.plugin.names.audit(src.key, src.object.gen).add(src.object, off, p) {
			return err
		}
		if int64(len(p)) < src.object.size {
			src.store.Invalidate(src.key.String()) // any of the blocks may be the bad one
			return errDamaged
		}
		if err := retrier.again(ctx, errDamaged); err != nil {
			return err
		}
	}
}

// firstUseOfHead reports whether the bulk path has not yet had these bytes.
func (src *source) firstUseOfHead(off, n int64) bool {
	src.mu.Lock()
	defer src.mu.Unlock()
	first := off >= src.headRead
	src.headRead = max(src.headRead, off+n)
	return first
}
