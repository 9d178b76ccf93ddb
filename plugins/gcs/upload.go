package gcs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"sync"

	"cloud.google.com/go/storage"

	"github.com/tffs/tffs/filesystem"
)

// An upload is a file on its way to the service.
//
// Bytes gather in a buffer. If that is all there is at the commit, it goes as one
// request. Otherwise each buffer is dispatched as it fills: as a part, or where
// parts cannot be used, into a resumable stream.
type upload struct {
	ctx    context.Context // its cause is the first failure
	fail   context.CancelCauseFunc
	s      *session
	key    objectKey
	opts   filesystem.CreateOptions
	tree   *tree
	stream *stream
	tasks  sync.WaitGroup
	probe

	mu         sync.Mutex    // the budget spills buffers from another goroutine
	open       *buffer       // nil when there are no unsent bytes
	capacity   int64         // of open
	dispatched int           // buffers
	sent       int64         // the bytes in them
	previous   chan struct{} // closed when the last of them has been dealt with
}

// Create implements [filesystem.Plugin].
func (p *Plugin) Create(ctx context.Context, u filesystem.URI, opts filesystem.CreateOptions) (filesystem.Sink, error) {
	s, key, err := p.begin(ctx, u)
	if err != nil {
		return nil, err
	}
	return s.newUpload(ctx, key, opts), nil
}

func (s *session) newUpload(ctx context.Context, key objectKey, opts filesystem.CreateOptions) *upload {
	u := &upload{s: s, key: key, opts: opts}
	u.ctx, u.fail = context.WithCancelCause(ctx)
	u.tree, u.stream = &tree{upload: u, scratch: s.newScratch(key)}, &stream{upload: u}
	return u
}

func (u *upload) Write(p []byte) (int, error) {
	written := 0
	for granted := int64(0); ; {
		if err := u.failure(); err != nil {
			u.s.memory.free.Release(granted)
			return written, err
		}
		n, wanted := u.gather(p[written:], granted)
		if written += n; written == len(p) {
			return written, nil
		}
		if granted = wanted; u.s.memory.acquire(u.ctx, wanted) != nil {
			granted = 0
		}
	}
}

// failure returns the reason why the upload cannot go on, if there is one.
func (u *upload) failure() error {
	if failed, ok := errors.AsType[*taskError](context.Cause(u.ctx)); ok {
		return failed.err
	}
	return u.ctx.Err()
}

// A taskError tells our own reason for ending an upload's context from the caller's.
type taskError struct{ err error }

func (e *taskError) Error() string { return e.err.Error() }

// background runs a task whose failure ends the upload.
func (u *upload) background(task func() error) {
	u.tasks.Go(func() {
		if err := task(); err != nil {
			u.fail(&taskError{err})
		}
	})
}

// gather adds newly granted memory to the open buffer and fills it from p. It
// returns the bytes taken, and the memory to ask for if that was not all of them.
func (u *upload) gather(p []byte, granted int64) (n int, wanted int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if granted > 0 {
		if u.open == nil {
			u.open, u.capacity = &buffer{budget: u.s.memory}, u.partSize()
		}
		u.open.reserved += granted
		u.s.memory.hold(u, u.open.reserved)
	}
	if u.open != nil {
		n = u.open.write(p[:min(int64(len(p)), u.capacity-u.open.size)])
		if n < len(p) && u.open.size == u.capacity {
			u.dispatch()
		}
	}
	size, capacity := int64(0), u.partSize()
	if u.open != nil {
		size, capacity = u.open.size, u.capacity
	}
	// Doubling keeps the waits few. A size that is known is taken in one step, so
	// that files are finished in turn and not all spilled half full.
	wanted = min(max(int64(len(p)-n), size, u.opts.SizeHint-u.sent-size), capacity-size)
	return n, (wanted + minPage - 1) / minPage * minPage
}

// partSize returns the capacity of the next buffer. It needs u.mu.
func (u *upload) partSize() int64 {
	full := u.s.PartSize
	if u.dispatched == 0 && u.opts.SizeHint <= full {
		return full
	}
	// Equal parts would all end together, and leave the link idle for a round trip
	// after each wave. The golden ratio spreads them over half to full size.
	_, spread := math.Modf(float64(u.dispatched) * math.Phi)
	size := full - int64(spread*float64(full/2))
	// Smaller parts near the end keep several streams busy to the last.
	if left := u.opts.SizeHint - u.sent; left > 0 {
		size = min(size, max(left/8, full/4, 1))
	}
	return size
}

func (u *upload) spill() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.dispatch()
}

// take removes the open buffer, which may be nil. It needs u.mu.
func (u *upload) take() *buffer {
	data := u.open
	u.open = nil
	u.s.memory.hold(u, 0)
	return data
}

// dispatch starts sending the open buffer, if there is one. It needs u.mu.
func (u *upload) dispatch() {
	data := u.take()
	if data == nil {
		return
	}
	if u.decided == nil {
		u.startProbe()
	}
	u.dispatched++
	if u.sent += data.size; u.sent > maxObjectSize {
		u.fail(&taskError{fmt.Errorf("%w: an object holds at most 5 TiB", fs.ErrInvalid)})
	}
	part, previous, done := u.tree.add(data.size, data.sum), u.previous, make(chan struct{})
	u.previous = done
	u.background(func() error {
		defer close(done)
		defer data.release()
		if err := u.tree.send(part, data); !errors.Is(err, errNoCompose) {
			return err
		}
		if previous != nil {
			<-previous
		}
		return u.stream.write(data)
	})
}

// whole returns the file's bytes if none have been dispatched, and otherwise
// dispatches the rest and returns nil.
func (u *upload) whole() *buffer {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.dispatched == 0 {
		return cmp.Or(u.take(), &buffer{budget: u.s.memory})
	}
	u.dispatch()
	return nil
}

func (u *upload) Commit() (filesystem.Info, error) { return u.conclude(u.commit()) }

func (u *upload) commit() (*object, error) {
	if data := u.whole(); data != nil {
		defer data.release()
		return u.put(data)
	}
	switch err := u.verdict(u.ctx); {
	case errors.Is(err, errNoCompose):
		u.tasks.Wait()
		return u.stream.commit()
	case err != nil:
		return nil, cmp.Or(u.failure(), err)
	}
	// While the last parts travel, learn the base for the compose. Emulators
	// ignore its condition, so check that too.
	u.background(func() error { return u.s.precheck(u.ctx, u.key, u.opts.If) })
	parts, err := u.tree.top(maxComposeSources)
	if err != nil {
		return nil, err
	}
	w := u.tree.newCompose(u.key, storage.ObjectAttrs{ContentType: u.opts.ContentType}, nil, parts)
	o, err := u.s.publish(u.ctx, w, u.opts.If)
	if err != nil {
		return nil, partsGone(err)
	}
	u.tree.consumed(parts)
	size, sum := combine(0, 0, parts)
	return o, verifyPublished(o, size, sum)
}

// put publishes data with one request.
func (u *upload) put(data *buffer) (*object, error) {
	o, err := u.s.publish(u.ctx, u.s.newPut(u.key, storage.ObjectAttrs{ContentType: u.opts.ContentType}, data, nil), u.opts.If)
	if err != nil {
		return nil, missingBucket(u.key, err)
	}
	return o, verifyPublished(o, data.size, data.sum)
}

// conclude cleans up after a commit, and gives its result.
func (u *upload) conclude(o *object, err error) (filesystem.Info, error) {
	if leftovers := u.Abort(); leftovers != nil {
		u.s.logger().Warn("gcs left parts behind", "object", u.key.String(), "error", leftovers)
	}
	if err != nil {
		return filesystem.Info{}, err
	}
	return o.info(u.key.name), nil
}

func (u *upload) Abort() error {
	u.fail(context.Canceled)
	u.mu.Lock()
	if data := u.take(); data != nil {
		data.release()
	}
	u.mu.Unlock()
	u.tasks.Wait()
	u.stream.abort()
	return u.tree.scratch.removeAll(u.ctx)
}
