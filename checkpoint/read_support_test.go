package checkpoint_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/checkpoint/internal/table"
	v1 "github.com/tffs/tffs/checkpoint/internal/v1"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/crc"
	"github.com/tffs/tffs/plugins/local"
	"github.com/tffs/tffs/plugins/memory"
	"github.com/tffs/tffs/tensor"
)

// failer is what testing.TB and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	Context() context.Context
}

// A store is the local disk and a mem:// whose reads are counted.
type store struct {
	*filesystem.FS
	t       failer
	fetched atomic.Int64
	reads   atomic.Int64
	opened  atomic.Int64 // files open now
}

func newStore(t failer) *store {
	s := &store{FS: filesystem.New(), t: t}
	s.check(errors.Join(s.Register("", local.New(nil)), s.Register("mem", meteredPlugin{memory.New(nil), s})))
	t.Cleanup(func() {
		if n := s.opened.Load(); n != 0 {
			t.Fatalf("%d files were left open", n)
		}
	})
	return s
}

type meteredPlugin struct {
	*memory.Plugin
	s *store
}

func (p meteredPlugin) Open(ctx context.Context, u filesystem.URI, opts filesystem.OpenOptions) (filesystem.Source, error) {
	source, err := p.Plugin.Open(ctx, u, opts)
	if err != nil {
		return nil, err
	}
	p.s.opened.Add(1)
	return meteredSource{source, p.s}, nil
}

type meteredSource struct {
	filesystem.Source
	s *store
}

func (m meteredSource) ReadRange(ctx context.Context, off, n int64) (io.ReadCloser, error) {
	m.s.fetched.Add(n)
	m.s.reads.Add(1)
	return m.Source.ReadRange(ctx, off, n)
}

func (m meteredSource) Close() error {
	m.s.opened.Add(-1)
	return m.Source.Close()
}

func (s *store) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%v", err)
	}
}

// fails checks the kind of an error, and that its text has each phrase.
func (s *store) fails(err, kind error, phrases ...string) {
	s.t.Helper()
	if !errors.Is(err, kind) || errors.Is(err, filesystem.ErrChanged) && errors.Is(err, filesystem.ErrCorrupt) {
		s.t.Fatalf("got %v, want %v", err, kind)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			s.t.Fatalf("%q does not say %q", err, phrase)
		}
	}
}

func (s *store) put(uri string, data []byte) {
	s.t.Helper()
	_, err := s.WriteFile(s.t.Context(), uri, data, &filesystem.CreateOptions{NoSync: true})
	s.check(err)
}

func (s *store) get(uri string) []byte {
	s.t.Helper()
	data, err := s.ReadFile(s.t.Context(), uri, nil)
	s.check(err)
	return data
}

func (s *store) flip(uri string, offset int64) {
	s.t.Helper()
	data := s.get(uri)
	data[offset] ^= 0x10
	s.put(uri, data)
}

func (s *store) drop(uris ...string) {
	s.t.Helper()
	for _, uri := range uris {
		s.check(s.Remove(s.t.Context(), uri, nil))
	}
}

// copyIn copies the files below a local folder to dst.
func (s *store) copyIn(dir, dst string) {
	s.t.Helper()
	for info, err := range s.List(s.t.Context(), dir, &filesystem.ListOptions{Recursive: true}) {
		s.check(err)
		data, err := os.ReadFile(info.URI)
		s.check(err)
		s.put(filesystem.Join(dst, info.Name), data)
	}
}

func (s *store) open(uri string) *checkpoint.Reader {
	s.t.Helper()
	r, err := checkpoint.Open(s.t.Context(), s.FS, uri, nil)
	s.check(err)
	s.t.Cleanup(func() { s.check(r.Close()) })
	return r
}

func (s *store) openError(uri string) error {
	r, err := checkpoint.Open(s.t.Context(), s.FS, uri, nil)
	if err == nil {
		s.check(r.Close())
	}
	return err
}

// noise returns a numeric tensor of seeded whole numbers, which every cast keeps.
func (s *store) noise(seed uint64, dtype tensor.DType, shape ...int64) *tensor.Tensor {
	t, err := tensor.New(tensor.Int8, shape)
	s.check(err)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(t.Bytes())
	t, err = t.Convert(dtype)
	s.check(err)
	return t
}

// A draft is a V2 checkpoint that a test lays out by hand, right or wrong.
type draft struct {
	bigEndian bool
	shards    [][]byte
	entries   map[string]bundle.Entry
}

func newDraft(shards int) *draft {
	return &draft{shards: make([][]byte, shards), entries: map[string]bundle.Entry{}}
}

// add stores t under key, in each shard in turn.
func (d *draft) add(key string, t *tensor.Tensor) *draft {
	data, sum := bundle.Encode(t)
	if d.bigEndian {
		data = bytes.Clone(data)
		bundle.SwapBytes(data, t.DType())
		sum = crc.Checksum(data)
	}
	shard := len(d.entries) % len(d.shards)
	d.entries[key] = bundle.Entry{DType: t.DType(), Shape: t.Shape(), Shard: shard, Offset: int64(len(d.shards[shard])), Size: int64(len(data)), CRC: sum}
	d.shards[shard] = append(d.shards[shard], data...)
	return d
}

func (d *draft) addSlices(s *store, name string, t *tensor.Tensor, parts []tensor.Slice) *draft {
	for _, slice := range parts {
		part, err := t.Slice(slice)
		s.check(err)
		d.add(string(bundle.SliceKey(name, slice)), part)
	}
	d.entries[name] = bundle.Entry{DType: t.DType(), Shape: t.Shape(), Slices: parts}
	return d
}

func (d *draft) index(s *store) []byte {
	var index bytes.Buffer
	b := table.NewBuilder(&index)
	s.check(b.Add(nil, bundle.Header{Shards: len(d.shards), BigEndian: d.bigEndian}.Append(nil)))
	for _, key := range slices.Sorted(maps.Keys(d.entries)) {
		s.check(b.Add([]byte(key), d.entries[key].Append(nil)))
	}
	s.check(b.Finish())
	return index.Bytes()
}

func (d *draft) save(s *store, prefix string) string {
	for i, data := range d.shards {
		s.put(bundle.DataName(prefix, i, len(d.shards)), data)
	}
	s.put(prefix+bundle.IndexSuffix, d.index(s))
	return prefix
}

// putV1 writes a V1 file that holds the given slices of t, named "x", or all of it.
func (s *store) putV1(uri string, t *tensor.Tensor, parts []tensor.Slice) string {
	var file bytes.Buffer
	w, err := v1.NewWriter(&file, []v1.Meta{{Name: "x", DType: t.DType(), Shape: t.Shape(), Slices: parts}})
	s.check(err)
	for _, p := range w.Pending() {
		part, err := t.Slice(p.Slice)
		s.check(err)
		s.check(w.Add(part))
	}
	s.check(w.Finish())
	s.put(uri, file.Bytes())
	return uri
}

// bands cuts a shape into n equal slices along one axis.
func bands(shape tensor.Shape, axis int, n int64) []tensor.Slice {
	var parts []tensor.Slice
	for i := range n {
		slice, _ := tensor.Slice(nil).Resolve(shape)
		slice[axis] = tensor.Extent{Start: i * shape[axis] / n, Length: shape[axis] / n}
		parts = append(parts, slice)
	}
	return parts
}

func safetensorsOf(header string, dataSize int) []byte {
	return append(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), make([]byte, dataSize)...)
}
