package filesystem

import (
	"bufio"
	"context"
	"iter"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/tffs/tffs/filesystem/internal/plan"
)

const (
	streamPiece = 4 << 20
	// streamPieces bounds the large pieces of all the streams of an FS together.
	streamPieces = 24
)

// streamBuffers is the memory that the reads of one FS share.
type streamBuffers struct {
	budget       *semaphore.Weighted // in large pieces
	large, small sync.Pool           // of *[]byte
	scatter      sync.Pool           // of *bufio.Reader
}

func newStreamBuffers() *streamBuffers {
	b := &streamBuffers{budget: semaphore.NewWeighted(streamPieces)}
	b.large.New = func() any { return new(make([]byte, streamPiece)) }
	b.small.New = func() any { return new(make([]byte, plan.MinPiece)) }
	b.scatter.New = func() any { return bufio.NewReaderSize(nil, scatterBuffer) }
	return b
}

// take returns a buffer for up to n bytes. It never waits for the budget, which
// a stream whose consumer is stuck may hold for ever: when that is spent, it
// returns a small buffer if one is needed to make progress, and nil otherwise.
func (b *streamBuffers) take(n int64, needed bool) *[]byte {
	switch {
	case n > plan.MinPiece && b.budget.TryAcquire(1):
		return b.large.Get().(*[]byte)
	case n <= plan.MinPiece || needed:
		return b.small.Get().(*[]byte)
	}
	return nil
}

func (b *streamBuffers) release(buf *[]byte) {
	if len(*buf) == streamPiece {
		b.large.Put(buf)
		b.budget.Release(1)
	} else {
		b.small.Put(buf)
	}
}

// A piece is a part of a stream. Its results may be read once done is closed.
type piece struct {
	buf  *[]byte
	data []byte
	sum  uint32
	err  error
	done chan struct{}
}

// stream yields a span in order while fetching ahead. A piece lasts until the
// next is yielded.
func (f *File) stream(ctx context.Context, span plan.Span) iter.Seq2[*piece, error] {
	return func(yield func(*piece, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var queue []*piece
		defer func() {
			cancel()
			for _, p := range queue {
				<-p.done
				f.buffers.release(p.buf)
			}
		}()
		window := min(f.caps.Concurrency, streamPieces)
		next, started := span.Offset, 0
		for next < span.End() || len(queue) > 0 {
			for next < span.End() && len(queue) < window {
				n := min(f.streamPieceSize(started, window), span.End()-next)
				buf := f.buffers.take(n, len(queue) == 0)
				if buf == nil {
					break
				}
				p := f.startPiece(ctx, next, buf, min(int(n), len(*buf)))
				queue, next, started = append(queue, p), next+int64(len(p.data)), started+1
			}
			head := queue[0]
			<-head.done
			if !yield(head, head.err) || head.err != nil {
				return
			}
			f.buffers.release(head.buf)
			queue = queue[1:]
		}
	}
}

// streamPieceSize grows through the first window. Equal pieces would all finish
// together, and leave the link idle for a round trip after every wave.
func (f *File) streamPieceSize(number, window int) int64 {
	size := streamPiece * int64(min(number+1, window)) / int64(window)
	return min(max(size, plan.MinPiece), f.caps.PieceSize)
}

func (f *File) startPiece(ctx context.Context, off int64, buf *[]byte, n int) *piece {
	p := &piece{buf: buf, data: (*buf)[:n], done: make(chan struct{})}
	go func() {
		defer close(p.done)
		request := plan.Request{{Span: plan.Span{Offset: off, Length: int64(n)}}}
		var sums []uint32
		if sums, p.err = f.fetch(ctx, request, []Range{{Offset: off, Data: p.data}}); p.err == nil {
			p.sum = sums[0]
		}
	}()
	return p
}
