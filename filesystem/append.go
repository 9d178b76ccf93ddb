package filesystem

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"
)

// An AppendWriter adds to the end of a file. The bytes written between two
// flushes arrive together and once, so racing appenders lose nothing and never
// cut into each other. It is safe for concurrent use.
//
// After a failure the bytes since the last successful flush have not been
// added, unless the error is [ErrOutcomeUnknown], and every later call fails.
type AppendWriter struct {
	ctx  context.Context
	fsys *FS
	at   place
	opts AppendOptions

	mu      sync.Mutex
	batch   *Writer // the bytes not yet added, or nil
	size    int64   // of the file after the last batch
	sized   bool
	flushed time.Time
	timer   *time.Timer // set while a flush is put off
	err     error
}

// Append opens the file at uri for adding to its end. A missing file is created
// by the first flush. ctx covers the AppendWriter's whole life, which Close or
// Abort ends.
func (fsys *FS) Append(ctx context.Context, uri string, opts *AppendOptions) (*AppendWriter, error) {
	at, err := fsys.locate(uri)
	if err == nil {
		err = at.checkTarget(ctx)
	}
	w := &AppendWriter{ctx: ctx, fsys: fsys, at: at, opts: orZero(opts)}
	if err == nil {
		err = w.startBatch()
	}
	if err != nil {
		return nil, pathError("append", uri, err)
	}
	return w, nil
}

func (w *AppendWriter) startBatch() error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	var sink Sink
	err := errors.ErrUnsupported
	if a, ok := w.at.plugin.(Appender); ok {
		sink, err = a.Append(w.ctx, w.at.uri, w.opts)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		sink, err = newRewriteSink(w.ctx, w.fsys, w.at, w.opts)
	}
	if err == nil {
		w.batch = &Writer{ctx: w.ctx, at: w.at, op: "append", sink: sink}
	}
	return err
}

// Write adds p to the bytes of the next flush.
func (w *AppendWriter) Write(p []byte) (n int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil && w.batch == nil {
		w.err = w.wrap(w.startBatch())
	}
	if w.err == nil {
		n, w.err = w.batch.Write(p)
	}
	return n, w.err
}

// Sync adds what has been written, and returns once it is durable.
func (w *AppendWriter) Sync() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.sync()
}

func (w *AppendWriter) sync() error {
	w.stopTimer()
	if w.err == nil && w.batch != nil {
		var info Info
		if info, w.err = w.batch.Commit(); w.err == nil {
			w.size, w.sized = info.Size, true
		}
		w.batch, w.flushed = nil, time.Now()
	}
	return w.err
}

// Flush adds what has been written soon. Where the storage limits how often a
// name may change, flushes that come too fast are merged into one later flush,
// whose failure the next call reports. That one may fall between any two
// Writes. Elsewhere Flush is Sync.
func (w *AppendWriter) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	wait := w.at.caps.WriteInterval - time.Since(w.flushed)
	if wait <= 0 {
		return w.sync()
	}
	if w.err == nil && w.batch != nil && w.timer == nil {
		w.timer = time.AfterFunc(wait, func() { _ = w.Sync() })
	}
	return w.err
}

// Offset returns where the next byte will land if nobody else appends: the size
// of the file and the bytes not yet flushed.
func (w *AppendWriter) Offset() (int64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return 0, w.err
	}
	if !w.sized {
		info, err := w.at.stat(w.ctx, StatOptions{Fresh: true, FileOnly: true})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, w.wrap(err)
		}
		w.size, w.sized = info.Size, true
	}
	if w.batch == nil {
		return w.size, nil
	}
	return w.size + w.batch.Written(), nil
}

// Close syncs and ends the AppendWriter.
func (w *AppendWriter) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.sync()
	_ = w.end() // only a failed sync leaves anything to discard
	return err
}

// Abort discards what has not been flushed and ends the AppendWriter. After
// Close it does nothing.
func (w *AppendWriter) Abort() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.end()
}

func (w *AppendWriter) end() (err error) {
	w.stopTimer()
	if w.batch != nil {
		err = w.batch.Abort()
	}
	w.batch, w.err = nil, w.wrap(fs.ErrClosed)
	return err
}

func (w *AppendWriter) stopTimer() {
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}

func (w *AppendWriter) wrap(err error) error { return pathError("append", w.at.uri.String(), err) }
