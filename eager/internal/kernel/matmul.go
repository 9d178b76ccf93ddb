package kernel

import (
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/tffs/tffs/eager/internal/shapes"
	"github.com/tffs/tffs/tensor"
)

// gemm multiplies an m×k and a k×n matrix, as in BLAS. Here the matrices have no
// gaps, alpha and beta are 1, and c starts as zeros.
type gemm[T number] func(tA, tB blas.Transpose, m, n, k int, alpha T, a []T, lda int, b []T, ldb int, beta T, c []T, ldc int)

// MatMul multiplies the matrices in the last two dimensions of a and b, and
// broadcasts the dimensions before them.
func MatMul(out, a, b *tensor.Tensor, transposeA, transposeB bool) {
	if a.Len() == 0 {
		return
	}
	var lib gonum.Implementation
	switch a.DType() {
	case tensor.Float32:
		matMul(floatGemm(lib.Sgemm, lib.Sdot), out, a, b, transposeA, transposeB)
	case tensor.Float64:
		matMul(floatGemm(lib.Dgemm, lib.Ddot), out, a, b, transposeA, transposeB)
	case tensor.Int32:
		matMul(plainGemm[int32], out, a, b, transposeA, transposeB)
	default:
		matMul(plainGemm[int64], out, a, b, transposeA, transposeB)
	}
}

func matMul[T number](multiply gemm[T], out, a, b *tensor.Tensor, transposeA, transposeB bool) {
	rows, inner := shapes.Matrix(a.Shape(), transposeA)
	_, columns := shapes.Matrix(b.Shape(), transposeB)
	m, n, k := int(rows), int(columns), int(inner)
	tA, lda, tB, ldb := blas.NoTrans, k, blas.NoTrans, n
	if transposeA {
		tA, lda = blas.Trans, m
	}
	if transposeB {
		tB, ldb = blas.Trans, k
	}
	outs, as, bs := values[T](out), values[T](a), values[T](b)
	broadcast(func(r run) {
		for i := range r.n {
			left := as[(r.start[0]+i*r.step[0])*m*k:][:m*k]
			right := bs[(r.start[1]+i*r.step[1])*k*n:][:k*n]
			multiply(tA, tB, m, n, k, 1, left, lda, right, ldb, 1, outs[(r.at+i)*m*n:][:m*n], n)
		}
	}, batchOf(out), batchOf(a), batchOf(b))
}

func batchOf(t *tensor.Tensor) tensor.Shape { return t.Shape()[:len(t.Shape())-2] }

type dotProduct[T float] func(n int, x []T, incX int, y []T, incY int) T

// Past these sizes, dot products repay the transposing that they need: gonum's
// gemm works on strips of 64 elements, and spends much of its time between them.
const (
	dotMinSide  = 32
	dotMinInner = 256
)

// floatGemm chooses how to multiply. gonum's gemm skips the zeros of a, but 0
// times a NaN or infinity is NaN, and a damaged weight must show in the result.
func floatGemm[T float](usual gemm[T], dot dotProduct[T]) gemm[T] {
	return func(tA, tB blas.Transpose, m, n, k int, alpha T, a []T, lda int, b []T, ldb int, beta T, c []T, ldc int) {
		large := min(m, n) >= dotMinSide && k >= dotMinInner
		if !large && (!slices.Contains(a, 0) || finite(dot(len(b), b, 1, b, 1))) {
			usual(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
			return
		}
		if tA == blas.Trans {
			a = transposed(a, k, m)
		}
		if tB == blas.NoTrans {
			b = transposed(b, k, n)
		}
		dot.rowsByRows(c, a, b, k)
	}
}

// tile is how many rows are worked on together, so that they stay in cache.
const tile = 32

func transposed[T float](x []T, rows, columns int) []T {
	out := make([]T, len(x))
	for first := 0; first < rows; first += tile {
		for j := range columns {
			for i := first; i < min(first+tile, rows); i++ {
				out[j*rows+i] = x[i*columns+j]
			}
		}
	}
	return out
}

// rowsByRows sets c[i,j] to the product of row i of a and row j of b, on all cores.
func (dot dotProduct[T]) rowsByRows(c, a, b []T, k int) {
	m, n := len(a)/k, len(b)/k
	var group sync.WaitGroup
	for first := 0; first < n; first += tile {
		group.Go(func() {
			for i := range m {
				for j := first; j < min(first+tile, n); j++ {
					c[i*n+j] = dot(k, a[i*k:], 1, b[j*k:], 1)
				}
			}
		})
	}
	group.Wait()
}

func finite[T float](v T) bool { return math.Abs(float64(v)) <= math.MaxFloat64 }

// plainGemm is gemm by its definition, for the types that BLAS lacks.
func plainGemm[T integer](tA, tB blas.Transpose, m, n, k int, _ T, a []T, lda int, b []T, ldb int, _ T, c []T, ldc int) {
	aDown, aAcross := steps(tA, lda)
	bDown, bAcross := steps(tB, ldb)
	for i := range m {
		row := c[i*ldc:][:n]
		for l := range k {
			scale := a[i*aDown+l*aAcross]
			for j := range row {
				row[j] += scale * b[l*bDown+j*bAcross]
			}
		}
	}
}

func steps(t blas.Transpose, stride int) (down, across int) {
	if t == blas.Trans {
		return 1, stride
	}
	return stride, 1
}
