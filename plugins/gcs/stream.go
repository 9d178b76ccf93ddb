package gcs

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"cloud.google.com/go/storage"
	"github.com/googleapis/gax-go/v2"

	"github.com/tffs/tffs/internal/crc"
)

const (
	// chunkUnit divides every chunk of a resumable upload but the last.
	chunkUnit = 256 * kib
	// bytesPerStall is how much of a chunk earns it another stall timeout, as the
	// library shows no progress within one.
	bytesPerStall = 2 * mib
)

// A stream sends an upload's buffers, one after another, as a resumable upload.
//
// It is conditional only if the caller's write is. The service finishes a
// session once however often its chunks are sent, so repeats are safe without,
// and a stream that lost to another writer could not be sent again.
type stream struct {
	*upload
	// start holds the first bytes until they fill a chunk. Below that the library
	// would send a plain upload, which is not safe to repeat.
	start []byte
	size  int64
	sum   uint32

	out       *storage.Writer // nil until the session starts
	attempt   *attempt
	marks     *write
	chunkSize int64   // taken from the budget's room for chunks
	retrier   retrier // used by the library's goroutine

	accepted   atomic.Bool // the service has taken a chunk
	committing atomic.Bool // the last chunk may be on its way
	doubt      atomic.Bool // and may have been stored without our hearing of it
}

func (st *stream) write(data *buffer) error {
	if err := st.failure(); err != nil {
		return err
	}
	st.size, st.sum = st.size+data.size, crc.Combine(st.sum, data.sum, data.size)
	if st.out == nil && st.size < chunkUnit {
		for _, chunk := range data.chunks() {
			st.start = append(st.start, chunk...)
		}
		return nil
	}
	if st.out == nil {
		st.begin()
		st.attempt.setIdle(true)
	}
	if err := st.s.slots.Acquire(st.ctx, 1); err != nil {
		return err
	}
	defer st.s.slots.Release(1)
	st.attempt.setIdle(false)
	defer st.attempt.setIdle(true)
	for _, chunk := range append([][]byte{st.start}, data.chunks()...) {
		n, err := st.out.Write(chunk)
		if st.s.plugin.counters.bytesWritten.Add(int64(n)); err != nil {
			return st.explain(st.attempt.failure(err))
		}
	}
	st.start = nil
	return nil
}

func (st *stream) begin() {
	s := st.s
	// The library keeps a buffer of this size for as long as the stream lasts.
	st.chunkSize = st.size / chunkUnit * chunkUnit
	if !s.memory.chunks.TryAcquire(st.chunkSize) {
		st.chunkSize = 0
	}
	chunkSize := max(st.chunkSize, chunkUnit)
	chunkTimeout := s.StallTimeout * time.Duration(1+chunkSize/bytesPerStall)

	// The library resends a chunk that stalls. Our own timeout is for the rest.
	st.attempt = s.newAttempt(st.ctx, 2*chunkTimeout+maxPauseFactor*s.RetryPause, false)
	st.marks, st.retrier = newWrite(kindUpload, st.key), s.newRetrier()
	base := wantedGeneration(st.opts.If)
	// Only the library can resend a chunk. It leaves the decision and the pause to us.
	target := s.handle(st.key).Retryer(storage.WithPolicy(storage.RetryAlways),
		storage.WithBackoff(gax.Backoff{Initial: 1, Max: 1}), storage.WithErrorFunc(st.again))
	if !st.opts.If.IsZero() {
		target = target.If(atGeneration(base))
	}
	st.out = target.NewWriter(st.attempt.ctx)
	st.out.ContentType = cmp.Or(st.opts.ContentType, defaultContentType)
	st.out.Metadata = st.marks.marked(nil, base, nil)
	st.out.ProgressFunc = func(int64) {
		st.accepted.Store(true)
		st.retrier.progress()
	}
	st.out.ChunkSize = int(chunkSize)
	st.out.ChunkTransferTimeout = chunkTimeout
	st.out.ChunkRetryDeadline = s.RetryTimeout + chunkTimeout
}

// again is asked by the library whether to repeat a request of the stream.
func (st *stream) again(err error) bool {
	if err == nil {
		return false
	}
	if st.retrier.failures == 0 {
		st.retrier.progress() // the time that the caller took is not the service's
	}
	if err = explain(err); st.committing.Load() && inconclusive(err) {
		st.doubt.Store(true)
	}
	return st.retrier.again(st.attempt.ctx, err) == nil
}

func (st *stream) commit() (o *object, err error) {
	if err := st.failure(); err != nil {
		return nil, err
	}
	if st.out == nil {
		return st.put(&buffer{pages: []*[]byte{&st.start}, size: st.size, sum: st.sum})
	}
	defer func() { st.s.plugin.changed(st.key, o) }()
	st.committing.Store(true)
	st.attempt.setIdle(false)
	err = st.out.Close()
	if o, err = described(st.out.Attrs(), err); err != nil {
		if o, err = st.investigate(st.attempt.failure(err)); err != nil {
			return nil, err
		}
	}
	return o, verifyPublished(o, st.size, st.sum)
}

// investigate looks for our mark, as the failure may be that of a repeat of the last chunk.
func (st *stream) investigate(failure error) (*object, error) {
	if !st.doubt.Load() && !inconclusive(failure) {
		return nil, st.explain(failure)
	}
	now, _ := st.s.current(st.ctx, st.key) // failing to look leaves the doubt
	if token, gen := now.successor(wantedGeneration(st.opts.If)); token == st.marks.token {
		return &object{gen: gen, size: st.size, crc: checksum(st.sum, st.size), modified: now.modified}, nil
	}
	return nil, outcomeUnknown(failure)
}

// explain puts a failure of the session in the caller's terms.
func (st *stream) explain(err error) error {
	switch code := status(err); {
	case code == http.StatusPreconditionFailed:
		return preconditionFailed(st.opts.If)
	case code == http.StatusGone, code == http.StatusNotFound && st.accepted.Load():
		return errors.New("the service has dropped the resumable upload; write the file again")
	}
	return missingBucket(st.key, err)
}

// abort ends the session's requests. The service forgets its bytes within a week.
func (st *stream) abort() {
	if st.out == nil {
		return
	}
	st.attempt.abandon(context.Canceled)
	_ = st.out.Close() // after the cancellation it only waits
	st.attempt.end()
	st.s.memory.chunks.Release(st.chunkSize)
}
