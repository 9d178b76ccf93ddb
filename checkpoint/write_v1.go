package checkpoint

import (
	"bytes"
	"io"
	"slices"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	v1 "github.com/tffs/tffs/checkpoint/internal/v1"
	"github.com/tffs/tffs/tensor"
)

// v1Encoder writes one table for each shard of a plan.
type v1Encoder struct {
	files   *fileSeries
	dest    destination
	shards  [][]checkedSpec
	written []string
	table   *v1.Writer

	// A slice is one value of the table, so one that comes in chunks is gathered first.
	current  checkedSpec
	gathered *tensor.Tensor
}

func newV1Encoder(files *fileSeries, dest destination, shards [][]checkedSpec) (*v1Encoder, error) {
	var last []byte
	for _, c := range slices.Concat(shards...) {
		key := bundle.SliceKey(c.Name, c.spelledSlice())
		if !c.isEmptySlice() && bytes.Compare(key, last) <= 0 {
			return nil, invalidf("V1 needs its plan in the order that SortPlan gives, and %v is out of it", c)
		}
		last = key
	}
	return &v1Encoder{files: files, dest: dest, shards: shards}, nil
}

func (e *v1Encoder) begin(c checkedSpec) (_ io.Writer, err error) {
	if e.gathered, err = tensor.New(c.DType, c.stored); err != nil {
		return nil, err
	}
	e.current = c
	return bytes.NewBuffer(e.gathered.Bytes()[:0]), nil
}

func (e *v1Encoder) end(uint32) error {
	t := e.gathered
	e.gathered = nil
	return e.add(e.current, t)
}

func (e *v1Encoder) add(c checkedSpec, t *tensor.Tensor) error {
	if c.isEmptySlice() {
		return nil
	}
	if e.table == nil || len(e.table.Pending()) == 0 {
		if err := e.nextShard(); err != nil {
			return err
		}
	}
	return e.table.Add(t)
}

func (e *v1Encoder) nextShard() (err error) {
	if e.table != nil {
		if err := e.table.Finish(); err != nil {
			return err
		}
	}
	i, uri := len(e.written), e.dest.prefix
	if len(e.shards) > 1 {
		uri = v1.ShardName(uri, i, len(e.shards))
	}
	if err := e.files.next(uri, plannedBytes(e.shards[i])); err != nil {
		return err
	}
	e.written = append(e.written, uri)
	e.table, err = v1.NewWriter(e.files, v1Metas(e.shards[i]))
	return err
}

// v1Metas lists the tensors of a sorted plan.
func v1Metas(plan []checkedSpec) (metas []v1.Meta) {
	for _, c := range plan {
		if c.isEmptySlice() {
			continue
		}
		if len(metas) == 0 || metas[len(metas)-1].Name != c.Name {
			metas = append(metas, v1.Meta{Name: c.Name, DType: c.DType, Shape: c.Shape})
		}
		meta := &metas[len(metas)-1]
		meta.Slices = append(meta.Slices, c.spelledSlice())
	}
	return metas
}

func (e *v1Encoder) finish() (uri string, files []string, err error) {
	if e.table == nil {
		err = e.nextShard()
	}
	if err == nil {
		err = e.table.Finish()
	}
	if err == nil {
		err = e.files.finish()
	}
	if uri = e.dest.prefix; len(e.shards) > 1 {
		uri = v1.Pattern(uri, len(e.shards))
	}
	return uri, e.written, err
}
