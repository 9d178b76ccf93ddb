package integration

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/tffs/tffs/internal/fixture"
)

// TestTensorFlowRestoresEditedCheckpoints edits the fixtures with the real
// binary, and has testdata/restore_edits.py restore each result into live objects.
func TestTensorFlowRestoresEditedCheckpoints(t *testing.T) {
	fixture.NeedPython(t)
	t.Parallel()
	dir, fixtures := t.TempDir(), fixture.Path(t, ".")
	for _, line := range []string{
		"convert --strip-optimizer @/keras-adam keras-stripped",
		"convert --strip-optimizer --rename ^model/=net/ @/keras-adam keras-renamed",
		"convert --strip-optimizer --max-shard-size 100 @/slots slots-stripped",
		"convert --rename ^model/=net/trunk/ --rename bias$=offset @/slots slots-renamed",
		"convert --exclude hidden --exclude s* @/run run-output",
		"convert --cast bfloat16 @/mlp mlp-half",
		"convert --real-names @/mlp mlp.safetensors",
		"convert @/mlp keyed.safetensors",
		"convert keyed.safetensors mlp-again",
		"convert @/v1-partitioned from-v1",
		"convert --format tf-v1 @/v2-partitioned to-v1",
		"cp @/v2-sharded copied",
	} {
		args := strings.Fields("ckpt " + line)
		for i := range args {
			args[i] = strings.Replace(args[i], "@", fixtures, 1)
		}
		cmd := exec.CommandContext(t.Context(), tffsBinary(t), args...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", line, err, out)
		}
	}
	out := fixture.Python(t, readFile(t, "testdata/restore_edits.py"), fixtures, dir)
	if got := strings.Count(string(out), "restored "); got != 9 {
		t.Errorf("%d of 9 checks ran:\n%s", got, out)
	}
}
