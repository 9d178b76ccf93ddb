package eager_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tffs/tffs/eager"
	"github.com/tffs/tffs/tensor"
)

func Example() {
	c, err := eager.NewContext(nil)
	if err != nil {
		log.Fatal(err)
	}
	x := c.Reshape(c.Const(tensor.Vector[float32](1, 2, 3, 4, 5, 6)), 2, 3)
	y, err := c.Sum(c.MatMul(x, c.Transpose(x)), 1).Value()
	fmt.Println(y, err)

	_, err = c.Relu(c.MatMul(x, x)).Value()
	fmt.Println(err)
	// Output:
	// float32[2] [46 109] <nil>
	// eager: MatMul: cannot multiply [2,3] by [2,3]: inner dimensions are 3 and 2
}

func ExampleTape() {
	c, err := eager.NewContext(nil)
	if err != nil {
		log.Fatal(err)
	}
	w, err := c.NewVariable(c.Const(tensor.Vector(3.0, -1.0)))
	if err != nil {
		log.Fatal(err)
	}
	tape := c.NewTape(nil)
	r := tape.Context() // only ops run through r are recorded
	loss := r.Sum(r.Square(r.Read(w)))
	gradients, err := tape.Gradient(loss, w)
	if err != nil {
		log.Fatal(err)
	}
	if err := c.AssignSub(w, c.Mul(c.Scalar(tensor.Float64, 0.25), gradients[0])); err != nil {
		log.Fatal(err)
	}
	fmt.Println(w)
	// Output: variable float64[2] on CPU:0 [1.5 -0.5]
}

func ExampleContext_Trace() {
	c, err := eager.NewContext(nil)
	if err != nil {
		log.Fatal(err)
	}
	rows := eager.Spec{DType: tensor.Float64, Shape: tensor.Partial(tensor.Unknown, 2)}
	norm, err := c.Trace("Norm", []eager.Spec{rows}, func(c *eager.Context, args []*eager.Handle) []*eager.Handle {
		return []*eager.Handle{c.Sqrt(c.Sum(c.Square(args[0]), 1))}
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := c.RegisterFunction(norm); err != nil {
		log.Fatal(err)
	}
	points := c.Reshape(c.Const(tensor.Vector(3.0, 4, 5, 12)), -1, 2)
	fmt.Println(norm.Results(), c.Op("Norm", nil, points))
	// Output: [float64[?]] float64[2] on CPU:0 [5 13]
}

func ExampleParallel() {
	c, err := eager.NewContext(&eager.Options{CPUs: 2})
	if err != nil {
		log.Fatal(err)
	}
	p, err := c.NewParallel("pair", "CPU:0", "CPU:1")
	if err != nil {
		log.Fatal(err)
	}
	x := p.Pack(c, c.Const(tensor.Vector(1.0, 2)), c.Const(tensor.Vector(3.0, 4)))
	squares := c.Square(x) // runs on both at once
	fmt.Println(squares)
	fmt.Println(p.Sum(c, squares))
	// Output:
	// float64[2] on pair {[1 4], [9 16]}
	// float64[2] on pair {[10 20], [10 20]}
}

func ExampleContext_RegisterOp() {
	c, err := eager.NewContext(nil)
	if err != nil {
		log.Fatal(err)
	}
	err = c.RegisterOp(eager.OpDef{
		Name:   "Scale",
		Inputs: 1,
		Attrs:  eager.Attrs{"by": eager.FloatAttr(1)},
		Infer: func(inputs []eager.Spec, _ eager.Attrs) ([]eager.Spec, error) {
			if inputs[0].DType != tensor.Float64 {
				return nil, fmt.Errorf("got %v, want float64", inputs[0])
			}
			return inputs, nil
		},
		Kernel: func(op *eager.Op, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
			out := inputs[0].Clone()
			values, err := tensor.Data[float64](out)
			for i := range values {
				values[i] *= float64(op.Attrs["by"].(eager.FloatAttr))
			}
			return []*tensor.Tensor{out}, err
		},
		Gradient: func(c *eager.Context, op *eager.Backprop) []*eager.Handle {
			return []*eager.Handle{c.Op("Scale", op.Attrs, op.Upstream(0))}
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	triple := func(c *eager.Context, x []*eager.Handle) *eager.Handle {
		return c.Op("Scale", eager.Attrs{"by": eager.FloatAttr(3)}, x[0])
	}
	fmt.Println(c.CheckGradient(triple, []*tensor.Tensor{tensor.Vector(0.5, -2)}, nil))
	// Output: <nil>
}

// logged is the CPU, but prints each op. Its buffers are tensors.
type logged struct{}

func (logged) Upload(_ context.Context, t *tensor.Tensor) (eager.Buffer, error) { return t, nil }

func (logged) Download(_ context.Context, b eager.Buffer) (*tensor.Tensor, error) {
	return b.(*tensor.Tensor), nil
}

func (logged) Execute(_ context.Context, op *eager.Op, inputs []eager.Buffer) (outputs []eager.Buffer, err error) {
	fmt.Println(op.Name, op.Outputs)
	var tensors []*tensor.Tensor
	for _, b := range inputs {
		tensors = append(tensors, b.(*tensor.Tensor))
	}
	results, err := op.Run(tensors)
	for _, t := range results {
		outputs = append(outputs, t)
	}
	return outputs, err
}

func ExampleDevice() {
	c, err := eager.NewContext(nil)
	if err != nil {
		log.Fatal(err)
	}
	if err := c.RegisterDevice("logged", logged{}); err != nil {
		log.Fatal(err)
	}
	x := c.On("logged").Const(tensor.Vector(3.0, 4))
	fmt.Println(c.Sum(c.Square(x)))
	// Output:
	// Square [float64[2]]
	// Sum [float64[]]
	// float64[] on logged 25
}

// The maps are what checkpoint.Reader.ReadAll returns and checkpoint.Save takes.
func Example_average() {
	c, err := eager.NewContext(nil)
	if err != nil {
		log.Fatal(err)
	}
	a := map[string]*tensor.Tensor{"bias": tensor.Vector[float32](1, 2), "step": tensor.Scalar[int64](20)}
	b := map[string]*tensor.Tensor{"bias": tensor.Vector[float32](2, 6), "step": tensor.Scalar[int64](10)}
	mean := map[string]*tensor.Tensor{}
	for name, t := range a {
		mean[name] = t // step counters and the object graph are not averaged
		if !t.DType().IsFloat() {
			continue
		}
		x, y := c.Cast(c.Share(t), tensor.Float64), c.Cast(c.Share(b[name]), tensor.Float64)
		half := c.Mul(c.AddN(x, y), c.Scalar(tensor.Float64, 0.5)) // AddN does not broadcast
		if mean[name], err = c.Cast(half, t.DType()).Value(); err != nil {
			log.Fatalf("%s: %v", name, err)
		}
	}
	fmt.Println(mean)
	// Output: map[bias:float32[2] [1.5 4] step:int64[] 20]
}
