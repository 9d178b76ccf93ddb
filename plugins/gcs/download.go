package gcs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"cloud.google.com/go/storage"

	"github.com/tffs/tffs/filesystem"
)

// A reply is a download whose headers are in. It holds a slot until closed.
type reply struct {
	*storage.Reader
	attempt *attempt
}

// getRequest asks for n bytes from off, of the generation pinned or else the live one.
func (s *session) getRequest(key objectKey, pinned *object, off, n int64) *request[*reply] {
	// Only stored bytes have ranges and a checksum. Asking for them fails on a
	// client that reads by JSON, so a caller's client is asked only when it matters.
	h := s.handle(key).ReadCompressed(s.Client == nil || pinned != nil && pinned.gzip)
	if pinned != nil {
		h = h.Generation(pinned.gen)
	}
	return &request[*reply]{
		kind: kindRead, key: key, surplus: (*reply).end,
		send: func(a *attempt) (*reply, error) {
			// The library checks only some replies; callers check them all.
			r, err := h.NewRangeReader(a.ctx, off, n, storage.WithDisableReaderChecksum())
			if err != nil {
				return nil, err
			}
			a.streaming.Store(true)
			return &reply{r, a}, nil
		},
	}
}

func (r *reply) end() {
	r.Close()
	r.attempt.end()
}

// A download is a range of one generation, fetched in as many replies as it takes.
type download struct {
	ctx      context.Context
	s        *session
	key      objectKey
	object   *object
	off, end int64
	retrier  retrier
	reply    *reply // nil between replies
}

func (s *session) newDownload(ctx context.Context, key objectKey, o *object, off, n int64) *download {
	return &download{ctx: ctx, s: s, key: key, object: o, off: off, end: off + n, retrier: s.newRetrier()}
}

func (d *download) Read(p []byte) (int, error) {
	if d.off == d.end {
		return 0, io.EOF
	}
	for len(p) > 0 {
		n, err := d.readSome(p[:min(int64(len(p)), d.end-d.off)])
		if err == nil {
			return n, nil
		}
		d.Close()
		if n > 0 {
			return n, nil
		}
		if err := d.retrier.again(d.ctx, err); err != nil {
			return 0, err
		}
	}
	return 0, nil
}

func (d *download) readSome(p []byte) (int, error) {
	if d.reply == nil {
		if err := d.resume(); err != nil {
			return 0, err
		}
	}
	n, err := d.reply.Read(p)
	if n > 0 {
		d.off += int64(n)
		d.s.plugin.counters.bytesRead.Add(int64(n))
		d.reply.attempt.progress()
		d.retrier.progress()
	}
	switch {
	case d.off == d.end:
		return n, d.Close()
	case errors.Is(err, io.EOF):
		return n, errCut
	}
	return n, d.reply.attempt.failure(err)
}

func (d *download) resume() (err error) {
	d.reply, err = d.s.getRequest(d.key, d.object, d.off, d.end-d.off).try(d.ctx, d.s)
	if errors.Is(err, fs.ErrNotExist) {
		return d.gone()
	}
	if err != nil {
		return err
	}
	if a := &d.reply.Attrs; a.Decompressed || a.StartOffset != d.off || a.Size != d.object.size {
		return fmt.Errorf("asked for the stored bytes from %d of %d, and got those from %d of %d", d.off, d.object.size, a.StartOffset, a.Size)
	}
	return nil
}

// gone makes sure that opening the file again finds what has replaced it.
func (d *download) gone() error {
	d.s.plugin.changed(d.key, nil)
	return fmt.Errorf("%w: generation %d is gone", filesystem.ErrChanged, d.object.gen)
}

// Close ends the current reply. A later Read would ask for the rest.
func (d *download) Close() error {
	if d.reply != nil {
		d.s.release(d.reply)
		d.reply = nil
	}
	return nil
}

func (s *session) release(r *reply) {
	r.end()
	s.slots.Release(1)
}

// fill reads the whole download into p.
func (d *download) fill(p []byte) error {
	defer d.Close()
	_, err := io.ReadFull(d, p)
	return err
}
