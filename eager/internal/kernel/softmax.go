package kernel

import (
	"math"
	"slices"

	"github.com/tffs/tffs/tensor"
)

// Softmax normalizes x along its last dimension.
func Softmax(out, x *tensor.Tensor) { byFloat(x, softmax[float32], softmax[float64])(out, x) }

func softmax[T float](out, x *tensor.Tensor) {
	classes := int(x.Shape()[len(x.Shape())-1])
	outs, xs := values[T](out), values[T](x)
	for at := 0; at < len(xs); at += classes {
		softmaxRow(outs[at:at+classes], xs[at:at+classes])
	}
}

// softmaxRow returns the largest logit, which it subtracts to keep exp from
// overflowing, and the sum of the exponentials after that.
func softmaxRow[T float](out, logits []T) (largest, sum float64) {
	largest = float64(slices.Max(logits))
	for i, v := range logits {
		e := math.Exp(float64(v) - largest)
		out[i] = T(e)
		sum += e
	}
	scale := T(1 / sum)
	for i := range out {
		out[i] *= scale
	}
	return largest, sum
}

// CrossEntropy computes each row's loss against its label, and the gradient of
// that loss with respect to the row of logits.
func CrossEntropy(loss, backprop, logits, labels *tensor.Tensor) error {
	classes, err := checkedIndices(labels, logits.Shape()[1], "label")
	if err == nil {
		byFloat(logits, crossEntropy[float32], crossEntropy[float64])(loss, backprop, logits, classes)
	}
	return err
}

func crossEntropy[T float](loss, backprop, logits *tensor.Tensor, labels []int64) {
	n := int(logits.Shape()[1])
	for i, label := range labels {
		row, gradient := values[T](logits)[i*n:][:n], values[T](backprop)[i*n:][:n]
		largest, sum := softmaxRow(gradient, row)
		values[T](loss)[i] = T(math.Log(sum) - (float64(row[label]) - largest))
		gradient[label]--
	}
}
