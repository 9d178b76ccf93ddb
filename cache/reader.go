package cache

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"unique"
)

// maxWindow bounds the blocks that one Reader fetches at once.
const maxWindow = 64

// Source describes one version of a file to [Blocks.Open].
type Source struct {
	// Name and Version identify the bytes. Sources that agree on both share
	// blocks, and must have the same Size and contents.
	Name, Version string
	// Size is the length of the file.
	Size int64
	// Fetch fills all of p with the bytes at offset off, or fails. It is
	// called concurrently, never for bytes past Size, and must return soon
	// after ctx ends.
	Fetch func(ctx context.Context, p []byte, off int64) error
}

// Reader reads one version of a file through a [Blocks]. It is safe for
// concurrent use, and must be closed.
//
// While reads move from each block to the next, it fetches a window of blocks
// ahead of them, which doubles at each step. A jump shuts the window.
type Reader struct {
	cache *Blocks
	src   Source
	file  unique.Handle[fileID]

	life     context.Context // of background fetches
	end      context.CancelFunc
	fetchers sync.WaitGroup

	mu     sync.Mutex // taken before cache.mu, and never for a plain hit
	last   int64      // the block most recently entered
	window int64
}

// Open returns a reader of src. It fetches nothing.
func (c *Blocks) Open(src Source) *Reader {
	r := &Reader{cache: c, src: src, file: unique.Make(fileID{src.Name, src.Version}), last: -2}
	r.life, r.end = context.WithCancel(context.Background())
	return r
}

// Close stops the reader's read-ahead and waits for it. Blocks already fetched
// stay in the cache. The error is always nil.
func (r *Reader) Close() error {
	r.mu.Lock()
	r.end()
	r.setWindow(0)
	r.mu.Unlock()
	r.fetchers.Wait()
	return nil
}

// Complete reports whether the cache holds every byte of the file just now.
func (r *Reader) Complete() bool {
	opts := &r.cache.opts
	if opts.MaxBytes == 0 || r.src.Size > opts.MaxBytes {
		return false
	}
	for off := int64(0); off < r.src.Size; off += opts.BlockSize {
		if b := r.cache.find(blockKey{r.file, off / opts.BlockSize}, off); b == nil || !b.ready.Load() {
			return false
		}
	}
	return true
}

// ReadAt fills p from offset off. Like [io.ReaderAt], it returns io.EOF if the
// file ends first. A read of more than half the budget goes round the cache.
func (r *Reader) ReadAt(ctx context.Context, p []byte, off int64) (int, error) {
	select {
	case <-r.life.Done():
		return 0, fs.ErrClosed
	default:
	}
	if off < 0 {
		return 0, fmt.Errorf("%w: negative offset %d", fs.ErrInvalid, off)
	}
	want := p[:min(int64(len(p)), max(r.src.Size-off, 0))]
	n, err := r.read(ctx, want, off)
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// read fills p, which lies inside the file.
func (r *Reader) read(ctx context.Context, p []byte, off int64) (int, error) {
	if int64(len(p)) > r.cache.opts.MaxBytes/2 {
		return r.fetch(ctx, p, off)
	}
	size := r.cache.opts.BlockSize
	started := int64(-1) // the last block of this read whose fetch has been seen to
	n := 0
	for n < len(p) {
		rest, at := p[n:], off+int64(n)
		index := at / size
		if b := r.hit(index, at); b != nil {
			n += copy(rest, b.data[at-b.start:])
			continue
		}
		b, isNew := r.claim(index, at, false)
		if index > started {
			started = min((at+int64(len(rest))-1)/size, index+maxWindow)
			r.enter(index, started)
		}
		m, err := r.await(ctx, b, isNew, rest[:min(int64(len(rest)), size-at%size)], at)
		if n += m; err != nil {
			return n, err
		}
	}
	return n, nil
}

// hit returns the block that holds off, if reading it needs no further work.
func (r *Reader) hit(index, off int64) *block {
	b := r.cache.find(blockKey{r.file, index}, off)
	if b == nil || !b.ready.Load() || b.unread.Load() {
		return nil
	}
	r.cache.hits.increment()
	if b.credit.Load() <= 0 { // hits on a hot block write nothing to it
		b.credit.Store(1)
	}
	return b
}

// await fills p from a claimed block. It returns 0 and no error if the fetch
// that it waited for was abandoned.
func (r *Reader) await(ctx context.Context, b *block, isNew bool, p []byte, off int64) (int, error) {
	switch {
	case b == nil:
		return r.fetch(ctx, p, off)
	case isNew:
		r.load(ctx, b)
	default:
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-b.done:
		}
		if b.abandoned {
			return 0, nil
		}
		r.cache.hits.increment()
		b.unread.Store(false)
		b.credit.Store(1)
	}
	if b.err != nil {
		return 0, b.err
	}
	return copy(p, b.data[off-b.start:]), nil
}

// claim reserves the block that serves reads from off on.
//
// Within a block's length of the end of the file, the bytes before off are left
// out. A growing file has a new version each time it is polled, and its reader
// would otherwise fetch the old part of the last block again and again.
func (r *Reader) claim(index, off int64, ahead bool) (b *block, isNew bool) {
	size, key := r.cache.opts.BlockSize, blockKey{r.file, index}
	start := index * size
	end := start + min(size, r.src.Size-start)
	if _, tried := r.cache.index.Load(key); r.src.Size-off <= size && !tried {
		start = off
	} else if b := r.cache.find(key, off); b != nil {
		return b, false
	}
	return r.cache.reserve(key, start, end, ahead)
}

// enter notes a read of the blocks from index to through, and starts fetching
// those after the first, and those likely to be read next.
func (r *Reader) enter(index, through int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() != nil {
		return
	}
	opts := &r.cache.opts
	switch step := index - r.last; {
	case step < 0 || step > r.window+1: // blocks that were already cached pass unseen
		r.setWindow(0)
	case step > 0:
		share := opts.MaxBytes / 2 / opts.BlockSize / max(r.cache.streams.Load(), 1)
		r.setWindow(min(max(2*r.window, 1), max(share, 1), maxWindow, opts.MaxBytes/opts.BlockSize-1))
	}
	r.last = through
	through = min(through+r.window, (r.src.Size-1)/opts.BlockSize)
	for next := index + 1; next <= through; next++ {
		b, isNew := r.claim(next, next*opts.BlockSize, true)
		if b == nil {
			return
		}
		if isNew {
			r.fetchers.Go(func() { r.load(r.life, b) })
		}
	}
}

// setWindow needs r.mu.
func (r *Reader) setWindow(blocks int64) {
	r.cache.streams.Add(min(blocks, 1) - min(r.window, 1))
	r.window = blocks
}

func (r *Reader) load(ctx context.Context, b *block) {
	defer r.cache.settle(b) // deferred, so that a panic in Fetch strands no waiter
	b.data = make([]byte, b.end-b.start)
	_, b.err = r.fetch(ctx, b.data, b.start)
	b.abandoned = b.err != nil && ctx.Err() != nil
	b.ready.Store(b.err == nil)
}

func (r *Reader) fetch(ctx context.Context, p []byte, off int64) (int, error) {
	if err := r.src.Fetch(ctx, p, off); err != nil {
		return 0, err
	}
	r.cache.fetched.Add(int64(len(p)))
	return len(p), nil
}
