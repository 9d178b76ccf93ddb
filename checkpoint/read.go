package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/tffs/tffs/checkpoint/internal/slab"
	"github.com/tffs/tffs/tensor"
)

// ReadOptions adjust [Reader.Read].
type ReadOptions struct {
	// Slice selects part of the tensor, and only its bytes are fetched. A checksum
	// covers a whole stored piece, so a piece that is read in part is not verified.
	Slice tensor.Slice
	// DType, if set, is the dtype to convert to, as by [tensor.Tensor.Convert].
	DType tensor.DType
	// Into, if set, receives the elements and is returned. It must have their
	// shape. Floats are converted to its dtype; any other conversion needs DType.
	// After an error its contents are undefined.
	Into *tensor.Tensor
}

// Read returns one tensor, or a slice of it, in memory that the caller owns.
// Its errors are [*TensorError], and [fs.ErrNotExist] for an unknown name.
func (r *Reader) Read(ctx context.Context, name string, opts *ReadOptions) (*tensor.Tensor, error) {
	if opts == nil {
		opts = &ReadOptions{}
	}
	rec, err := r.lookup(name)
	if err != nil {
		return nil, err
	}
	t, err := r.targetFor(rec, *opts)
	if err == nil {
		err = r.load(ctx, []*target{&t})
	}
	if err != nil {
		return nil, err
	}
	return t.dst, nil
}

func (r *Reader) targetFor(rec *record, opts ReadOptions) (target, error) {
	into, dtype := opts.Into, cmp.Or(opts.DType, rec.dtype)
	if into != nil && opts.DType == 0 && rec.dtype.IsFloat() && into.DType().IsFloat() {
		dtype = into.DType()
	}
	t, err := r.newTarget(rec, opts.Slice, dtype)
	if err == nil && into != nil && rec.fault == nil && (into.DType() != dtype || !into.Shape().Equal(t.shape())) {
		err = r.tensorError(rec.name, errorOfKind(fs.ErrInvalid, "%v%v does not fit a destination of %v%v", dtype, t.shape(), into.DType(), into.Shape()))
	}
	t.dst = into
	return t, err
}

// ReadAllOptions adjust [Reader.ReadAll].
type ReadAllOptions struct {
	// Names, unless nil, are the tensors to read. Each must exist.
	Names []string
	// Filter, if set, leaves out the tensors for which it returns false.
	Filter func(Entry) bool
	// Cast, if set, is the float dtype that floats are converted to. Other tensors
	// are left alone.
	Cast tensor.DType
	// Slices and Into give some of the selected tensors a [ReadOptions.Slice] and a
	// [ReadOptions.Into], whose dtype overrides Cast. Destinations must not overlap.
	Slices map[string]tensor.Slice
	Into   map[string]*tensor.Tensor
}

// ReadAll returns the selected tensors, by default all. It fetches every file at
// once, in large pieces, straight into the tensors' memory. Tensors under 2 MiB
// share allocations of up to 4 MiB, which is the most that holding one retains.
// If several are damaged it reports the first: [Reader.Verify] lists them all.
func (r *Reader) ReadAll(ctx context.Context, opts *ReadAllOptions) (map[string]*tensor.Tensor, error) {
	o := orDefault(opts)
	records, err := r.selectRecords(o.Names, o.Filter)
	if err != nil {
		return nil, err
	}
	packs, loose := r.packRecords(records, o)
	targets, err := r.targetsFor(loose, o)
	if err != nil {
		return nil, err
	}
	if err := r.prepare(ctx, slices.Concat(packs, targets)); err != nil {
		return nil, err
	}
	// For many small tensors, making the map takes as long as reading them.
	var all map[string]*tensor.Tensor
	var mapping sync.WaitGroup
	mapping.Go(func() { all = byName(targets, packs, len(records)) })
	bad, err := r.fill(ctx, slices.Concat(packs, targets))
	if mapping.Wait(); err == nil && len(packs) > 0 && len(bad) > 0 {
		bad, err = r.fill(ctx, unpacked(bad, all))
	}
	if err = cmp.Or(err, r.settle(ctx, bad, len(records))); err != nil {
		return nil, err
	}
	return all, nil
}

func byName(targets, packs []*target, n int) map[string]*tensor.Tensor {
	all := make(map[string]*tensor.Tensor, n)
	for _, t := range targets {
		all[t.rec.name] = t.dst
	}
	for _, p := range packs {
		p.cutPack(all)
	}
	return all
}

// selectTargets returns a target for each selected tensor, in the order of
// opts.Names or else in that of their bytes.
func (r *Reader) selectTargets(opts ReadAllOptions) ([]*target, error) {
	records, err := r.selectRecords(opts.Names, opts.Filter)
	if err != nil {
		return nil, err
	}
	return r.targetsFor(records, opts)
}

func (r *Reader) targetsFor(records []*record, opts ReadAllOptions) (_ []*target, err error) {
	if opts.Cast != 0 && !opts.Cast.IsFloat() {
		return nil, &fs.PathError{Op: "read", Path: r.uri, Err: errorOfKind(fs.ErrInvalid, "cannot cast floats to %v", opts.Cast)}
	}
	strays := map[string]bool{}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(opts.Slices)), maps.Keys(opts.Into)) {
		strays[name] = true
	}
	all, targets := make([]target, len(records)), make([]*target, len(records))
	for i, rec := range records {
		one := ReadOptions{Slice: opts.Slices[rec.name], Into: opts.Into[rec.name]}
		if rec.dtype.IsFloat() && one.Into == nil {
			one.DType = opts.Cast
		}
		if all[i], err = r.targetFor(rec, one); err != nil {
			return nil, err
		}
		targets[i] = &all[i]
		delete(strays, rec.name)
	}
	if len(strays) > 0 {
		name := slices.Min(slices.Collect(maps.Keys(strays)))
		_, err := r.lookup(name)
		return nil, cmp.Or[error](err, r.tensorError(name, errorOfKind(fs.ErrInvalid, "it has a slice or a destination, but is not selected")))
	}
	return targets, nil
}

func (r *Reader) selectRecords(names []string, filter func(Entry) bool) ([]*record, error) {
	var records []*record
	seen := make(map[*record]bool, len(names))
	for _, name := range names {
		rec, err := r.lookup(name)
		if err != nil {
			return nil, err
		}
		if !seen[rec] {
			records, seen[rec] = append(records, rec), true
		}
	}
	if names == nil {
		records = make([]*record, len(r.records))
		for i := range records {
			records[i] = &r.records[i]
		}
	}
	if filter != nil {
		records = slices.DeleteFunc(records, func(rec *record) bool { return !filter(rec.entry()) })
	}
	if names == nil {
		slices.SortFunc(records, storedOrder)
	}
	return records, nil
}

func storedOrder(a, b *record) int {
	order := cmp.Compare(min(len(a.pieces), 1), min(len(b.pieces), 1))
	if len(a.pieces) > 0 && len(b.pieces) > 0 {
		p, q := &a.pieces[0], &b.pieces[0]
		order = cmp.Or(p.member.number-q.member.number, cmp.Compare(p.offset, q.offset))
	}
	if order != 0 {
		return order
	}
	return cmp.Compare(a.name, b.name)
}

// load fills every target, or fails.
func (r *Reader) load(ctx context.Context, targets []*target) error {
	if err := r.prepare(ctx, targets); err != nil {
		return err
	}
	bad, err := r.fill(ctx, targets)
	return cmp.Or(err, r.settle(ctx, bad, len(targets)))
}

// prepare gives the targets their memory, once all are known to be readable.
func (r *Reader) prepare(ctx context.Context, targets []*target) error {
	for _, t := range targets {
		if err := r.check(t); err != nil {
			return r.explain(ctx, err)
		}
	}
	return r.allocate(targets, slab.Many)
}

// settle reports the bad ones among n targets, unless a second reading mends them.
func (r *Reader) settle(ctx context.Context, bad []*target, n int) (err error) {
	if len(bad) > 0 && !r.looksMismatched(errorsOf(bad), n) {
		bad, err = r.fill(ctx, bad) // the damage may have happened on the way
	}
	return cmp.Or(err, r.firstDamage(ctx, errorsOf(bad), n))
}

// fill fetches targets that have their memory, and returns those that are bad.
func (r *Reader) fill(ctx context.Context, targets []*target) ([]*target, error) {
	for _, t := range targets {
		t.err = nil
		t.plan()
	}
	if err := r.fetch(ctx, targets, semaphore.NewWeighted(scratchBudget)); err != nil {
		return nil, err
	}
	return badAmong(targets), nil
}

func badAmong(fetched []*target) (bad []*target) {
	sums := tallies{}
	for _, t := range fetched {
		if sums.judge(t); t.err != nil {
			bad = append(bad, t)
		}
	}
	return bad
}

func errorsOf(bad []*target) (failures []*TensorError) {
	for _, t := range bad {
		failures = append(failures, t.err)
	}
	return failures
}

// firstDamage reports the first of the failures among n tensors, if there are any.
func (r *Reader) firstDamage(ctx context.Context, failures []*TensorError, n int) error {
	if len(failures) == 0 {
		return nil
	}
	first := failures[0]
	if len(failures) > 1 {
		first.Err = fmt.Errorf("%w; %d of %d tensors are bad", first.Err, len(failures), n)
	}
	if r.looksMismatched(failures, n) {
		first.Err = fmt.Errorf("%w; %s", first.Err, mismatchedPair)
	}
	return r.explain(ctx, first)
}

// allocate gives memory from source to each target that needs it.
func (r *Reader) allocate(targets []*target, source func(sizes []int64) [][]byte) error {
	sizes := make([]int64, len(targets))
	for i, t := range targets {
		if t.dst == nil {
			sizes[i] = t.size()
		}
	}
	for i, memory := range source(sizes) {
		t := targets[i]
		shape := t.shape()
		if t.chunk {
			shape = tensor.Shape{t.end - t.start}
		}
		var err error
		switch {
		case t.dst != nil:
		case t.dtype.IsNumeric():
			t.dst, err = tensor.FromBytes(t.dtype, shape, memory)
		default:
			t.dst, err = tensor.New(t.dtype, shape)
		}
		if err != nil {
			return r.tensorError(t.rec.name, err)
		}
	}
	return nil
}
