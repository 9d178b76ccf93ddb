package eager

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tffs/tffs/eager/internal/shapes"
	"github.com/tffs/tffs/tensor"
)

func builtinOps() map[string]*opDef {
	ops := map[string]*opDef{}
	for _, b := range slices.Concat(unaryOps(), binaryOps(), reductionOps(), matMulOps(), arrayOps(), indexingOps(), softmaxOps()) {
		ops[b.name] = b.def()
	}
	for _, def := range randomOps() {
		ops[def.Name] = def
	}
	return ops
}

// builtin is a short way to write the OpDef of an op whose results have one dtype.
type builtin struct {
	name     string
	inputs   int
	list     bool
	attrs    Attrs
	required []string
	dtype    dtypeRule
	// shape gives the shape of the one result, and is not asked unless every
	// input's rank is known. Nil means the first input's shape.
	shape shapeRule
	// shapes replaces shape for an op that has several results. Where a rank is
	// not known, its input and results are nil.
	shapes func(inputs [][]int64, attrs Attrs) ([][]int64, error)
	// fill computes into zeroed results, and is not called if all are empty.
	fill func(out, in []*tensor.Tensor, attrs Attrs) error
	// fillEmpty has fill called even then, for the checks that it makes.
	fillEmpty bool
	// view replaces fill for an op whose result is its first input's memory.
	view     bool
	gradient GradientFunc // nil: no gradient flows through the op
}

type (
	dtypeRule func(inputs []Spec, attrs Attrs) (tensor.DType, error)
	shapeRule func(inputs [][]int64, attrs Attrs) ([]int64, error)
)

func (b builtin) def() *opDef {
	return &opDef{constant: b.gradient == nil, OpDef: OpDef{
		Name: b.name, Inputs: b.inputs, InputList: b.list, Attrs: b.attrs, Required: b.required,
		Infer: b.infer, Kernel: b.kernel, Gradient: b.gradient,
	}}
}

func (b builtin) infer(inputs []Spec, attrs Attrs) ([]Spec, error) {
	dtype, err := b.dtype(inputs, attrs)
	if err != nil {
		return nil, err
	}
	if b.shape == nil && b.shapes == nil {
		return []Spec{{dtype, inputs[0].Shape}}, nil
	}
	dims := mapped(inputs, func(s Spec) []int64 { return s.Shape.Dims() })
	if b.shapes != nil {
		results, err := b.shapes(dims, attrs)
		return mapped(results, func(dims []int64) Spec {
			if dims == nil {
				return Spec{DType: dtype}
			}
			return Spec{dtype, tensor.Partial(dims...)}
		}), err
	}
	if slices.ContainsFunc(inputs, func(s Spec) bool { return s.Shape.Rank() == tensor.Unknown }) {
		return []Spec{{DType: dtype}}, nil
	}
	result, err := b.shape(dims, attrs)
	return []Spec{{dtype, tensor.Partial(result...)}}, err
}

func (b builtin) kernel(op *Op, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	if b.view {
		t, err := inputs[0].Reshape(op.Outputs[0].Shape.Dims())
		return []*tensor.Tensor{t}, err
	}
	results, empty := make([]*tensor.Tensor, len(op.Outputs)), true
	for i, spec := range op.Outputs {
		var err error
		if results[i], err = tensor.New(spec.DType, spec.Shape.Dims()); err != nil {
			return nil, err
		}
		empty = empty && results[i].Len() == 0
	}
	if empty && !b.fillEmpty {
		return results, nil
	}
	return results, b.fill(results, inputs, op.Attrs)
}

// dtypeSet is the dtypes that an op accepts.
type dtypeSet uint8

const (
	anyDType dtypeSet = iota
	castable
	numbers
	floats
	integers
)

func (s dtypeSet) check(d tensor.DType) error {
	isFloat, isInteger := d == tensor.Float32 || d == tensor.Float64, d == tensor.Int32 || d == tensor.Int64
	switch {
	case s == castable && !d.IsNumeric():
		return fmt.Errorf("dtype %v is not numeric", d)
	case s == numbers && !isFloat && !isInteger:
		return fmt.Errorf("dtype %v is not float32, float64, int32 or int64: use Cast", d)
	case s == floats && !isFloat:
		return fmt.Errorf("dtype %v is not float32 or float64: use Cast", d)
	case s == integers && !isInteger:
		return fmt.Errorf("dtype %v is not int32 or int64: use Cast", d)
	}
	return nil
}

// same is the rule for an op whose inputs and results have one dtype.
func (s dtypeSet) same(inputs []Spec, _ Attrs) (tensor.DType, error) {
	dtype := inputs[0].DType
	for _, input := range inputs[1:] {
		if input.DType != dtype {
			return 0, fmt.Errorf("dtypes %v and %v differ: use Cast", dtype, input.DType)
		}
	}
	return dtype, s.check(dtype)
}

// indexed is same for an op whose last input holds indices.
func (s dtypeSet) indexed(inputs []Spec, attrs Attrs) (tensor.DType, error) {
	last := len(inputs) - 1
	dtype, err := s.same(inputs[:last], attrs)
	return dtype, cmp.Or(err, integers.check(inputs[last].DType))
}

func broadcastShape(inputs [][]int64, _ Attrs) ([]int64, error) { return shapes.Broadcast(inputs...) }

// axisOf resolves the attribute "axis", which has been checked against t's rank.
func axisOf(t *tensor.Tensor, attrs Attrs) int {
	return shapes.Wrap(attrs.integer("axis"), len(t.Shape()))
}

func axisAttr(axis int) Attrs { return Attrs{"axis": IntAttr(axis)} }

// secondsShape is the rule for a gradient op that takes a gradient and the input
// x of a forward op, whose shape it has. The gradient must fit the forward op's
// result, which forward computes from x and the inputs after it.
func secondsShape(forward shapeRule) shapeRule {
	return func(inputs [][]int64, attrs Attrs) ([]int64, error) {
		result, err := forward(inputs[1:], attrs)
		if err == nil {
			_, err = shapes.Same(inputs[0], result)
		}
		return inputs[1], err
	}
}

// gradientOp is the gradient for a first input that another op computes, from
// the same attributes, the upstream gradient and the inputs at these positions.
func gradientOp(name string, inputs ...int) GradientFunc {
	return func(c *Context, op *Backprop) []*Handle {
		return op.each(func(g *Handle) *Handle {
			forward := mapped(inputs, func(i int) *Handle { return op.Inputs[i] })
			return c.Op(name, op.Attrs, slices.Insert(forward, 0, g)...)
		})
	}
}
