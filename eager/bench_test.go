package eager_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/tffs/tffs/eager"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/tensor"
)

// compareWithTensorFlow times the same work in TensorFlow's eager mode, if
// $TFFS_PYTHON is set, and reports how many times faster the finished benchmark was.
func compareWithTensorFlow(b *testing.B, work string) {
	if os.Getenv("TFFS_PYTHON") == "" {
		return
	}
	script := must(os.ReadFile("testdata/time_eager.py"))
	var nanoseconds float64
	noError(b, json.Unmarshal(fixture.Python(b, string(script), work), &nanoseconds))
	b.ReportMetric(nanoseconds, "tensorflow-ns/op")
	b.ReportMetric(nanoseconds*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "times-faster")
}

// trainingStep returns one step of gradient descent for a 10-19-14-4 perceptron
// on a batch of 33.
func trainingStep(c *eager.Context) body {
	var weights []*eager.Variable
	random := func(shape ...int64) *eager.Handle {
		return c.Sub(c.RandomUniform(tensor.Float32, shape, 1, 1), c.Scalar(tensor.Float32, 0.5))
	}
	for _, shape := range []tensor.Shape{{10, 19}, {19}, {19, 14}, {14}, {14, 4}, {4}} {
		weights = append(weights, must(c.NewVariable(random(shape...))))
	}
	x, rate := random(33, 10), c.Scalar(tensor.Float32, 0.1)
	labels := c.ArgMax(random(33, 4), 1)
	return func(c *eager.Context, _ []*eager.Handle) []*eager.Handle {
		tape := c.NewTape(nil)
		r, h := tape.Context(), x
		for i := 0; i < len(weights); i += 2 {
			if i > 0 {
				h = r.Relu(h)
			}
			h = r.Add(r.MatMul(h, r.Read(weights[i])), r.Read(weights[i+1]))
		}
		loss := r.Mean(r.SparseSoftmaxCrossEntropy(h, labels))
		for i, g := range must(tape.Gradient(loss, eager.Sources(weights)...)) {
			must(g, c.AssignSub(weights[i], c.Mul(rate, g)))
		}
		return []*eager.Handle{loss}
	}
}

func BenchmarkTrainingStep(b *testing.B) {
	for _, mode := range []string{"eager", "async", "traced"} {
		b.Run(mode, func(b *testing.B) {
			c := must(eager.NewContext(&eager.Options{Async: mode == "async"}))
			step := trainingStep(c)
			if mode == "traced" {
				f := must(c.Trace("step", nil, step))
				step = func(c *eager.Context, _ []*eager.Handle) []*eager.Handle { return must(c.Call(f)) }
			}
			b.ReportAllocs()
			for b.Loop() {
				step(c, nil)
				noError(b, c.Sync())
			}
			compareWithTensorFlow(b, "step")
		})
	}
}

func BenchmarkMatMul1024(b *testing.B) {
	c := must(eager.NewContext(nil))
	x := c.RandomUniform(tensor.Float32, tensor.Shape{1024, 1024}, 1, 1)
	for b.Loop() {
		noError(b, c.MatMul(x, x).Err())
	}
	compareWithTensorFlow(b, "matmul")
}
