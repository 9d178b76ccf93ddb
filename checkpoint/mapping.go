package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/crc"
	"github.com/tffs/tffs/tensor"
)

// MapOptions adjust [Reader.Map].
type MapOptions struct {
	// Names and Filter are as in [ReadAllOptions].
	Names  []string
	Filter func(Entry) bool
	// NoVerify skips the checksums of mapped tensors, so that no page is read until
	// it is used.
	NoVerify bool
}

// A Mapping holds tensors that are views of local files. It outlives its Reader.
type Mapping struct {
	// Tensors must not be written to, or used after Close: either crashes the program.
	Tensors map[string]*tensor.Tensor

	regions map[*member]*filesystem.Region
}

// Close unmaps the files. A later Close does nothing more.
func (m *Mapping) Close() error {
	var errs []error
	for _, region := range m.regions {
		errs = append(errs, region.Close())
	}
	return errors.Join(errs...)
}

// Map is [Reader.ReadAll] without the copy, for files that the storage can map.
// Processes that map one checkpoint share its memory. Tensors that cannot be used
// where they lie are read as usual: those that are remote, partitioned, unaligned,
// encoded or big-endian, and bools. A mapped file may be replaced or removed, but
// must not be rewritten in place.
func (r *Reader) Map(ctx context.Context, opts *MapOptions) (*Mapping, error) {
	if opts == nil {
		opts = &MapOptions{}
	}
	targets, err := r.selectTargets(ReadAllOptions{Names: opts.Names, Filter: opts.Filter})
	if err != nil {
		return nil, err
	}
	m := &Mapping{regions: map[*member]*filesystem.Region{}}
	if err := m.fill(ctx, r, targets, !opts.NoVerify); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	m.Tensors = byName(targets, nil, len(targets))
	return m, nil
}

func (m *Mapping) fill(ctx context.Context, r *Reader, targets []*target, verify bool) error {
	plugin, _ := r.fsys.Plugin(filesystem.ParseURI(r.uri).Scheme)
	_, canMap := plugin.(filesystem.Mapper)
	var mapped, copied []*target
	for _, t := range targets {
		if !canMap || r.bigEndian || r.check(t) != nil || !t.rec.mappable() {
			copied = append(copied, t)
		} else if err := m.view(ctx, r, t); err != nil {
			return err
		} else {
			mapped = append(mapped, t)
		}
	}
	if err := r.load(ctx, copied); err != nil {
		return err
	}
	if err := r.confirm(ctx); err != nil || !verify {
		return err
	}
	mapped = slices.DeleteFunc(mapped, func(t *target) bool { return !t.rec.pieces[0].checksummed })
	var g errgroup.Group
	g.SetLimit(runtime.GOMAXPROCS(0))
	for _, t := range mapped {
		g.Go(func() error {
			t.plan()
			t.parts[0].sum = crc.Checksum(t.dst.Bytes())
			return ctx.Err()
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	return r.firstDamage(ctx, errorsOf(badAmong(mapped)), len(mapped))
}

func (rec *record) mappable() bool {
	if rec.boxes != nil || rec.count == 0 || rec.dtype == tensor.Bool {
		return false
	}
	return rec.pieces[0].layout == layoutRaw && rec.pieces[0].frame == nil
}

// view points t at its bytes, mapping their file if it is the first to need it.
func (m *Mapping) view(ctx context.Context, r *Reader, t *target) (err error) {
	p := &t.rec.pieces[0]
	region := m.regions[p.member]
	if region == nil {
		if region, err = r.fsys.Map(ctx, p.member.uri, &filesystem.OpenOptions{Fresh: true, FileOnly: true}); err == nil {
			m.regions[p.member] = region
		}
		if errors.Is(err, fs.ErrNotExist) || err == nil && (region.Info().Version != p.member.info.Version || int64(len(region.Bytes())) != p.member.info.Size) {
			err = filesystem.ErrChanged
		}
		if err != nil {
			return t.rec.pieceError(p, withoutPath(err))
		}
	}
	t.dst, err = tensor.FromBytes(t.dtype, t.rec.shape, region.Bytes()[p.offset:][:p.size])
	return err
}
