package main

import (
	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/eager"
	"github.com/tffs/tffs/tensor"
)

const learningRate = 0.1

type batch struct{ input, labels *eager.Handle }

type dense struct{ kernel, bias *eager.Variable }

func newDense(c *eager.Context, inputs, outputs int64) (layer dense, err error) {
	// The values do not matter: a restore replaces them.
	if layer.kernel, err = c.NewVariable(c.RandomUniform(tensor.Float32, tensor.Shape{inputs, outputs}, 1, 1)); err != nil {
		return dense{}, err
	}
	layer.bias, err = c.NewVariable(c.RandomUniform(tensor.Float32, tensor.Shape{outputs}, 1, 1))
	return layer, err
}

func (d dense) apply(c *eager.Context, x *eager.Handle) *eager.Handle {
	return c.Add(c.MatMul(x, c.Read(d.kernel)), c.Read(d.bias))
}

// classifier has 4 inputs, 16 hidden units and 3 classes.
type classifier struct{ hidden, output dense }

func newClassifier(c *eager.Context) (m classifier, err error) {
	if m.hidden, err = newDense(c, 4, 16); err != nil {
		return classifier{}, err
	}
	m.output, err = newDense(c, 16, 3)
	return m, err
}

// tree names the variables as the attributes of the Python model are named.
func (m classifier) tree() checkpoint.Tree {
	return checkpoint.Tree{
		"hidden/kernel": m.hidden.kernel, "hidden/bias": m.hidden.bias,
		"output/kernel": m.output.kernel, "output/bias": m.output.bias,
	}
}

func (m classifier) loss(c *eager.Context, data batch) *eager.Handle {
	logits := m.output.apply(c, c.Relu(m.hidden.apply(c, data.input)))
	return c.Mean(c.SparseSoftmaxCrossEntropy(logits, data.labels))
}

// train takes one step of gradient descent, and returns the loss before it.
func (m classifier) train(c *eager.Context, data batch) (*tensor.Tensor, error) {
	weights := []*eager.Variable{m.hidden.kernel, m.hidden.bias, m.output.kernel, m.output.bias}
	tape := c.NewTape(nil)
	loss := m.loss(tape.Context(), data)
	gradients, err := tape.Gradient(loss, eager.Sources(weights)...)
	if err != nil {
		return nil, err
	}
	rate := c.Scalar(tensor.Float32, learningRate)
	for i, w := range weights {
		if err := c.AssignSub(w, c.Mul(rate, gradients[i])); err != nil {
			return nil, err
		}
	}
	return loss.Value()
}
