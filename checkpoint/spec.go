package checkpoint

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/checkpoint/internal/objectgraph"
	"github.com/tffs/tffs/checkpoint/internal/safetensors"
	v1 "github.com/tffs/tffs/checkpoint/internal/v1"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/tensor"
)

// A Spec announces a tensor, or one slice of it, to a [Writer].
type Spec struct {
	Name  string
	DType tensor.DType
	// Shape is that of the whole tensor, also when Slice is set.
	Shape tensor.Shape
	// Slice, if set, is the only part that this Spec stands for. The slices of a
	// tensor must cover it exactly. Safetensors has no slices.
	Slice tensor.Slice
	// CRC32C, if known, covers the bytes of a numeric tensor or slice, and the
	// Writer fails if they differ. A safetensors file gets checksums only if the
	// plan has one for every tensor in it, because its header is written first.
	CRC32C filesystem.Checksum
}

// CanStore reports whether a checkpoint in this format can hold tensors of dtype.
func (f Format) CanStore(dtype tensor.DType) bool {
	switch f {
	case V1:
		return v1.CheckDType(dtype) == nil
	case Safetensors:
		return safetensors.Supports(dtype)
	}
	return dtype.Valid() && dtype != tensor.Resource
}

// SortPlan puts a plan in the order in which [Save] writes the format. V1 accepts
// no other; in safetensors it keeps every tensor aligned.
func SortPlan(plan []Spec, format Format) {
	slices.SortFunc(plan, func(a, b Spec) int {
		switch {
		case format == Safetensors:
			return cmp.Or(safetensors.CompareTypes(a.DType, b.DType), strings.Compare(a.Name, b.Name))
		case a.Name == b.Name:
			return bytes.Compare(bundle.SliceKey("", a.spelledSlice()), bundle.SliceKey("", b.spelledSlice()))
		case format == V2 && a.Name == objectgraph.Key:
			return 1
		case format == V2 && b.Name == objectgraph.Key:
			return -1
		}
		return strings.Compare(a.Name, b.Name)
	})
}

// spelledSlice returns s.Slice as the formats store it: with an extent for every
// dimension, and open-ended only where that is the whole dimension.
func (s Spec) spelledSlice() tensor.Slice {
	spelled := v1.Whole(s.Shape)
	if s.Slice.Covers(s.Shape) {
		return spelled
	}
	for i, e := range s.Slice[:min(len(s.Slice), len(spelled))] {
		if e.Length == tensor.ToEnd && e.Start != 0 {
			e.Length = s.Shape[i] - e.Start
		}
		spelled[i] = e
	}
	return spelled
}

// unknownSize stands for the size of strings that have not been seen yet.
const unknownSize = -1

// checkedSpec is a valid Spec that shares no memory with the caller. Its Slice is
// nil if it covers the tensor, and otherwise spelled.
type checkedSpec struct {
	Spec
	stored tensor.Shape // of the part
	size   int64        // its bytes, or unknownSize
}

func checkSpec(s Spec, format Format) (checkedSpec, error) {
	s.Shape = slices.Clone(s.Shape)
	c := checkedSpec{Spec: s, stored: s.Shape, size: unknownSize}
	_, err := s.Shape.NumElements()
	if c.Slice = nil; err == nil && len(s.Slice) > 0 && !s.Slice.Covers(s.Shape) {
		var box tensor.Slice
		box, err = s.Slice.Resolve(s.Shape)
		c.Slice, c.stored = s.spelledSlice(), box.Shape()
	}
	if err == nil && s.DType.IsNumeric() {
		c.size, err = c.stored.NumBytes(s.DType)
	}
	if err = cmp.Or(err, c.fits(format)); err != nil {
		return c, invalidTensor(s.Name, err)
	}
	return c, nil
}

func (c checkedSpec) fits(format Format) error {
	switch {
	case !format.CanStore(c.DType):
		return fmt.Errorf("%v cannot hold %v", format, c.DType)
	case format == Safetensors && c.Slice != nil:
		return errors.New("safetensors cannot hold slices: write the whole tensor, in chunks if it is large")
	case format == V2 && (c.Name == "" || c.Name[0] == 0):
		return errors.New("a name cannot be empty or start with a NUL byte")
	case format == V1 && c.size > v1.MaxValueSize:
		return errors.New("a V1 checkpoint cannot hold 2 GiB or more in one piece: write it in slices")
	}
	return nil
}

// isEmptySlice reports a part that is not stored. Several hosts' shares may be
// empty, and they would all have one key.
func (c checkedSpec) isEmptySlice() bool { return c.Slice != nil && slices.Contains(c.stored, 0) }

func (c checkedSpec) matches(other checkedSpec) bool {
	return c.Name == other.Name && c.DType == other.DType && c.Shape.Equal(other.Shape) && slices.Equal(c.Slice, other.Slice)
}

func (c checkedSpec) String() string {
	text := fmt.Sprintf("%q %v%v", c.Name, c.DType, c.Shape)
	if c.Slice != nil {
		text += " slice " + c.Slice.String()
	}
	return text
}

// checkPlan validates a whole plan, so that nothing is uploaded for a save that
// cannot succeed. One host's plan need not cover its tensors.
func checkPlan(specs []Spec, format Format, partial bool) ([]checkedSpec, error) {
	plan, index := make([]checkedSpec, len(specs)), newIndexBuilder(len(specs))
	for i, s := range specs {
		var err error
		if plan[i], err = checkSpec(s, format); err != nil {
			return nil, err
		}
		if _, err := index.add(plan[i]); err != nil {
			return nil, err
		}
	}
	if partial {
		return plan, nil
	}
	return plan, index.checkCoverage()
}

// overflows reports whether size more bytes belong in a new shard. A tensor is
// never cut, so one above the limit gets a shard to itself.
func overflows(used, size, limit int64) bool {
	return limit > 0 && used > 0 && size > 0 && size > limit-used
}

// splitPlan returns the parts of each shard. There is always at least one.
func splitPlan(plan []checkedSpec, limit int64) (shards [][]checkedSpec) {
	var start int
	var used int64
	for i, c := range plan {
		if overflows(used, c.size, limit) {
			shards, start, used = append(shards, plan[start:i]), i, 0
		}
		used += max(c.size, 0)
	}
	return append(shards, plan[start:])
}

func plannedBytes(plan []checkedSpec) (total int64) {
	for _, c := range plan {
		total += max(c.size, 0)
	}
	return total
}

func invalidf(format string, args ...any) error { return errorOfKind(fs.ErrInvalid, format, args...) }

func invalidTensor(name string, err error) error { return invalidf("tensor %q: %w", name, err) }
