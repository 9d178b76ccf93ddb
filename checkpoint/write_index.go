package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/checkpoint/internal/region"
	"github.com/tffs/tffs/checkpoint/internal/table"
	"github.com/tffs/tffs/tensor"
)

// indexBuilder collects the entries of a V2 index, and refuses those that
// contradict each other. The plans of the other formats are checked with it too.
type indexBuilder struct {
	entries     map[string]*bundle.Entry // by table key
	partitioned []string
}

func newIndexBuilder(size int) *indexBuilder {
	return &indexBuilder{entries: make(map[string]*bundle.Entry, size)}
}

// add records a part, and returns the entry that is to say where its bytes are.
func (b *indexBuilder) add(c checkedSpec) (*bundle.Entry, error) {
	entry, whole := &bundle.Entry{DType: c.DType, Shape: c.stored}, b.entries[c.Name]
	switch {
	case whole == nil && c.Slice == nil:
		b.entries[c.Name] = entry
		return entry, nil
	case whole == nil:
		whole = &bundle.Entry{DType: c.DType, Shape: c.Shape, Slices: []tensor.Slice{}}
		b.entries[c.Name], b.partitioned = whole, append(b.partitioned, c.Name)
	case whole.Slices == nil || c.Slice == nil:
		return nil, invalidTensor(c.Name, errors.New("it is written twice"))
	case whole.DType != c.DType || !whole.Shape.Equal(c.Shape):
		return nil, invalidTensor(c.Name, fmt.Errorf("one slice is of %v%v and another of %v%v", whole.DType, whole.Shape, c.DType, c.Shape))
	}
	if c.isEmptySlice() {
		return entry, nil
	}
	key := string(bundle.SliceKey(c.Name, c.Slice))
	if b.entries[key] != nil {
		return nil, invalidTensor(c.Name, fmt.Errorf("slice %v is written twice", c.Slice))
	}
	b.entries[key], whole.Slices = entry, append(whole.Slices, c.Slice)
	return entry, nil
}

// checkCoverage reports a partitioned tensor whose slices overlap or leave a gap.
func (b *indexBuilder) checkCoverage() error {
	for _, name := range b.partitioned {
		whole := b.entries[name]
		if len(whole.Slices) == 0 {
			return invalidTensor(name, errors.New("all of its slices are empty"))
		}
		boxes := make([]region.Box, len(whole.Slices))
		for i, slice := range whole.Slices {
			resolved, err := slice.Resolve(whole.Shape)
			if err != nil {
				return invalidTensor(name, err)
			}
			boxes[i] = boxOf(resolved)
		}
		if err := region.CheckTiling(region.Whole(whole.Shape), boxes); err != nil {
			return invalidTensor(name, err)
		}
	}
	return nil
}

// encode writes the table of a checkpoint with that many data files.
func (b *indexBuilder) encode(w io.Writer, shards int) error {
	t := table.NewBuilder(w)
	value := bundle.Header{Shards: shards}.Append(nil)
	if err := t.Add(nil, value); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(b.entries)) {
		entry := b.entries[key]
		if entry.Slices != nil && len(entry.Slices) == 0 {
			continue // this host has only empty slices of it
		}
		value = entry.Append(value[:0])
		if err := t.Add([]byte(key), value); err != nil {
			return err
		}
	}
	return t.Finish()
}
