package eager

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tffs/tffs/tensor"
)

// CheckOptions configures [Context.CheckGradient].
type CheckOptions struct {
	// Step is how far each element is moved, times its size if that is above 1.
	// Zero means 1e-6 if the inputs and result are float64, and otherwise 1e-2.
	Step float64
	// Tolerance is the largest difference allowed, times the derivative's size if
	// that is above 1. Zero means what it does for Step.
	Tolerance float64
}

// CheckGradient compares the gradients of f at inputs with central differences,
// and returns an error that names the first derivative to disagree. It checks
// every element of the result against every element of each float32 or float64
// input, so keep them small, and away from points where f has a corner. Other
// inputs are held fixed. opts may be nil.
func (c *Context) CheckGradient(f func(c *Context, inputs []*Handle) *Handle, inputs []*tensor.Tensor, opts *CheckOptions) error {
	if f == nil {
		return c.refuse("CheckGradient", errors.New("the function is nil"))
	}
	check := gradientCheck{c: c, f: f, handles: mapped(inputs, c.Const)}
	tape := c.NewTape(&TapeOptions{Persistent: true, ZeroUnconnected: true})
	tape.Watch(check.handles...)
	y := f(tape.Context(), slices.Clone(check.handles))
	if err := c.admit("CheckGradient", append([]*Handle{y}, check.handles...)); err != nil {
		return err
	}
	precision := 1e-6
	if y.DType() != tensor.Float64 || slices.ContainsFunc(inputs, func(t *tensor.Tensor) bool { return t.DType() == tensor.Float32 }) {
		precision = 1e-2
	}
	opts = cmp.Or(opts, &CheckOptions{})
	check.step, check.tolerance = cmp.Or(opts.Step, precision), cmp.Or(opts.Tolerance, precision)

	checked := false
	for i, x := range check.handles {
		if floats.check(x.DType()) != nil {
			continue
		}
		checked = true
		rows, err := jacobian(tape, y, x)
		if err == nil {
			err = check.compare(i, rows)
		}
		if err != nil {
			return err
		}
	}
	if !checked {
		return c.refuse("CheckGradient", errors.New("no input is float32 or float64"))
	}
	return nil
}

type gradientCheck struct {
	c               *Context
	f               func(*Context, []*Handle) *Handle
	handles         []*Handle
	step, tolerance float64
}

// jacobian returns, for each element of y, its gradient with respect to x.
func jacobian(tape *Tape, y, x *Handle) ([][]float64, error) {
	results, err := float64s(y)
	if err != nil {
		return nil, err
	}
	rows := make([][]float64, len(results))
	for i := range rows {
		pick := make([]float64, len(rows))
		pick[i] = 1
		gradients, err := tape.Gradients([]*Handle{y}, []*Handle{tape.outer.shapedLike(y, pick)}, x)
		if rows[i], err = float64s(only(gradients, err)); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (g gradientCheck) compare(input int, rows [][]float64) error {
	point, err := float64s(g.handles[input])
	if err != nil {
		return err
	}
	for j, v := range point {
		step := g.step * max(1, math.Abs(v))
		above, errAbove := g.evaluate(input, point, j, v+step)
		below, errBelow := g.evaluate(input, point, j, v-step)
		if err := cmp.Or(errAbove, errBelow); err != nil {
			return err
		}
		if len(above) != len(rows) || len(below) != len(rows) {
			return g.c.refuse("CheckGradient", errors.New("the result's shape depends on the inputs' values"))
		}
		for i, row := range rows {
			numeric := (above[i] - below[i]) / (2 * step)
			if agree := math.Abs(row[j]-numeric)/max(1, math.Abs(numeric)) <= g.tolerance; !agree {
				return g.c.refuse("CheckGradient", fmt.Errorf(
					"result element %d by element %d of input %d: the gradient is %g, but differences give %g", i, j, input, row[j], numeric))
			}
		}
	}
	return nil
}

// evaluate computes f with one element of one input changed.
func (g gradientCheck) evaluate(input int, point []float64, element int, value float64) ([]float64, error) {
	moved, handles := slices.Clone(point), slices.Clone(g.handles)
	moved[element] = value
	handles[input] = g.c.shapedLike(handles[input], moved)
	return float64s(g.f(g.c, handles))
}

func (c *Context) shapedLike(like *Handle, values []float64) *Handle {
	return c.Cast(c.Reshape(c.Share(tensor.Vector(values...)), like.Shape().Dims()...), like.DType())
}

func float64s(h *Handle) ([]float64, error) {
	t, err := h.Value()
	if err == nil {
		t, err = t.Convert(tensor.Float64)
	}
	if err != nil {
		return nil, err
	}
	return tensor.Data[float64](t)
}
