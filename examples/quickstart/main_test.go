package main

import (
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/tffs/tffs/internal/fixture"
)

func tensorsPrinted(t *testing.T, args ...string) (before, tensors string) {
	t.Helper()
	var out strings.Builder
	if err := run(t.Context(), &out, args); err != nil {
		t.Fatal(err)
	}
	before, tensors, _ = strings.Cut(out.String(), `"`)
	tensors, _, _ = strings.Cut(tensors, "\nloaded 5 tensors")
	return before, tensors
}

func TestSampleFromTheBucketIsTheFixture(t *testing.T) {
	steps, remote := tensorsPrinted(t)
	_, local := tensorsPrinted(t, fixture.Get(t, "mlp").Path())
	if !strings.Contains(steps, "gs://my-bucket/mlp/model") || !strings.Contains(remote, "float32[4,16]") || remote != local {
		t.Errorf("printed\n%s%s\nand for the fixture\n%s", steps, remote, local)
	}
}

func TestMissingCheckpointIsAnError(t *testing.T) {
	if err := run(t.Context(), &strings.Builder{}, []string{t.TempDir()}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
