package eager

import (
	"errors"
	"fmt"

	"github.com/tffs/tffs/eager/internal/kernel"
	"github.com/tffs/tffs/eager/internal/shapes"
	"github.com/tffs/tffs/tensor"
)

const opCrossEntropy = "SparseSoftmaxCrossEntropyWithLogits"

// Softmax turns the last dimension of logits into probabilities.
func (c *Context) Softmax(logits *Handle) *Handle { return c.Op("Softmax", nil, logits) }

// SparseSoftmaxCrossEntropy returns the loss of each row of logits, which has
// shape [batch, classes], against the class that its integer label names.
func (c *Context) SparseSoftmaxCrossEntropy(logits, labels *Handle) *Handle {
	return only(c.Execute(opCrossEntropy, nil, logits, labels))
}

func softmaxOps() []builtin {
	return []builtin{
		{
			name: "Softmax", inputs: 1, dtype: floats.same,
			shape: func(in [][]int64, _ Attrs) ([]int64, error) {
				if len(in[0]) == 0 {
					return nil, errors.New("logits must have at least one dimension")
				}
				return in[0], nil
			},
			fill: func(out, in []*tensor.Tensor, _ Attrs) error {
				kernel.Softmax(out[0], in[0])
				return nil
			},
			gradient: chain(func(c *Context, g, _, y *Handle) *Handle { return softmaxGradient(c, g, y) }),
		},
		{
			name: opCrossEntropy, inputs: 2, dtype: floats.indexed, shapes: crossEntropyShapes, gradient: crossEntropyGradient,
			fill: func(out, in []*tensor.Tensor, _ Attrs) error {
				return kernel.CrossEntropy(out[0], out[1], in[0], in[1])
			},
		},
	}
}

func softmaxGradient(c *Context, g, probabilities *Handle) *Handle {
	expected := c.ExpandDims(c.Sum(c.Mul(g, probabilities), -1), -1)
	return c.Mul(c.Sub(g, expected), probabilities)
}

// crossEntropyShapes describes the loss and, as in TensorFlow, a second result:
// the gradient of each loss with respect to its logits.
func crossEntropyShapes(in [][]int64, _ Attrs) ([][]int64, error) {
	logits, labels := in[0], in[1]
	if logits == nil {
		logits = []int64{tensor.Unknown, tensor.Unknown}
	}
	if labels == nil {
		labels = []int64{tensor.Unknown}
	}
	if len(logits) == 2 {
		if batch, err := shapes.Same(logits[:1], labels); err == nil {
			return [][]int64{batch, {batch[0], logits[1]}}, nil
		}
	}
	return nil, fmt.Errorf("got logits %v and labels %v, want [batch,classes] and [batch]",
		tensor.Partial(logits...), tensor.Partial(labels...))
}

func crossEntropyGradient(c *Context, op *Backprop) []*Handle {
	g := c.Mul(c.ExpandDims(op.Upstream(0), -1), op.Outputs[1])
	if second := op.upstream[1]; second != nil {
		g = c.Add(g, softmaxGradient(c, second, c.Softmax(op.Inputs[0])))
	}
	return []*Handle{g}
}
