package eager_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/tffs/tffs/eager"
	"github.com/tffs/tffs/tensor"
)

// goldenCase is one call that testdata/make_golden.py made in TensorFlow.
type goldenCase struct {
	Op                  string
	Attrs               map[string]goldenAttr
	Inputs, Outputs     []goldenTensor
	Again               []goldenTensor // the outputs of a second call, if they differ
	Upstream, Gradients []goldenTensor
	Smooth              bool
}

type goldenTensor struct {
	DType tensor.DType
	Shape tensor.Shape
	Data  []byte
}

type goldenAttr struct {
	Bool        *eager.BoolAttr
	Int         *eager.IntAttr
	Ints, Shape []int64
	DType       tensor.DType
}

func (a goldenAttr) value() eager.Attr {
	switch {
	case a.Bool != nil:
		return *a.Bool
	case a.Int != nil:
		return *a.Int
	case a.Ints != nil:
		return eager.IntsAttr(a.Ints)
	case a.Shape != nil:
		return eager.ShapeAttr(tensor.Partial(a.Shape...))
	}
	return eager.DTypeAttr(a.DType)
}

func goldenCases() []goldenCase {
	var cases []goldenCase
	unzipped := must(gzip.NewReader(bytes.NewReader(must(os.ReadFile("testdata/golden.json.gz")))))
	return *must(&cases, json.NewDecoder(unzipped).Decode(&cases))
}

func tensors(lists ...[]goldenTensor) []*tensor.Tensor {
	var out []*tensor.Tensor
	for _, g := range slices.Concat(lists...) {
		out = append(out, must(tensor.FromBytes(g.DType, g.Shape, g.Data)))
	}
	return out
}

func constants(c *eager.Context, values []*tensor.Tensor) []*eager.Handle {
	var out []*eager.Handle
	for _, t := range values {
		out = append(out, c.Const(t))
	}
	return out
}

func (g goldenCase) execute(c *eager.Context, inputs []*eager.Handle) []*eager.Handle {
	attrs := eager.Attrs{}
	for name, attr := range g.Attrs {
		attrs[name] = attr.value()
	}
	return must(c.Execute(g.Op, attrs, inputs...))
}

func floatSources(handles []*eager.Handle) []eager.Source {
	return eager.Sources(slices.DeleteFunc(slices.Clone(handles), func(h *eager.Handle) bool { return !h.DType().IsFloat() }))
}

// body takes the inputs and upstream gradients, and returns the outputs and gradients.
func (g goldenCase) body(c *eager.Context, args []*eager.Handle) []*eager.Handle {
	inputs, upstream := args[:len(g.Inputs)], args[len(g.Inputs):]
	tape := c.NewTape(&eager.TapeOptions{ZeroUnconnected: true})
	tape.Watch(inputs...)
	outputs := g.execute(tape.Context(), inputs)
	switch {
	case g.Again != nil:
		return append(outputs, g.execute(c, inputs)...)
	case g.Gradients != nil:
		return append(outputs, must(tape.Gradients(outputs, upstream, floatSources(inputs)...))...)
	}
	return outputs
}

type body = func(*eager.Context, []*eager.Handle) []*eager.Handle

type runner func(*eager.Context, body, []*eager.Handle) []*eager.Handle

// traced runs a body as a function whose parameters' shapes are blurred.
func traced(blur func(tensor.PartialShape) tensor.PartialShape) runner {
	return func(c *eager.Context, f body, args []*eager.Handle) []*eager.Handle {
		var params []eager.Spec
		for _, arg := range args {
			params = append(params, eager.Spec{DType: arg.DType(), Shape: blur(arg.Shape())})
		}
		function := must(c.Trace("f", params, f))
		results := must(c.Call(function, args...))
		for i, spec := range function.Results() {
			must(spec.Shape.Merge(results[i].Shape()))
		}
		return results
	}
}

// on runs a body on another device.
func on(device string) runner {
	return func(c *eager.Context, f body, args []*eager.Handle) []*eager.Handle {
		var copies []*eager.Handle
		for _, arg := range args {
			copies = append(copies, c.CopyTo(arg, device))
		}
		return f(c.On(device), copies)
	}
}

func unknownDimensions(s tensor.PartialShape) tensor.PartialShape {
	return tensor.Partial(slices.Repeat([]int64{tensor.Unknown}, s.Rank())...)
}

func TestOpsAndGradientsMatchTensorFlow(t *testing.T) {
	cases := goldenCases()
	for name, run := range map[string]runner{
		"eager":                          func(c *eager.Context, f body, args []*eager.Handle) []*eager.Handle { return f(c, args) },
		"traced":                         traced(func(s tensor.PartialShape) tensor.PartialShape { return s }),
		"traced with unknown dimensions": traced(unknownDimensions),
		"traced with unknown ranks":      traced(func(tensor.PartialShape) tensor.PartialShape { return tensor.PartialShape{} }),
		"parallel":                       on("pair"),
		"remote":                         on("worker"),
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, c *eager.Context) {
				must(c.NewParallel("pair", "CPU:1", "CPU:2"))
				addRemote(t, c, "worker")
				for i, g := range cases {
					got := run(c, g.body, constants(c, tensors(g.Inputs, g.Upstream)))
					if err := agree(got, tensors(g.Outputs, g.Again, g.Gradients)); err != nil {
						t.Errorf("case %d, %s of %v: %v", i, g.Op, tensors(g.Inputs), err)
					}
				}
			})
		})
	}
}

func agree(handles []*eager.Handle, wants []*tensor.Tensor) error {
	if len(handles) != len(wants) {
		return fmt.Errorf("got %d results, want %d", len(handles), len(wants))
	}
	for i, want := range wants {
		got, err := handles[i].Value()
		if err != nil {
			return err
		}
		if !got.Equal(want) && !near(got, want) {
			return fmt.Errorf("result %d is %v, want %v", i, got, want)
		}
	}
	return nil
}

func near(got, want *tensor.Tensor) bool {
	tolerance, ok := map[tensor.DType]float64{tensor.Float32: 2e-6, tensor.Float64: 1e-13}[want.DType()]
	if !ok || got.DType() != want.DType() || !got.Shape().Equal(want.Shape()) {
		return false
	}
	return slices.EqualFunc(reals(got), reals(want), func(g, w float64) bool {
		return g == w || math.IsNaN(g) && math.IsNaN(w) || math.Abs(g-w)/max(1, math.Abs(w)) <= tolerance
	})
}

func reals(t *tensor.Tensor) []float64 {
	return must(tensor.Data[float64](must(t.Convert(tensor.Float64))))
}

func TestEveryOpHasGoldenValues(t *testing.T) {
	cases := goldenCases()
	for _, op := range must(eager.NewContext(nil)).Ops() {
		if !slices.ContainsFunc(cases, func(g goldenCase) bool { return g.Op == op }) {
			t.Errorf("%s has no golden values", op)
		}
	}
}

func flatten(c *eager.Context, handles []*eager.Handle) *eager.Handle {
	var flat []*eager.Handle
	for _, h := range handles {
		flat = append(flat, c.Reshape(h, -1))
	}
	return c.Concat(0, flat...)
}

func TestGradientsPassTheNumericalCheck(t *testing.T) {
	c := must(eager.NewContext(nil))
	for i, g := range goldenCases() {
		if !g.Smooth || g.Inputs[len(g.Inputs)-1].DType == tensor.Float32 || g.Inputs[0].DType == tensor.Float32 {
			continue
		}
		// The body returns gradients too, so this also checks second derivatives.
		f := func(c *eager.Context, args []*eager.Handle) *eager.Handle { return flatten(c, g.body(c, args)) }
		if err := c.CheckGradient(f, tensors(g.Inputs, g.Upstream), nil); err != nil {
			t.Errorf("case %d, %s: %v", i, g.Op, err)
		}
	}
}
