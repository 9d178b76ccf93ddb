package integration

import (
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tffs/tffs/internal/fixture"
)

func TestCkptLsPrintsWhatTheRealReadersFind(t *testing.T) {
	t.Parallel()
	tffs := tffsBinary(t)
	for _, c := range fixture.All(t) {
		var got fixture.Listing
		out, err := exec.CommandContext(t.Context(), tffs, "ckpt", "ls", "--json", "--sha256", c.Path()).Output()
		if err == nil {
			err = json.Unmarshal(out, &got)
		}
		if diff := cmp.Diff(c.Listing, got); err != nil || diff != "" {
			t.Errorf("%s: error %v, difference %s", c.Name, err, diff)
		}
	}
}
