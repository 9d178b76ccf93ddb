//go:build !linux

package disk

import (
	"errors"
	"syscall"
)

func startWriting(syscall.RawConn, int64, int64) {}

func syncMount(syscall.RawConn) error { return errors.ErrUnsupported }
