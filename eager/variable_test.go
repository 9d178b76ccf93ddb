package eager_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/tffs/tffs/eager"
	"github.com/tffs/tffs/tensor"
)

func TestAValueOnceReadNeverChanges(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		v := must(c.On("CPU:1").NewVariable(vector(c, 1, 2)))
		first := c.Read(v)
		noError(t, c.AssignAdd(v, vector(c, 10, 10)))
		afterAdd := must(v.Value())
		noError(t, c.AssignSub(v, vector(c, 1, 1)))
		afterSub := c.Read(v)
		buffer := []float64{5, 6}
		noError(t, v.Assign(tensor.Vector(buffer...)))
		buffer[0] = 0

		wantValue(t, first, "[1 2]")
		wantValue(t, c.Share(afterAdd), "[11 12]")
		wantValue(t, afterSub, "[10 11]")
		noError(t, c.Sync())
		if got, want := v.String(), "variable float64[2] on CPU:1 [5 6]"; got != want || v.Device() != "CPU:1" {
			t.Errorf("got %s, want %s", got, want)
		}
		if v.DType() != tensor.Float64 || v.Shape().String() != "[2]" {
			t.Errorf("the variable is %v%v, want float64[2]", v.DType(), v.Shape())
		}
	})
}

func TestConcurrentUpdatesAreAtomic(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		v := must(c.NewVariable(zeros(c, 2)))
		var group sync.WaitGroup
		for _, device := range c.Devices() {
			group.Go(func() {
				for range 300 {
					err := c.AssignAdd(v, vector(c.On(device), 1, 1))
					if pair := reals(must(v.Value())); err != nil || pair[0] != pair[1] {
						t.Errorf("read %v, %v", pair, err)
					}
				}
			})
		}
		group.Wait()
		wantValue(t, v, "[900 900]")
	})
}

func TestAFailedUpdateChangesNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, c *eager.Context) {
		v := must(c.NewVariable(vector(c, 1)))
		for _, update := range []func(*eager.Variable, *eager.Handle) error{c.Assign, c.AssignAdd} {
			wantFailure(t, errors.Join(update(v, outOfRange(c)), c.Sync()), "GatherV2", "index 5")
		}
		wantFailure(t, c.AssignSub(v, zeros(c)), "AssignSubVariableOp", "got float64[], want float64[1]")
		wantFailure(t, v.Assign(tensor.Vector[float32](1)), "AssignVariableOp", "got float32[1], want float64[1]")
		wantFailure(t, v.Assign(nil), "Const", "nil")
		noError(t, c.AssignAdd(v, vector(c, 1)))
		wantValue(t, v, "[2]")

		wantFailure(t, second(c.NewVariable(outOfRange(c))), "GatherV2", "index 5")
		wantFailure(t, c.Assign(nil, zeros(c)), "AssignVariableOp", "variable is nil")
		wantFailure(t, c.Read(&eager.Variable{}).Err(), "ReadVariableOp", "NewVariable")
		name := c.Const(tensor.Scalar("a"))
		wantFailure(t, c.AssignAdd(must(c.NewVariable(name)), name), "AssignAddVariableOp", "dtype string")
	})
}

func TestAVariableThatMissedAnUpdateCannotBeReadUntilSync(t *testing.T) {
	c := must(eager.NewContext(&eager.Options{Async: true, CPUs: 2}))
	p := must(c.NewParallel("pair", "CPU:0", "CPU:1"))
	v, untouched := must(c.NewVariable(vector(c, 1))), must(c.NewVariable(vector(c, 7)))
	spread := must(c.On("pair").NewVariable(vector(c, 1)))
	sharded := must(p.Sharded(spread, 0))

	ten, release := blocked(t, c, vector(c, 10))
	noError(t, c.AssignAdd(v, ten))
	before := c.Read(v)
	noError(t, c.AssignAdd(v, outOfRange(c)))
	noError(t, c.Assign(spread, outOfRange(c)))
	noError(t, c.AssignAdd(v, ten))
	queued := c.Read(v)
	release()

	for _, stale := range []valuer{queued, v, c.Read(v), spread, sharded} {
		wantFailure(t, second(stale.Value()), "ReadVariableOp", "call Sync to go on without it): eager: GatherV2: index 5")
	}
	wantValue(t, before, "[11]")
	wantValue(t, untouched, "[7]")
	wantFailure(t, c.Sync(), "GatherV2", "index 5")
	wantValue(t, v, "[21]")
	wantValue(t, sharded, "[1 1]")
	noError(t, c.Sync())
}

func TestAnEarlierFailureDoesNotHideAMissedUpdate(t *testing.T) {
	c := must(eager.NewContext(&eager.Options{Async: true}))
	v := must(c.NewVariable(vector(c, 1)))
	zero := c.Scalar(tensor.Int32, 0)
	wantFailure(t, c.Div(zero, zero).Err(), "Div", "by zero")
	noError(t, c.AssignAdd(v, outOfRange(c)))
	wantFailure(t, c.Sync(), "Div", "missed an update: eager: GatherV2")
	wantValue(t, v, "[1]")
}
