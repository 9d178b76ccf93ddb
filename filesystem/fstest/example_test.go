package fstest_test

import (
	"testing"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/fstest"
	"github.com/tffs/tffs/plugins/memory"
)

func ExampleRun() {
	var t *testing.T // that of your own test function

	fstest.Run(t, func(t *testing.T) (*filesystem.FS, string) {
		fsys := filesystem.New()
		t.Cleanup(func() { fsys.Close() })
		if err := fsys.Register("mine", memory.New(nil)); err != nil {
			t.Fatal(err)
		}
		return fsys, "mine://bucket/tests"
	}, &fstest.Options{Skip: map[string]string{"Create/Large": "the test bucket is small"}})
}
