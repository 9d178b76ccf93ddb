//go:build !race

package gcstest

// serializeTimers has work to do only under the race detector.
func serializeTimers() (release func()) { return func() {} }
