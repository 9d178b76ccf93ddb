package eager

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/tffs/tffs/eager/internal/kernel"
	"github.com/tffs/tffs/tensor"
)

// RandomUniform draws floats from [0, 1). Each pair of seeds names a stream that
// starts with the context and moves on with every call, traced or not. The numbers
// are those of TensorFlow's op with the same seeds, but two zeros are seeds like
// any others. The components of a parallel device all get the same numbers.
func (c *Context) RandomUniform(dtype tensor.DType, shape tensor.Shape, seed, seed2 int64) *Handle {
	attrs := randomAttrs(dtype, shape)
	attrs["seed"], attrs["seed2"] = IntAttr(seed), IntAttr(seed2)
	return c.Op("RandomUniform", attrs)
}

func randomAttrs(dtype tensor.DType, shape tensor.Shape) Attrs {
	return Attrs{"dtype": DTypeAttr(dtype), "shape": ShapeAttr(tensor.Partial(shape...))}
}

func randomOps() []*opDef {
	stateless := builtin{
		name: "StatelessRandomUniform", inputs: 1, attrs: randomAttrs(tensor.Float32, nil), required: []string{"shape"},
		dtype: func(inputs []Spec, attrs Attrs) (tensor.DType, error) {
			return attrs.dtype("dtype"), cmp.Or(floats.check(attrs.dtype("dtype")), checkSeeds(inputs))
		},
		shape: randomShape,
		fill: func(out, in []*tensor.Tensor, _ Attrs) error {
			generator, err := kernel.StatelessPhilox(in[0])
			generator.Uniform(out[0])
			return err
		},
	}

	// RandomUniform claims a stretch of its stream when it is called, and leaves
	// the drawing to a pure op, which any device can run at any time.
	draw := stateless
	draw.name, draw.inputs, draw.attrs = "_RandomUniformAt", 0, maps.Clone(stateless.attrs)
	draw.attrs["seed"], draw.attrs["seed2"] = IntAttr(0), IntAttr(0)
	stateful := draw.def()
	stateful.Name, stateful.Attrs = "RandomUniform", maps.Clone(draw.attrs)
	stateful.stateful, stateful.composite, stateful.direct = true, true, claimAndDraw

	draw.attrs["offset"] = IntAttr(0)
	draw.fill = func(out, _ []*tensor.Tensor, attrs Attrs) error {
		kernel.Philox{
			Key: uint64(attrs.integer("seed")), Stream: uint64(attrs.integer("seed2")), Counter: uint64(attrs.integer("offset")),
		}.Uniform(out[0])
		return nil
	}
	return []*opDef{stateless.def(), stateful, draw.def()}
}

func checkSeeds(inputs []Spec) error {
	for _, seed := range inputs {
		if _, err := seed.Shape.Merge(tensor.Partial(2)); err != nil || integers.check(seed.DType) != nil {
			return fmt.Errorf("the seed is %v, want int32[2] or int64[2]", seed)
		}
	}
	return nil
}

func randomShape(_ [][]int64, attrs Attrs) ([]int64, error) {
	partial := tensor.PartialShape(attrs["shape"].(ShapeAttr))
	shape, known := partial.Shape()
	if !known {
		return nil, fmt.Errorf("shape %v has an unknown or negative dimension", partial)
	}
	_, err := shape.NumElements()
	return shape, err
}

// blocksPerElement is how far TensorFlow moves a stream for each number drawn.
const blocksPerElement = 256

func claimAndDraw(c *Context, call call) ([]*Handle, error) {
	if err := c.checkSizes(nil, call.outputs); err != nil {
		return nil, c.refuse("RandomUniform", err)
	}
	count, _ := tensor.Shape(call.outputs[0].Shape.Dims()).NumElements() // checked by randomShape
	stream := [2]int64{call.attrs.integer("seed"), call.attrs.integer("seed2")}
	c.rt.mu.Lock()
	offset := c.rt.draws[stream]
	c.rt.draws[stream] += uint64(count) * blocksPerElement
	c.rt.mu.Unlock()

	attrs := maps.Clone(call.attrs)
	attrs["offset"] = IntAttr(offset)
	return c.Execute("_RandomUniformAt", attrs)
}
