package eager_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/tffs/tffs/eager"
	"github.com/tffs/tffs/tensor"
)

// remote is a device that works as one in another process would: it passes on
// only names, attributes and references, to a context that shares nothing.
type remote struct{ worker *eager.Context }

type reference struct{ h *eager.Handle }

func (r reference) DType() tensor.DType { return r.h.DType() }
func (r reference) Shape() tensor.Shape { return r.h.Shape().Dims() }

func (r remote) Upload(_ context.Context, t *tensor.Tensor) (eager.Buffer, error) {
	return reference{r.worker.Const(t)}, nil
}

func (remote) Download(_ context.Context, b eager.Buffer) (*tensor.Tensor, error) {
	return b.(reference).h.Value()
}

func (r remote) Execute(ctx context.Context, op *eager.Op, inputs []eager.Buffer) ([]eager.Buffer, error) {
	var handles []*eager.Handle
	for _, b := range inputs {
		handles = append(handles, b.(reference).h)
	}
	outputs, err := r.worker.WithContext(ctx).Execute(op.Name, op.Attrs, handles...)
	var buffers []eager.Buffer
	for _, h := range outputs {
		buffers = append(buffers, reference{h})
	}
	return buffers, err
}

func addRemote(t *testing.T, c *eager.Context, name string) {
	noError(t, c.RegisterDevice(name, remote{must(eager.NewContext(nil))}))
}

func TestOpsFollowAValueOnACustomDevice(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		addRemote(t, c, "worker")
		y := c.Add(vector(c, 1), vector(c.On("worker"), 2))
		wantValue(t, c.On("CPU:1").Neg(y), "[-3]")
		if got, want := y.String(), "float64[1] on worker (ready)"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if got := c.Devices(); !slices.Equal(got, []string{"CPU:0", "CPU:1", "CPU:2", "worker"}) {
			t.Errorf("devices are %q", got)
		}
	})
}

// forgetful loses what it is given.
type forgetful struct{ remote }

func (forgetful) Download(context.Context, eager.Buffer) (*tensor.Tensor, error) { return nil, nil }

func (forgetful) Execute(context.Context, *eager.Op, []eager.Buffer) ([]eager.Buffer, error) {
	return nil, nil
}

func TestDeviceAnswersAreChecked(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		noError(t, c.RegisterDevice("bad", forgetful{remote{must(eager.NewContext(nil))}}))
		x := vector(c.On("bad"), 1)
		wantFailure(t, c.Neg(x).Err(), "Neg", "got 0 results, want 1")
		wantFailure(t, second(x.Value()), "Value", "download from bad: result 0 is nil")
	})
}

// narrowing runs ops on a float16 copy of their first input.
type narrowing struct{ logged }

func (narrowing) Execute(_ context.Context, op *eager.Op, inputs []eager.Buffer) ([]eager.Buffer, error) {
	results, err := op.Run([]*tensor.Tensor{must(inputs[0].(*tensor.Tensor).Convert(tensor.Float16))})
	if err != nil {
		return nil, err
	}
	return []eager.Buffer{results[0]}, nil
}

func TestRunChecksWhatADevicePassesToTheKernel(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		noError(t, c.RegisterDevice("narrow", narrowing{}))
		x := vector(c.On("narrow"), 1, 2)
		wantFailure(t, c.Neg(x).Err(), "Neg", "input 0 is float16[2], want float64[2]")
		wantFailure(t, c.Add(x, x).Err(), "AddV2", "got 1 inputs, want 2")
	})
	wantFailure(t, second((&eager.Op{Name: "Neg"}).Run(nil)), "Neg", "that a device was given")
}

func wantParts(t *testing.T, c *eager.Context, p *eager.Parallel, x *eager.Handle, wants ...string) {
	t.Helper()
	for i, part := range must(p.Unpack(c, x)) {
		wantValue(t, part, wants[i])
		if part.Device() != p.Components()[i] {
			t.Errorf("component %d is on %s", i, part.Device())
		}
	}
}

func TestParallelOps(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		addRemote(t, c, "worker")
		p := must(c.NewParallel("pair", "CPU:1", "worker"))
		x := p.Pack(c, vector(c, 1, 2), vector(c, 10, 20))
		wantParts(t, c, p, c.Add(x, vector(c, 1)), "[2 3]", "[11 21]")
		wantValue(t, p.Sum(c, x), "[11 22]")
		if got, want := x.String(), "float64[2] on pair {[1 2], (ready)}"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}

		indices := p.Pack(c, c.Scalar(tensor.Int32, 2), c.Scalar(tensor.Int32, 0))
		wantFailure(t, c.Gather(x, indices, 0).Err(), "GatherV2", "component 0 (CPU:1): index 2")
		wantFailure(t, second(x.Value()), "Value", "components differ")
		wantFailure(t, c.On("CPU:0").Neg(x).Err(), "Neg", "use Unpack")
		wantFailure(t, p.Pack(c, vector(c, 1)).Err(), "ParallelPack", "got 1 inputs, want 2")
		wantFailure(t, p.Pack(c, vector(c, 1), zeros(c, 2)).Err(), "ParallelPack", "one dtype and shape")
		wantFailure(t, p.Pack(c, zeros(c), c.Scalar(tensor.Int32, 0)).Err(), "ParallelPack", "one dtype and shape")
		wantFailure(t, p.Sum(c, vector(c, 1)).Err(), "ParallelUnpack", "on CPU:0, not on pair")
		wantFailure(t, p.Sum(must(eager.NewContext(nil)), x).Err(), "ParallelUnpack", "unrelated")
	})
}

func TestParallelComponentsRunAtOnce(t *testing.T) {
	c := must(eager.NewContext(&eager.Options{CPUs: 3}))
	p := must(c.NewParallel("all", c.Devices()...))
	var arrived sync.WaitGroup
	arrived.Add(3)
	noError(t, c.RegisterOp(identityOp("Meet", func() error { arrived.Done(); arrived.Wait(); return nil })))
	wantValue(t, c.On(p.Name()).Op("Meet", nil, vector(c, 1)), "[1]")
}

func TestGradientsThroughTheParallelDevice(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		p := must(c.NewParallel("pair", "CPU:1", "CPU:2"))
		// The third input is copied to both components without being asked.
		f := func(c *eager.Context, in []*eager.Handle) []*eager.Handle {
			tape := c.NewTape(nil)
			tape.Watch(in...)
			r := tape.Context()
			x := r.Mul(p.Pack(r, in[0], in[1]), r.Square(in[2]))
			y := must(p.Unpack(r, r.Mul(x, p.Sum(r, r.Tanh(x)))))[1]
			return append(must(tape.Gradient(y, eager.Sources(in)...)), y)
		}
		inputs := []*tensor.Tensor{tensor.Vector(0.3, 0.5), tensor.Vector(-0.7, 0.2), tensor.Scalar(0.9)}
		var wants []*tensor.Tensor
		for _, h := range f(c, constants(c, inputs)) {
			wants = append(wants, must(h.Value()))
		}
		noError(t, agree(traced(unknownDimensions)(c, f, constants(c, inputs)), wants))
		noError(t, c.CheckGradient(func(c *eager.Context, in []*eager.Handle) *eager.Handle {
			return flatten(c, traced(unknownDimensions)(c, f, in))
		}, inputs, nil))
	})
}

func TestWeightsOnACustomDeviceServeAParallelBatch(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		addRemote(t, c, "worker")
		p := must(c.NewParallel("pair", "CPU:1", "CPU:2"))
		w := must(c.On("worker").NewVariable(zeros(c, 1, 1)))
		batch := c.Reshape(p.Pack(c, vector(c, 2), vector(c, 3)), 1, 1)
		tape := c.NewTape(nil)
		y := tape.Context().MatMul(tape.Context().Read(w), batch)
		gradient := must(tape.Gradient(y, w))[0]
		wantValue(t, gradient, "[[5]]")
		if y.Device() != "pair" || gradient.Device() != "worker" {
			t.Errorf("the product is on %s and the gradient on %s", y.Device(), gradient.Device())
		}
	})
}

func TestParallelVariables(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		p := must(c.NewParallel("pair", "CPU:1", "CPU:2"))
		v := must(c.On("pair").NewVariable(zeros(c, 2, 1)))
		wantValue(t, v, "[[0] [0]]")

		sharded := must(p.Sharded(v, -1))
		noError(t, sharded.Assign(must(tensor.Of(tensor.Shape{2, 2}, []float64{1, 2, 3, 4}))))
		noError(t, c.AssignAdd(v, c.Read(v)))
		wantParts(t, c, p, c.Read(v), "[[2] [6]]", "[[4] [8]]")
		wantFailure(t, second(v.Value()), "Value", "components differ")

		wantFailure(t, sharded.Assign(must(tensor.New(tensor.Float64, tensor.Shape{2, 3}))), "ParallelLoad", "2 equal parts")
		wantFailure(t, sharded.Assign(must(tensor.New(tensor.Float64, tensor.Shape{2, 4}))), "AssignVariableOp", "does not fit")
		wantValue(t, sharded, "[[2 4] [6 8]]")
		wantFailure(t, second(p.Sharded(v, 2)), "Sharded", "out of range")
		wantFailure(t, second(p.Sharded(must(c.NewVariable(zeros(c, 2))), 0)), "Sharded", "not on pair")
	})
}

func TestLoadReportsABadSlice(t *testing.T) {
	c := must(eager.NewContext(nil))
	p := must(c.NewParallel("pair", "CPU:0", "CPU:0"))
	load := func(t *tensor.Tensor, err error) error {
		return p.Load(c, tensor.Shape{2}, 0, func(_ context.Context, s tensor.Slice) (*tensor.Tensor, error) {
			if s[0].Start == 0 {
				return tensor.Vector(1.0), nil
			}
			return t, err
		}).Err()
	}
	wantFailure(t, load(nil, errors.New("gone")), "ParallelLoad", "slice [1:2]: gone")
	wantFailure(t, load(tensor.Vector(1.0, 2), nil), "ParallelLoad", "did not return shape [1]")
	panicking := func(context.Context, tensor.Slice) (*tensor.Tensor, error) { panic("oops") }
	wantFailure(t, p.Load(c, tensor.Shape{2}, 0, panicking).Err(), "ParallelLoad", "panic: oops")
}
