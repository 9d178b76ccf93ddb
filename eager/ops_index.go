package eager

import (
	"github.com/tffs/tffs/eager/internal/kernel"
	"github.com/tffs/tffs/eager/internal/shapes"
	"github.com/tffs/tffs/tensor"
)

// Slice takes size[i] elements from begin[i] in each dimension of x. A size of
// -1 takes the rest.
func (c *Context) Slice(x *Handle, begin, size []int64) *Handle {
	return c.Op("Slice", sliceAttrs(begin, size), x)
}

// Gather picks from params the positions along axis that indices lists. The
// shape of indices takes the place of that axis.
func (c *Context) Gather(params, indices *Handle, axis int) *Handle {
	return c.Op("GatherV2", axisAttr(axis), params, indices)
}

func sliceAttrs(begin, size []int64) Attrs {
	return Attrs{"begin": IntsAttr(begin), "size": IntsAttr(size)}
}

func indexingOps() []builtin {
	return []builtin{
		{
			name: "Slice", inputs: 1, attrs: sliceAttrs(nil, nil), required: []string{"begin", "size"},
			dtype: anyDType.same, shape: sliceShape, gradient: gradientOp("_SliceGrad", 0),
			fill: func(out, in []*tensor.Tensor, attrs Attrs) error {
				return tensor.Copy(out[0], nil, in[0], kernel.Box(attrs.integers("begin"), out[0].Shape()))
			},
		},
		{
			name: "_SliceGrad", inputs: 2, attrs: sliceAttrs(nil, nil),
			dtype: castable.same, shape: secondsShape(sliceShape), gradient: gradientOp("Slice"),
			fill: func(out, in []*tensor.Tensor, attrs Attrs) error {
				return tensor.Copy(out[0], kernel.Box(attrs.integers("begin"), in[0].Shape()), in[0], nil)
			},
		},
		{
			name: "GatherV2", inputs: 2, attrs: axisAttr(0),
			dtype: anyDType.indexed, shape: gatherShape, gradient: gradientOp("_GatherGrad", 0, 1), fillEmpty: true,
			fill: func(out, in []*tensor.Tensor, attrs Attrs) error {
				return kernel.Gather(out[0], in[0], in[1], axisOf(in[0], attrs))
			},
		},
		{
			name: "_GatherGrad", inputs: 3, attrs: axisAttr(0),
			dtype: floats.indexed, shape: secondsShape(gatherShape), gradient: gradientOp("GatherV2", 2),
			fill: func(out, in []*tensor.Tensor, attrs Attrs) error {
				return kernel.ScatterAdd(out[0], in[0], in[2], axisOf(out[0], attrs))
			},
		},
	}
}

func sliceShape(in [][]int64, attrs Attrs) ([]int64, error) {
	return shapes.Slice(in[0], attrs.integers("begin"), attrs.integers("size"))
}

func gatherShape(in [][]int64, attrs Attrs) ([]int64, error) {
	return shapes.Gather(in[0], in[1], attrs.integer("axis"))
}
