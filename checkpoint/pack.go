package checkpoint

import (
	"github.com/tffs/tffs/checkpoint/internal/slab"
	"github.com/tffs/tffs/internal/crc"
	"github.com/tffs/tffs/tensor"
)

// maxPacked is the size up to which keeping track of a tensor costs about as much
// as reading it.
const maxPacked = 64 << 10

// packRecords splits records into packs and the rest. A pack is a run of small
// tensors that lie in their file just as they will in memory. It is read as one
// tensor of bytes, against the combination of their checksums, and they are looked
// at singly only if that fails.
func (r *Reader) packRecords(records []*record, opts ReadAllOptions) (packs []*target, loose []*record) {
	for len(records) > 0 {
		n, size := 0, int64(0)
		for n < len(records) && r.packable(records[n], opts) && (n == 0 || records[n].follows(records[0], size)) {
			n, size = n+1, size+records[n].pieces[0].size
		}
		if n > 1 {
			packs = append(packs, newPack(records[:n]))
		} else {
			n, loose = 1, append(loose, records[0])
		}
		records = records[n:]
	}
	return packs, loose
}

// packable reports whether rec is small, sound, and wanted just as it is stored.
func (r *Reader) packable(rec *record, opts ReadAllOptions) bool {
	if rec.fault != nil || rec.boxes != nil || opts.Slices != nil || opts.Into != nil {
		return false
	}
	p, cast := &rec.pieces[0], opts.Cast != 0 && rec.dtype.IsFloat() && rec.dtype != opts.Cast
	return !cast && r.storedAsInMemory(rec) && p.size <= maxPacked && p.readable() == nil
}

// storedAsInMemory reports whether a tensor is one piece that needs no decoding.
// Bools do: they are made 0 or 1.
func (r *Reader) storedAsInMemory(rec *record) bool {
	return len(rec.pieces) == 1 && rec.pieces[0].layout == layoutRaw && rec.pieces[0].frame == nil && !r.bigEndian && rec.dtype != tensor.Bool
}

// follows reports whether rec can join a pack that starts with first and has size bytes.
func (rec *record) follows(first *record, size int64) bool {
	p, start := &rec.pieces[0], &first.pieces[0]
	return p.member == start.member && p.offset == start.offset+size && p.checksummed == start.checksummed &&
		size%int64(rec.dtype.Size()) == 0 && size+p.size <= slab.MaxShared
}

func newPack(records []*record) *target {
	whole := records[0].pieces[0]
	for _, rec := range records[1:] {
		p := &rec.pieces[0]
		whole.size, whole.sum = whole.size+p.size, crc.Combine(whole.sum, p.sum, p.size)
	}
	rec := &record{name: records[0].name, dtype: tensor.Uint8, shape: tensor.Shape{whole.size}, count: whole.size, pieces: []piece{whole}}
	return &target{rec: rec, end: rec.count, dtype: rec.dtype, packed: records}
}

// cutPack adds views of a pack's memory to all. It does not touch the bytes, so it
// can run while they arrive.
func (t *target) cutPack(all map[string]*tensor.Tensor) {
	rest := t.dst.Bytes()
	for _, rec := range t.packed {
		size := rec.pieces[0].size
		all[rec.name], _ = tensor.FromBytes(rec.dtype, rec.shape, rest[:size:size]) // the index was checked
		rest = rest[size:]
	}
}

// unpacked replaces each pack by its tensors, with the memory that they have in all.
func unpacked(targets []*target, all map[string]*tensor.Tensor) (single []*target) {
	for _, t := range targets {
		if t.packed == nil {
			single = append(single, t)
		}
		for _, rec := range t.packed {
			single = append(single, &target{rec: rec, end: rec.count, dtype: rec.dtype, dst: all[rec.name]})
		}
	}
	return single
}
