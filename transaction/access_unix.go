//go:build unix

package transaction

import (
	"errors"

	"golang.org/x/sys/unix"
)

// checkAccess fails if a local directory exists and this process may not change it.
func checkAccess(dir string) error {
	if err := unix.Access(dir, unix.W_OK|unix.X_OK); errors.Is(err, unix.EACCES) || errors.Is(err, unix.EROFS) {
		return err
	}
	return nil
}
