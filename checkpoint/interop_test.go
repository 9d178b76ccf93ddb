package checkpoint_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/tensor"
)

// interopScript is everything that Python does, since starting it is what costs.
const interopScript = `
import json, os, sys
import describe, numpy as np, safetensors, safetensors.numpy, tensorflow as tf
os.chdir(sys.argv[1])

# A tree with a list, a dict, a tied variable and slots.
model = tf.Module()
model.layers = [tf.Variable([0., 0.]), tf.Variable([[0.]])]
model.tied = model.layers[0]
model.words = {'a/b.c "重"': tf.Variable("", trainable=False)}
optimizer = tf.compat.v1.train.MomentumOptimizer(0., 0.)
optimizer.apply_gradients([(tf.zeros(2), model.tied)])
tf.train.Checkpoint(model=model, optimizer=optimizer).restore("tree").assert_consumed()
assert model.tied.numpy().tolist() == [1, 2] and model.layers[1].numpy().tolist() == [[3]]
assert model.words['a/b.c "重"'].numpy() == b"text"
assert optimizer.get_slot(model.tied, "momentum").numpy().tolist() == [4, 5]

# TensorFlow's manager resumes from ours, and retires one of our checkpoints.
root = tf.train.Checkpoint(w=tf.Variable(0.))
manager = tf.train.CheckpointManager(root, "run", max_to_keep=2, checkpoint_name="it's \u91cd")
assert [os.path.basename(p) for p in manager.checkpoints] == ["it's \u91cd-20", "it's \u91cd-30"], manager.checkpoints
root.restore(manager.latest_checkpoint).assert_consumed()
assert root.w.numpy() == 30
root.w.assign_add(0.5)
manager.save()

# A tool changes the values and keeps the metadata.
with safetensors.safe_open("plain.safetensors", "np") as f:
    changed = {name: f.get_tensor(name) + 1 for name in f.keys()}
    safetensors.numpy.save_file(changed, "rewritten.safetensors", metadata=f.metadata())

print(json.dumps([describe.describe(p) for p in sys.argv[2:]]))
`

// everyDType returns tensors of random bits, in several shapes, of each dtype that
// the format holds and the real reader returns.
func (s *store) everyDType(format checkpoint.Format) tensorMap {
	all, random := tensorMap{}, rand.NewChaCha8([32]byte{})
	for _, dtype := range tensor.DTypes() {
		if !format.CanStore(dtype) || dtype == tensor.Variant {
			continue
		}
		for _, shape := range []tensor.Shape{{}, {0, 2}, {5, 7}} {
			x, err := tensor.New(dtype, shape)
			s.check(err)
			_, _ = random.Read(x.Bytes())
			for i := range x.Bytes() {
				x.Bytes()[i] &= ^map[tensor.DType]byte{tensor.Bool: 0xfe, tensor.Int4: 0xf0, tensor.Uint4: 0xf0}[dtype]
			}
			texts, _ := tensor.Data[string](x)
			for i := range texts {
				texts[i] = fmt.Sprintf("\x00\xff%*d", 10*i, i)
			}
			all[fmt.Sprintf("%v%v <\"重\">\n", dtype, shape)] = x
		}
	}
	return all
}

func listingOf(format checkpoint.Format, tensors tensorMap) fixture.Listing {
	listing := fixture.Listing{Format: string(format)}
	for name, t := range tensors {
		listing.Tensors = append(listing.Tensors, fixture.Tensor{Name: name, DType: t.DType().String(), Shape: t.Shape(), SHA256: checkpoint.Digest(t)})
	}
	return listing
}

func TestTheRealReadersAcceptWhatIsSaved(t *testing.T) {
	fixture.NeedPython(t)
	s, dir := newStore(t), t.TempDir()
	var paths []string
	var want []fixture.Listing
	expect := func(uri string, format checkpoint.Format, tensors tensorMap) {
		paths, want = append(paths, s.open(uri).URI()), append(want, listingOf(format, tensors))
	}
	for format, suffix := range map[checkpoint.Format]string{checkpoint.V1: ".v1", checkpoint.V2: ".v2", checkpoint.Safetensors: ".safetensors"} {
		many := tensorMap{}
		for i := range 400 { // with these names, more than one block of the table
			many[fmt.Sprintf("%d%01000d", i, 0)] = tensor.Scalar(int32(-i))
		}
		for i, c := range []struct {
			tensors   tensorMap
			shardSize int64
		}{{s.everyDType(format), 0}, {s.everyDType(format), 500}, {many, 0}, {tensorMap{}, 0}} {
			uri := fmt.Sprintf("%s/%d%s", dir, i, suffix)
			s.save(uri, c.tensors, &checkpoint.SaveOptions{Format: format, MaxShardSize: c.shardSize})
			expect(uri, format, c.tensors)
		}
	}
	c := newCluster(s, dir+"/hosts")
	c.host(0, 3, rowsOf(0, 2), nil)
	c.host(1, 3, rowsOf(2, 0), nil)
	c.host(2, 3, rowsOf(2, 4), s.weightsOf(1))
	s.check(c.merge(3))
	s.check(c.tx.Commit(t.Context()))
	merged := s.weightsOf(1)
	merged["table"] = c.table
	expect(c.uri, checkpoint.V2, merged)
	for _, format := range []checkpoint.Format{checkpoint.V1, checkpoint.V2} {
		expect(s.saveInSlices(dir+"/slices."+string(format), format, c.table), format, tensorMap{"table": c.table})
	}

	floats := func(shape tensor.Shape, values ...float32) *tensor.Tensor {
		x, err := tensor.Of(shape, values)
		s.check(err)
		return x
	}
	tree := treeOf(tensorMap{
		"model/layers/0": floats(tensor.Shape{2}, 1, 2), "model/layers/1": floats(tensor.Shape{1, 1}, 3),
		`model/words/a\/b.c "重"`:                                       tensor.Scalar("text"),
		checkpoint.SlotName("model/layers/0", "optimizer", "momentum"): floats(tensor.Shape{2}, 4, 5),
	})
	tree["model/tied"] = tree["model/layers/0"]
	s.saveTree(dir+"/tree", tree, nil)
	m := s.manager(dir+"/run", &checkpoint.ManagerOptions{Name: "it's 重", Keep: 2})
	for _, step := range []int64{10, 20, 30} {
		s.check(m.SaveTree(t.Context(), step, treeOf(tensorMap{"w": floats(nil, float32(step))})))
	}
	s.check(m.Flush(t.Context()))
	s.save(dir+"/plain.safetensors", tensorMap{"w": floats(tensor.Shape{2}, 1, 2)}, nil)

	var got []fixture.Listing
	s.check(json.Unmarshal(fixture.Python(t, interopScript, append([]string{dir}, paths...)...), &got))
	byName := cmpopts.SortSlices(func(a, b fixture.Tensor) bool { return a.Name < b.Name })
	for i, path := range paths {
		if diff := cmp.Diff(want[i], got[i], byName, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s: %s", path, diff)
		}
	}

	resumed := treeOf(tensorMap{"w": nil})
	saved, _, err := m.Restore(t.Context(), resumed, &checkpoint.RestoreOptions{Strict: true})
	if s.check(err); saved.Step != 31 || !s.valuesOf(resumed)["w"].Equal(floats(nil, 30.5)) {
		t.Errorf("resumed %v from %+v", s.valuesOf(resumed), saved)
	}
	s.train(m, 40)
	if all, err := m.List(t.Context()); err != nil || !slices.Equal(stepsOf(all), []int64{31, 40}) || len(s.filesIn(dir+"/run")) != 5 {
		t.Errorf("listed %v, %v among %q", all, err, s.filesIn(dir+"/run"))
	}
	s.holds(dir+"/rewritten.safetensors", tensorMap{"w": floats(tensor.Shape{2}, 2, 3)})
}

// saveInSlices cuts a table of 6 by 2 along both axes, not in a grid, into several shards.
func (s *store) saveInSlices(uri string, format checkpoint.Format, table *tensor.Tensor) string {
	opts := &checkpoint.SaveOptions{Format: format, MaxShardSize: 16}
	for _, text := range []string{"4:,:", ":4,0", ":1,1", "1:4,1"} {
		slice, err := tensor.ParseSlice(text, table.Shape())
		s.check(err)
		opts.Plan = append(opts.Plan, checkpoint.Spec{Name: "table", DType: table.DType(), Shape: table.Shape(), Slice: slice})
	}
	checkpoint.SortPlan(opts.Plan, format)
	w := s.create(uri, opts)
	for _, spec := range opts.Plan {
		s.check(w.AddSlice(spec.Name, spec.Shape, spec.Slice, s.cut(table, spec.Slice)))
	}
	return s.commit(w)
}
