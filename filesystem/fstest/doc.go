// Package fstest checks a plugin against the contract of package filesystem.
//
// [Run] drives the plugin through a [filesystem.FS], as programs will. It covers
// the cases of TensorFlow's tests for modular filesystems, and adds conditions
// under racing writers, pinned reads, listing order, odd names, cancellation,
// appends, globs and the form of errors.
//
// A plugin is held to the [filesystem.Capabilities] that it reports. Where it
// lacks a feature, the suite checks the fallback, or that the call is refused.
//
// The suite works in directories of its own below a root and removes them, so it
// can run against a real bucket that holds other data. It writes about 40 MiB.
package fstest
