package checkpoint_test

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/internal/proptest"
	"github.com/tffs/tffs/plugins/memory"
	"github.com/tffs/tffs/tensor"
	"github.com/tffs/tffs/transaction"
)

func drawStorable(t *rapid.T, format checkpoint.Format) *tensor.Tensor {
	dtype := rapid.SampledFrom(tensor.DTypes()).Filter(format.CanStore).Draw(t, "dtype")
	x, err := tensor.New(dtype, rapid.SliceOfN(rapid.Int64Range(0, 4), 0, 3).Draw(t, "shape"))
	if err != nil {
		t.Fatal(err)
	}
	texts, _ := tensor.Data[string](x)
	for i := range texts {
		texts[i] = rapid.String().Draw(t, "text")
	}
	variants, _ := tensor.Data[tensor.Opaque](x)
	for i := range variants {
		variants[i] = rapid.SliceOf(rapid.Byte()).Draw(t, "payload")
	}
	top := byte(255)
	switch dtype {
	case tensor.Bool:
		top = 1
	case tensor.Int4, tensor.Uint4:
		top = 15
	}
	copy(x.Bytes(), rapid.SliceOfN(rapid.ByteMax(top), len(x.Bytes()), len(x.Bytes())).Draw(t, "bytes"))
	return x
}

func drawDestination(t *rapid.T) (name string, opts checkpoint.SaveOptions) {
	opts = checkpoint.SaveOptions{
		Format:        rapid.SampledFrom([]checkpoint.Format{checkpoint.V1, checkpoint.V2, checkpoint.Safetensors}).Draw(t, "format"),
		MaxShardSize:  rapid.SampledFrom([]int64{0, 1, 40}).Draw(t, "shard size"),
		NoTransaction: rapid.Bool().Draw(t, "direct"),
	}
	if opts.Format == checkpoint.Safetensors {
		return "m.safetensors", opts
	}
	return "m", opts
}

func TestSaveRoundTripsAndRepeatsItsBytes(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		s := newStore(t)
		name, opts := drawDestination(t)
		values := rapid.Custom(func(t *rapid.T) *tensor.Tensor { return drawStorable(t, opts.Format) })
		want := rapid.MapOfN(rapid.StringMatching(`[a-c/"重][\x00a-c]{0,2}`), values, 0, 6).Draw(t, "tensors")
		s.save("mem://b/one/"+name, want, &opts)
		s.save("mem://b/two/"+name, want, &opts)
		s.holds("mem://b/one/"+name, want)
		s.hasFiles("mem://b/two", s.filesIn("mem://b/one")...)
		for _, file := range s.filesIn("mem://b/one") {
			if !bytes.Equal(s.get("mem://b/one/"+file), s.get("mem://b/two/"+file)) {
				t.Fatalf("%s differs between two saves", file)
			}
		}
	})
}

func TestWriterRoundTripsSlicesAndChunks(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		s := newStore(t)
		name, opts := drawDestination(t)
		want := tensorMap{"x": drawStorable(t, opts.Format), "y": drawStorable(t, opts.Format)}
		var plan []checkpoint.Spec
		for _, name := range []string{"y", "x"} {
			parts := []tensor.Slice{nil}
			if opts.Format != checkpoint.Safetensors {
				parts = drawPartition(t, want[name].Shape())
			}
			for _, slice := range parts {
				plan = append(plan, checkpoint.Spec{Name: name, DType: want[name].DType(), Shape: want[name].Shape(), Slice: slice})
			}
		}
		if want["x"].Len()*want["y"].Len() == 0 && len(plan) > 2 {
			t.Skip("an empty tensor has no parts")
		}
		if opts.Format == checkpoint.V1 {
			checkpoint.SortPlan(plan, opts.Format)
		}
		if opts.Format != checkpoint.V2 || rapid.Bool().Draw(t, "planned") {
			opts.Plan = plan
		}
		w := s.create("mem://b/"+name, &opts)
		for _, spec := range plan {
			part := s.cut(want[spec.Name], spec.Slice)
			chunk := rapid.IntRange(0, 9).Draw(t, "chunk")
			if chunk == 0 || !spec.DType.IsNumeric() {
				s.check(w.AddSlice(spec.Name, spec.Shape, spec.Slice, part))
				continue
			}
			s.check(w.Begin(spec))
			for p := range slices.Chunk(part.Bytes(), chunk) {
				_, err := w.Write(p)
				s.check(err)
			}
		}
		uri := s.commit(w)
		s.holds(uri, want)
		var own []string
		for _, file := range s.open(uri).Files() {
			own = append(own, filesystem.Base(file.URI))
		}
		s.hasFiles("mem://b", own...)
	})
}

// TestBytesAreThoseOfTheRealWriters writes each fixture's tensors again, in the
// order and with the slices that the real writer had.
func TestBytesAreThoseOfTheRealWriters(t *testing.T) {
	for _, c := range []struct {
		name      string
		shardSize int64
	}{
		{"mlp", 0}, {"slots", 0}, {"keras-adam", 0}, {"variant", 0}, {"saved-model", 0},
		{"v2-dtypes", 0}, {"v2-sharded", 112}, {"v2-partitioned", 0},
		{"v1-single", 0}, {"v1-sharded", 112}, {"v1-partitioned", 0}, {"safetensors-single", 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newStore(t)
			r := s.open(fixture.Get(t, c.name).Path())
			opts := checkpoint.SaveOptions{Format: r.Format(), MaxShardSize: c.shardSize, Metadata: r.Metadata(), Plan: storedOrder(r)}
			name, _, _ := strings.Cut(filesystem.Base(r.URI()), "-?")
			w, all := s.create("mem://b/"+name, &opts), s.load(r.URI())
			for _, spec := range opts.Plan {
				s.check(w.AddSlice(spec.Name, spec.Shape, spec.Slice, s.cut(all[spec.Name], spec.Slice)))
			}
			s.commit(w)
			for _, file := range r.Files() {
				if !bytes.Equal(s.get("mem://b/"+filesystem.Base(file.URI)), s.get(file.URI)) {
					t.Errorf("%s differs", filesystem.Base(file.URI))
				}
			}
		})
	}
}

func storedOrder(r *checkpoint.Reader) (plan []checkpoint.Spec) {
	type placed struct {
		checkpoint.Spec
		checkpoint.Piece
	}
	var parts []placed
	for _, e := range r.Entries() {
		for _, p := range e.Pieces {
			for axis, extent := range p.Slice {
				if extent.Length == e.Shape[axis] {
					p.Slice[axis].Length = tensor.ToEnd
				}
			}
			parts = append(parts, placed{checkpoint.Spec{Name: e.Name, DType: e.DType, Shape: e.Shape, Slice: p.Slice}, p})
		}
	}
	slices.SortStableFunc(parts, func(a, b placed) int {
		return cmp.Or(strings.Compare(a.File, b.File), cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Size, b.Size))
	})
	for _, p := range parts {
		plan = append(plan, p.Spec)
	}
	if r.Format() != checkpoint.V2 {
		checkpoint.SortPlan(plan, r.Format())
	}
	return plan
}

func TestOverwritingLeavesOnlyTheNewFiles(t *testing.T) {
	const three, index = "m.data-0000N-of-00003", "m.index"
	shards := func(pattern string, first byte) (names []string) {
		for i := range byte(3) {
			names = append(names, strings.Replace(pattern, "N", string(first+i), 1))
		}
		return names
	}
	for _, direct := range []bool{false, true} {
		s, dir := newStore(t), t.TempDir()
		bystanders := []string{"m.meta", "m.notes", "m1.index", "m-1.data-00000-of-00001"}
		for _, name := range bystanders {
			s.put(dir+"/"+name, nil)
		}
		for version, c := range []struct {
			name string
			opts checkpoint.SaveOptions
			want []string
		}{
			{"m", checkpoint.SaveOptions{MaxShardSize: 16}, append(shards(three, '0'), index)},
			{"m.index", checkpoint.SaveOptions{}, []string{"m.data-00000-of-00001", index}},
			{"m", checkpoint.SaveOptions{Format: checkpoint.V1}, []string{"m"}},
			{"m", checkpoint.SaveOptions{Format: checkpoint.V1, MaxShardSize: 16}, shards("m-0000N-of-00003", '0')},
			{"m", checkpoint.SaveOptions{Format: checkpoint.V1}, []string{"m"}},
			{"m.safetensors", checkpoint.SaveOptions{}, []string{"m", "m.safetensors"}},
			{"m.safetensors", checkpoint.SaveOptions{MaxShardSize: 16}, append(shards("m-0000N-of-00003.safetensors", '1'), "m", "m.safetensors.index.json")},
			{"m.safetensors.index.json", checkpoint.SaveOptions{}, []string{"m", "m-00001-of-00001.safetensors", "m.safetensors.index.json"}},
		} {
			c.opts.NoTransaction = direct
			s.save(dir+"/"+c.name, s.weightsOf(int64(version)), &c.opts)
			s.hasFiles(dir, append(c.want, bystanders...)...)
			s.holds(dir+"/"+c.name, s.weightsOf(int64(version)))
		}
	}
}

func TestNoOverwrite(t *testing.T) {
	s := newStore(t)
	for _, uri := range []string{"mem://b/m", "mem://b/m.safetensors"} {
		opts := &checkpoint.SaveOptions{NoOverwrite: true}
		late := s.create(uri, &checkpoint.SaveOptions{NoOverwrite: true, Plan: []checkpoint.Spec{}})
		s.save(uri, s.weightsOf(1), opts)
		s.fails(checkpoint.Save(t.Context(), s.FS, uri, s.weightsOf(2), opts), fs.ErrExist)
		_, err := late.Commit()
		s.fails(err, fs.ErrExist)
		s.holds(uri, s.weightsOf(1))
	}
}

func TestSaveRefuses(t *testing.T) {
	s := newStore(t)
	one := tensorMap{"x": tensor.Scalar[float32](1)}
	for _, c := range []struct {
		name, phrase string
		tensors      tensorMap
		opts         checkpoint.SaveOptions
	}{
		{"run/", "that is a folder", one, checkpoint.SaveOptions{}},
		{".tffs-x", "reserved", one, checkpoint.SaveOptions{}},
		{"m.weights.H5", "does not write Keras files", one, checkpoint.SaveOptions{}},
		{"m", "unknown format", one, checkpoint.SaveOptions{Format: "v3"}},
		{"m", "end in .safetensors", one, checkpoint.SaveOptions{Format: checkpoint.Safetensors}},
		{"checkpoint", "state file", one, checkpoint.SaveOptions{Format: checkpoint.V1}},
		{"m", "negative", one, checkpoint.SaveOptions{MaxShardSize: -1}},
		{"m", "only safetensors has metadata", one, checkpoint.SaveOptions{Metadata: map[string]string{"k": ""}}},
		{"m", "shared transaction", one, checkpoint.SaveOptions{Hosts: 2}},
		{"m", "no host 2 of 2", one, checkpoint.SaveOptions{Host: 2, Hosts: 2}},
		{"m", `"x": it is nil`, tensorMap{"x": nil}, checkpoint.SaveOptions{}},
		{"m", "cannot hold", tensorMap{"x": {}}, checkpoint.SaveOptions{}},
		{"m", "cannot be empty", tensorMap{"": one["x"]}, checkpoint.SaveOptions{}},
		{"m", "cannot hold uint64", tensorMap{"x": tensor.Scalar[uint64](1)}, checkpoint.SaveOptions{Format: checkpoint.V1}},
		{"m.safetensors", "cannot hold string", tensorMap{"x": tensor.Scalar("")}, checkpoint.SaveOptions{}},
		{"m.safetensors", "reserves", tensorMap{"__metadata__": one["x"]}, checkpoint.SaveOptions{}},
	} {
		uri := "mem://b/" + c.name
		s.fails(checkpoint.Save(t.Context(), s.FS, uri, c.tensors, &c.opts), fs.ErrInvalid, uri, c.phrase)
	}
	s.hasFiles("mem://b")
}

func TestAMistakeEndsTheWriterAndKeepsTheOldCheckpoint(t *testing.T) {
	s := newStore(t)
	s.save("mem://b/m", s.weightsOf(1), nil)
	x, shape := s.noise(1, tensor.Uint8, 2), tensor.Shape{4}
	spec := checkpoint.Spec{Name: "x", DType: tensor.Uint8, Shape: x.Shape()}
	write := func(w *checkpoint.Writer, n int) error {
		_, err := w.Write(make([]byte, n))
		return err
	}
	for phrase, c := range map[string]struct {
		plan []checkpoint.Spec
		use  func(w *checkpoint.Writer) []error
	}{
		"written twice": {nil, func(w *checkpoint.Writer) []error { return []error{w.Add("x", x), w.Add("x", x)} }},
		"covers [2:4]":  {nil, func(w *checkpoint.Writer) []error { return []error{w.AddSlice("x", shape, rowsOf(0, 2), x)} }},
		"overlap": {nil, func(w *checkpoint.Writer) []error {
			return []error{w.AddSlice("x", shape, rowsOf(0, 2), x), w.AddSlice("x", shape, rowsOf(1, 2), x), w.AddSlice("x", shape, rowsOf(2, 2), x)}
		}},
		"another of uint8[5]": {nil, func(w *checkpoint.Writer) []error {
			return []error{w.AddSlice("x", shape, rowsOf(0, 2), x), w.AddSlice("x", tensor.Shape{5}, rowsOf(2, 2), x)}
		}},
		"outside shape":       {nil, func(w *checkpoint.Writer) []error { return []error{w.AddSlice("x", shape, rowsOf(3, 2), x)} }},
		"the value given":     {nil, func(w *checkpoint.Writer) []error { return []error{w.AddSlice("x", shape, rowsOf(0, 3), x)} }},
		"1 of its 2 bytes":    {nil, func(w *checkpoint.Writer) []error { return []error{w.Begin(spec), write(w, 1)} }},
		"belong to no tensor": {nil, func(w *checkpoint.Writer) []error { return []error{w.Begin(spec), write(w, 3)} }},
		"limit of 254": {nil, func(w *checkpoint.Writer) []error {
			return []error{w.Begin(checkpoint.Spec{Name: "x", DType: tensor.Bool, Shape: make(tensor.Shape, 255)})}
		}},
		"the plan has":    {[]checkpoint.Spec{spec}, func(w *checkpoint.Writer) []error { return []error{w.Add("y", x)} }},
		"was not written": {[]checkpoint.Spec{spec}, func(*checkpoint.Writer) []error { return nil }},
		"end of the plan": {[]checkpoint.Spec{}, func(w *checkpoint.Writer) []error { return []error{w.Add("x", x)} }},
	} {
		w := s.create("mem://b/m", &checkpoint.SaveOptions{Plan: c.plan, MaxShardSize: 1})
		errs := c.use(w)
		_, err := w.Commit()
		s.fails(err, fs.ErrInvalid, phrase)
		if first := errors.Join(errs...); first != nil && !errors.Is(first, err) {
			t.Errorf("%s: Commit said %v after %v", phrase, err, first)
		}
		s.hasFiles("mem://b", "m.data-00000-of-00001", "m.index")
		s.holds("mem://b/m", s.weightsOf(1))
	}
}

func TestPlansAreCheckedBeforeAnyRequest(t *testing.T) {
	inBucket(t, gcstest.Options{}, func(t *testing.T, srv *gcstest.Server) {
		s := connectTo(t, srv)
		a, b := checkpoint.Spec{Name: "a", DType: tensor.Int8}, checkpoint.Spec{Name: "b", DType: tensor.Int8, Shape: tensor.Shape{1 << 31}}
		half := checkpoint.Spec{Name: "b", DType: tensor.Int8, Shape: tensor.Shape{2}, Slice: rowsOf(0, 1)}
		for phrase, opts := range map[string]checkpoint.SaveOptions{
			"needs a Plan":       {Format: checkpoint.V1},
			"SortPlan":           {Format: checkpoint.V1, Plan: []checkpoint.Spec{{Name: "c", DType: tensor.Int8}, a}},
			"2 GiB":              {Format: checkpoint.V1, Plan: []checkpoint.Spec{b}},
			"written twice":      {Plan: []checkpoint.Spec{a, a}},
			"covers [1:2]":       {Plan: []checkpoint.Spec{half}},
			"cannot hold slices": {Format: checkpoint.Safetensors, Plan: []checkpoint.Spec{half}},
		} {
			uri := bucketRun + map[checkpoint.Format]string{checkpoint.Safetensors: ".safetensors"}[opts.Format]
			_, err := checkpoint.Create(t.Context(), s.FS, uri, &opts)
			s.fails(err, fs.ErrInvalid, phrase)
		}
		if srv.Count() != 0 {
			t.Errorf("requests were made:\n%v", srv.Log())
		}
	})
}

func TestSafetensorsChecksums(t *testing.T) {
	s, uri := newStore(t), "mem://b/m.safetensors"
	s.save(uri, s.weightsOf(1), &checkpoint.SaveOptions{Metadata: map[string]string{"format": "pt"}})
	if got := s.open(uri).Metadata(); !maps.Equal(got, map[string]string{"format": "pt"}) {
		t.Errorf("metadata %v", got)
	}
	s.flip(uri, int64(len(s.get(uri))-1))
	_, err := loadAll(s, uri)
	s.fails(err, filesystem.ErrCorrupt, `"b"`)

	plan := []checkpoint.Spec{{Name: "x", DType: tensor.Uint8}}
	w := s.create(uri, &checkpoint.SaveOptions{Plan: plan})
	s.check(w.Add("x", tensor.Scalar[uint8](1)))
	report, err := s.open(s.commit(w)).Verify(t.Context(), nil)
	if s.check(err); !slices.Equal(report.Unverified, []string{"x"}) {
		t.Errorf("without checksums: %+v", report)
	}

	plan[0].CRC32C = filesystem.Checksum{Value: 7, Known: true}
	s.fails(s.create(uri, &checkpoint.SaveOptions{Plan: plan}).Add("x", tensor.Scalar[uint8](2)), filesystem.ErrCorrupt, "00000007 was announced")
	s.holds(uri, tensorMap{"x": tensor.Scalar[uint8](1)})
}

func TestSaveInATransactionOnlyStages(t *testing.T) {
	s := newStore(t)
	tx, err := transaction.Begin(t.Context(), s.FS, "mem://b/run", nil)
	s.check(err)
	names := []string{"mem://b/run/m", "mem://b/run/export/m.safetensors"}
	for _, uri := range names {
		s.check(checkpoint.Save(t.Context(), tx.FS(), uri, s.weightsOf(1), nil))
		s.fails(s.openError(uri), fs.ErrNotExist)
	}
	s.check(tx.Commit(t.Context()))
	for _, uri := range names {
		s.holds(uri, s.weightsOf(1))
	}
}

func TestOverlappingSavesConflict(t *testing.T) {
	s := newStore(t)
	tx, err := transaction.Begin(t.Context(), s.FS, "mem://b", nil)
	s.check(err)
	s.check(checkpoint.Save(t.Context(), tx.FS(), "mem://b/m", s.weightsOf(1), nil))
	s.save("mem://b/m", s.weightsOf(2), &checkpoint.SaveOptions{MaxShardSize: 16})
	s.fails(tx.Commit(t.Context()), transaction.ErrConflict)
	s.holds("mem://b/m", s.weightsOf(2))
}

func TestStorageWithoutConditions(t *testing.T) {
	s := newStore(t)
	s.check(s.Register("plain", struct{ filesystem.Plugin }{memory.New(nil)}))
	s.fails(checkpoint.Save(t.Context(), s.FS, "plain://b/m", s.weightsOf(1), nil), errors.ErrUnsupported, "NoTransaction")
	s.train(s.manager("plain://b/run", &checkpoint.ManagerOptions{Keep: 1, NoTransaction: true}), 1, 2)
	s.hasFiles("plain://b/run", "checkpoint", "ckpt-2.data-00000-of-00001", "ckpt-2.index")
}

func TestAnAbortedDirectWriterLeavesNoScratch(t *testing.T) {
	inBucket(t, gcstest.Options{}, func(t *testing.T, srv *gcstest.Server) {
		s := connectTo(t, srv)
		for _, commit := range []bool{false, true} {
			w := s.create(bucketRun+"/m", &checkpoint.SaveOptions{NoTransaction: true, MaxShardSize: 1})
			for name, x := range s.weightsOf(1) {
				s.check(w.Add(name, x))
			}
			synctest.Wait()
			if commit {
				s.holds(s.commit(w), s.weightsOf(1))
			} else {
				s.check(w.Abort())
				s.hasFiles(bucketRun)
			}
		}
	})
}

func TestADirectSaveNeedsNoRightToList(t *testing.T) {
	inBucket(t, gcstest.Options{Deny: gcstest.PermList}, func(t *testing.T, srv *gcstest.Server) {
		s := connectTo(t, srv)
		s.save(bucketRun, s.weightsOf(1), &checkpoint.SaveOptions{NoTransaction: true})
		s.holds(bucketRun, s.weightsOf(1))
	})
}

func TestSavedFilesHaveTheUsualMode(t *testing.T) {
	s, dir := newStore(t), t.TempDir()
	s.check(os.WriteFile(dir+"/usual", nil, 0o666))
	usual, err := os.Stat(dir + "/usual")
	s.check(err)
	s.save(dir+"/m", s.weightsOf(1), nil)
	s.save(dir+"/m.safetensors", s.weightsOf(1), nil)
	for _, name := range s.filesIn(dir) {
		if info, err := os.Stat(dir + "/" + name); err != nil || info.Mode() != usual.Mode() {
			t.Errorf("%s: %v, %v; want mode %v", name, info, err, usual.Mode())
		}
	}
}

func TestWriterMemoryIsFlat(t *testing.T) {
	s, chunk := newStore(t), make([]byte, 1<<20)
	spec := checkpoint.Spec{Name: "x", DType: tensor.Uint8, Shape: tensor.Shape{32 << 20}}
	for _, name := range []string{"m", "m.safetensors"} {
		allocated := allocatedBy(func() {
			w := s.create(t.TempDir()+"/"+name, &checkpoint.SaveOptions{Plan: []checkpoint.Spec{spec}})
			s.check(w.Begin(spec))
			for range 32 {
				_, err := w.Write(chunk)
				s.check(err)
			}
			s.commit(w)
		})
		if allocated > 4<<20 {
			t.Errorf("%s: 32 MiB were written with %d bytes allocated", name, allocated)
		}
	}
}

func TestAHostIsRespelledAsAName(t *testing.T) {
	s := newStore(t)
	for _, name := range []string{"model", "model.safetensors"} {
		host, top := "mem://"+name, "mem:///"+name
		s.fails(checkpoint.Save(t.Context(), s.FS, host, s.weightsOf(1), nil), fs.ErrInvalid, top)
		s.save(top, s.weightsOf(1), nil)
		s.fails(s.openError(host), fs.ErrNotExist, top)
		s.holds(top, s.weightsOf(1))
	}
}

func TestRanks(t *testing.T) {
	order := [][]string{
		{"run/m.data-00000-of-00001", "m-00001-of-00002.safetensors", "m.meta", "checkpoint/notes", "my-checkpoint"},
		{"gs://b/m.index", "m.safetensors.index.json"},
		{"gs://b/run/checkpoint", "export/saved_model.pb"},
	}
	for rank, names := range order {
		for _, name := range names {
			if got := checkpoint.PublishRank(name); int(got) != rank {
				t.Errorf("%s is published at %d, want %d", name, got, rank)
			}
		}
	}
}
