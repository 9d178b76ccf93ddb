package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/checkpoint/internal/region"
	"github.com/tffs/tffs/checkpoint/internal/table"
	v1 "github.com/tffs/tffs/checkpoint/internal/v1"
)

// Listing a V1 file needs its first block and its last. These sizes are fetched
// together before either's is known, and hold them in all but very large files.
const (
	v1HeadSize = 3*table.LoneSize/2 + 4<<10
	v1TailSize = 64 << 10
)

// A v1File is the listing of one file.
type v1File struct {
	member *member
	metas  []v1.Meta
	blocks []table.IndexEntry
	// claimed counts the elements expected of each block.
	claimed []int64
}

func (o *opener) loadV1(ctx context.Context, m *member) (*Reader, error) {
	file, err := listV1(ctx, m)
	if err != nil {
		return nil, err
	}
	return mergeV1(m.uri, []*v1File{file}), nil
}

func (o *opener) loadV1Shards(ctx context.Context, pattern string, n int, name func(int) string) (*Reader, error) {
	files := make([]*v1File, n)
	_, err := o.eachShard(ctx, n, name, func(ctx context.Context, m *member) (err error) {
		files[m.number], err = listV1(ctx, m)
		return err
	})
	if err != nil {
		return nil, err
	}
	return mergeV1(pattern, files), nil
}

func listV1(ctx context.Context, m *member) (*v1File, error) {
	size := m.info.Size
	var head, tail []byte
	var g errgroup.Group
	g.Go(func() (err error) {
		head, err = m.read(ctx, 0, min(size, v1HeadSize))
		return err
	})
	g.Go(func() (err error) {
		tail, err = m.read(ctx, max(0, size-v1TailSize), min(size, v1TailSize))
		return err
	})
	if err := g.Wait(); err != nil {
		return nil, err
	}
	m.head = head
	var readErr error
	file, err := parseV1(tail, size, func(h table.Handle) (block []byte) {
		if before := size - int64(len(tail)); h.Offset >= before {
			return tail[h.Offset-before:][:h.Size]
		}
		block, readErr = m.read(ctx, h.Offset, h.Size)
		return block
	})
	if readErr != nil {
		return nil, readErr
	}
	if err != nil {
		return nil, m.unreadable(err)
	}
	file.member, m.head = m, nil
	return file, nil
}

func parseV1(tail []byte, size int64, read func(table.Handle) []byte) (*v1File, error) {
	index, err := table.ParseFooter(tail, size)
	if err != nil {
		return nil, err
	}
	if index.Size > bundle.MaxIndexSize {
		return nil, errIndexTooLarge
	}
	blocks, err := table.ParseIndex(read(index), index)
	switch {
	case err != nil:
		return nil, err
	case len(blocks) == 0:
		return nil, errors.New("the table is empty")
	case blocks[0].Size > bundle.MaxIndexSize:
		return nil, errIndexTooLarge
	}
	file := &v1File{blocks: blocks, claimed: make([]int64, len(blocks))}
	listed := false
	err = table.ScanBlock(read(blocks[0].Handle), blocks[0].Handle, func(key, value []byte) (err error) {
		if len(key) == 0 {
			file.metas, err = v1.ParseMeta(value)
			listed = true
		}
		return err
	})
	if errors.Is(err, v1.ErrBundleIndex) {
		return nil, kindError{err, errors.ErrUnsupported}
	}
	if err == nil && !listed {
		err = errors.New("the table does not list any tensors")
	}
	return file, cmp.Or(err, checkV1Size(file.metas, size))
}

// checkV1Size refuses a listing of more slices than the file can hold, since each
// is stored with its tensor's name.
func checkV1Size(metas []v1.Meta, fileSize int64) error {
	var least int64
	for _, meta := range metas {
		least += int64(len(meta.Name)+1) * int64(len(meta.Slices))
	}
	if least/table.MaxExpansion > fileSize {
		return errors.New("the file is too small for the slices that it lists")
	}
	return nil
}

// mergeV1 joins the files' listings: each describes only the slices it holds.
func mergeV1(uri string, files []*v1File) *Reader {
	r := &Reader{uri: uri, format: V1}
	positions := map[string]int{}
	for _, file := range files {
		r.data = append(r.data, file.member)
		for _, meta := range file.metas {
			at, seen := positions[meta.Name]
			if !seen {
				at, positions[meta.Name] = len(r.records), len(r.records)
				r.records = append(r.records, newRecord(meta.Name, meta.DType, meta.Shape))
			}
			file.addPieces(&r.records[at], meta)
		}
	}
	for i := range r.records {
		if rec := &r.records[i]; len(rec.pieces) == 1 && slices.Equal(rec.pieces[0].box, region.Whole(rec.shape)) {
			rec.pieces[0].box = nil
		} else {
			rec.indexPieces()
		}
	}
	r.sortRecords()
	return r
}

func (f *v1File) addPieces(rec *record, meta v1.Meta) {
	rec.fail(v1.CheckDType(meta.DType))
	if meta.DType != rec.dtype || !meta.Shape.Equal(rec.shape) {
		rec.fail(corruptf("it is listed as both %v%v and %v%v", rec.dtype, rec.shape, meta.DType, meta.Shape))
	}
	for _, spelled := range meta.Slices {
		box, ok := rec.place(spelled)
		if !ok || rec.fault != nil {
			return
		}
		key := bundle.SliceKey(rec.name, spelled)
		at, _ := slices.BinarySearchFunc(f.blocks, string(key), func(b table.IndexEntry, key string) int { return strings.Compare(b.Limit, key) })
		if at == len(f.blocks) {
			continue // a gap, which the reads that need it report
		}
		block := f.blocks[at]
		p := piece{member: f.member, offset: block.Offset, size: block.Size, box: box, layout: layoutV1Block, key: string(key), checksummed: true}
		if room := table.MaxExpansion*block.Size - f.claimed[at]; box.Count() > room {
			p.fault = corruptf("its %d elements cannot fit in a table block of %d bytes", box.Count(), block.Size)
		} else {
			f.claimed[at] += box.Count()
		}
		size := box.Count() * int64(rec.dtype.Size())
		if size >= table.LoneSize && size < block.Size {
			if prefix, ok := v1.RawPrefix(rec.name, spelled, rec.dtype, int(size)); ok {
				p.unwrap(table.NewFrame(key, prefix, size), size)
			}
		}
		rec.pieces = append(rec.pieces, p)
	}
}

// unwrap makes p a raw piece, if its block is just its elements and their frame.
// Large floats are then read in place, and in parts, as in the other formats.
func (p *piece) unwrap(frame *table.Frame, size int64) {
	if head, tail := frame.Sizes(); head+size+tail == p.size {
		p.layout, p.frame, p.offset, p.size = layoutRaw, frame, p.offset+head, size
	}
}

// v1Values returns the value of each key in a stored block.
func v1Values(block []byte, offset int64) (map[string][]byte, error) {
	values := map[string][]byte{}
	err := table.ScanBlock(block, table.Handle{Offset: offset, Size: int64(len(block))}, func(key, value []byte) error {
		values[string(key)] = value
		return nil
	})
	if err != nil {
		return nil, undecodable(err)
	}
	return values, nil
}
