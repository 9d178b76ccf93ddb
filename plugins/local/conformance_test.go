package local_test

import (
	"errors"
	"testing"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/fstest"
	"github.com/tffs/tffs/plugins/local"
)

func newFS(t testing.TB, opts *local.Options) *filesystem.FS {
	fsys, p := filesystem.New(), local.New(opts)
	if err := errors.Join(fsys.Register("", p), fsys.Register("file", p)); err != nil {
		t.Fatal(err)
	}
	return fsys
}

func TestConformance(t *testing.T) {
	fstest.Run(t, func(t *testing.T) (*filesystem.FS, string) { return newFS(t, nil), t.TempDir() }, nil)
}
