package checkpoint

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/tensor"
)

// A Reader reads one version of a checkpoint. If that version's files are
// replaced or removed, a read returns its values all the same or fails with
// [filesystem.ErrChanged]. It is safe for concurrent use.
type Reader struct {
	site      site
	fsys      *filesystem.FS // shows an unfinished commit whole
	uri       string
	format    Format
	bigEndian bool
	data      []*member
	index     *member  // nil if the format has none
	records   []record // in name order
	metadata  map[string]string
	warnings  []string

	// confirmed says that the members are known to belong to one version.
	confirmed atomic.Bool
	closed    atomic.Bool
	scratch   sync.Pool // of *[scratchSize]byte
}

// A File is one of the files that make up a checkpoint.
type File struct {
	URI string
	// Size and Version describe the file as it was at Open.
	Size    int64
	Version string
	// Index is set for the file that names the others.
	Index bool
	// Err is why a data file could not be opened, or nil.
	Err error
}

// Format returns the checkpoint's format.
func (r *Reader) Format() Format { return r.format }

// URI returns the name by which TensorFlow or safetensors would open the
// checkpoint, however it was spelled for [Open]: a V2 prefix, a V1 file or shard
// pattern, or a safetensors file or index.
func (r *Reader) URI() string { return r.uri }

// Files returns the checkpoint's files in the order that a copy should publish
// them: the data files, then the index. A state file or graph is not among them.
func (r *Reader) Files() []File {
	var files []File
	for _, m := range r.members() {
		files = append(files, File{URI: m.uri, Size: m.info.Size, Version: m.info.Version, Index: m == r.index, Err: m.err})
	}
	return files
}

func (r *Reader) members() []*member {
	if r.index == nil {
		return r.data
	}
	return append(slices.Clip(r.data), r.index)
}

// Metadata returns the text that a safetensors checkpoint carries, apart from
// its checksums. Where shards disagree on a key, the first one wins.
func (r *Reader) Metadata() map[string]string { return maps.Clone(r.metadata) }

// Warnings returns what a person should be told about how the checkpoint was
// found, such as that its state file points to another place.
func (r *Reader) Warnings() []string { return slices.Clone(r.warnings) }

// Entries describes every tensor, in byte order of their names.
func (r *Reader) Entries() []Entry {
	entries := make([]Entry, len(r.records))
	for i := range r.records {
		entries[i] = r.records[i].entry()
	}
	return entries
}

// Entry describes the tensor of that name, if there is one.
func (r *Reader) Entry(name string) (Entry, bool) {
	if rec := r.find(name); rec != nil {
		return rec.entry(), true
	}
	return Entry{}, false
}

// Has reports whether there is a tensor of that name.
func (r *Reader) Has(name string) bool { return r.find(name) != nil }

// Shapes maps the name of each tensor to its shape.
func (r *Reader) Shapes() map[string]tensor.Shape {
	shapes := make(map[string]tensor.Shape, len(r.records))
	for _, rec := range r.records {
		shapes[rec.name] = slices.Clone(rec.shape)
	}
	return shapes
}

// DTypes maps the name of each tensor to its dtype.
func (r *Reader) DTypes() map[string]tensor.DType {
	dtypes := make(map[string]tensor.DType, len(r.records))
	for _, rec := range r.records {
		dtypes[rec.name] = rec.dtype
	}
	return dtypes
}

// Close releases the files. Tensors already read stay valid, and later reads
// fail with [fs.ErrClosed].
func (r *Reader) Close() error {
	r.closed.Store(true)
	var errs []error
	for _, m := range r.members() {
		if m.file != nil {
			errs = append(errs, m.file.Close())
		}
	}
	return errors.Join(errs...)
}

func (r *Reader) find(name string) *record {
	at, ok := slices.BinarySearchFunc(r.records, name, func(rec record, name string) int { return strings.Compare(rec.name, name) })
	if !ok {
		return nil
	}
	return &r.records[at]
}

// lookup is find with an error that suggests what may have been meant.
func (r *Reader) lookup(name string) (*record, error) {
	if rec := r.find(name); rec != nil {
		return rec, nil
	}
	var similar []string
	folded := strings.ToLower(strings.TrimSuffix(strings.TrimSpace(name), ":0"))
	for _, rec := range r.records {
		if strings.Contains(strings.ToLower(rec.name), folded) {
			similar = append(similar, rec.name)
		}
	}
	if len(similar) == 0 {
		return nil, r.tensorError(name, errorOfKind(fs.ErrNotExist, "no such tensor"))
	}
	return nil, r.tensorError(name, errorOfKind(fs.ErrNotExist, "no such tensor; similar names: %s", someOf(similar)))
}

func (r *Reader) tensorError(name string, err error) *TensorError {
	return &TensorError{Tensor: name, File: r.uri, Offset: -1, Err: err}
}

func (r *Reader) sortRecords() {
	slices.SortStableFunc(r.records, func(a, b record) int { return strings.Compare(a.name, b.name) })
}
