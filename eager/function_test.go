package eager_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/tffs/tffs/eager"
	"github.com/tffs/tffs/tensor"
)

func TestRegisteredFunctions(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		params := []eager.Spec{float64Spec(tensor.Unknown, 2)}
		rows := must(c.Trace("rows", params, func(c *eager.Context, args []*eager.Handle) []*eager.Handle {
			return []*eager.Handle{c.Sum(args[0], 1)}
		}))
		if got, want := fmt.Sprint(rows.Name(), rows.Results()), "rows[float64[?]]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		noError(t, c.RegisterFunction(rows))
		outer := must(c.Trace("outer", params, func(c *eager.Context, args []*eager.Handle) []*eager.Handle {
			return []*eager.Handle{c.Neg(c.Op("rows", nil, args...)), args[0]}
		}))

		x := c.Reshape(vector(c, 1, 2, 3, 4), 2, 2)
		y := c.On("CPU:2").Op("rows", nil, x)
		wantValue(t, y, "[3 7]")
		if y.Device() != "CPU:2" {
			t.Errorf("the call ran on %s", y.Device())
		}
		wantFailure(t, c.Op("rows", nil, zeros(c, 2, 3)).Err(), "rows", "argument 0: got float64[2,3], want float64[?,2]")
		wantFailure(t, c.Op("rows", nil).Err(), "rows", "got 0 inputs, want 1")
		wantFailure(t, second(must(eager.NewContext(nil)).Call(rows, x)), "Call", "unrelated")

		noError(t, c.RemoveFunction("rows"))
		wantFailure(t, c.Op("rows", nil, x).Err(), "rows", "no such op")
		results := must(c.Call(outer, x))
		wantValue(t, results[0], "[-3 -7]")
		wantValue(t, results[1], "[[1 2] [3 4]]")
	})
}

func TestGradientThroughACallReachesArgumentsCapturesAndVariables(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		captured, v := vector(c, 3), must(c.NewVariable(vector(c, 0)))
		f := must(c.Trace("f", []eager.Spec{{DType: tensor.Float64}}, func(c *eager.Context, args []*eager.Handle) []*eager.Handle {
			return []*eager.Handle{c.Mul(c.Mul(args[0], captured), c.Read(v))}
		}))
		noError(t, v.Assign(tensor.Vector(5.0)))
		x := vector(c, 2)
		tape, r := watching(c, nil, x, captured)
		for i, g := range must(tape.Gradient(must(r.Call(f, x))[0], x, captured, v)) {
			wantValue(t, g, []string{"[15]", "[10]", "[6]"}[i])
		}
	})
}

func TestTracedUpdatesRunInOrderAtEachCall(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		v := must(c.NewVariable(vector(c, 1)))
		noError(t, c.RegisterOp(identityOp("Dead", func() error { return errors.New("it ran") })))
		f := must(c.Trace("double", nil, func(c *eager.Context, _ []*eager.Handle) []*eager.Handle {
			before := c.Read(v)
			c.Op("Dead", nil, before)
			noError(t, c.AssignAdd(v, before))
			return []*eager.Handle{c.Concat(0, before, c.Read(v))}
		}))
		wantValue(t, v, "[1]")
		wantValue(t, must(c.Call(f))[0], "[1 2]")
		wantValue(t, must(c.Call(f))[0], "[2 4]")
		noError(t, c.Sync())
	})
}

func TestShapesLeftOpenAreCheckedAtTheCall(t *testing.T) {
	c := must(eager.NewContext(nil))
	open := float64Spec(tensor.Unknown)
	f := must(c.Trace("f", []eager.Spec{open, open}, func(c *eager.Context, args []*eager.Handle) []*eager.Handle {
		return []*eager.Handle{c.Add(args[0], args[1])}
	}))
	wantFailure(t, second(c.Call(f, zeros(c, 2), zeros(c, 3))), "AddV2", "[2] and [3] do not broadcast")

	outer := must(c.Trace("outer", []eager.Spec{{DType: tensor.Float64}}, func(c *eager.Context, args []*eager.Handle) []*eager.Handle {
		return must(c.Call(f, args[0], args[0]))
	}))
	wantFailure(t, second(c.Call(outer, zeros(c, 2, 2))), "f", "argument 0: got float64[2,2], want float64[?]")
}

func TestTracingMistakes(t *testing.T) {
	c := must(eager.NewContext(nil))
	var leaked *eager.Handle
	var leakedContext *eager.Context
	trace := func(body func(inner *eager.Context, x *eager.Handle) *eager.Handle) error {
		return second(c.Trace("f", []eager.Spec{float64Spec(2)}, func(inner *eager.Context, args []*eager.Handle) []*eager.Handle {
			leaked, leakedContext = args[0], inner
			return []*eager.Handle{body(inner, args[0])}
		}))
	}
	wantFailure(t, trace(func(inner *eager.Context, x *eager.Handle) *eager.Handle {
		inner.Sum(x, 3)
		return x
	}), "Sum", "axis 3")
	wantFailure(t, trace(func(_ *eager.Context, x *eager.Handle) *eager.Handle { return c.Neg(x) }), "Neg", "outside its trace")
	wantFailure(t, trace(func(*eager.Context, *eager.Handle) *eager.Handle { return nil }), "f", "nil")
	wantFailure(t, trace(func(inner *eager.Context, x *eager.Handle) *eager.Handle {
		v, _ := inner.NewVariable(x)
		return inner.Read(v)
	}), "VarHandleOp", "before tracing")

	wantFailure(t, second(leaked.Value()), "Value", "outside its trace")
	wantFailure(t, leakedContext.Neg(leaked).Err(), "Neg", "trace is over")
	if got, want := leaked.String(), "float64[2] (traced)"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
