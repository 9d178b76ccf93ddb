package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/local"
	"github.com/tffs/tffs/tensor"
)

// testdata/released/1 is what the first release stored. It is never written again.
func TestWhatTheFirstReleaseSavedStillOpens(t *testing.T) {
	dir, ctx, fsys := t.TempDir(), t.Context(), filesystem.New()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(os.CopyFS(dir, os.DirFS("testdata/released/1")))
	check(fsys.Register("", local.New(nil)))
	wantW, wantB := orPanic(tensor.Of(tensor.Shape{2, 3}, []float32{1, 2, 3, 4, 5, 6})), tensor.Vector[int64](-1, 7)

	var w, b *tensor.Tensor
	tree := checkpoint.Tree{"w": checkpoint.Ref(&w), "b": checkpoint.Ref(&b)}
	for _, name := range []string{"single.safetensors", "sharded", "v1/model", "run"} {
		r := openForTest(t, fsys, filepath.Join(dir, name))
		w, b = orPanic(tensor.New(tensor.Float32, wantW.Shape())), tensor.Vector[int64](0, 0)
		_, err := r.Restore(ctx, tree, &checkpoint.RestoreOptions{Strict: true})
		check(err)
		report, err := r.Verify(ctx, nil)
		check(err)
		if !w.Equal(wantW) || !b.Equal(wantB) || len(report.Unverified) > 0 {
			t.Errorf("%s holds %v and %v, with no checksums for %q", name, w, b, report.Unverified)
		}
	}

	// The run goes on from its state file and its log of transactions.
	m, err := checkpoint.NewManager(fsys, filepath.Join(dir, "run"), &checkpoint.ManagerOptions{Keep: 2})
	check(err)
	check(m.SaveTree(ctx, 4, tree))
	check(m.Close(ctx))
	kept, err := m.List(ctx)
	if err != nil || len(kept) != 2 || kept[0].Step != 3 || kept[1].Step != 4 {
		t.Errorf("the run has %+v (%v), want steps 3 and 4", kept, err)
	}
}
