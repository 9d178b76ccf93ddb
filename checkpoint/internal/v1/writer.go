package v1

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/checkpoint/internal/table"
	"github.com/tffs/tffs/tensor"
)

// A Part is one slice that a Writer expects.
type Part struct {
	Name  string
	DType tensor.DType
	// Slice is the place of the part in its tensor, with every extent definite.
	Slice tensor.Slice

	spelled tensor.Slice
	key     []byte
}

// A Writer streams one V1 file. The format puts the list of tensors first and the
// slices in key order, so the Writer says which slice it needs next. It holds
// one encoded slice in memory. It is not safe for concurrent use.
type Writer struct {
	table   *table.Builder
	pending []Part
	value   []byte
}

// NewWriter begins a file that holds the given tensors. A Meta without Slices is
// stored whole.
func NewWriter(w io.Writer, metas []Meta) (*Writer, error) {
	metas = slices.Clone(metas)
	var parts []Part
	for i := range metas {
		meta := &metas[i]
		if len(meta.Slices) == 0 {
			meta.Slices = []tensor.Slice{Whole(meta.Shape)}
		}
		for _, spelled := range meta.Slices {
			part, err := newPart(meta, spelled)
			if err != nil {
				return nil, fmt.Errorf("tensor %q: %w", meta.Name, err)
			}
			parts = append(parts, part)
		}
	}
	slices.SortFunc(parts, func(a, b Part) int { return bytes.Compare(a.key, b.key) })
	writer := &Writer{table: table.NewBuilder(w), pending: parts}
	return writer, writer.table.Add(nil, appendMeta(nil, metas))
}

func newPart(meta *Meta, spelled tensor.Slice) (Part, error) {
	slice, err := spelled.Resolve(meta.Shape)
	open := func(e tensor.Extent) bool { return e.Length == tensor.ToEnd && e.Start != 0 }
	if err == nil && (len(spelled) != len(meta.Shape) || slices.ContainsFunc(spelled, open)) {
		err = fmt.Errorf("slice %v must be resolved against shape %v", spelled, meta.Shape)
	}
	part := Part{Name: meta.Name, DType: meta.DType, Slice: slice, spelled: spelled, key: bundle.SliceKey(meta.Name, spelled)}
	return part, errors.Join(err, CheckDType(meta.DType))
}

// Pending returns the parts still to be added, in the order that Add needs them.
// Tensors come in byte order of their names. The caller must not change it.
func (w *Writer) Pending() []Part { return w.pending }

// Add writes the first pending part. It does not keep t.
func (w *Writer) Add(t *tensor.Tensor) error {
	if len(w.pending) == 0 {
		return errors.New("more tensors than were declared")
	}
	p := w.pending[0]
	if shape := p.Slice.Shape(); t.DType() != p.DType || !t.Shape().Equal(shape) {
		return fmt.Errorf("tensor %q: got %v%v, want %v%v", p.Name, t.DType(), t.Shape(), p.DType, shape)
	}
	size := len(t.Bytes())
	if size <= MaxValueSize {
		w.value = appendValue(w.value[:0], p.Name, p.spelled, t)
		size = len(w.value)
	}
	if size > MaxValueSize {
		return fmt.Errorf("tensor %q: a V1 checkpoint cannot hold a slice of 2 GiB or more", p.Name)
	}
	w.pending = w.pending[1:]
	return w.table.Add(p.key, w.value)
}

// Finish completes the file. It fails if a part is still pending.
func (w *Writer) Finish() error {
	if len(w.pending) > 0 {
		return fmt.Errorf("tensor %q was declared and not written", w.pending[0].Name)
	}
	return w.table.Finish()
}
