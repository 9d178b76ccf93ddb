// Package tensor holds n-dimensional values: their element types, shapes and
// slices, conversion between types, and readable summaries.
//
// A [Tensor] is a [DType], a [Shape] and flat, row-major memory that the
// garbage collector owns. [Of] and [FromBytes] wrap existing memory, and [Data]
// and [Tensor.Bytes] view it, all without copying. Types that Go lacks, such as
// bfloat16 and the 8-bit floats, are best read through [Tensor.Convert].
//
// A tensor's dtype and shape never change. Its elements are ordinary memory:
// any number of goroutines may read them, or write separate parts of them.
package tensor
