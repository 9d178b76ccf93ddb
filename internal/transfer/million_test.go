package transfer

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"runtime"
	"testing"

	"github.com/tffs/tffs/filesystem"
)

const million = 1_000_000

// invented is a store in which each bucket has a million files that no other
// has. Copies and removals succeed, and change nothing.
type invented struct{ filesystem.Plugin }

func (invented) Capabilities() filesystem.Capabilities {
	return filesystem.Capabilities{Layout: filesystem.Flat, Conditions: true}
}

func (invented) Stat(context.Context, filesystem.URI, filesystem.StatOptions) (filesystem.Info, error) {
	return filesystem.Info{}, fs.ErrNotExist
}

func (invented) List(_ context.Context, u filesystem.URI, _ filesystem.ListOptions) iter.Seq2[filesystem.Info, error] {
	return func(yield func(filesystem.Info, error) bool) {
		for i := range million {
			if !yield(filesystem.Info{Name: fmt.Sprintf("d%04d/f%07d-%s", i/1000, i, u.Host), Version: fmt.Sprint(i)}, nil) {
				return
			}
		}
	}
}

func (invented) Copy(context.Context, filesystem.URI, filesystem.URI, filesystem.CopyOptions) (filesystem.Info, error) {
	return filesystem.Info{}, nil
}

func (invented) Remove(context.Context, filesystem.URI, filesystem.RemoveOptions) error { return nil }

// BenchmarkSyncAMillionFiles copies a million files and deletes a million more,
// and reports the most memory that the process has had.
func BenchmarkSyncAMillionFiles(b *testing.B) {
	fsys := filesystem.New()
	if err := fsys.Register("store", invented{}); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		sum, err := Sync(b.Context(), fsys, "store://a", "store://b", Options{Observer: &world{journal: &journal{}}, Delete: true})
		if want := (Summary{Copied: million, Removed: million}); err != nil || sum != want {
			b.Fatalf("got %+v, %v", sum, err)
		}
	}
	var mem runtime.MemStats
	runtime.ReadMemStats(&mem)
	b.ReportMetric(float64(mem.Sys>>20), "peak-MiB")
}
