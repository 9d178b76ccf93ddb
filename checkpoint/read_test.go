package checkpoint_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"testing"
	"weak"

	"pgregory.net/rapid"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/checkpoint/internal/slab"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/internal/proptest"
	"github.com/tffs/tffs/tensor"
)

func drawExtent(t *rapid.T, dim int64) tensor.Extent {
	start := rapid.Int64Range(0, dim).Draw(t, "start")
	return tensor.Extent{Start: start, Length: rapid.Int64Range(0, dim-start).Draw(t, "length")}
}

// drawPartition cuts a shape along any axes, not as a grid.
func drawPartition(t *rapid.T, shape tensor.Shape) []tensor.Slice {
	whole, _ := tensor.Slice(nil).Resolve(shape)
	parts := []tensor.Slice{whole}
	for range rapid.IntRange(0, 3*len(shape)).Draw(t, "cuts") {
		part := rapid.SampledFrom(parts).Draw(t, "part")
		axis := rapid.IntRange(0, len(shape)-1).Draw(t, "axis")
		if e := part[axis]; e.Length > 1 {
			rest, at := slices.Clone(part), rapid.Int64Range(1, e.Length-1).Draw(t, "at")
			part[axis].Length, rest[axis] = at, tensor.Extent{Start: e.Start + at, Length: e.Length - at}
			parts = append(parts, rest)
		}
	}
	return parts
}

// checkReads compares a slice, and the chunks, of tensor "x" with those of want.
func checkReads(s *store, uri string, want *tensor.Tensor, slice tensor.Slice, dtype tensor.DType, budget int64) {
	s.t.Helper()
	r := s.open(uri)
	cast, err := want.Convert(dtype)
	s.check(err)
	wantPart, err := cast.Slice(slice)
	s.check(err)
	got, err := r.Read(s.t.Context(), "x", &checkpoint.ReadOptions{Slice: slice, DType: dtype})
	s.check(err)
	if !got.Equal(wantPart) {
		s.t.Fatalf("%s%v is %v, want %v", uri, slice, got, wantPart)
	}

	opts := &checkpoint.StreamOptions{Budget: budget}
	if want.DType().IsFloat() && dtype.IsFloat() {
		opts.Cast, want = dtype, cast
	}
	flat, err := want.Reshape(tensor.Shape{int64(want.Len())})
	s.check(err)
	next, ended := int64(0), false
	for c, err := range r.Chunks(s.t.Context(), opts) {
		s.check(err)
		wantChunk, err := flat.Slice(tensor.Slice{{Start: next, Length: min(budget/256, int64(flat.Len())-next)}})
		s.check(err)
		if ended || c.Start != next || !c.Values.Equal(wantChunk) || !c.Shape.Equal(want.Shape()) {
			s.t.Fatalf("%s: chunk %+v, want %v at %d", uri, c, wantChunk, next)
		}
		next, ended = next+int64(c.Values.Len()), c.Last
	}
	if !ended || next != int64(want.Len()) {
		s.t.Fatalf("%s: the chunks ended at %d of %d", uri, next, want.Len())
	}
	report, err := r.Verify(s.t.Context(), &checkpoint.VerifyOptions{Budget: budget})
	s.check(err)
	if report.Verified != 1 {
		s.t.Fatalf("%s: %+v", uri, report)
	}
}

func TestAnySliceOfAnyPartition(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		s := newStore(t)
		shape := tensor.Shape(rapid.SliceOfN(rapid.SampledFrom([]int64{3, 5, 2, 1, 8, 0}), 0, 4).Draw(t, "shape"))
		dtypes := rapid.SampledFrom([]tensor.DType{tensor.Float32, tensor.Float16, tensor.Int64, tensor.Complex64, tensor.Bool})
		want := s.noise(1, dtypes.Draw(t, "stored"), shape...)
		dtype := rapid.OneOf(rapid.Just(want.DType()), dtypes).Draw(t, "wanted")
		d := newDraft(3)
		if rapid.IntRange(0, 4).Draw(t, "strings") == 0 {
			var err error
			want, err = tensor.Of(shape, rapid.SliceOfN(rapid.StringN(0, 3, -1), want.Len(), want.Len()).Draw(t, "values"))
			s.check(err)
			dtype = tensor.String
		} else {
			d.bigEndian = rapid.Bool().Draw(t, "big-endian")
		}
		var slice tensor.Slice
		for _, dim := range shape[:rapid.IntRange(0, len(shape)).Draw(t, "rank")] {
			slice = append(slice, drawExtent(t, dim))
		}
		parts := drawPartition(t, shape)
		if len(parts) == 1 {
			d.add("x", want)
		} else {
			d.addSlices(s, "x", want, parts)
		}
		budget := 256 * rapid.Int64Range(1, 100).Draw(t, "chunk")
		checkReads(s, d.save(s, "mem://d/v2"), want, slice, dtype, budget)
		checkReads(s, s.putV1("mem://d/v1", want, parts), want, slice, dtype, budget)
	})
}

// These are larger than the scratch buffers, and have rows too far apart to be read through.
func TestLargeSlices(t *testing.T) {
	s := newStore(t)
	want := s.noise(1, tensor.Float32, 600, 4000)
	halves := bands(want.Shape(), 1, 2)
	for _, uri := range []string{
		newDraft(1).add("x", want).save(s, "mem://d/whole"),
		newDraft(1).addSlices(s, "x", want, halves).save(s, "mem://d/columns"),
		s.putV1("mem://d/v1-whole", want, nil),
		s.putV1("mem://d/v1-columns", want, halves),
	} {
		checkReads(s, uri, want, tensor.Slice{{Start: 7, Length: 500}, {Start: 1990, Length: 20}}, tensor.Float32, 32<<20)
		checkReads(s, uri, want, tensor.Slice{{Length: tensor.ToEnd}, {Start: 1, Length: 3998}}, tensor.Float64, 256<<20)
	}
}

// No fixture is large enough to be read in place, and none is big-endian.
func TestLargeV1AndBigEndianAgreeWithTensorFlow(t *testing.T) {
	s, dir := newStore(t), t.TempDir()
	d := newDraft(1)
	d.bigEndian = true
	d.add("c", s.noise(1, tensor.Complex64, 3)).add("h", s.noise(1, tensor.Float16, 3)).add("i", s.noise(1, tensor.Int64, 3)).save(s, dir+"/big-endian")
	paths := []string{dir + "/large", dir + "/big-endian"}
	out := fixture.Python(t, `
import json, sys, describe, numpy as np, tensorflow as tf
values = np.random.default_rng(1).standard_normal((500, 400))
tf.raw_ops.SaveSlices(filename=sys.argv[1], tensor_names=["a", "b", "b", "c"],
    shapes_and_slices=["", "500 800 -:0,400", "500 800 -:400,400", ""],
    data=[values.astype(np.float32), values, -values, values.astype(np.complex64)])
print(json.dumps([describe.describe(path) for path in sys.argv[1:]]))`, paths...)
	var want []fixture.Listing
	s.check(json.Unmarshal(out, &want))
	for i, path := range paths {
		r := s.open(path)
		digests, err := r.Digests(t.Context(), &checkpoint.StreamOptions{Budget: 4 << 20})
		s.check(err)
		for j, e := range r.Entries() {
			if inPlace := e.Pieces[0].Size*int64(len(e.Pieces)) == e.Bytes; !inPlace || digests[e.Name] != want[i].Tensors[j].SHA256 {
				t.Errorf("%+v has digest %s, want %+v", e, digests[e.Name], want[i].Tensors[j])
			}
		}
	}
}

func TestOnlyWhatIsNeededIsFetched(t *testing.T) {
	s := newStore(t)
	x := s.noise(1, tensor.Float32, 256, 4096)
	for _, uri := range []string{newDraft(1).add("x", x).save(s, "mem://d/v2"), s.putV1("mem://d/v1", x, nil)} {
		s.fetched.Store(0)
		r := s.open(uri)
		if n := s.fetched.Load(); n > 1<<20 {
			t.Errorf("%s: listing fetched %d bytes", uri, n)
		}
		for _, slice := range []tensor.Slice{{{Start: 100, Length: 2}}, {{Length: tensor.ToEnd}, {Start: 5, Length: 32}}} {
			s.fetched.Store(0)
			got, err := r.Read(t.Context(), "x", &checkpoint.ReadOptions{Slice: slice})
			s.check(err)
			if n := s.fetched.Load(); n > int64(len(got.Bytes()))+100 {
				t.Errorf("%s%v: fetched %d bytes for %d", uri, slice, n, len(got.Bytes()))
			}
		}
	}
}

func TestReadAllOptions(t *testing.T) {
	s := newStore(t)
	w, step := s.noise(1, tensor.BFloat16, 4, 2), tensor.Scalar[int64](1<<40+1)
	r := s.open(newDraft(1).add("a/w", w).add("b/w", w).add("step", step).add("text", tensor.Scalar("hi")).save(s, "mem://d/m"))
	into := s.noise(2, tensor.Float64, 1, 2)
	got, err := r.ReadAll(t.Context(), &checkpoint.ReadAllOptions{
		Filter: func(e checkpoint.Entry) bool { return e.DType != tensor.String },
		Cast:   tensor.Float32,
		Slices: map[string]tensor.Slice{"b/w": {{Length: 1}}},
		Into:   map[string]*tensor.Tensor{"b/w": into},
	})
	s.check(err)
	want := map[string]*tensor.Tensor{"a/w": s.noise(1, tensor.Float32, 4, 2), "b/w": s.noise(1, tensor.Float64, 1, 2), "step": step}
	if !maps.EqualFunc(got, want, (*tensor.Tensor).Equal) || got["b/w"] != into {
		t.Errorf("got %v, want %v", got, want)
	}
	if got, err := r.ReadAll(t.Context(), &checkpoint.ReadAllOptions{Names: []string{}}); err != nil || len(got) > 0 {
		t.Errorf("no names: %v, %v", got, err)
	}

	for phrase, opts := range map[string]checkpoint.ReadAllOptions{
		"cannot cast floats to int8": {Cast: tensor.Int8},
		"is outside shape":           {Slices: map[string]tensor.Slice{"a/w": {{Length: 5}}}},
		"bfloat16[4,2] does not fit": {Into: map[string]*tensor.Tensor{"a/w": s.noise(1, tensor.Int16, 4, 2)}},
		"float64[4,2] does not fit":  {Into: map[string]*tensor.Tensor{"a/w": into}},
		"is not selected":            {Names: []string{"step"}, Into: map[string]*tensor.Tensor{"a/w": w}},
	} {
		_, err := r.ReadAll(t.Context(), &opts)
		s.fails(err, fs.ErrInvalid, phrase)
	}
	_, err = r.ReadAll(t.Context(), &checkpoint.ReadAllOptions{Names: []string{"W:0"}})
	s.fails(err, fs.ErrNotExist, "mem://d/m", `similar names: "a/w", "b/w"`)
	_, err = r.Read(t.Context(), "text", &checkpoint.ReadOptions{DType: tensor.Float32})
	s.fails(err, fs.ErrInvalid, "cannot convert string")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = r.ReadAll(ctx, nil)
	s.fails(err, context.Canceled)
}

func TestHoldingOneTensorFreesTheRest(t *testing.T) {
	s := newStore(t)
	const size = 256 << 10
	d, small := newDraft(1), s.noise(1, tensor.Uint8, size)
	for i := range 48 {
		d.add(fmt.Sprint("small", i), small)
	}
	r := s.open(d.add("large", s.noise(1, tensor.Uint8, 2<<20)).save(s, "mem://d/m"))
	all, err := r.ReadAll(t.Context(), nil)
	s.check(err)
	var memory []weak.Pointer[byte]
	for _, t := range all {
		memory = append(memory, weak.Make(&t.Bytes()[0]))
	}
	held := all["small20"]
	runtime.GC()
	alive := slices.DeleteFunc(memory, func(p weak.Pointer[byte]) bool { return p.Value() == nil })
	if len(alive) > slab.MaxShared/size || !held.Equal(small) {
		t.Errorf("holding one tensor keeps %d alive", len(alive))
	}
	runtime.KeepAlive(r)
}

func allocatedBy(f func()) int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int64(after.TotalAlloc - before.TotalAlloc)
}

func TestMemoryOfReads(t *testing.T) {
	s := newStore(t)
	const size = 16 << 20
	x := s.noise(1, tensor.Float32, size/4)
	dir := t.TempDir()
	for _, uri := range []string{newDraft(1).add("x", x).save(s, dir+"/v2"), s.putV1(dir+"/v1", x, nil)} {
		r := s.open(uri)
		var err error
		if n := allocatedBy(func() { _, err = r.ReadAll(t.Context(), nil) }); err != nil || n > size+size/10 {
			t.Errorf("%s: ReadAll allocated %d bytes: %v", uri, n, err)
		}
		if n := allocatedBy(func() { _, err = r.Verify(t.Context(), &checkpoint.VerifyOptions{Budget: 2 << 20}) }); err != nil || n > size/2 {
			t.Errorf("%s: Verify allocated %d bytes: %v", uri, n, err)
		}
	}
}

func TestMapSharesTheFile(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the local plugin maps no files on Windows")
	}
	s := newStore(t)
	const size = 4 << 20
	x := s.noise(1, tensor.Float32, size/4)
	prefix := newDraft(1).add("x", x).save(s, t.TempDir()+"/m")
	r := s.open(prefix)
	var mapping *checkpoint.Mapping
	var err error
	if n := allocatedBy(func() { mapping, err = r.Map(t.Context(), nil) }); err != nil || n > size/4 {
		t.Fatalf("allocated %d bytes: %v", n, err)
	}
	s.check(r.Close())
	s.flip(prefix+".data-00000-of-00001", 9)
	if !mapping.Tensors["x"].Equal(x) {
		t.Error("the mapping changed with its file")
	}
	s.check(mapping.Close())

	r = s.open(prefix)
	_, err = r.Map(t.Context(), nil)
	s.fails(err, filesystem.ErrCorrupt, `"x"`)
	mapping, err = r.Map(t.Context(), &checkpoint.MapOptions{NoVerify: true})
	s.check(err)
	s.check(mapping.Close())
	s.flip(prefix+".data-00000-of-00001", 9)
	_, err = r.Map(t.Context(), nil)
	s.fails(err, filesystem.ErrChanged)
}
