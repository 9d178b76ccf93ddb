package eager_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/tffs/tffs/eager"
	"github.com/tffs/tffs/tensor"
)

func TestBadOptions(t *testing.T) {
	for _, opts := range []eager.Options{{CPUs: -1}, {CPUs: 1 << 30}, {Placement: 9}, {MaxResultBytes: -1}} {
		if _, err := eager.NewContext(&opts); err == nil {
			t.Errorf("%+v was accepted", opts)
		}
	}
}

// blocked returns x by way of an op that waits for release.
func blocked(t *testing.T, c *eager.Context, x *eager.Handle) (h *eager.Handle, release func()) {
	gate := make(chan struct{})
	noError(t, c.RegisterOp(identityOp("Gate", func() error { <-gate; return nil })))
	return c.Op("Gate", nil, x), func() { close(gate) }
}

func TestAsyncHandlesAreDescribedBeforeTheyAreReady(t *testing.T) {
	c := must(eager.NewContext(&eager.Options{Async: true, CPUs: 2}))
	x, release := blocked(t, c, vector(c, 1, 2))
	y := c.ExpandDims(x, 0)
	if got, want := y.String(), "float64[1,2] on CPU:0 (pending)"; y.Ready() || got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	// Neither a refusal nor another device waits for the blocked one.
	wantFailure(t, c.Add(y, zeros(c.On("CPU:1"), 3)).Err(), "AddV2", "broadcast")
	wantValue(t, c.Neg(vector(c.On("CPU:1"), 1)), "[-1]")
	release()
	noError(t, c.Sync())
	if got, want := y.String(), "float64[1,2] on CPU:0 [[1 2]]"; !y.Ready() || got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAsyncFailureReachesOnlyItsDependents(t *testing.T) {
	c := must(eager.NewContext(&eager.Options{Async: true, CPUs: 2}))
	bad := c.On("CPU:1").Neg(outOfRange(c))
	wantValue(t, c.Neg(vector(c, 1)), "[-1]")
	wantFailure(t, bad.Err(), "GatherV2", "index 5")
	wantFailure(t, c.Sync(), "GatherV2", "index 5")
	noError(t, c.Sync())
}

func TestQueuedOpsKeepTheirArguments(t *testing.T) {
	c := must(eager.NewContext(&eager.Options{Async: true}))
	_, release := blocked(t, c, zeros(c))
	values, begin := []float64{1, 2}, []int64{1}
	list := []*eager.Handle{vector(c, values...)}
	y := c.Slice(c.AddN(list...), begin, []int64{1})
	values[1], begin[0], list[0] = 9, 0, nil
	release()
	wantValue(t, y, "[2]")
}

func TestFullQueuesThatWaitOnEachOtherDrain(t *testing.T) {
	c := must(eager.NewContext(&eager.Options{Async: true, CPUs: 2}))
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			one := vector(c, 1)
			sum := one
			for range 1500 {
				sum = c.On("CPU:0").Add(c.On("CPU:1").Add(sum, one), one)
			}
			wantValue(t, sum, "[3001]")
		})
	}
	group.Wait()
}

func TestCancellationStopsQueuedOps(t *testing.T) {
	c := must(eager.NewContext(&eager.Options{Async: true}))
	ctx, cancel := context.WithCancel(t.Context())
	x, release := blocked(t, c, vector(c, 1))
	queued := c.WithContext(ctx).Neg(x)
	cancel()
	release()
	for _, h := range []*eager.Handle{queued, c.WithContext(ctx).Neg(x)} {
		if err := h.Err(); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want a cancellation", err)
		}
	}
}

func TestPlacement(t *testing.T) {
	for policy, want := range map[eager.Placement]struct{ result, log string }{
		eager.CopySilently: {result: "float64[1] on CPU:1 [3]"},
		eager.CopyAndWarn:  {result: "float64[1] on CPU:1 [3]", log: "op=AddV2 input=1 from=CPU:0 to=CPU:1"},
		eager.RefuseCopy:   {result: "failed: eager: AddV2: input 1 is on CPU:0 but the op runs on CPU:1: use CopyTo"},
	} {
		var log strings.Builder
		c := must(eager.NewContext(&eager.Options{CPUs: 2, Placement: policy, Logger: slog.New(slog.NewTextHandler(&log, nil))}))
		x, y := vector(c.On("/device:cpu:1"), 1), vector(c, 2)

		// Explicit copies, and gradients through them, are allowed under any policy.
		tape := c.NewTape(nil)
		tape.Watch(y)
		product := tape.Context().Mul(x, tape.Context().CopyTo(y, "CPU:1"))
		if g := must(tape.Gradient(product, y))[0]; g.String() != "float64[1] on CPU:0 [1]" || log.Len() > 0 {
			t.Errorf("policy %d: gradient %v, log %q", policy, g, &log)
		}

		got := c.Add(x, y).String()
		if got != want.result || !strings.Contains(log.String(), want.log) || (want.log == "") != (log.Len() == 0) {
			t.Errorf("policy %d: got %s and log %q, want %+v", policy, got, &log, want)
		}
	}
}

func TestResultLimitSparesOpsThatDoNotGrow(t *testing.T) {
	c := must(eager.NewContext(&eager.Options{MaxResultBytes: 16}))
	x := zeros(c, 3)
	noError(t, c.Add(x, x).Err())
	wantFailure(t, c.Concat(0, x, x).Err(), "ConcatV2", "48 bytes, more than MaxResultBytes (16)")
}

func TestUserOpsAreCheckedBeforeAndAfterTheirKernels(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		cause := errors.New("out of luck")
		lying := identityOp("Lying", func() error { return nil })
		lying.Infer = func([]eager.Spec, eager.Attrs) ([]eager.Spec, error) { return []eager.Spec{float64Spec(7)}, nil }
		typed := identityOp("Typed", func() error { return nil })
		typed.Attrs = eager.Attrs{"rate": eager.FloatAttr(1), "mode": eager.StringAttr("fast"), "T": eager.DTypeAttr(0)}
		typed.Required = []string{"T"}
		typed.Infer = func(_ []eager.Spec, attrs eager.Attrs) ([]eager.Spec, error) {
			return nil, fmt.Errorf("saw %v", attrs)
		}
		for _, def := range []eager.OpDef{
			lying, typed, identityOp("Failing", func() error { return cause }), identityOp("Panicking", func() error { panic("oops") }),
		} {
			noError(t, c.RegisterOp(def))
		}
		x := vector(c, 1)
		wantFailure(t, c.Op("Lying", nil, x).Err(), "Lying", "result 0 is float64[1], want float64[7]")
		wantFailure(t, c.Op("Panicking", nil, x).Err(), "Panicking", "panic: oops")
		given := eager.Attrs{"T": eager.DTypeAttr(tensor.Int32), "rate": eager.FloatAttr(0.5)}
		wantFailure(t, c.Op("Typed", given, x).Err(), "Typed", "saw map[T:3 mode:fast rate:0.5]")
		if err := c.Op("Failing", nil, x).Err(); !errors.Is(err, cause) {
			t.Errorf("got %v, want %v", err, cause)
		}
	})
}

func TestOpWithValueDependentShapeIsWaitedFor(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		def := identityOp("Open", func() error { return nil })
		def.Infer = func([]eager.Spec, eager.Attrs) ([]eager.Spec, error) {
			return []eager.Spec{float64Spec(tensor.Unknown)}, nil
		}
		noError(t, c.RegisterOp(def))
		if h := c.Op("Open", nil, vector(c, 1, 2)); h.Shape().String() != "[2]" {
			t.Errorf("got %v, want shape [2]", h)
		}
	})
}

func TestBadRegistrations(t *testing.T) {
	c := must(eager.NewContext(nil))
	undeclared := identityOp("Undeclared", nil)
	undeclared.Required = []string{"n"}
	for want, err := range map[string]error{
		`"Neg": the name is empty or taken`:     c.RegisterOp(identityOp("Neg", nil)),
		"needs Infer, Kernel":                   c.RegisterOp(eager.OpDef{Name: "Bare"}),
		`attribute "n" is not declared`:         c.RegisterOp(undeclared),
		"no op with a kernel":                   c.RegisterGradient("Nope", nil),
		"no function has that name":             c.RemoveFunction("Neg"),
		"function: it is nil":                   c.RegisterFunction(nil),
		"the device is nil":                     c.RegisterDevice("d", nil),
		`"cpu:0": the name is empty or taken`:   c.RegisterDevice("cpu:0", remote{}),
		"at least one component":                second(c.NewParallel("p")),
		`parallel device "p": no device "TPU"`:  second(c.NewParallel("p", "TPU")),
		"component inner is itself parallel":    second(c.NewParallel("p", must(c.NewParallel("inner", "CPU:0")).Name())),
		"eager: f: tracing needs a body, and a": second(c.Trace("f", nil, nil)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
