// Package apirecord compares what the code offers with the records under api/,
// which only ever grow.
package apirecord

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tffs/tffs/internal/fixture"
)

// Check fails the test if a line of the named record is no longer among
// features, or if a feature is not recorded. With $TFFS_RECORD_API set it
// records the new ones instead.
func Check(t testing.TB, record string, features []string) {
	t.Helper()
	path := filepath.Join(fixture.Path(t, ".."), "api", record)
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(c rune) bool { return c == '\n' || c == '\r' })
	for _, line := range missing(recorded, features) {
		t.Errorf("incompatible change: this was released, and is gone or altered:\n\t%s", line)
	}
	added := missing(features, recorded)
	if os.Getenv("TFFS_RECORD_API") == "" {
		if len(added) > 0 {
			t.Errorf("not in api/%s; to promise it for good, run this test with TFFS_RECORD_API=1:\n\t%s", record, strings.Join(added, "\n\t"))
		}
		return
	}
	all := slices.Compact(slices.Sorted(slices.Values(append(recorded, added...))))
	if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o666); err != nil {
		t.Fatal(err)
	}
}

func missing(lines, from []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(from, line) })
}
