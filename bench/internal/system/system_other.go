//go:build !linux

package system

import (
	"errors"
	"os"
	"os/exec"
)

// Isolate fails: there are no network namespaces here.
func Isolate(*exec.Cmd) error { return errors.ErrUnsupported }

// RaiseLoopback fails: there are no network namespaces here.
func RaiseLoopback() error { return errors.ErrUnsupported }

// OwnGroup does nothing.
func OwnGroup(*exec.Cmd) {}

// PeakMemory returns 0, which stands for unknown.
func PeakMemory() int64 { return 0 }

// PeakMemoryOf returns 0, which stands for unknown.
func PeakMemoryOf(*os.ProcessState) int64 { return 0 }

// Prefault does nothing.
func Prefault(int64) error { return nil }

// Hardware describes the processor and memory.
func Hardware() string { return "unknown processor" }
