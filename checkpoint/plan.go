package checkpoint

import (
	"fmt"
	"io/fs"

	"github.com/tffs/tffs/checkpoint/internal/region"
	"github.com/tffs/tffs/internal/crc"
	"github.com/tffs/tffs/tensor"
)

const (
	// readThrough is the longest gap between the rows of a slice that is read with
	// them, rather than skipped: storage serves nothing smaller any faster.
	readThrough = 4 << 10
	// runsAtOnce bounds the ranges of one part, whose bookkeeping can outweigh them.
	runsAtOnce = 8 << 10
)

// A target is a run of a tensor's elements and the memory that they go to.
type target struct {
	rec *record
	// box is the slice that is wanted, or nil for the whole tensor. Of its elements,
	// in row-major order, the target is those from start up to end.
	box        region.Box
	start, end int64
	dtype      tensor.DType
	dst        *tensor.Tensor
	chunk      bool // dst is flat, whatever the box

	// packed are the tensors that the target stands for, if it is a pack.
	packed []*record

	parts []part
	// unverified says that no checksum ties all its bytes to the index.
	unverified bool
	err        *TensorError
}

// A part is what one piece gives to a target in one go.
type part struct {
	target *target
	piece  *piece
	// from is the elements that are read, and keep those of them that are wanted.
	// Both are nil if the bytes go straight into the target, at position to.
	from, keep region.Box
	to         int64
	// The part is size bytes of a raw piece: from offset on, unless it has gaps.
	offset, size int64
	gaps         bool

	sum, wantSum uint32
	err          error
}

// newTarget returns a target for all of a slice of rec, or why the request makes
// no sense. Whether the checkpoint can serve it is for check to say.
func (r *Reader) newTarget(rec *record, slice tensor.Slice, dtype tensor.DType) (target, error) {
	t := target{rec: rec, end: rec.count, dtype: dtype}
	if rec.fault != nil {
		return t, nil
	}
	if dtype != rec.dtype && (!dtype.IsNumeric() || !rec.dtype.IsNumeric()) {
		return t, r.tensorError(rec.name, errorOfKind(fs.ErrInvalid, "cannot convert %v to %v", rec.dtype, dtype))
	}
	if len(slice) > 0 {
		resolved, err := slice.Resolve(rec.shape)
		if err != nil {
			return t, r.tensorError(rec.name, kindError{err, fs.ErrInvalid})
		}
		t.box = boxOf(resolved)
		t.end = t.box.Count()
	}
	return t, nil
}

func (t *target) shape() tensor.Shape {
	if t.box == nil {
		return t.rec.shape
	}
	return t.box.Shape()
}

// size returns the bytes that a numeric target takes, and 0 for any other.
func (t *target) size() int64 { return (t.end - t.start) * int64(t.dtype.Size()) }

func (t *target) bounds() region.Box {
	if t.box == nil {
		return region.Whole(t.rec.shape)
	}
	return t.box
}

// check reports why t's slice cannot be read. Once it passes, the slice is no
// larger than the files can hold, so its memory may be allocated.
func (r *Reader) check(t *target) *TensorError {
	rec := t.rec
	if rec.fault != nil {
		return r.tensorError(rec.name, rec.fault)
	}
	if rec.boxes == nil {
		return rec.pieceError(&rec.pieces[0], rec.pieces[0].readable())
	}
	want := t.bounds()
	var boxes []region.Box
	for _, i := range rec.boxes.Overlapping(want) {
		p := &rec.pieces[i]
		if err := p.readable(); err != nil {
			return rec.pieceError(p, err)
		}
		boxes = append(boxes, p.box)
	}
	if err := region.CheckTiling(want, boxes); err != nil {
		return r.tensorError(rec.name, corruptf("%w", err))
	}
	return nil
}

func (rec *record) pieceError(p *piece, err error) *TensorError {
	if err == nil {
		return nil
	}
	return &TensorError{Tensor: rec.name, File: p.member.uri, Offset: p.offset, Err: err}
}

// plan works out the parts of a target that has passed check. The parts of each
// raw piece come in the order of their bytes.
func (t *target) plan() {
	rec := t.rec
	if t.box == nil && rec.boxes == nil {
		p, width := &rec.pieces[0], int64(rec.dtype.Size())
		if p.layout == layoutRaw && t.dtype == rec.dtype {
			t.parts = []part{{target: t, piece: p, offset: t.start * width, size: (t.end - t.start) * width}}
			return
		}
	}
	whole := t.bounds()
	for box := range whole.Cut(t.start, t.end, t.end) {
		overlapping := []int{0}
		if rec.boxes != nil {
			overlapping = rec.boxes.Overlapping(box)
		}
		for _, i := range overlapping {
			p := &rec.pieces[i]
			stored := rec.bounds(p)
			t.planPiece(p, stored, box.Intersect(stored), whole)
		}
	}
}

// planPiece adds the parts that bring want from a piece that holds stored.
func (t *target) planPiece(p *piece, stored, want, whole region.Box) {
	if p.layout != layoutRaw {
		t.parts = append(t.parts, part{target: t, piece: p, from: stored, keep: want, size: p.size})
		return
	}
	width, count := int64(t.rec.dtype.Size()), want.Count()
	// Consecutive targets verify between them each piece that their box covers.
	t.unverified = t.unverified || t.box != nil && count < stored.Count() && t.box.Intersect(stored).Count() < stored.Count()
	if t.dtype == t.rec.dtype && want.Reach(stored) == count && want.Reach(whole) == count {
		t.parts = append(t.parts, part{target: t, piece: p, to: want.First(whole) - t.start, offset: want.First(stored) * width, size: count * width})
		return
	}
	wide := want.Widen(stored, readThrough/width)
	limit := scratchSize / max(width, int64(t.dtype.Size()))
	for run := range wide.Runs(stored, wide) {
		limit = min(limit, min(run.N, limit)*runsAtOnce)
		break
	}
	for from := range wide.Cut(0, wide.Count(), limit) {
		if from.Overlaps(want) {
			t.parts = append(t.parts, part{
				target: t, piece: p, from: from, keep: from.Intersect(want),
				offset: from.First(stored) * width, size: from.Count() * width, gaps: from.Reach(stored) > from.Count(),
			})
		}
	}
}

// A tally is the checksum of the first size bytes of a piece.
type tally struct {
	size int64
	sum  uint32
}

// tallies follows the pieces that are read in several parts.
type tallies map[*piece]tally

// judge sets the error of a target whose parts have been fetched. It must see the
// targets of a tensor in order.
func (ts tallies) judge(t *target) {
	for i := 0; i < len(t.parts) && t.err == nil; i++ {
		pt := &t.parts[i]
		if pt.err == nil && pt.piece.layout == layoutRaw && pt.piece.checksummed && !pt.gaps {
			pt.err = ts.add(pt)
		}
		t.err = t.rec.pieceError(pt.piece, pt.err)
	}
	t.parts = nil
}

func (ts tallies) add(pt *part) error {
	p, sofar := pt.piece, ts[pt.piece]
	if pt.offset != sofar.size {
		return nil // only some of the piece is being read
	}
	sofar = tally{sofar.size + pt.size, crc.Combine(sofar.sum, pt.sum, pt.size)}
	if sofar.size < p.size {
		ts[p] = sofar
		return nil
	}
	delete(ts, p)
	if p.frame != nil {
		return compareSums(pt.wantSum, p.frame.Sum(sofar.sum))
	}
	return compareSums(p.sum, sofar.sum)
}

var errChecksum = corruptf("checksum mismatch")

func compareSums(stored, computed uint32) error {
	if stored != computed {
		return fmt.Errorf("%w: the CRC32C should be %08x, and is %08x", errChecksum, stored, computed)
	}
	return nil
}
