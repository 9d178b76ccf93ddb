package eager

import (
	"fmt"

	"github.com/tffs/tffs/eager/internal/kernel"
	"github.com/tffs/tffs/eager/internal/shapes"
	"github.com/tffs/tffs/tensor"
)

// MatMul multiplies the matrices in the last two dimensions of a and b, and
// broadcasts any dimensions before them.
func (c *Context) MatMul(a, b *Handle) *Handle { return c.MatMulTransposed(a, b, false, false) }

// MatMulTransposed is MatMul with either operand's matrices transposed first.
func (c *Context) MatMulTransposed(a, b *Handle, transposeA, transposeB bool) *Handle {
	if a.Shape().Rank() == 2 && b.Shape().Rank() == 2 {
		return c.Op("MatMul", Attrs{"transpose_a": BoolAttr(transposeA), "transpose_b": BoolAttr(transposeB)}, a, b)
	}
	return c.Op("BatchMatMulV2", Attrs{"adj_x": BoolAttr(transposeA), "adj_y": BoolAttr(transposeB)}, a, b)
}

func matMulOps() []builtin {
	return []builtin{
		matMul("MatMul", "transpose_a", "transpose_b", false),
		matMul("BatchMatMulV2", "adj_x", "adj_y", true),
	}
}

func matMul(name, flagA, flagB string, batched bool) builtin {
	return builtin{
		name: name, inputs: 2, attrs: Attrs{flagA: BoolAttr(false), flagB: BoolAttr(false)}, dtype: numbers.same,
		shape: func(in [][]int64, attrs Attrs) ([]int64, error) {
			if !batched && (len(in[0]) != 2 || len(in[1]) != 2) {
				return nil, fmt.Errorf("got ranks %d and %d, want matrices", len(in[0]), len(in[1]))
			}
			return shapes.MatMul(in[0], in[1], attrs.flag(flagA), attrs.flag(flagB))
		},
		fill: func(out, in []*tensor.Tensor, attrs Attrs) error {
			kernel.MatMul(out[0], in[0], in[1], attrs.flag(flagA), attrs.flag(flagB))
			return nil
		},
		gradient: func(c *Context, op *Backprop) []*Handle {
			return matMulGradient(c, op, op.Attrs.flag(flagA), op.Attrs.flag(flagB))
		},
	}
}

func matMulGradient(c *Context, op *Backprop, transposedA, transposedB bool) []*Handle {
	a, b := op.Inputs[0], op.Inputs[1]
	return op.each(
		func(g *Handle) *Handle {
			if transposedA {
				return c.sumLike(c.MatMulTransposed(b, g, transposedB, true), a)
			}
			return c.sumLike(c.MatMulTransposed(g, b, false, !transposedB), a)
		},
		func(g *Handle) *Handle {
			if transposedB {
				return c.sumLike(c.MatMulTransposed(g, a, true, transposedA), b)
			}
			return c.sumLike(c.MatMulTransposed(a, g, !transposedA, false), b)
		})
}
