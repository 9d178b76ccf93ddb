package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/filesystem"
)

// filesAtOnce is how many of a checkpoint's files are opened or read together.
const filesAtOnce = 256

// A member is a file of a checkpoint, pinned at Open.
type member struct {
	uri    string
	number int // among the data files
	file   *filesystem.File
	info   filesystem.Info
	head   []byte // its first bytes, if Open needed them
	err    error  // why its tensors cannot be read
}

// read returns n bytes from offset, which the caller has checked against the size.
func (m *member) read(ctx context.Context, offset, n int64) ([]byte, error) {
	if offset+n <= int64(len(m.head)) {
		return m.head[offset : offset+n], nil
	}
	data := make([]byte, n)
	have := copy(data, m.head[min(offset, int64(len(m.head))):])
	_, err := m.file.ReadRanges(ctx, []filesystem.Range{{Offset: offset + int64(have), Data: data[have:]}})
	return data, err
}

// readable reports why p cannot be read from its file, without reading.
func (p *piece) readable() error {
	m := p.member
	switch {
	case p.fault != nil:
		return p.fault
	case m.err != nil:
		return withoutPath(m.err)
	case p.offset+p.size <= m.info.Size:
		return nil
	}
	if what := foreignFormat(m.head); what != "" {
		return corruptf("the file is %s", what)
	}
	return corruptf("the file is cut short: it has %d bytes, and the tensor ends at %d", m.info.Size, p.offset+p.size)
}

// unchanged returns ErrChanged unless each member is, in fsys, as it was at Open.
func unchanged(ctx context.Context, fsys *filesystem.FS, members []*member) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(filesAtOnce)
	for _, m := range members {
		if m.file == nil && !errors.Is(m.err, fs.ErrNotExist) {
			continue
		}
		g.Go(func() error {
			now, err := fsys.Stat(ctx, m.uri, &filesystem.StatOptions{Fresh: true, FileOnly: true})
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			if now.Version != m.info.Version || now.Size != m.info.Size || (err == nil) != (m.file != nil) {
				return &fs.PathError{Op: "read", Path: m.uri, Err: filesystem.ErrChanged}
			}
			return nil
		})
	}
	return g.Wait()
}

// confirm makes sure that the members belong to one version, for reads that no
// checksum in the index ties to it.
func (r *Reader) confirm(ctx context.Context) error {
	if r.confirmed.Load() {
		return nil
	}
	err := r.current(ctx)
	if err == nil {
		r.confirmed.Store(true)
	}
	return err
}

// current returns ErrChanged unless the members still make up the checkpoint.
func (r *Reader) current(ctx context.Context) error {
	return unchanged(ctx, r.fsys, r.members())
}

// looksChanged reports whether a writer at work could be the cause of err.
func looksChanged(err error) bool {
	return errors.Is(err, filesystem.ErrCorrupt) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.ErrUnexpectedEOF)
}

// explain returns failure, or ErrChanged in its place if the checkpoint has
// changed since Open: a file is called damaged only once it is known to be still.
func (r *Reader) explain(ctx context.Context, failure *TensorError) error {
	if !looksChanged(failure) {
		return failure
	}
	err := r.current(ctx)
	if err == nil {
		return failure
	}
	if !errors.Is(err, filesystem.ErrChanged) {
		return fmt.Errorf("%s; cannot tell whether the checkpoint has changed: %w", failure.Error(), err)
	}
	changed := r.tensorError(failure.Tensor, withoutPath(err))
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		changed.File = named.Path
	}
	return changed
}
