package checkpoint

import (
	"context"
	"errors"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/crc"
	"github.com/tffs/tffs/tensor"
)

// SaveOptions adjust [Save] and [Create].
type SaveOptions struct {
	// Format is the format to write. If unset, it is what [FormatFor] says.
	Format Format
	// MaxShardSize, if positive, is the most bytes of tensor data in one file.
	// Tensors are not cut, so a larger one gets a file to itself.
	MaxShardSize int64
	// Metadata goes into the header of each safetensors file. The other formats
	// have no place for it, and refuse it.
	Metadata map[string]string

	// NoOverwrite fails with [fs.ErrExist] instead of replacing a checkpoint.
	NoOverwrite bool
	// NoTransaction writes straight to the final names, data before index, for
	// storage that has no conditional writes. A new checkpoint is still never
	// seen incomplete, but replacing one is no longer atomic.
	NoTransaction bool

	// Plan lists what a [Writer] will be given, in that order. Safetensors and V1
	// need it, as their files start with a list of their tensors. With V2 it is
	// optional, and finds mistakes before anything is written. Save makes its own.
	Plan []Spec

	// Hosts, if positive, is the number of processes that save one V2 checkpoint
	// together, and Host is the number of this one, from 0. Each writes its own
	// tensors or slices in one shared transaction, and [Merge] joins them.
	Host, Hosts int
}

func (o SaveOptions) check(format Format, staged bool) error {
	switch {
	case o.MaxShardSize < 0:
		return invalidf("MaxShardSize is negative")
	case len(o.Metadata) > 0 && format != Safetensors:
		return invalidf("only safetensors has metadata")
	case o.Plan == nil && format != V2:
		return invalidf("writing %v needs a Plan, as its files start with a list of their tensors", format)
	case o.Host == 0 && o.Hosts == 0:
		return nil
	case o.Host < 0 || o.Host >= o.Hosts || o.Hosts > bundle.MaxShards:
		return invalidf("there is no host %d of %d: they count from 0, up to %d", o.Host, o.Hosts, bundle.MaxShards)
	case format != V2 || o.MaxShardSize > 0 || o.NoOverwrite:
		return invalidf("several hosts can save only V2, one data file each, and without NoOverwrite")
	case !staged && !o.NoTransaction:
		return invalidf("several hosts must save in one shared transaction, or with NoTransaction")
	}
	return nil
}

// Save writes tensors as one checkpoint, replacing any that is at uri, which is
// a TensorFlow prefix or a name ending in .safetensors. Equal tensors and options
// give equal bytes. The tensors must not change until Save returns.
//
// Save is atomic: whenever it fails or is killed, [Open] finds all of the old
// checkpoint or all of the new. Of two that overlap on one uri, one may fail with
// [transaction.ErrConflict]. If fsys belongs to a transaction, Save only stages
// its files there, and after an error that transaction must be aborted.
//
// TensorFlow restores a tf.train.Checkpoint only through an object graph. Pass on
// the one that was read with the tensors, or use [SaveTree].
func Save(ctx context.Context, fsys *filesystem.FS, uri string, tensors map[string]*tensor.Tensor, opts *SaveOptions) error {
	return saveError(uri, saveAll(ctx, fsys, uri, tensors, orDefault(opts)))
}

func saveAll(ctx context.Context, fsys *filesystem.FS, uri string, tensors map[string]*tensor.Tensor, opts SaveOptions) error {
	dest, err := parseDestination(fsys, uri, opts.Format)
	if err != nil {
		return err
	}
	if opts.Plan != nil {
		return invalidf("Plan is for a Writer: Save makes its own")
	}
	opts.Plan = make([]Spec, 0, len(tensors))
	sizes := map[string]int64{}
	for name, t := range tensors {
		if t == nil {
			return invalidTensor(name, errors.New("it is nil"))
		}
		opts.Plan = append(opts.Plan, Spec{Name: name, DType: t.DType(), Shape: t.Shape()})
		if opts.MaxShardSize > 0 && !t.DType().IsNumeric() && dest.format.CanStore(t.DType()) {
			data, _ := bundle.Encode(t)
			sizes[name] = int64(len(data))
		}
	}
	SortPlan(opts.Plan, dest.format)
	if dest.format == Safetensors {
		if err := addChecksums(ctx, opts.Plan, tensors); err != nil {
			return err
		}
	}
	w, err := newWriter(ctx, fsys, uri, opts, sizes)
	if err != nil {
		return err
	}
	for _, s := range opts.Plan {
		if err := w.Add(s.Name, tensors[s.Name]); err != nil {
			return err
		}
	}
	_, err = w.Commit()
	return err
}

func addChecksums(ctx context.Context, plan []Spec, tensors map[string]*tensor.Tensor) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range plan {
		data := tensors[plan[i].Name].Bytes()
		if len(data) < hashChunk {
			plan[i].CRC32C = filesystem.Checksum{Value: crc.Checksum(data), Known: true}
			continue
		}
		group.Go(func() error {
			if ctx.Err() == nil {
				plan[i].CRC32C = filesystem.Checksum{Value: crc.Checksum(data), Known: true}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}
