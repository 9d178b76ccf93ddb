package gcs

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"cloud.google.com/go/storage"

	"github.com/tffs/tffs/filesystem"
)

const (
	defaultContentType = "application/octet-stream"
	// progressStep is how many bytes go out between signs of life to the stall timeout.
	progressStep = 64 * kib
)

// newPut returns a write that sends data in one request. gate, if set, can keep
// the request from being completed, or stop it with an error.
func (s *session) newPut(key objectKey, attrs storage.ObjectAttrs, data *buffer, gate func(context.Context) error) *write {
	w := newWrite(kindUpload, key)
	w.size = data.size
	chunks, sum := data.chunks(), data.sum
	w.apply = func(a *attempt, target *storage.ObjectHandle, base int64) (*object, error) {
		out := target.NewWriter(a.ctx)
		out.ChunkSize = 0 // one request, and no buffer of the library's
		out.ContentType, out.StorageClass = cmp.Or(attrs.ContentType, defaultContentType), attrs.StorageClass
		out.Metadata = w.marked(nil, base, nil)
		out.CRC32C, out.SendCRC32C = sum, true
		refusal := s.sendBody(a, out, chunks, gate)
		if refusal != nil {
			// Close would complete the request. It lacks a byte, so even if the
			// cancellation came too late, it would fail its checksum.
			a.abandon(refusal)
			if len(chunks) == 0 {
				return nil, refusal
			}
		}
		if err := out.Close(); err != nil || refusal != nil {
			return nil, cmp.Or(refusal, err)
		}
		return described(out.Attrs(), nil)
	}
	return w
}

// sendBody writes chunks to out, and seals the attempt before the last byte. It
// returns an error if it withheld that; other failures are for Close to report.
func (s *session) sendBody(a *attempt, out *storage.Writer, chunks [][]byte, gate func(context.Context) error) error {
	var last []byte // a copy, as a sealed attempt may outlive the buffer
	for i, chunk := range chunks {
		if i == len(chunks)-1 {
			chunk, last = chunk[:len(chunk)-1], slices.Clone(chunk[len(chunk)-1:])
		}
		for step := range slices.Chunk(chunk, progressStep) {
			n, err := out.Write(step)
			if s.plugin.counters.bytesWritten.Add(int64(n)); err != nil {
				return nil
			}
			a.progress()
		}
	}
	if gate != nil {
		a.setIdle(true)
		if err := gate(a.ctx); err != nil {
			return err
		}
		a.setIdle(false)
	}
	if !a.seal() {
		return errOvertaken
	}
	n, _ := out.Write(last)
	s.plugin.counters.bytesWritten.Add(int64(n))
	return nil
}

// verify compares an object that we made with what it should hold.
func verify(o *object, size int64, sum uint32) error {
	if o.size != size || o.crc.Known && o.crc.Value != sum {
		return fmt.Errorf("%w: the service stored %d bytes with CRC32C %08x, want %d with %08x",
			filesystem.ErrCorrupt, o.size, o.crc.Value, size, sum)
	}
	return nil
}

// verifyPublished is verify for an object under its final name, where it is too
// late to promise that nothing has changed.
func verifyPublished(o *object, size int64, sum uint32) error {
	if err := verify(o, size, sum); err != nil {
		return outcomeUnknown(err)
	}
	return nil
}
