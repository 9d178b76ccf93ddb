package eager_test

import (
	"errors"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/tffs/tffs/eager"
	"github.com/tffs/tffs/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func second[T any](_ T, err error) error { return err }

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inBothModes runs a test on three CPUs, synchronously and asynchronously.
func inBothModes(t *testing.T, test func(t *testing.T, c *eager.Context)) {
	for name, async := range map[string]bool{"sync": false, "async": true} {
		t.Run(name, func(t *testing.T) { test(t, must(eager.NewContext(&eager.Options{Async: async, CPUs: 3}))) })
	}
}

func vector(c *eager.Context, values ...float64) *eager.Handle {
	return c.Const(tensor.Vector(values...))
}

func zeros(c *eager.Context, shape ...int64) *eager.Handle {
	return c.Share(must(tensor.New(tensor.Float64, shape)))
}

func float64Spec(dims ...int64) eager.Spec {
	return eager.Spec{DType: tensor.Float64, Shape: tensor.Partial(dims...)}
}

type valuer interface {
	Value() (*tensor.Tensor, error)
}

func wantValue(t *testing.T, v valuer, want string) {
	t.Helper()
	if got, err := v.Value(); err != nil || got.Summary(nil) != want {
		t.Errorf("got %v, %v; want %s", got, err, want)
	}
}

// wantFailure checks that err is op's, and mentions the cause.
func wantFailure(t *testing.T, err error, op, cause string) {
	t.Helper()
	var failure *eager.OpError
	if !errors.As(err, &failure) || failure.Op != op || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want a failure of %s that mentions %q", err, op, cause)
	}
}

// outOfRange is a float64[1] that passes every check and fails when it is computed.
func outOfRange(c *eager.Context) *eager.Handle {
	return c.Gather(vector(c, 1), c.Const(tensor.Vector[int32](5)), 0)
}

// identityOp defines an op that calls hook and returns its input.
func identityOp(name string, hook func() error) eager.OpDef {
	return eager.OpDef{
		Name: name, Inputs: 1,
		Infer:  func(in []eager.Spec, _ eager.Attrs) ([]eager.Spec, error) { return in, nil },
		Kernel: func(_ *eager.Op, in []*tensor.Tensor) ([]*tensor.Tensor, error) { return in, hook() },
	}
}
