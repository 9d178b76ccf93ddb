package eager_test

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tffs/tffs/eager"
	"github.com/tffs/tffs/tensor"
)

// callMaker makes up inputs and attributes, mostly small and plausible.
type callMaker struct{ *rand.Rand }

func (m callMaker) integer() int64 {
	if m.IntN(20) == 0 {
		return []int64{math.MinInt64, math.MaxInt64, 1 << 32}[m.IntN(3)]
	}
	return m.Int64N(5) - 2
}

func (m callMaker) list(item func() int64) []int64 {
	list := make([]int64, m.IntN(4))
	for i := range list {
		list[i] = item()
	}
	return list
}

func (m callMaker) input(c *eager.Context) *eager.Handle {
	shape := m.list(func() int64 { return []int64{0, 1, 2, 2, 2, 3}[m.IntN(6)] })
	dtypes := []tensor.DType{tensor.Float64, tensor.Float64, tensor.Float64, tensor.Int32, tensor.Bool}
	values := c.Mul(c.RandomUniform(tensor.Float64, shape, 1, 1), c.Scalar(tensor.Float64, 3))
	return c.Cast(values, dtypes[m.IntN(len(dtypes))])
}

// attr returns a value of the same type as like.
func (m callMaker) attr(like eager.Attr) eager.Attr {
	switch like.(type) {
	case eager.IntAttr:
		return eager.IntAttr(m.integer())
	case eager.IntsAttr:
		return eager.IntsAttr(m.list(m.integer))
	case eager.BoolAttr:
		return eager.BoolAttr(m.IntN(2) == 0)
	case eager.DTypeAttr:
		return eager.DTypeAttr(m.IntN(32))
	}
	return eager.ShapeAttr(tensor.Partial(m.list(m.integer)...))
}

// The runtime turns a kernel's panic into an error, so this looks for that too.
// Whatever the checks let through must also be differentiable, and traceable.
func TestRandomCallsNeverPanic(t *testing.T) {
	c := must(eager.NewContext(&eager.Options{MaxResultBytes: 1 << 20}))
	maker := callMaker{rand.New(rand.NewPCG(1, 2))}
	for _, name := range c.AllOps() {
		def, succeeded := c.Definition(name), 0
		for try := 0; try < 500 || succeeded == 0; try++ {
			if try == 100_000 {
				t.Fatalf("%s accepted no call", name)
			}
			attrs := eager.Attrs{}
			for _, key := range slices.Sorted(maps.Keys(def.Attrs)) {
				attrs[key] = maker.attr(def.Attrs[key])
			}
			var inputs []*eager.Handle
			for len(inputs) < def.Inputs || def.InputList && maker.IntN(2) == 0 {
				inputs = append(inputs, maker.input(c))
			}
			if tryCall(t, c, name, attrs, inputs) {
				succeeded++
			}
		}
	}
}

func tryCall(t *testing.T, c *eager.Context, name string, attrs eager.Attrs, inputs []*eager.Handle) bool {
	var failure error
	body := func(c *eager.Context, inputs []*eager.Handle) []*eager.Handle {
		tape := c.NewTape(&eager.TapeOptions{ZeroUnconnected: true})
		tape.Watch(inputs...)
		var outputs []*eager.Handle
		if outputs, failure = tape.Context().Execute(name, attrs, inputs...); failure != nil || !outputs[0].DType().IsFloat() {
			return outputs
		}
		return append(outputs, must(tape.Gradients(outputs, nil, floatSources(inputs)...))...)
	}
	results := body(c, inputs)
	if failure != nil {
		if strings.Contains(failure.Error(), "panic") {
			t.Fatalf("%v: attributes %v, inputs %v", failure, attrs, inputs)
		}
		return false
	}
	var wants []*tensor.Tensor
	for _, h := range results {
		wants = append(wants, must(h.Value()))
	}
	got := traced(unknownDimensions)(c, body, inputs)
	if err := agree(got, wants); err != nil && name != "RandomUniform" {
		t.Fatalf("%s traced: %v: attributes %v, inputs %v", name, err, attrs, inputs)
	}
	return true
}
