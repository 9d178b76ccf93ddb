package memory_test

import (
	"testing"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/fstest"
	"github.com/tffs/tffs/plugins/memory"
)

func TestConformance(t *testing.T) {
	fstest.Run(t, func(t *testing.T) (*filesystem.FS, string) {
		fsys := filesystem.New()
		if err := fsys.Register("mem", memory.New(nil)); err != nil {
			t.Fatal(err)
		}
		return fsys, "mem://"
	}, nil)
}
