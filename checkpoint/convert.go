package checkpoint

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/tensor"
)

var errEmptyName = errors.New("its new name is empty")

// ConvertOptions adjust [Convert]. They take effect in this order.
type ConvertOptions struct {
	// Select picks the tensors to keep. The object graph stays unless it is excluded.
	Select Selection
	// StripOptimizer drops what only an optimizer uses, and keeps every tensor that
	// the model reaches, wherever it is stored.
	StripOptimizer bool
	// RealNames names each tensor as its [Role] does, and drops the object graph.
	RealNames bool
	// Rename has rules that are applied one after another. In a checkpoint with an
	// object graph they move objects, so that TensorFlow restores under the new
	// attribute names. A rule that matches nothing is an error, as is a collision.
	Rename []Rename
	// Cast, if set, is the float dtype that floats become, except an optimizer's
	// scalars, such as its learning rate. Other tensors are left alone.
	Cast tensor.DType

	// These are as in [SaveOptions]. Metadata is added to that of the source.
	Format        Format
	MaxShardSize  int64
	Metadata      map[string]string
	NoOverwrite   bool
	NoTransaction bool
	// NoChecksums leaves them out of a safetensors file. They precede the data, so
	// tensors that are cast, or have no checksum of their own, are otherwise read twice.
	NoChecksums bool

	// DryRun makes every check that needs no values, and writes nothing.
	DryRun bool
	// Budget is as in [StreamOptions].
	Budget int64
	// Progress, if set, is told how many bytes have been read.
	Progress func(done, total int64)
}

// A ConvertReport says what [Convert] did, or would do.
type ConvertReport struct {
	// Source and URI name the two checkpoints as [Reader.URI] does. A dry run
	// leaves URI empty.
	Source, URI string
	Format      Format
	// Tensors has every tensor of the source, in byte order of their names there.
	Tensors []ConvertedTensor
	// Moves has the objects that rules renamed or moved in the object graph.
	Moves []Move
	// Notes tell a person what else changed.
	Notes []string
}

// A ConvertedTensor is what became of one tensor.
type ConvertedTensor struct {
	From Entry
	// Dropped is why it was left out, or empty if it was written with Name and DType.
	Dropped DropReason
	Name    string
	DType   tensor.DType
	// Overflows counts the finite values that the cast made infinite or NaN.
	Overflows int64
}

// DropReason is why [Convert] left a tensor out.
type DropReason string

// The reasons to drop a tensor. A number is never dropped for want of a place:
// that is an error.
const (
	DropNotSelected DropReason = "not selected"
	DropOptimizer   DropReason = "optimizer state"
	DropOrphanSlot  DropReason = "slot of a dropped variable"
	DropNoPlace     DropReason = "no place in the result"
)

// A Move is a path in the object graph, before and after renaming.
type Move struct{ From, To string }

// Convert writes the checkpoint at src to dst, in any format and with the edits
// that opts asks for, keeping the object graph true. It streams in bounded memory,
// checks what it reads, and saves as [Save] does, so dst may be src, unless that
// would break a SavedModel, lose values that overflow in the cast or, with
// NoTransaction, replace one of several files. Partitioned tensors are joined.
func Convert(ctx context.Context, fsys *filesystem.FS, src, dst string, opts *ConvertOptions) (*ConvertReport, error) {
	o := orDefault(opts)
	dest, err := parseDestination(fsys, markFolder(ctx, fsys, dst), o.Format)
	if err != nil {
		return nil, saveError(dst, err)
	}
	if o.NoOverwrite {
		// The Writer would find out too, but not in a dry run, and only after the checksums.
		if _, err := dest.refuseOverwrite(ctx, fsys); err != nil {
			return nil, saveError(dst, err)
		}
	}
	r, err := Open(ctx, fsys, src, nil)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	c, err := planConversion(ctx, r, dest.format, o)
	if err != nil {
		return nil, nameError("convert", r.uri, err)
	}
	if err := c.checkDestination(ctx, fsys, dest); err != nil {
		return nil, saveError(dst, err)
	}
	save := SaveOptions{
		Format: dest.format, MaxShardSize: o.MaxShardSize, Metadata: o.Metadata,
		NoOverwrite: o.NoOverwrite, NoTransaction: o.NoTransaction,
	}
	if dest.format == Safetensors {
		save.Metadata = map[string]string{}
		maps.Copy(save.Metadata, r.metadata)
		maps.Copy(save.Metadata, o.Metadata)
	}
	if err := c.write(ctx, fsys, dst, save); err != nil {
		return nil, err
	}
	return &c.report, nil
}

// checkDestination refuses to leave the source's other files useless.
func (c *conversion) checkDestination(ctx context.Context, fsys *filesystem.FS, dest destination) error {
	r := c.src
	isShard := func(m *member) bool { return sameLocation(m.uri, dest.uri) }
	if dest.format != V2 && len(r.data) > 1 && slices.ContainsFunc(r.data, isShard) {
		return invalidf("that is one shard of the source: name a whole checkpoint")
	}
	single := dest.format == Safetensors && !dest.indexed && c.opts.MaxShardSize == 0
	endangered := func(file File) bool { return dest.endangers(file.URI, single) }
	files := r.Files()
	if c.inPlace = slices.ContainsFunc(files, endangered); c.inPlace && len(files) > 1 && c.opts.NoTransaction && !inTransaction(fsys) {
		return invalidf("without a transaction, the source's files could be replaced before they are read: save elsewhere")
	}
	if dest.format == V1 && sameLocation(r.uri, dest.prefix) && r.inSavedModel(ctx) {
		// TensorFlow Serving takes a SavedModel with no V2 index for one with no variables.
		return invalidf("the SavedModel would no longer load, as its variables must be %v: save elsewhere", V2)
	}
	edited := func(t ConvertedTensor) bool {
		return t.Dropped != "" || t.Name != t.From.Name || t.DType != t.From.DType
	}
	if dest.format == Safetensors || !slices.ContainsFunc(c.report.Tensors, edited) || !r.inSavedModel(ctx) {
		return nil
	}
	if sameLocation(r.uri, dest.prefix) {
		return invalidf("the SavedModel would no longer load, as its graph expects every tensor as it is: save elsewhere")
	}
	c.notef("the result does not fit the source's saved_model.pb, which expects every tensor as it was")
	return nil
}

// inSavedModel reports whether the checkpoint is known to be a SavedModel's variables.
func (r *Reader) inSavedModel(ctx context.Context) bool {
	if filesystem.Base(r.uri) != "variables" {
		return false
	}
	return slices.ContainsFunc([]string{"../saved_model.pb", "../saved_model.pbtxt"}, func(graph string) bool {
		_, err := r.fsys.Stat(ctx, relativeTo(r.uri, graph), &filesystem.StatOptions{FileOnly: true})
		return err == nil
	})
}

// markFolder adds a final slash to the name of an existing folder.
func markFolder(ctx context.Context, fsys *filesystem.FS, uri string) string {
	// A failure here is met again, and reported, by whatever writes there.
	if info, err := fsys.Stat(ctx, uri, nil); err == nil && info.IsDir && uri[len(uri)-1] != '/' {
		return uri + "/"
	}
	return uri
}
