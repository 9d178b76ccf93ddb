package report

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func runs(k Key, times ...float64) (all []Run) {
	for _, s := range times {
		all = append(all, Run{Key: k, Title: "<" + k.Task + ">", Floor: 2, Seconds: s})
	}
	return all
}

func sample() *Results {
	failed := runs(Key{"cp-up", DefaultLink, Tffs, Default}, 2, 2)
	failed[1].Error = "wrong bytes"
	return &Results{Scale: 1, Runs: slices.Concat(failed,
		runs(Key{"load-w1", DefaultLink, Tffs, Default}, 9, 2.1, 2),
		runs(Key{"load-w1", DefaultLink, TensorFlow, Default}, 25),
		runs(Key{"load-w1", DefaultLink, TensorFlow, Tuned}, 2.42, 2.62),
		runs(Key{"load-w1", StragglerLink, Tffs, Default}, 2),
		runs(Key{"load-w1" + Tenth, DefaultLink, Tffs, Default}, 0.2),
		runs(Key{"tree-up", DefaultLink, Tffs, Default}, 1),
		runs(Key{"tree-up", DefaultLink, "gcsfs", Default}, 3),
		runs(Key{"tree-up", DefaultLink, Rclone, Default}, 20),
		runs(Key{"tree-up", DefaultLink, Rclone, Tuned}, 1),
	)}
}

func TestVerdicts(t *testing.T) {
	got := sample().Markdown()
	for _, want := range []string{
		"<load-w1> | default | time over the floor | at most 1.08 | 1.05 | met |",
		"at least 1.3 | 1.20 | **missed** |",
		"over the tensors' bytes | at most 1.1 |  | not measured |",
		"under 1.3 |  | not measured |", // no request straggled
		"at most 10 | 10.5 | **missed** |",
		"the best peer's default | at least 2 | 3 | met |",
		"<cp-up> | default | time over the floor | at most 1.15 |  | **failed** |",
		"| tensorflow, tuned | 2.52 | 2.42 to 2.62 | 2 | 1.26 | 1.20 |",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
}

func TestChartIsWellFormed(t *testing.T) {
	var svg struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(sample().Chart()), &svg); err != nil || !slices.Contains(svg.Texts, "<tree-up>") {
		t.Errorf("texts %q, %v", svg.Texts, err)
	}
}

func TestJoinLetsLaterFilesReplace(t *testing.T) {
	k := Key{"load-w1", DefaultLink, Tffs, Default}
	var files []string
	for _, r := range []*Results{sample(), {Scale: 1, Runs: runs(k, 5)}, {Scale: 0.1}} {
		base := filepath.Join(t.TempDir(), "r")
		if err := r.Write(base); err != nil {
			t.Fatal(err)
		}
		files = append(files, base+".json")
	}
	joined, err := Join(files[:2])
	if err != nil || joined.cell(k).median(seconds) != 5 || len(joined.Runs) != len(sample().Runs)-2 {
		t.Errorf("joined %+v, %v", joined, err)
	}
	if _, err := Join(files); err == nil {
		t.Error("joined results of different scales")
	}
}

func TestFillKeepsTheRestOfThePage(t *testing.T) {
	page, err := os.ReadFile("../../../docs/performance.md")
	if err != nil {
		t.Fatal(err)
	}
	doc := filepath.Join(t.TempDir(), "page.md")
	if err := os.WriteFile(doc, page, 0o666); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if err := sample().Fill(doc); err != nil {
			t.Fatal(err)
		}
	}
	before, _, _ := strings.Cut(string(page), regionStart)
	_, after, _ := strings.Cut(string(page), regionEnd)
	text, err := os.ReadFile(doc)
	if got := string(text); err != nil || !strings.HasPrefix(got, before) || !strings.HasSuffix(got, after) || strings.Count(got, "### Targets") != 1 {
		t.Errorf("filled to %s, %v", text, err)
	}
}
