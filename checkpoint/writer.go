package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/crc"
	"github.com/tffs/tffs/tensor"
)

// hashChunk is small enough to be still in the processor's cache when it is
// copied after being summed.
const hashChunk = 1 << 20

// A Writer streams tensors into a new checkpoint, which appears whole at Commit
// or not at all. It keeps none of their bytes, except that V1 holds one tensor or
// slice at a time. After any error every later call fails, so no checkpoint with
// a tensor missing is published. It is not safe for concurrent use.
type Writer struct {
	dest    destination
	files   *fileSeries
	encoder encoder

	planned bool
	plan    []checkedSpec // what is still to come

	current checkedSpec
	sink    io.Writer // takes the current part's bytes; nil between parts
	missing int64     // how many it still needs
	sum     uint32

	err error
}

// An encoder lays out one format.
type encoder interface {
	// begin starts a part whose size is known, and returns what takes its bytes.
	begin(c checkedSpec) (io.Writer, error)
	// end follows the part's last byte.
	end(sum uint32) error
	// finish writes what remains. It returns the URI that opens the checkpoint
	// and the URIs of its files, or none if no old file can be left over.
	finish() (uri string, files []string, err error)
}

// Create starts a checkpoint that will replace the one at uri, as [Save] does.
// ctx covers the Writer's whole life. Defer [Writer.Abort].
func Create(ctx context.Context, fsys *filesystem.FS, uri string, opts *SaveOptions) (*Writer, error) {
	w, err := newWriter(ctx, fsys, uri, orDefault(opts), nil)
	return w, saveError(uri, err)
}

// newWriter is Create for a caller that may know the sizes of string tensors.
func newWriter(ctx context.Context, fsys *filesystem.FS, uri string, opts SaveOptions, sizes map[string]int64) (*Writer, error) {
	dest, err := parseDestination(fsys, uri, opts.Format)
	if err == nil {
		err = opts.check(dest.format, inTransaction(fsys))
	}
	if err != nil {
		return nil, err
	}
	w := &Writer{dest: dest, files: &fileSeries{}, planned: opts.Plan != nil}
	if w.plan, err = checkPlan(opts.Plan, dest.format, opts.Hosts > 0); err != nil {
		return nil, err
	}
	for i, c := range w.plan {
		if size, ok := sizes[c.Name]; ok {
			w.plan[i].size = size
		}
	}
	single, err := w.chooseEncoder(opts)
	if err != nil {
		return nil, err
	}
	if w.files.publisher, err = newPublisher(ctx, fsys, dest.dir(), opts.NoTransaction || single); err != nil {
		return nil, err
	}
	if opts.NoOverwrite {
		w.files.cond, err = dest.refuseOverwrite(w.files.ctx, w.files.fsys)
	} else {
		err = dest.refuseLinks(w.files.publisher, single)
	}
	if err != nil {
		return nil, errors.Join(err, w.files.abort())
	}
	return w, nil
}

// chooseEncoder also reports whether the checkpoint is one file that nothing else
// can hide, which needs no transaction.
func (w *Writer) chooseEncoder(opts SaveOptions) (single bool, err error) {
	shards := splitPlan(w.plan, opts.MaxShardSize)
	if len(shards) > bundle.MaxShards {
		return false, errTooManyShards
	}
	if err := w.dest.refuseShardName(); err != nil && len(shards) > 1 {
		return false, err
	}
	switch w.dest.format {
	case V1:
		w.encoder, err = newV1Encoder(w.files, w.dest, shards)
	case Safetensors:
		single = len(shards) == 1 && !w.dest.indexed
		w.encoder, err = newSafetensorsEncoder(w.files, w.dest, shards, opts.Metadata, single)
	default:
		w.encoder = newV2Encoder(w.files, w.dest, shards, opts)
	}
	return single, err
}

// Add writes a whole tensor. It does not keep t.
func (w *Writer) Add(name string, t *tensor.Tensor) error {
	if t == nil {
		return w.fail(invalidTensor(name, errors.New("it is nil")))
	}
	return w.AddSlice(name, t.Shape(), nil, t)
}

// AddSlice writes t as one slice of a partitioned tensor of the given shape. It
// does not keep t.
func (w *Writer) AddSlice(name string, shape tensor.Shape, slice tensor.Slice, t *tensor.Tensor) error {
	if t == nil {
		return w.fail(invalidTensor(name, errors.New("it is nil")))
	}
	return w.fail(w.add(Spec{Name: name, DType: t.DType(), Shape: shape, Slice: slice}, t))
}

func (w *Writer) add(s Spec, t *tensor.Tensor) error {
	if err := w.accept(s); err != nil {
		return err
	}
	if !t.Shape().Equal(w.current.stored) {
		return invalidTensor(s.Name, fmt.Errorf("slice %v has shape %v, and the value given %v", s.Slice, w.current.stored, t.Shape()))
	}
	if whole, ok := w.encoder.(*v1Encoder); ok {
		if w.current.CRC32C.Known && t.DType().IsNumeric() {
			if err := w.current.checkSum(crc.Checksum(t.Bytes())); err != nil {
				return err
			}
		}
		return whole.add(w.current, t)
	}
	if t.DType().IsNumeric() {
		if err := w.begin(); err != nil {
			return err
		}
		return w.write(t.Bytes())
	}
	data, sum := bundle.Encode(t)
	w.current.size = int64(len(data))
	sink, err := w.encoder.begin(w.current)
	if err != nil {
		return err
	}
	if _, err := sink.Write(data); err != nil {
		return err
	}
	return w.encoder.end(sum)
}

// Begin starts a numeric tensor or slice that is too large to hold. Its bytes,
// little-endian and in row-major order, follow in calls of [Writer.Write], cut
// anywhere. It ends with the last of them.
func (w *Writer) Begin(s Spec) error {
	if err := w.accept(s); err != nil {
		return w.fail(err)
	}
	if !s.DType.IsNumeric() {
		return w.fail(invalidTensor(s.Name, fmt.Errorf("%v elements cannot be written as bytes: use Add", s.DType)))
	}
	return w.fail(w.begin())
}

// Write adds bytes to the tensor that [Writer.Begin] started. It does not keep p.
func (w *Writer) Write(p []byte) (int, error) {
	if err := w.fail(w.write(p)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// accept makes s the current part, if it may come now.
func (w *Writer) accept(s Spec) error {
	if err := w.checkIdle(); err != nil {
		return err
	}
	c, err := checkSpec(s, w.dest.format)
	switch {
	case err != nil:
		return err
	case w.planned && len(w.plan) == 0:
		return invalidf("got %v after the end of the plan", c)
	case w.planned && !c.matches(w.plan[0]):
		return invalidf("got %v, but the plan has %v next", c, w.plan[0])
	case w.planned:
		if w.plan[0].CRC32C.Known {
			c.CRC32C = w.plan[0].CRC32C
		}
		w.plan = w.plan[1:]
	}
	w.current = c
	return nil
}

func (w *Writer) checkIdle() error {
	if w.err == nil && w.sink != nil {
		return invalidTensor(w.current.Name, fmt.Errorf("%d of its %d bytes were not written", w.missing, w.current.size))
	}
	return w.err
}

func (w *Writer) begin() (err error) {
	if w.sink, err = w.encoder.begin(w.current); err != nil {
		return err
	}
	w.missing, w.sum = w.current.size, 0
	return w.write(nil) // ends an empty tensor
}

func (w *Writer) write(p []byte) error {
	switch {
	case w.err != nil || w.sink == nil && len(p) == 0:
		return w.err
	case int64(len(p)) > w.missing:
		return invalidf("%d bytes were written that belong to no tensor: Begin announces each", int64(len(p))-w.missing)
	}
	for chunk := range slices.Chunk(p, hashChunk) {
		w.sum = crc.Update(w.sum, chunk)
		if _, err := w.sink.Write(chunk); err != nil {
			return err
		}
	}
	if w.missing -= int64(len(p)); w.missing > 0 {
		return nil
	}
	w.sink = nil
	if err := w.current.checkSum(w.sum); err != nil {
		return err
	}
	return w.encoder.end(w.sum)
}

func (c checkedSpec) checkSum(sum uint32) error {
	if c.CRC32C.Known && c.CRC32C.Value != sum {
		return fmt.Errorf("%w: tensor %q has CRC32C %08x, and %08x was announced: did it change during the save?",
			filesystem.ErrCorrupt, c.Name, sum, c.CRC32C.Value)
	}
	return nil
}

// Commit publishes the checkpoint, or inside the caller's transaction leaves it
// staged, and returns the name by which TensorFlow or safetensors opens it. What
// a failure leaves behind is as for [Save].
func (w *Writer) Commit() (uri string, err error) {
	uri, err = w.commit()
	if err = w.fail(err); err != nil {
		return "", err
	}
	return uri, w.Abort()
}

func (w *Writer) commit() (string, error) {
	if err := w.checkIdle(); err != nil {
		return "", err
	}
	if len(w.plan) > 0 {
		return "", invalidf("%v is in the plan and was not written", w.plan[0])
	}
	uri, files, err := w.encoder.finish()
	if err != nil {
		return "", err
	}
	if len(files) > 0 {
		if err := w.dest.removeLeftovers(w.files.publisher, files); err != nil {
			return "", err
		}
	}
	if err := w.files.commit(); err != nil {
		return "", err
	}
	w.files.scratch = nil // all renamed
	return uri, nil
}

// Abort discards the checkpoint. After Commit or another Abort it does nothing.
// Its error means only that hidden scratch files may remain.
func (w *Writer) Abort() error {
	if w.err != nil {
		return nil
	}
	w.err = saveError(w.dest.uri, fs.ErrClosed)
	return w.files.abort()
}

// fail ends the Writer at its first error, and returns the error that ended it.
func (w *Writer) fail(err error) error {
	if err != nil && w.err == nil {
		_ = w.Abort() // the cause matters more than leftover scratch
		w.err = saveError(w.dest.uri, err)
	}
	return w.err
}

func saveError(uri string, err error) error { return nameError("save", uri, err) }

// nameError adds an operation and a URI to an error that does not start with its own.
func nameError(op, uri string, err error) error {
	if _, named := err.(*fs.PathError); named || err == nil { //nolint:errorlint // a deeper one is part of a longer story
		return err
	}
	return &fs.PathError{Op: op, Path: uri, Err: err}
}

func orDefault[T any](opts *T) T {
	if opts == nil {
		return *new(T)
	}
	return *opts
}
