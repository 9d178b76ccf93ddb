package filesystem

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"

	"github.com/tffs/tffs/internal/crc"
)

// A Writer takes the bytes of a new file, which appears whole at Commit or not
// at all. It has no Close, which could publish half a file: defer Abort instead.
// It is not safe for concurrent use.
type Writer struct {
	ctx     context.Context
	at      place
	op      string
	sink    Sink // nil once ended
	cond    Condition
	want    Checksum
	sum     uint32
	written int64
	err     error // the first failed write
}

// Create starts a file that will replace the one at uri. Missing parents are
// made. ctx covers the Writer's whole life.
func (fsys *FS) Create(ctx context.Context, uri string, opts *CreateOptions) (*Writer, error) {
	at, err := fsys.locate(uri)
	if err != nil {
		return nil, pathError("create", uri, err)
	}
	w, err := at.create(ctx, orZero(opts))
	return w, pathError("create", uri, err)
}

func (at place) create(ctx context.Context, opts CreateOptions) (*Writer, error) {
	if err := cmp.Or(ctx.Err(), at.accepts(opts.If)); err != nil {
		return nil, err
	}
	if err := at.checkTarget(ctx); err != nil {
		return nil, err
	}
	sink, err := at.plugin.Create(ctx, at.uri, opts)
	if err != nil {
		return nil, opts.If.explain(err)
	}
	return &Writer{ctx: ctx, at: at, op: "write", sink: sink, cond: opts.If, want: opts.CRC32C}, nil
}

// WriteFile replaces the file at uri with data, all at once.
func (fsys *FS) WriteFile(ctx context.Context, uri string, data []byte, opts *CreateOptions) (Info, error) {
	o := orZero(opts)
	o.SizeHint = int64(len(data))
	w, err := fsys.Create(ctx, uri, &o)
	if err != nil {
		return Info{}, err
	}
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return Info{}, err
	}
	return w.Commit()
}

// Write adds p to the file and does not keep it. After a failure every later
// Write fails, and so does Commit.
func (w *Writer) Write(p []byte) (int, error) {
	if w.sink == nil {
		return 0, w.wrap(fs.ErrClosed)
	}
	if w.err == nil {
		w.err = w.ctx.Err()
	}
	if w.err != nil || len(p) == 0 {
		return 0, w.wrap(w.err)
	}
	n, err := w.sink.Write(p)
	if err == nil && n < len(p) {
		err = io.ErrShortWrite
	}
	if w.want.Known {
		w.sum = crc.Update(w.sum, p[:n])
	}
	w.written += int64(n)
	w.err = err
	return n, w.wrap(err)
}

// Written returns how many bytes have been written.
func (w *Writer) Written() int64 { return w.written }

// Commit publishes the file and describes it. After a failure nothing has been
// published, unless the error is [ErrOutcomeUnknown].
func (w *Writer) Commit() (Info, error) {
	if w.sink == nil {
		return Info{}, w.wrap(fs.ErrClosed)
	}
	if err := w.checkWhole(); err != nil {
		w.Abort()
		return Info{}, w.wrap(err)
	}
	sink := w.sink
	w.sink = nil
	info, err := sink.Commit()
	if err != nil {
		return Info{}, w.wrap(err)
	}
	return w.at.named(info), nil
}

func (w *Writer) checkWhole() error {
	switch {
	case w.err != nil:
		return w.err
	case w.want.Known && w.sum != w.want.Value:
		return fmt.Errorf("%w: the bytes written have CRC32C %08x, want %08x", ErrCorrupt, w.sum, w.want.Value)
	}
	return w.ctx.Err()
}

// Abort discards the file. After Commit or another Abort it does nothing. Its
// error means only that scratch files may remain, which [FS.Sweep] finds.
func (w *Writer) Abort() error {
	if w.sink == nil {
		return nil
	}
	sink := w.sink
	w.sink = nil
	return w.wrap(sink.Abort())
}

func (w *Writer) wrap(err error) error {
	if err == nil {
		return nil
	}
	return pathError(w.op, w.at.uri.String(), w.cond.explain(err))
}
