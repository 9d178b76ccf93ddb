package checkpoint

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tffs/tffs/checkpoint/internal/safetensors"
)

// A safetensorsFile is the listing of one file.
type safetensorsFile struct {
	*safetensors.Header
	member    *member
	dataStart int64
}

func listSafetensors(ctx context.Context, m *member) (safetensorsFile, error) {
	size, err := safetensors.HeaderSize(m.head, m.info.Size)
	if err != nil && !looksLikeSafetensors(m.head) {
		err = errors.New("the file does not start with a safetensors header")
	}
	if err != nil {
		return safetensorsFile{}, m.unreadable(err)
	}
	text, err := m.read(ctx, safetensors.PrefixSize, size)
	if err != nil {
		return safetensorsFile{}, err
	}
	file := safetensorsFile{member: m, dataStart: safetensors.PrefixSize + size}
	if file.Header, err = safetensors.Decode(text, m.info.Size-file.dataStart); err != nil {
		return safetensorsFile{}, m.unreadable(err)
	}
	m.head = nil
	return file, nil
}

func (o *opener) loadSafetensors(ctx context.Context, m *member) (*Reader, error) {
	file, err := listSafetensors(ctx, m)
	if err != nil {
		return nil, err
	}
	r := &Reader{uri: m.uri}
	return r, o.mergeSafetensors(r, []safetensorsFile{file}, nil)
}

func (o *opener) loadSafetensorsIndex(ctx context.Context, m *member) (*Reader, error) {
	if m.info.Size > safetensors.MaxHeaderSize {
		return nil, m.unreadable(errorOfKind(errors.ErrUnsupported, "the index is %w", safetensors.ErrTooLarge))
	}
	text, err := m.read(ctx, 0, m.info.Size)
	if err != nil {
		return nil, err
	}
	index, err := safetensors.DecodeIndex(text)
	if err != nil {
		return nil, m.unreadable(err)
	}
	m.head = nil
	names, homes := index.Files(), make(map[string]int, len(index.WeightMap))
	for name, file := range index.WeightMap {
		homes[name], _ = slices.BinarySearch(names, file)
	}
	return o.loadSafetensorsShards(ctx, &Reader{uri: m.uri, index: m}, len(names), func(i int) string { return sibling(m.uri, names[i]) }, homes)
}

// loadSafetensorsShards fills r from n files. homes is the number of the file
// that the index gives for each tensor, or nil if there is no index.
func (o *opener) loadSafetensorsShards(ctx context.Context, r *Reader, n int, name func(int) string, homes map[string]int) (*Reader, error) {
	files := make([]safetensorsFile, n)
	_, err := o.eachShard(ctx, n, name, func(ctx context.Context, m *member) (err error) {
		files[m.number], err = listSafetensors(ctx, m)
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, o.mergeSafetensors(r, files, homes)
}

func (o *opener) mergeSafetensors(r *Reader, files []safetensorsFile, homes map[string]int) error {
	r.format, r.metadata = Safetensors, map[string]string{}
	var unlisted []string
	for _, file := range slices.Backward(files) {
		maps.Copy(r.metadata, file.Metadata)
	}
	for i, file := range files {
		r.data = append(r.data, file.member)
		switch file.Checksums {
		case safetensors.Stale:
			o.warnf("%s was rewritten by a tool that kept its old checksums; they are ignored", file.member.uri)
		case safetensors.UnknownVersion:
			o.warnf("%s has checksums from a later release of tffs; they are ignored", file.member.uri)
		}
		r.records = slices.Grow(r.records, len(file.Tensors))
		for _, t := range file.Tensors {
			home, listed := homes[t.Name]
			if !listed && homes != nil {
				unlisted = append(unlisted, t.Name)
			}
			if !listed || home == i {
				r.records = append(r.records, file.record(t))
			}
		}
	}
	if len(unlisted) > 0 {
		o.warnf("%s leaves out tensors that its shards hold, which are read all the same: %s", r.uri, someOf(unlisted))
	}
	r.sortRecords()
	return r.checkHomes(homes)
}

func (f safetensorsFile) record(t safetensors.Tensor) record {
	rec := newRecord(t.Name, t.DType, t.Shape)
	if !t.DType.Valid() {
		rec.fail(errorOfKind(errors.ErrUnsupported, "elements of %s cannot be read", t.Code))
	}
	rec.pieces = []piece{{member: f.member, offset: f.dataStart + t.Begin, size: t.End - t.Begin, sum: t.CRC, checksummed: f.Checksums == safetensors.Present}}
	return rec
}

// checkHomes makes sure that each tensor is in one shard, the one the index names.
func (r *Reader) checkHomes(homes map[string]int) error {
	for i := 1; i < len(r.records); i++ {
		if a, b := &r.records[i-1], &r.records[i]; a.name == b.name {
			return openError(r.uri, corruptf("tensor %q is in both %s and %s", a.name, a.pieces[0].member.uri, b.pieces[0].member.uri))
		}
	}
	var absent []string
	for name := range homes {
		if !r.Has(name) {
			absent = append(absent, name)
		}
	}
	if len(absent) > 0 {
		name := slices.Min(absent)
		return openError(r.uri, corruptf("it puts tensor %q in %s, which does not hold it", name, r.data[homes[name]].uri))
	}
	return nil
}
