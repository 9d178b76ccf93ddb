// Package transfer plans and runs copies, syncs and removals of many files.
package transfer

import (
	"context"

	"github.com/tffs/tffs/filesystem"
)

// A Path is a file or a directory to work on.
type Path struct {
	URI string
	// Info, if the caller has it from a listing, saves a request.
	Info *filesystem.Info
}

// Stat describes p, without a request if that is known.
func (p Path) Stat(ctx context.Context, fsys *filesystem.FS) (filesystem.Info, error) {
	if p.Info != nil {
		return *p.Info, nil
	}
	return fsys.Stat(ctx, p.URI, nil)
}
