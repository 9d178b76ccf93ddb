// Package eager is a small tensor runtime in pure Go, modelled on TensorFlow's
// eager C API. It lets a program use the weights in a checkpoint: run a model,
// check a conversion, average checkpoints or fine-tune for a few steps.
//
// Ops are methods of a [Context]. Each returns a [Handle] that carries either a
// value or an error, so expressions nest, and a failure comes out, with the name
// of the op, when a result is read. Calls that yield a list, or nothing, return
// an error beside it.
//
// A Context is also a scope. [Context.On] gives one whose ops run on a device,
// [Tape.Context] one whose ops are recorded for gradients, and [Context.Trace]
// one whose ops build a [Function]. A model written as a Go function of a
// *Context works unchanged in all of them.
//
// Everything here is safe for concurrent use, and no value changes once a handle
// holds it. Memory is the garbage collector's, and an idle context has no
// goroutines, so there is nothing to close.
package eager
