package checkpoint_test

import (
	"bytes"
	"io/fs"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/tensor"
)

const variableValue = "/.ATTRIBUTES/VARIABLE_VALUE"

func (s *store) convert(src, dst string, opts checkpoint.ConvertOptions) *checkpoint.ConvertReport {
	s.t.Helper()
	report, err := checkpoint.Convert(s.t.Context(), s.FS, src, dst, &opts)
	s.check(err)
	return report
}

func (s *store) saveTensors(uri string, tensors map[string]*tensor.Tensor) string {
	s.t.Helper()
	s.check(checkpoint.Save(s.t.Context(), s.FS, uri, tensors, nil))
	return uri
}

func (s *store) tensorNames(uri string) string {
	var names []string
	for _, e := range s.open(uri).Entries() {
		names = append(names, strings.TrimSuffix(e.Name, variableValue))
	}
	return strings.Join(names, " ")
}

func TestConvertKeepsEveryValueThatTheFormatHolds(t *testing.T) {
	for _, c := range fixture.All(t) {
		for format, dst := range map[checkpoint.Format]string{checkpoint.V1: "mem://d/m", checkpoint.V2: "mem://d/m", checkpoint.Safetensors: "mem://d/m.safetensors"} {
			t.Run(c.Name+"/"+string(format), func(t *testing.T) {
				s := newStore(t)
				opts := checkpoint.ConvertOptions{Format: format, MaxShardSize: 20_000, Budget: 1 << 18}
				for _, e := range s.open(c.Path()).Entries() {
					if e.DType.IsNumeric() && !format.CanStore(e.DType) {
						opts.Select.Exclude = append(opts.Select.Exclude, filesystem.QuotePattern(e.Name))
					}
				}
				report := s.convert(c.Path(), dst, opts)
				r := s.open(report.URI)
				digests, err := r.Digests(t.Context(), nil)
				s.check(err)
				verified, err := r.Verify(t.Context(), nil)
				s.check(err)
				if r.Format() != format || len(verified.Unverified) > 0 {
					t.Errorf("wrote %v, with no checksums for %q", r.Format(), verified.Unverified)
				}
				for i, want := range c.Tensors {
					got := report.Tensors[i]
					if got.Dropped != "" && (r.Has(want.Name) || format == checkpoint.V2) {
						t.Errorf("%q is reported dropped: %s", want.Name, got.Dropped)
					}
					// The graph loses the tensors that were dropped.
					if got.Dropped == "" && digests[want.Name] != want.SHA256 && (want.Name[0] != '_' || format == checkpoint.V2) {
						t.Errorf("%q has another value", want.Name)
					}
				}
			})
		}
	}
}

func TestConvertSelects(t *testing.T) {
	run := fixture.Get(t, "run").Path()
	const graph = "_CHECKPOINTABLE_OBJECT_GRAPH "
	for want, opts := range map[string]checkpoint.ConvertOptions{
		graph + "model/hidden/bias model/hidden/kernel": {StripOptimizer: true, Select: checkpoint.Selection{Include: []string{"hidden"}}},
		graph + "model/output/bias model/output/bias/.OPTIMIZER_SLOT/optimizer/momentum": {
			Select: checkpoint.Selection{Include: []string{"*bias*"}, Exclude: []string{"model/hidden/bias" + variableValue}},
		},
		"dense.0.bias dense.0.weight dense.1.bias dense.1.weight": {
			StripOptimizer: true, RealNames: true, Select: checkpoint.Selection{Exclude: []string{"s*"}},
			Rename: []checkpoint.Rename{{"hidden", "0"}, {"output", "1"}, {`^(\d)/`, "dense.$1."}, {"kernel$", "weight"}},
		},
	} {
		s := newStore(t)
		if got := s.tensorNames(s.convert(run, "mem://d/m", opts).URI); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestConvertRefusesAndLeavesTheTargetAlone(t *testing.T) {
	renaming := func(pattern, with string) checkpoint.ConvertOptions {
		return checkpoint.ConvertOptions{Rename: []checkpoint.Rename{{pattern, with}}}
	}
	for _, c := range []struct {
		fixture string
		opts    checkpoint.ConvertOptions
		kind    error
		phrase  string
	}{
		{"v2-sharded", renaming("layer[01]", "layer"), fs.ErrInvalid, `"layer0/bias" and "layer1/bias" would both be`},
		{"v2-sharded", renaming("layer0/bias", ""), fs.ErrInvalid, "empty"},
		{"v2-sharded", renaming("weights", "kernel"), fs.ErrNotExist, `"weights" matches no`},
		{"v2-sharded", renaming("(layer", "l"), fs.ErrInvalid, "missing closing )"},
		{"v2-sharded", renaming("(layer)", `\1`), fs.ErrInvalid, "no group"},
		{"v2-sharded", renaming("(layer)", "$2"), fs.ErrInvalid, "no group"},
		{"mlp", renaming("bias", "kernel"), fs.ErrInvalid, "collides"},
		{"mlp", renaming("/.ATTRIBUTES.*", ""), fs.ErrInvalid, "which TensorFlow needs"},
		{"keras-adam", renaming("classifier/hidden", "x"), fs.ErrNotExist, "matches no"},
		{"mlp", checkpoint.ConvertOptions{Select: checkpoint.Selection{Include: []string{"hiden"}}}, fs.ErrNotExist, `no tensor matches "hiden"`},
		{"mlp", checkpoint.ConvertOptions{Select: checkpoint.Selection{Exclude: []string{"*"}}}, fs.ErrInvalid, "no tensor would be left"},
		{"mlp", checkpoint.ConvertOptions{Cast: tensor.Int8}, fs.ErrInvalid, "only floats"},
		{"mlp", checkpoint.ConvertOptions{Cast: tensor.BFloat16, Format: checkpoint.V1}, fs.ErrInvalid, "cannot hold bfloat16"},
		{"mlp", checkpoint.ConvertOptions{NoOverwrite: true}, fs.ErrExist, "m."},
		{"mlp", checkpoint.ConvertOptions{NoOverwrite: true, DryRun: true}, fs.ErrExist, "m."},
	} {
		s := newStore(t)
		dst := s.saveTensors("mem://d/m", map[string]*tensor.Tensor{"old": tensor.Scalar(true)})
		_, err := checkpoint.Convert(t.Context(), s.FS, fixture.Get(t, c.fixture).Path(), dst, &c.opts)
		s.fails(err, c.kind, c.phrase)
		if got := s.tensorNames(dst); got != "old" {
			t.Errorf("after %v the target holds %s", err, got)
		}
	}
}

func TestConvertOfADamagedSourcePublishesNothing(t *testing.T) {
	for _, dst := range []string{"mem://d/m", "mem://d/m.safetensors"} {
		s := newStore(t)
		src := s.saveTensors("mem://s/m", map[string]*tensor.Tensor{"w": s.noise(1, tensor.Float32, 50_000)})
		s.flip(src+".data-00000-of-00001", 9)
		_, err := checkpoint.Convert(t.Context(), s.FS, src, dst, &checkpoint.ConvertOptions{Budget: 1 << 18})
		s.fails(err, filesystem.ErrCorrupt, `"w"`)
		s.fails(s.openError(dst), fs.ErrNotExist)
	}
}

func TestCastSparesIntegersAndLearningRatesAndCountsOverflows(t *testing.T) {
	s := newStore(t)
	uri := s.saveTensors("mem://d/m", map[string]*tensor.Tensor{
		"beta1_power": tensor.Scalar[float32](0.001),
		"step":        tensor.Scalar[int64](70_000),
		"w":           tensor.Vector(1.5, -7e4, math.Inf(1), 1e300),
	})
	report := s.convert(uri, uri+"16", checkpoint.ConvertOptions{Cast: tensor.Float16})
	all, err := s.open(report.URI).ReadAll(t.Context(), nil)
	s.check(err)
	got := all["beta1_power"].String() + all["step"].String() + all["w"].String()
	want := tensor.Scalar[float32](0.001).String() + tensor.Scalar[int64](70_000).String() + tensor.Vector[tensor.F16](0x3e00, 0xfc00, 0x7c00, 0x7c00).String()
	if got != want || report.Tensors[2].Overflows != 2 {
		t.Errorf("got %s with %d overflows, want %s with 2", got, report.Tensors[2].Overflows, want)
	}
}

func TestCastInPlaceKeepsTheSourceIfAValueOverflows(t *testing.T) {
	weights := tensorMap{"a": tensor.Vector[float32](1, 2), "w": tensor.Vector[float32](1.5, 7e4)}
	for _, name := range []string{"m", "m.safetensors", "m.safetensors.index.json"} {
		for _, dir := range []string{memRun, t.TempDir()} {
			s, uri := newStore(t), dir+"/"+name
			s.save(uri, weights, nil)
			files := s.filesIn(dir)
			_, err := checkpoint.Convert(t.Context(), s.FS, uri, uri, &checkpoint.ConvertOptions{Cast: tensor.Float16, NoChecksums: true})
			s.fails(err, fs.ErrInvalid, `"w"`, "do not fit float16")
			s.holds(uri, weights)
			s.hasFiles(dir, files...)

			s.convert(uri, uri, checkpoint.ConvertOptions{Cast: tensor.Float64})
			s.holds(uri, tensorMap{"a": tensor.Vector(1.0, 2), "w": tensor.Vector(1.5, 7e4)})
		}
	}
}

func TestConvertToSafetensorsReadsOnceWhereChecksumsAreKnown(t *testing.T) {
	s := newStore(t)
	const size = 8 << 20
	src := s.saveTensors("mem://s/m", map[string]*tensor.Tensor{"w": s.noise(1, tensor.Float32, size/4)})
	for passes, opts := range []checkpoint.ConvertOptions{{DryRun: true}, {}, {Cast: tensor.BFloat16}} {
		s.fetched.Store(0)
		s.convert(src, "mem://d/m.safetensors", opts)
		if got := s.fetched.Load() / size; got != int64(passes) {
			t.Errorf("%+v read the source %d times, want %d", opts, got, passes)
		}
	}
}

func TestExcludingKerasWeightsByTheirKeysIsPointedOut(t *testing.T) {
	report := newStore(t).convert(fixture.Get(t, "keras-adam").Path(), "mem://d/m", checkpoint.ConvertOptions{
		Select: checkpoint.Selection{Exclude: []string{"optimizer/*"}}, DryRun: true,
	})
	if !slices.ContainsFunc(report.Notes, func(note string) bool { return strings.HasPrefix(note, "6 excluded tensors") }) {
		t.Errorf("the notes are %q", report.Notes)
	}
}

func TestEditsThatTensorFlowWouldNotNoticeArePointedOut(t *testing.T) {
	s := newStore(t)
	tied, own := tensor.Scalar[float32](1), tensor.Scalar[float32](2)
	embedding := checkpoint.Ref(&tied)
	tree := checkpoint.Tree{"base": embedding, "decoder/table": embedding, "decoder/bias": checkpoint.Ref(&own)}
	_, err := checkpoint.SaveTree(t.Context(), s.FS, "mem://d/tied", tree, nil)
	s.check(err)
	keras := s.convert(fixture.Get(t, "keras-adam").Path(), "mem://d/keras", checkpoint.ConvertOptions{
		Rename: []checkpoint.Rename{{Pattern: "^optimizer/", Replacement: "adam/"}},
	})
	for _, c := range []struct {
		src  string
		pick checkpoint.Selection
		want string
	}{
		{"mem://d/tied", checkpoint.Selection{Include: []string{"decoder"}}, `include "base"`},
		{"mem://d/tied", checkpoint.Selection{Include: []string{"decoder", "base"}}, ""},
		{"mem://d/tied", checkpoint.Selection{Exclude: []string{"base"}}, ""},
		{keras.URI, checkpoint.Selection{Exclude: []string{"adam"}}, "6 excluded tensors"},
	} {
		notes := strings.Join(s.convert(c.src, "mem://d/m", checkpoint.ConvertOptions{Select: c.pick, DryRun: true}).Notes, "\n")
		if !strings.Contains(notes, c.want) || c.want == "" && notes != "" {
			t.Errorf("%+v: the notes are %q, want %q", c.pick, notes, c.want)
		}
	}
}

func TestWhatARebuiltGraphLeavesOutIsPointedOut(t *testing.T) {
	s := newStore(t)
	src := s.saveTensors("mem://d/m.safetensors", tensorMap{
		"w" + variableValue:            tensor.Scalar[float32](1),
		"ids/.ATTRIBUTES/table-keys":   tensor.Vector[int64](7),
		"ids/.ATTRIBUTES/table-values": tensor.Vector[float32](0.5),
	})
	notes := strings.Join(s.convert(src, "mem://d/m", checkpoint.ConvertOptions{}).Notes, "\n")
	if want := `will not restore "ids/.ATTRIBUTES/table-keys", "ids/.ATTRIBUTES/table-values"`; !strings.HasSuffix(notes, want) {
		t.Errorf("the notes are %q, want %q", notes, want)
	}
}

func TestCopyKeepsTheBytesOfEveryFormat(t *testing.T) {
	for _, c := range fixture.All(t) {
		t.Run(c.Name, func(t *testing.T) {
			s := newStore(t)
			first, err := checkpoint.Copy(t.Context(), s.FS, c.Path(), "mem://folder/", nil)
			s.check(err)
			for _, f := range first.Files {
				if !bytes.Equal(s.get(f.From), s.get(f.To)) || filesystem.Base(f.From) != filesystem.Base(f.To) {
					t.Errorf("%s is not %s", f.To, f.From)
				}
			}
			renamed := "mem://folder/renamed"
			if c.Format == string(checkpoint.Safetensors) {
				renamed += ".safetensors"
			}
			second, err := checkpoint.Copy(t.Context(), s.FS, first.URI, renamed, nil)
			s.check(err)
			diff, err := checkpoint.Diff(t.Context(), s.open(c.Path()), s.open(second.URI), nil)
			s.check(err)
			if diff.Same != len(c.Tensors) || len(diff.Differences) > 0 {
				t.Errorf("%s: %+v", second.URI, diff)
			}
		})
	}
}

func TestCopyReplacesAWholeCheckpointOnlyByAWholeOne(t *testing.T) {
	s := newStore(t)
	s.copyIn(fixture.Get(t, "v2-sharded").Dir, "mem://dst")
	s.copyIn(fixture.Get(t, "mlp").Dir, "mem://src")
	const data = "mem://src/model.data-00000-of-00001"
	good, before := s.get(data), s.tensorNames("mem://dst")
	try := func(opts checkpoint.CopyOptions) error {
		_, err := checkpoint.Copy(t.Context(), s.FS, "mem://src", "mem://dst", &opts)
		return err
	}
	s.fails(try(checkpoint.CopyOptions{NoOverwrite: true}), fs.ErrExist)
	s.check(try(checkpoint.CopyOptions{DryRun: true}))
	s.flip(data, 3)
	s.fails(try(checkpoint.CopyOptions{Verify: true}), filesystem.ErrCorrupt)
	s.put(data, good[:100])
	s.fails(try(checkpoint.CopyOptions{}), filesystem.ErrCorrupt, "cut short")
	if got := s.tensorNames("mem://dst"); got != before {
		t.Fatalf("the target holds %s", got)
	}

	s.put(data, good)
	s.put("mem://src/model.meta", []byte("graph"))
	s.check(try(checkpoint.CopyOptions{}))
	var files []string
	for info, err := range s.List(t.Context(), "mem://dst", nil) {
		s.check(err)
		files = append(files, info.Name)
	}
	if want := []string{"expected.json", "model.data-00000-of-00001", "model.index", "model.meta"}; !slices.Equal(files, want) {
		t.Errorf("the folder holds %q, want %q", files, want)
	}
}

func TestSafetensorsShardsWithoutAnIndexStayWhole(t *testing.T) {
	s := newStore(t)
	weights := s.weightsOf(1)
	s.save("mem://src/m.safetensors", weights, &checkpoint.SaveOptions{MaxShardSize: 16})
	s.drop("mem://src/m.safetensors.index.json")
	for dst, copied := range map[string]string{"mem://a/": "mem://a/m.safetensors", "mem://b/n.safetensors": "mem://b/n.safetensors"} {
		_, err := checkpoint.Copy(t.Context(), s.FS, "mem://src", dst, nil)
		s.check(err)
		s.holds(copied, weights)
	}
	shard := "mem://src/m-00001-of-00003.safetensors"
	_, err := checkpoint.Convert(t.Context(), s.FS, shard, shard, nil)
	s.fails(err, fs.ErrInvalid, "one shard")
	s.holds(shard, weights)
}

func TestASavedModelIsNotBrokenInSilence(t *testing.T) {
	for _, dir := range []string{"mem://b/export", t.TempDir()} {
		s, prefix := newStore(t), dir+"/variables/variables"
		s.save(prefix, s.weightsOf(1), nil)
		s.put(dir+"/saved_model.pb", nil)
		edit := checkpoint.ConvertOptions{Cast: tensor.BFloat16}
		_, err := checkpoint.Convert(t.Context(), s.FS, dir, prefix, &edit)
		s.fails(err, fs.ErrInvalid, "no longer load")
		s.convert(dir, prefix, checkpoint.ConvertOptions{MaxShardSize: 16})
		s.holds(dir, s.weightsOf(1))

		copied, err := checkpoint.Copy(t.Context(), s.FS, dir, "mem://b/copy", nil)
		s.check(err)
		for _, notes := range [][]string{copied.Notes, s.convert(dir, "mem://b/cast", edit).Notes} {
			if len(notes) != 1 {
				t.Errorf("the notes are %q, want one on the SavedModel", notes)
			}
		}
	}
}
