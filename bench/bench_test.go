package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tffs/tffs/bench/internal/report"
	"github.com/tffs/tffs/bench/internal/workload"
)

// TestMain lets the test binary stand in for the harness, which starts itself
// again as a worker and inside its namespace.
func TestMain(m *testing.M) {
	if os.Getenv(scratchVariable) != "" || len(os.Args) > 1 && os.Args[1] == "worker" {
		main()
		return
	}
	m.Run()
}

func TestEveryTaskRunsAndPassesItsCheck(t *testing.T) {
	if testing.Short() {
		t.Skip("builds and runs programs")
	}
	t.Setenv("TFFS_PYTHON", "")
	dir := t.TempDir()
	out := filepath.Join(dir, "results")
	tasks := slices.DeleteFunc(taskNames(), func(name string) bool { return strings.HasSuffix(name, report.Tenth) })
	err := run(t.Context(), []string{
		"-data", dir, "-out", out, "-scale", "0.002", "-repeats", "1",
		"-tools", "tffs", "-links", "default,disk", "-tasks", strings.Join(tasks, ","),
	})
	if err != nil {
		t.Fatal(err)
	}
	results, err := report.Join([]string{out + ".json"})
	if err != nil || len(results.Runs) != len(tasks) {
		t.Fatalf("results %+v, %v; want %d runs", results, err, len(tasks))
	}
}

func TestEveryTargetIsMeasured(t *testing.T) {
	for _, k := range report.Judged() {
		if !slices.ContainsFunc(allTasks(), func(t task) bool { return t.name == k.Task && slices.Contains(t.links, k.Link) }) {
			t.Errorf("no task gives %+v", k)
		}
	}
}

func TestChecksNoticeWrongOutput(t *testing.T) {
	const right = "d0000/f0000\nd0000/f0001\n"
	w := workload.Workload{Kind: workload.W5, Scale: 2e-5}
	m, err := w.Ensure(t.Context(), t.TempDir(), nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		name  string
		check check
		files map[string]string
		ok    bool
	}{
		{"a listing", listed, map[string]string{"output": right}, true},
		{"a listing out of order", listed, map[string]string{"output": right[12:] + right[:12]}, false},
		{"a short listing", listed, map[string]string{"output": right[:12]}, false},
		{"a copy", downloaded, map[string]string{"files/d0000/f0000": "", "files/d0000/f0001": ""}, true},
		{"a damaged copy", downloaded, map[string]string{"files/d0000/f0000": "x", "files/d0000/f0001": ""}, false},
		{"a leftover", downloaded, map[string]string{"files/d0000/f0000": "", "files/d0000/f0001": "", "files/.part": ""}, false},
	} {
		tr := &trial{harness: &harness{scratch: t.TempDir()}, workload: w, manifest: m}
		tr.run.Tool = report.Tffs
		for name, text := range tc.files {
			path := filepath.Join(tr.space(), name)
			if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
				t.Fatal(err)
			}
		}
		if err := tc.check(t.Context(), tr); (err == nil) != tc.ok {
			t.Errorf("%s: %v", tc.name, err)
		}
	}
}

func TestPeersNeedANamespace(t *testing.T) {
	t.Setenv("TFFS_PYTHON", filepath.Join(t.TempDir(), "never-run"))
	h := &harness{config: &config{}}
	if err := h.findPeers(t.Context()); err != nil {
		t.Fatal(err)
	}
	if slices.ContainsFunc(h.cells(), func(c *cell) bool { return c.contender.tool != report.Tffs }) {
		t.Error("a peer would run outside a namespace")
	}
}
