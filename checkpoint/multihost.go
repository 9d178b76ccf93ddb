package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/checkpoint/internal/table"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction"
)

// MergeOptions adjust [Merge].
type MergeOptions struct {
	// NoTransaction is as in [SaveOptions].
	NoTransaction bool
}

// partialIndexName names the index of one host's data file. It does not end in
// .index, so that nothing takes it for a checkpoint.
func partialIndexName(prefix string, host, hosts int) string {
	return fmt.Sprintf("%s.index-part-%05d-of-%05d", prefix, host, hosts)
}

// Merge makes one checkpoint of what that many hosts saved at uri with
// [SaveOptions.Hosts]. One process calls it, after the others are done, on their
// shared transaction, and then commits that. It moves no tensor data.
//
// It fails with [fs.ErrNotExist], naming them, if any hosts have not finished,
// and with [fs.ErrInvalid] if two saved the same elements or some were saved by
// none. It has then changed nothing.
func Merge(ctx context.Context, fsys *filesystem.FS, uri string, hosts int, opts *MergeOptions) error {
	return nameError("merge", uri, mergeHosts(ctx, fsys, uri, hosts, orDefault(opts)))
}

func mergeHosts(ctx context.Context, fsys *filesystem.FS, uri string, hosts int, opts MergeOptions) error {
	dest, err := parseDestination(fsys, uri, V2)
	if err != nil {
		return err
	}
	if hosts <= 0 {
		return invalidf("there must be at least one host")
	}
	if err := (SaveOptions{Hosts: hosts, NoTransaction: opts.NoTransaction}).check(V2, inTransaction(fsys)); err != nil {
		return err
	}
	if tx, ok := transaction.From(fsys); ok {
		if err := tx.Refresh(ctx); err != nil {
			return err
		}
	}
	index, err := joinPartialIndexes(ctx, fsys, dest.prefix, hosts)
	if err != nil {
		return err
	}
	p, err := newPublisher(ctx, fsys, dest.dir(), true)
	if err != nil {
		return err
	}
	files := &fileSeries{publisher: p}
	defer release(files)

	written, partial := []string{dest.prefix + bundle.IndexSuffix}, []filesystem.Info{}
	for host := range hosts {
		written = append(written, bundle.DataName(dest.prefix, host, hosts))
		partial = append(partial, filesystem.Info{URI: partialIndexName(dest.prefix, host, hosts)})
	}
	if err := writeIndex(files, written[0], index, hosts); err != nil {
		return err
	}
	if err := p.remove(partial); err != nil {
		return err
	}
	if err := dest.removeLeftovers(p, written); err != nil {
		return err
	}
	return p.commit()
}

// hostShare is what one host has staged. Its index is nil if it has not finished.
type hostShare struct {
	index    []byte
	dataSize int64
}

func joinPartialIndexes(ctx context.Context, fsys *filesystem.FS, prefix string, hosts int) (*indexBuilder, error) {
	shares := make([]hostShare, hosts)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(filesAtOnce)
	for host := range shares {
		group.Go(func() (err error) {
			shares[host], err = readShare(ctx, fsys, prefix, host, hosts)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var late []string
	for host, share := range shares {
		if share.index == nil {
			late = append(late, strconv.Itoa(host))
		}
	}
	if len(late) > 0 {
		return nil, errorOfKind(fs.ErrNotExist, "%d of %d hosts have not finished saving: %s", len(late), hosts, someOf(late))
	}
	index := newIndexBuilder(0)
	for host, share := range shares {
		if err := share.addTo(index, host); err != nil {
			return nil, fmt.Errorf("host %d: %w", host, err)
		}
	}
	return index, index.checkCoverage()
}

func readShare(ctx context.Context, fsys *filesystem.FS, prefix string, host, hosts int) (hostShare, error) {
	index, _, err := readLimited(ctx, fsys, partialIndexName(prefix, host, hosts), bundle.MaxIndexSize, errIndexTooLarge)
	if errors.Is(err, fs.ErrNotExist) {
		return hostShare{}, nil
	} else if err != nil {
		return hostShare{}, err
	}
	data, err := fsys.Stat(ctx, bundle.DataName(prefix, host, hosts), &filesystem.StatOptions{Fresh: true, FileOnly: true})
	return hostShare{index, data.Size}, err
}

// readLimited reads the current version of a file that must not be above limit.
func readLimited(ctx context.Context, fsys *filesystem.FS, uri string, limit int64, tooLarge error) ([]byte, filesystem.Info, error) {
	f, err := fsys.Open(ctx, uri, &filesystem.OpenOptions{Fresh: true, FileOnly: true, Prefetch: indexPrefetch})
	if err != nil {
		return nil, filesystem.Info{}, err
	}
	defer f.Close()
	if f.Info().Size > limit {
		return nil, f.Info(), openError(uri, undecodable(tooLarge))
	}
	data := make([]byte, f.Info().Size)
	_, err = f.ReadRanges(ctx, []filesystem.Range{{Data: data}})
	return data, f.Info(), err
}

// addTo adds the host's tensors and slices to the whole index.
func (s hostShare) addTo(index *indexBuilder, host int) error {
	entries := map[string]bundle.Entry{}
	var names []string
	err := table.Scan(s.index, func(key, value []byte) (err error) {
		if len(key) == 0 {
			return nil
		}
		if key[0] != 0 {
			names = append(names, string(key))
		}
		entries[string(key)], err = bundle.ParseEntry(value, nil)
		return err
	})
	if err != nil {
		return corruptf("%w", err)
	}
	for _, name := range names {
		whole := entries[name]
		spec := Spec{Name: name, DType: whole.DType, Shape: whole.Shape}
		if len(whole.Slices) == 0 {
			err = s.addPart(index, host, spec, whole)
		}
		for i := 0; err == nil && i < len(whole.Slices); i++ {
			spec.Slice = whole.Slices[i]
			err = s.addPart(index, host, spec, entries[string(bundle.SliceKey(name, spec.Slice))])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s hostShare) addPart(index *indexBuilder, host int, spec Spec, stored bundle.Entry) error {
	c, err := checkSpec(spec, V2)
	if err != nil {
		return err
	}
	if stored.DType != c.DType || stored.Shard != host || stored.Offset+stored.Size > s.dataSize {
		return corruptf("%v is not in its data file of %d bytes", c, s.dataSize)
	}
	entry, err := index.add(c)
	if err == nil {
		*entry = stored
	}
	return err
}
