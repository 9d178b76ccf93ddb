package integration

import (
	"context"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/eager"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins"
	"github.com/tffs/tffs/plugins/gcs"
	"github.com/tffs/tffs/tensor"
)

const (
	mlpFolder      = "gs://" + gcstest.Bucket + "/mlp"
	mlpValueSuffix = "/.ATTRIBUTES/VARIABLE_VALUE"
	mlpReplicas    = 3 // divides both batches
)

// mlpCase is a perceptron that TensorFlow saved, with what it computed from it.
type mlpCase struct {
	fsys     *filesystem.FS
	model    *checkpoint.Reader
	names    []string // kernel and bias of each layer in turn
	recorded map[string]*tensor.Tensor
	// hasGradients says whether recorded has them, besides the logits, the loss
	// and the weights after three steps.
	hasGradients bool
}

func loadMLP(t *testing.T, dir, recordFile string, names ...string) mlpCase {
	server := gcstest.New(t, nil)
	for _, name := range []string{"model.index", "model.data-00000-of-00001", recordFile} {
		server.Put(gcstest.Bucket, "mlp/"+name, orPanic(os.ReadFile(filepath.Join(dir, name))))
	}
	fsys := orPanic(plugins.NewFS(&plugins.Options{GCS: &gcs.Options{Endpoint: server.URL()}}))
	model := orPanic(checkpoint.Open(t.Context(), fsys, mlpFolder+"/model", nil))
	record := orPanic(checkpoint.Open(t.Context(), fsys, mlpFolder+"/"+recordFile, nil))
	t.Cleanup(func() { model.Close(); record.Close(); fsys.Close() })
	m := mlpCase{fsys: fsys, model: model, names: names, recorded: map[string]*tensor.Tensor{}}
	for name, value := range orPanic(record.ReadAll(t.Context(), nil)) {
		m.recorded[strings.TrimSuffix(name, mlpValueSuffix)] = value
	}
	return m
}

func fixtureMLP(t *testing.T) mlpCase {
	return loadMLP(t, fixture.Path(t, "mlp"), "data/batch.safetensors", "hidden/kernel", "hidden/bias", "output/kernel", "output/bias")
}

func corpusMLP(t *testing.T) mlpCase {
	dir := fixture.Corpus(t, "made/mlp").Dir
	var expected struct {
		Model struct {
			Layers []struct{ Kernel, Bias string }
		}
	}
	orPanic(0, json.Unmarshal(orPanic(os.ReadFile(filepath.Join(dir, "expected.json"))), &expected))
	var names []string
	for _, layer := range expected.Model.Layers {
		names = append(names, strings.TrimSuffix(layer.Kernel, mlpValueSuffix), strings.TrimSuffix(layer.Bias, mlpValueSuffix))
	}
	m := loadMLP(t, dir, "io.safetensors", names...)
	m.hasGradients = true
	return m
}

func (m mlpCase) restore(t *testing.T, c *eager.Context) ([]*eager.Variable, checkpoint.Tree) {
	var weights []*eager.Variable
	tree := checkpoint.Tree{}
	for _, name := range m.names {
		v := orPanic(c.NewVariable(c.Share(orPanic(tensor.New(tensor.Float32, m.model.Shapes()[name+mlpValueSuffix])))))
		weights, tree[name] = append(weights, v), v
	}
	orPanic(m.model.Restore(t.Context(), tree, &checkpoint.RestoreOptions{Strict: true}))
	return weights, tree
}

// An mlpStep takes inputs and labels, and returns the logits, the loss and the gradients.
type mlpStep = func(c *eager.Context, args []*eager.Handle) []*eager.Handle

// descend returns a step of gradient descent. With p, each component has a share
// of the batch and its own copy of the weights.
func descend(weights []*eager.Variable, p *eager.Parallel) mlpStep {
	split := func(_ *eager.Context, x *eager.Handle) *eager.Handle { return x }
	join, average := split, split
	if p != nil {
		split = func(c *eager.Context, x *eager.Handle) *eager.Handle {
			return p.Pack(c, orPanic(c.Split(x, 0, mlpReplicas))...)
		}
		join = func(c *eager.Context, x *eager.Handle) *eager.Handle { return c.Concat(0, orPanic(p.Unpack(c, x))...) }
		average = func(c *eager.Context, x *eager.Handle) *eager.Handle {
			return c.Div(p.Sum(c, x), c.Scalar(tensor.Float32, mlpReplicas))
		}
	}
	return func(c *eager.Context, args []*eager.Handle) []*eager.Handle {
		tape := c.NewTape(nil)
		r, h := tape.Context(), split(c, args[0])
		for i := 0; i < len(weights); i += 2 {
			if i > 0 {
				h = r.Relu(h)
			}
			h = r.Add(r.MatMul(h, r.Read(weights[i])), r.Read(weights[i+1]))
		}
		loss := r.Mean(r.SparseSoftmaxCrossEntropy(h, split(c, args[1])))
		results := []*eager.Handle{join(c, h), average(c, loss)}
		for i, g := range orPanic(tape.Gradient(loss, eager.Sources(weights)...)) {
			g = average(c, g)
			results = append(results, orPanic(g, c.AssignSub(weights[i], c.Mul(c.Scalar(tensor.Float32, 0.1), g))))
		}
		return results
	}
}

func tracedStep(c *eager.Context, step mlpStep) mlpStep {
	f := orPanic(c.Trace("step", []eager.Spec{
		{DType: tensor.Float32, Shape: tensor.Partial(tensor.Unknown, tensor.Unknown)},
		{DType: tensor.Int64, Shape: tensor.Partial(tensor.Unknown)},
	}, step))
	return func(c *eager.Context, args []*eager.Handle) []*eager.Handle { return orPanic(c.Call(f, args...)) }
}

func (m mlpCase) check(t *testing.T, name string, got *tensor.Tensor) {
	t.Helper()
	want := m.recorded[name]
	near := func(a, b float32) bool { return math.Abs(float64(a-b)) <= 1e-5 }
	if !slices.EqualFunc(orPanic(tensor.Data[float32](got)), orPanic(tensor.Data[float32](want)), near) || !got.Shape().Equal(want.Shape()) {
		t.Errorf("%s is %v, TensorFlow has %v", name, got, want)
	}
}

func (m mlpCase) train(t *testing.T, mode string) {
	c := orPanic(eager.NewContext(&eager.Options{Async: strings.Contains(mode, "async"), CPUs: mlpReplicas}))
	home := c
	var p *eager.Parallel
	if strings.Contains(mode, "parallel") {
		p = orPanic(c.NewParallel("replicas", c.Devices()...))
		home = c.On(p.Name())
	}
	weights, tree := m.restore(t, home)
	step := descend(weights, p)
	if strings.Contains(mode, "traced") {
		step = tracedStep(c, step)
	}
	batch := []*eager.Handle{c.Share(m.recorded["input"]), c.Share(m.recorded["labels"])}
	first := step(c, batch)
	step(c, batch)
	step(c, batch)
	orPanic(0, c.Sync())

	m.check(t, "logits", orPanic(first[0].Value()))
	m.check(t, "loss", orPanic(first[1].Value()))
	keys := orPanic(checkpoint.SaveTree(t.Context(), m.fsys, mlpFolder+"/"+mode, tree, nil)).Keys
	saved := orPanic(checkpoint.Open(t.Context(), m.fsys, mlpFolder+"/"+mode, nil))
	defer saved.Close()
	for i, name := range m.names {
		if m.hasGradients {
			m.check(t, "grad/"+name, orPanic(first[2+i].Value()))
		}
		m.check(t, "after_3_steps/"+name, orPanic(saved.Read(t.Context(), keys[name], nil)))
	}
}

func TestPerceptronFromGCSTrainsAsInTensorFlow(t *testing.T) {
	for name, load := range map[string]func(*testing.T) mlpCase{"fixture": fixtureMLP, "corpus": corpusMLP} {
		t.Run(name, func(t *testing.T) {
			m := load(t)
			for _, mode := range []string{"eager", "async", "traced", "parallel", "async-traced-parallel"} {
				t.Run(mode, func(t *testing.T) { m.train(t, mode) })
			}
		})
	}
}

func TestEachComponentRestoresItsOwnSlice(t *testing.T) {
	const key = "hidden/kernel" + mlpValueSuffix
	m, c := fixtureMLP(t), orPanic(eager.NewContext(&eager.Options{CPUs: 2}))
	p := orPanic(c.NewParallel("pair", c.Devices()...))
	whole := orPanic(m.model.Read(t.Context(), key, nil))

	loaded := p.Load(c, whole.Shape(), 1, func(ctx context.Context, s tensor.Slice) (*tensor.Tensor, error) {
		return m.model.Read(ctx, key, &checkpoint.ReadOptions{Slice: s})
	})
	v := orPanic(c.NewVariable(c.ZerosLike(loaded)))
	sharded := orPanic(p.Sharded(v, 1))
	orPanic(m.model.Restore(t.Context(), checkpoint.Tree{"hidden/kernel": sharded}, nil))

	for _, x := range []*eager.Handle{loaded, c.Read(v)} {
		for i, part := range orPanic(p.Unpack(c, x)) {
			want := orPanic(whole.Slice(orPanic(tensor.ParseSlice([]string{":,:8", ":,8:"}[i], whole.Shape()))))
			if !orPanic(part.Value()).Equal(want) {
				t.Errorf("component %d is %v, want %v", i, part, want)
			}
		}
	}
	if got := orPanic(sharded.Value()); !got.Equal(whole) {
		t.Errorf("joined again, the kernel is %v, want %v", got, whole)
	}
}

func orPanic[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
