package kernel

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/tffs/tffs/eager/internal/shapes"
	"github.com/tffs/tffs/tensor"
)

// gemm adds the product of an m×k and a k×n matrix to c, as in BLAS.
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
		matMul(guarded(lib.Sgemm, lib.Sdot), out, a, b, transposeA, transposeB)
	case tensor.Float64:
		matMul(guarded(lib.Dgemm, lib.Ddot), out, a, b, transposeA, transposeB)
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

// guarded keeps a NaN or infinity in b from vanishing. BLAS skips the zeros of
// a, but 0 times either is NaN, and a damaged weight must show in the result.
func guarded[T float](fast gemm[T], dot func(n int, x []T, incX int, y []T, incY int) T) gemm[T] {
	return func(tA, tB blas.Transpose, m, n, k int, alpha T, a []T, lda int, b []T, ldb int, beta T, c []T, ldc int) {
		multiply := fast
		if slices.Contains(a, 0) && !finite(dot(len(b), b, 1, b, 1)) {
			multiply = plainGemm[T]
		}
		multiply(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
	}
}

func finite[T float](v T) bool { return math.Abs(float64(v)) <= math.MaxFloat64 }

// plainGemm is gemm by its definition, with alpha and beta taken to be 1.
func plainGemm[T number](tA, tB blas.Transpose, m, n, k int, _ T, a []T, lda int, b []T, ldb int, _ T, c []T, ldc int) {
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
