package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/checkpoint/internal/table"
	"github.com/tffs/tffs/tensor"
)

const (
	// maxStubSize is the size up to which a short data file is looked into, in case
	// it is a Git LFS pointer or an error page.
	maxStubSize = 4 << 10
	// maxAliasing is how many times over an index may use a data file's bytes.
	// TensorFlow uses each once; without a bound, small files could fill memory.
	maxAliasing = 8
)

var errIndexTooLarge = errorOfKind(errors.ErrUnsupported, "the index is above the limit of 1 GiB")

func (o *opener) loadV2(ctx context.Context, prefix string, index *member) (*Reader, error) {
	if index.info.Size > bundle.MaxIndexSize {
		return nil, index.unreadable(errIndexTooLarge)
	}
	file, err := index.read(ctx, 0, index.info.Size)
	if err != nil {
		return nil, err
	}
	r := &Reader{uri: prefix, format: V2, index: index}
	if err := (&indexDecoder{r: r}).decode(file); err != nil {
		index.head = file
		return nil, index.unreadable(err)
	}
	var pins errgroup.Group
	pins.SetLimit(filesAtOnce)
	for _, m := range r.data {
		pins.Go(func() error {
			if o.adopt(ctx, m, -1); !missed(m.err) {
				return m.err
			}
			return nil
		})
	}
	if err := pins.Wait(); err != nil {
		return nil, err
	}
	return r, r.checkDataFiles(ctx)
}

// checkDataFiles compares what the index asks of each data file with its size.
func (r *Reader) checkDataFiles(ctx context.Context) error {
	used := make([]int64, len(r.data))
	for _, rec := range r.records {
		for _, p := range rec.pieces {
			m := p.member
			if p.offset+p.size > m.info.Size {
				m.short = true
			} else if used[m.number] += p.size; used[m.number]/maxAliasing > m.info.Size {
				return openError(r.index.uri, corruptf("its entries overlap in %s", m.uri))
			}
		}
	}
	for _, m := range r.data {
		switch {
		case errors.Is(m.err, fs.ErrNotExist):
			m.err = errorOfKind(fs.ErrNotExist, "the data file is missing")
		case m.err == nil && m.short && m.info.Size <= maxStubSize:
			if err := m.readHead(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// An indexDecoder fills a Reader's records from a V2 index.
type indexDecoder struct {
	r           *Reader
	hasHeader   bool
	sliceKeys   int64 // a lower bound on the size of those that the entries list
	partitioned map[string][]tensor.Slice
	// Shapes and pieces are cut from shared arrays, to save two allocations a tensor.
	dims   tensor.Shape
	pieces []piece
}

func (d *indexDecoder) decode(file []byte) error {
	// Counting first costs less than growing the records, and refuses an index
	// that expands past the limit before any is made.
	var entries, size int
	err := table.Scan(file, func(key, value []byte) error {
		if entries, size = entries+1, size+len(key)+len(value); size > bundle.MaxIndexSize {
			return errIndexTooLarge
		}
		return nil
	})
	if err != nil {
		return err
	}
	d.r.records, d.pieces = make([]record, 0, entries), make([]piece, 0, entries)
	d.dims, d.partitioned = make(tensor.Shape, 0, 2*entries), map[string][]tensor.Slice{}
	if err := table.Scan(file, d.add); err != nil {
		return err
	}
	if !d.hasHeader {
		return errors.New("the index has no header")
	}
	if d.sliceKeys > bundle.MaxIndexSize {
		return errIndexTooLarge
	}
	d.joinSlices()
	return nil
}

func (d *indexDecoder) add(key, value []byte) error {
	if len(key) == 0 {
		return d.addHeader(value)
	}
	e, err := bundle.ParseEntry(value, d.dims)
	if err != nil {
		return fmt.Errorf("tensor %q: %w", key, err)
	}
	d.dims = d.dims[:min(cap(d.dims), len(d.dims)+len(e.Shape))]
	rec := newRecord(string(key), e.DType, slices.Clip(e.Shape))
	d.describe(&rec, e)
	d.r.records = append(d.r.records, rec)
	return nil
}

func (d *indexDecoder) addHeader(value []byte) error {
	header, err := bundle.ParseHeader(value)
	if err != nil {
		return fmt.Errorf("index header: %w", err)
	}
	d.hasHeader, d.r.bigEndian = true, header.BigEndian
	for i := range header.Shards {
		d.r.data = append(d.r.data, &member{uri: bundle.DataName(d.r.uri, i, header.Shards), number: i})
	}
	return nil
}

func (d *indexDecoder) describe(rec *record, e bundle.Entry) {
	p := piece{offset: e.Offset, size: e.Size, sum: e.CRC, checksummed: true}
	if e.DType == tensor.String || e.DType == tensor.Variant {
		p.layout = layoutBundle
	} else if !e.DType.IsNumeric() {
		rec.fail(errorOfKind(errors.ErrUnsupported, "elements of %v cannot be read", e.DType))
	}
	if len(e.Slices) > 0 {
		d.sliceKeys += int64(len(rec.name)) * int64(len(e.Slices))
		d.partitioned[rec.name] = e.Slices
		return
	}
	if e.Shard >= len(d.r.data) {
		rec.fail(corruptf("the index puts it in data file %d of %d", e.Shard, len(d.r.data)))
		return
	}
	if err := bundle.CheckSize(e.DType, e.Shape, e.Size); err != nil {
		rec.fail(corruptf("%w", err))
	}
	p.member = d.r.data[e.Shard]
	d.pieces = append(d.pieces, p)
	rec.pieces = slices.Clip(d.pieces[len(d.pieces)-1:])
}

// joinSlices moves the records of slice keys into their tensors, as pieces. A
// slice that has no entry leaves a gap, which the reads that need it report.
func (d *indexDecoder) joinSlices() {
	joined := map[string]bool{}
	for name, spellings := range d.partitioned {
		rec := d.r.find(name)
		for _, spelled := range spellings {
			key := string(bundle.SliceKey(name, spelled))
			if stored := d.r.find(key); stored != nil && !joined[key] {
				joined[key] = true
				rec.join(spelled, stored, d.partitioned[key] != nil)
			}
		}
		rec.indexPieces()
	}
	if len(joined) > 0 {
		d.r.records = slices.DeleteFunc(d.r.records, func(rec record) bool { return joined[rec.name] })
	}
}

func (rec *record) join(spelled tensor.Slice, stored *record, nested bool) {
	box, ok := rec.place(spelled)
	if !ok {
		return
	}
	if nested || len(stored.pieces) != 1 {
		rec.fail(corruptf("the slice %v is in no data file", box))
		return
	}
	p := stored.pieces[0]
	p.box, p.fault = box, stored.fault
	if stored.dtype != rec.dtype || !stored.shape.Equal(box.Shape()) {
		p.fault = corruptf("the slice %v of %v%v is stored as %v%v", box, rec.dtype, rec.shape, stored.dtype, stored.shape)
	}
	rec.pieces = append(rec.pieces, p)
}
