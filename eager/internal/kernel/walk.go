package kernel

import "github.com/tffs/tffs/tensor"

// offsets holds a position or a stride for each of up to three operands.
type offsets [3]int

// A run is n neighbouring elements of the walked shape, from position at, and
// where they are found in each operand.
type run struct {
	at, n       int
	start, step offsets
}

type loop struct {
	n    int
	step offsets
}

// A walk visits a shape in row-major order. Its loops are innermost first.
type walk []loop

// outward adds a dimension outside the others. It merges it with the last one
// where it can, so that runs are as long as the layouts allow.
func (w walk) outward(n int, step offsets) walk {
	if n == 1 {
		return w
	}
	if len(w) > 0 {
		last := &w[len(w)-1]
		if step == (offsets{last.n * last.step[0], last.n * last.step[1], last.n * last.step[2]}) {
			last.n *= n
			return w
		}
	}
	return append(w, loop{n, step})
}

// broadcast calls visit for each run of shape, with operands stretched to it.
func broadcast(visit func(run), shape tensor.Shape, operands ...tensor.Shape) {
	w, stride := make(walk, 0, 4), offsets{1, 1, 1}
	for back := 1; back <= len(shape); back++ {
		var step offsets
		for i, operand := range operands {
			if back <= len(operand) && operand[len(operand)-back] != 1 {
				step[i] = stride[i]
				stride[i] *= int(operand[len(operand)-back])
			}
		}
		w = w.outward(int(shape[len(shape)-back]), step)
	}
	if product(shape) > 0 {
		w.each(visit)
	}
}

func (w walk) each(visit func(run)) {
	if len(w) == 0 {
		visit(run{n: 1})
		return
	}
	w.from(0, offsets{}, visit)
}

// from walks w starting at the given positions, and returns the next position.
func (w walk) from(at int, start offsets, visit func(run)) int {
	outer := w[len(w)-1]
	if len(w) == 1 {
		visit(run{at, outer.n, start, outer.step})
		return at + outer.n
	}
	for range outer.n {
		at = w[:len(w)-1].from(at, start, visit)
		for i, step := range outer.step {
			start[i] += step
		}
	}
	return at
}
