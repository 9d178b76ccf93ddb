package eager_test

import (
	"sync"
	"testing"

	"github.com/tffs/tffs/eager"
	"github.com/tffs/tffs/tensor"
)

func watching(c *eager.Context, opts *eager.TapeOptions, xs ...*eager.Handle) (*eager.Tape, *eager.Context) {
	tape := c.NewTape(opts)
	tape.Watch(xs...)
	return tape, tape.Context()
}

func TestGradientsSumOverPathsAndReads(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		x := vector(c, 3)
		v, twin := must(c.NewVariable(x)), must(c.NewVariable(x))
		tape, r := watching(c, nil, x)
		before := r.Mul(r.Read(v), x)
		noError(t, r.Assign(v, vector(c, 10)))
		y := r.AddN(before, r.Square(r.Read(v)), r.Mul(x, x), r.Read(twin))
		for i, g := range must(tape.Gradient(y, x, v, twin, before, x, y)) {
			wantValue(t, g, []string{"[9]", "[23]", "[1]", "[1]", "[9]", "[1]"}[i])
		}
		wantFailure(t, second(tape.Gradient(y, x)), "Gradient", "make it Persistent")
	})
}

func TestPersistentTapeWithOutputGradients(t *testing.T) {
	c := must(eager.NewContext(nil))
	x := vector(c, 1, 2)
	tape, r := watching(c, &eager.TapeOptions{Persistent: true}, x)
	targets := []*eager.Handle{r.Square(x), r.Neg(x)}
	wantValue(t, must(tape.Gradient(targets[0], x))[0], "[2 4]")
	wantValue(t, must(tape.Gradients(targets, []*eager.Handle{vector(c, 10, 0), nil}, x))[0], "[19 -1]")

	wantFailure(t, second(tape.Gradients(targets, targets[:1], x)), "Gradient", "1 output gradients for 2 targets")
	wantFailure(t, second(tape.Gradients(targets[:1], []*eager.Handle{zeros(c, 3)}, x)), "Gradient", "does not fit")
	wantFailure(t, second(tape.Gradient(r.ArgMax(x, 0), x)), "Gradient", "must be floats, got int64[]")
	wantFailure(t, second(tape.Gradient(x, nil)), "Gradient", "nil")
	wantFailure(t, second(tape.Gradient(r.Sum(x, 4), x)), "Sum", "axis 4")
}

func TestUnconnectedSources(t *testing.T) {
	c := must(eager.NewContext(nil))
	x, unwatched, v := vector(c, 1), vector(c, 2), must(c.NewVariable(vector(c, 3)))
	for _, zero := range []bool{false, true} {
		tape, r := watching(c, &eager.TapeOptions{Persistent: true, ZeroUnconnected: zero}, x)
		for _, test := range []struct {
			target *eager.Handle
			source eager.Source
		}{
			{r.StopGradient(x), x},
			{c.Neg(x), x},
			{r.Cast(r.Cast(x, tensor.Int32), tensor.Float64), x},
			{r.Add(r.Mul(x, unwatched), r.Neg(unwatched)), unwatched},
			{r.Neg(x), v},
		} {
			gradients, err := tape.Gradient(test.target, test.source)
			if !zero {
				wantFailure(t, err, "Gradient", "no gradient reaches source 0")
				continue
			}
			wantValue(t, must(gradients, err)[0], "[0]")
		}
	}
}

func TestGradientOfANarrowVariable(t *testing.T) {
	c := must(eager.NewContext(nil))
	v := must(c.NewVariable(c.Scalar(tensor.BFloat16, 3)))
	tape, r := watching(c, nil)
	y := r.Mul(r.Cast(r.Read(v), tensor.Float32), r.Cast(r.Read(v), tensor.Float32))
	if got, want := must(tape.Gradient(y, v))[0].String(), "bfloat16[] on CPU:0 6"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestConcurrentTapesShareAVariable(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		v := must(c.NewVariable(vector(c, 0)))
		var group sync.WaitGroup
		for i := range 4 {
			group.Go(func() {
				for range 50 {
					tape, r := watching(c, nil)
					g := must(tape.Gradient(r.Mul(r.Read(v), vector(r, float64(i))), v))[0]
					if err := c.AssignAdd(v, g); err != nil {
						t.Error(err)
					}
				}
			})
		}
		group.Wait()
		wantValue(t, v, "[300]")
	})
}

func TestRegisteredGradients(t *testing.T) {
	c := must(eager.NewContext(nil))
	noError(t, c.RegisterOp(identityOp("Mine", func() error { return nil })))
	check := func() error {
		f := func(c *eager.Context, in []*eager.Handle) *eager.Handle { return c.Op("Mine", nil, in...) }
		return c.CheckGradient(f, []*tensor.Tensor{tensor.Vector[float32](1, 200)}, nil)
	}
	register := func(f func(g *eager.Handle) []*eager.Handle) {
		noError(t, c.RegisterGradient("Mine", func(_ *eager.Context, op *eager.Backprop) []*eager.Handle { return f(op.Upstream(0)) }))
	}
	wantFailure(t, check(), "Mine", "no gradient")
	register(func(g *eager.Handle) []*eager.Handle { return []*eager.Handle{g} })
	noError(t, check())
	register(func(g *eager.Handle) []*eager.Handle { return []*eager.Handle{c.Neg(g)} })
	wantFailure(t, check(), "CheckGradient", "element 0 of input 0: the gradient is -1, but differences give")
	register(func(g *eager.Handle) []*eager.Handle { return []*eager.Handle{c.Div(g, g)} })
	wantFailure(t, check(), "CheckGradient", "the gradient is NaN")
	register(func(g *eager.Handle) []*eager.Handle { return []*eager.Handle{c.Sum(g)} })
	wantFailure(t, check(), "Mine", "got float32[], want float32[2]")
	register(func(g *eager.Handle) []*eager.Handle { return []*eager.Handle{g, g} })
	wantFailure(t, check(), "Mine", "2 gradients for 1 inputs")

	toFloat := func(c *eager.Context, in []*eager.Handle) *eager.Handle { return c.Cast(in[0], tensor.Float64) }
	wantFailure(t, c.CheckGradient(toFloat, []*tensor.Tensor{tensor.Vector[int32](1)}, nil), "CheckGradient", "no input is float")
}

func TestGradientFlowsThroughAComplexValue(t *testing.T) {
	c := must(eager.NewContext(nil))
	noError(t, c.CheckGradient(func(c *eager.Context, x []*eager.Handle) *eager.Handle {
		return c.Add(x[0], c.Cast(c.Cast(x[0], tensor.Complex128), tensor.Float64))
	}, []*tensor.Tensor{tensor.Vector(1.0, 2)}, nil))
}

func TestABadOutputGradientIsRefusedBeforeTheTapeIsSpent(t *testing.T) {
	c := must(eager.NewContext(nil))
	tape, x := c.NewTape(&eager.TapeOptions{ZeroUnconnected: true}), vector(c, 3)
	tape.Watch(x)
	y := tape.Context().Square(x)
	for _, target := range []*eager.Handle{y, c.Neg(x)} {
		_, err := tape.Gradients([]*eager.Handle{target}, []*eager.Handle{zeros(c, 2)}, x)
		wantFailure(t, err, "Gradient", "does not fit")
	}
	wantValue(t, must(tape.Gradient(y, x))[0], "[6]")
}

func TestCheckGradientNeedsAFunction(t *testing.T) {
	wantFailure(t, must(eager.NewContext(nil)).CheckGradient(nil, nil, nil), "CheckGradient", "function is nil")
}
