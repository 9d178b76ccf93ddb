package integration

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins"
	"github.com/tffs/tffs/tensor"
)

// readmeExample is quoted in README.md.
func readmeExample(ctx context.Context) error {
	fsys, err := plugins.NewFS(nil) // local paths, mem:// and gs://
	if err != nil {
		return err
	}
	defer fsys.Close()

	r, err := checkpoint.Open(ctx, fsys, "gs://my-bucket/run", nil) // the latest checkpoint there
	if err != nil {
		return err
	}
	defer r.Close()
	weights, err := r.ReadAll(ctx, nil)
	if err != nil {
		return err
	}
	bias, err := tensor.Data[float32](weights["model/output/bias/.ATTRIBUTES/VARIABLE_VALUE"])
	if err != nil {
		return err
	}
	clear(bias)
	return checkpoint.Save(ctx, fsys, "gs://my-bucket/edited/model", weights, nil)
}

func TestReadmeExample(t *testing.T) {
	server := gcstest.New(t, nil)
	t.Setenv("STORAGE_EMULATOR_HOST", server.URL())
	for _, name := range []string{"checkpoint", "ckpt-300.index", "ckpt-300.data-00000-of-00001"} {
		data, err := os.ReadFile(filepath.Join(fixture.Get(t, "run").Dir, name))
		if err != nil {
			t.Fatal(err)
		}
		server.Put(gcstest.Bucket, "run/"+name, data)
	}
	if err := readmeExample(t.Context()); err != nil {
		t.Fatal(err)
	}
	if saved := server.List(gcstest.Bucket, "edited/model"); len(saved) != 2 {
		t.Errorf("saved %q, want an index and a data file", saved)
	}
}
