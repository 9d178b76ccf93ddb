package checkpoint_test

import (
	"errors"
	"io/fs"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/tensor"
)

const valueSuffix = "/.ATTRIBUTES/VARIABLE_VALUE"

func treeOf(values tensorMap) checkpoint.Tree {
	tree := checkpoint.Tree{}
	for name, value := range values {
		tree[name] = checkpoint.Ref(&value)
	}
	return tree
}

func (s *store) valuesOf(tree checkpoint.Tree) tensorMap {
	values := tensorMap{}
	for name, v := range tree {
		value, err := v.Value()
		s.check(err)
		values[name] = value
	}
	return values
}

func (s *store) saveTree(uri string, tree checkpoint.Tree, opts *checkpoint.SaveOptions) map[string]string {
	s.t.Helper()
	report, err := checkpoint.SaveTree(s.t.Context(), s.FS, uri, tree, opts)
	s.check(err)
	return report.Keys
}

func TestTreeRoundTrip(t *testing.T) {
	s := newStore(t)
	saved := treeOf(tensorMap{"net/0/w": s.noise(1, tensor.Float32, 2), "net/a.b": s.noise(2, tensor.Int32)})
	saved["tied"] = saved["net/0/w"]
	for uri, format := range map[string]checkpoint.Format{"mem://b/v2": "", "mem://b/v1": checkpoint.V1, "mem://b/m.safetensors": ""} {
		keys, r := s.saveTree(uri, saved, &checkpoint.SaveOptions{Format: format}), s.open(uri)
		if shared := keys["tied"] == keys["net/0/w"]; shared != (r.Format() == checkpoint.V2) || !r.Has(keys["net/a.b"]) {
			t.Errorf("%s: keys %q", uri, keys)
		}
		tree := treeOf(tensorMap{"net/0/w": nil, "net/a.b": nil, "tied": nil})
		_, err := r.Restore(t.Context(), tree, &checkpoint.RestoreOptions{Strict: true})
		s.check(err)
		if got := s.valuesOf(tree); !sameTensors(got, s.valuesOf(saved)) || got["tied"] == got["net/0/w"] {
			t.Errorf("%s restored %v", uri, got)
		}
	}
}

func TestRestoreReports(t *testing.T) {
	s := newStore(t)
	stored := tensorMap{
		"fits": s.noise(1, tensor.Float32, 2), "half": s.noise(2, tensor.BFloat16, 2),
		"count": s.noise(3, tensor.Int32), "wide": s.noise(4, tensor.Float32, 3), "extra": s.noise(5, tensor.Bool),
	}
	s.saveTree("mem://b/m", treeOf(stored), nil)
	r, pair := s.open("mem://b/m"), s.noise(9, tensor.Float32, 2)
	before := tensorMap{"fits": pair, "half": pair, "count": s.noise(9, tensor.Int64), "wide": pair, "renamed": pair}
	tree := treeOf(before)

	_, err := r.Restore(t.Context(), tree, nil)
	s.fails(err, checkpoint.ErrMismatch, `missing: "renamed"`, `3 mismatched: "count" is int64[], and stored as int32[]`, `unused: "extra/`)
	_, err = r.Restore(t.Context(), tree, &checkpoint.RestoreOptions{Partial: true, Strict: true})
	s.fails(err, checkpoint.ErrMismatch)
	_, err = r.Restore(t.Context(), treeOf(tensorMap{"renamed": nil}), &checkpoint.RestoreOptions{Partial: true})
	s.fails(err, checkpoint.ErrMismatch)
	if !sameTensors(s.valuesOf(tree), before) {
		t.Fatal("a refused restore assigned something")
	}

	got, err := r.Restore(t.Context(), tree, &checkpoint.RestoreOptions{Partial: true, Cast: true})
	s.check(err)
	want := &checkpoint.RestoreReport{
		Restored:  []string{"fits", "half"},
		Converted: []checkpoint.Mismatch{{Name: "half", DType: tensor.Float32, StoredDType: tensor.BFloat16, Shape: pair.Shape(), StoredShape: pair.Shape()}},
		Missing:   []string{"renamed"},
		Mismatched: []checkpoint.Mismatch{
			{Name: "count", DType: tensor.Int64, StoredDType: tensor.Int32},
			{Name: "wide", DType: tensor.Float32, StoredDType: tensor.Float32, Shape: pair.Shape(), StoredShape: tensor.Shape{3}},
		},
		Unused: []string{"extra" + valueSuffix},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	before["fits"], before["half"] = stored["fits"], s.noise(2, tensor.Float32, 2)
	if !sameTensors(s.valuesOf(tree), before) {
		t.Errorf("restored %v", s.valuesOf(tree))
	}
}

func TestRestoreFindsWhatTensorFlowKeyedElsewhere(t *testing.T) {
	s := newStore(t)
	for _, c := range []struct{ fixture, name, key string }{
		{"keras-adam", "model/_functional/_operations/1/_kernel", "optimizer/_trainable_variables/0"},
		{"keras-adam", "classifier/hidden/kernel", "optimizer/_trainable_variables/0"},
		{"slots", checkpoint.SlotName("model/hidden/kernel", "optimizer", "v"), "model/tied/.OPTIMIZER_SLOT/optimizer/v"},
		{"mlp", "hidden/bias" + valueSuffix, "hidden/bias"},
	} {
		uri, tree := fixture.Get(t, c.fixture).Path(), treeOf(tensorMap{c.name: nil})
		report, err := s.open(uri).Restore(t.Context(), tree, nil)
		s.check(err)
		if !s.valuesOf(tree)[c.name].Equal(s.load(uri)[c.key+valueSuffix]) || slices.Contains(report.Unused, c.key+valueSuffix) {
			t.Errorf("%s was not restored from %s", c.name, c.key)
		}
	}
}

func TestRestoreOfDamagedDataAssignsNothing(t *testing.T) {
	s := newStore(t)
	s.saveTree("mem://b/m", treeOf(s.weightsOf(1)), nil)
	s.flip("mem://b/m.data-00000-of-00001", 40)
	tree := treeOf(s.weightsOf(2))
	_, err := s.open("mem://b/m").Restore(t.Context(), tree, nil)
	if s.fails(err, filesystem.ErrCorrupt); !sameTensors(s.valuesOf(tree), s.weightsOf(2)) {
		t.Errorf("restored %v", s.valuesOf(tree))
	}
}

// failingVariable cannot be compared, so it cannot be a map's key either.
type failingVariable []error

func (v failingVariable) Value() (*tensor.Tensor, error) { return nil, v[0] }
func (v failingVariable) Assign(*tensor.Tensor) error    { return v[0] }

func TestSaveTreeRefuses(t *testing.T) {
	s, one := newStore(t), tensor.Scalar(true)
	for phrase, tree := range map[string]checkpoint.Tree{
		"no variables":         {},
		`"a" is nil`:           {"a": nil},
		`"b" is nil`:           {"b": checkpoint.Ref(nil)},
		`"a": it has no value`: treeOf(tensorMap{"a": nil}),
		"which is a variable":  treeOf(tensorMap{"a": one, "a/b": one}),
		`"a": on fire`:         {"a": failingVariable{errors.Join(errors.New("on fire"), fs.ErrInvalid)}},
	} {
		_, err := checkpoint.SaveTree(t.Context(), s.FS, "mem://b/m", tree, nil)
		s.fails(err, fs.ErrInvalid, phrase)
	}
}
