// Package report turns the benchmark's runs into medians, verdicts on its
// targets, Markdown tables and a chart.
package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The tools, settings, links and metrics that targets refer to.
const (
	Tffs       = "tffs"
	TensorFlow = "tensorflow"
	Rclone     = "rclone"

	Default = "default"
	Tuned   = "tuned"

	DefaultLink   = "default"
	SlowLink      = "slow"
	FastLink      = "fast"
	StragglerLink = "straggler"
	NoMoveLink    = "no-move"
	Disk          = "disk"

	// Tenth ends the name of a task that runs at a tenth of another's size.
	Tenth = "-tenth"

	AllocsPerRead   = "allocations a read"
	ReadsAlone      = "reads a second, 1 goroutine"
	ReadsInParallel = "reads a second, 64 goroutines"
)

// Results are the raw figures of one or more invocations.
type Results struct {
	Machine  string
	Scale    float64
	Versions map[string]string
	Notes    []string `json:",omitempty"`
	Runs     []Run
}

// A Key is shared by the repeats of one measurement.
type Key struct{ Task, Link, Tool, Setting string }

// A Run is one measurement.
type Run struct {
	Key
	Title string
	// Bytes is the size of the workload.
	Bytes int64
	// Floor is the least time that the link allows, in seconds, or 0 if none.
	Floor     float64
	Seconds   float64
	PeakBytes int64
	Traffic   Traffic
	Metrics   map[string]float64 `json:",omitempty"`
	Error     string             `json:",omitempty"`
}

// Traffic is what the server counted during a run.
type Traffic struct {
	Requests, RoundTrips, Stragglers, PeakConcurrency int
	ByKind                                            map[string]int
	BytesIn, BytesOut                                 int64
}

func (r Run) String() string {
	label := fmt.Sprintf("%-20s %-9s %-11s %-7s", r.Task, r.Link, r.Tool, r.Setting)
	if r.Error != "" {
		return label + " FAILED: " + r.Error
	}
	return fmt.Sprintf("%s %7.3f s %5d MiB %5d requests %3d trips", label, r.Seconds, r.PeakBytes>>20, r.Traffic.Requests, r.Traffic.RoundTrips)
}

// Join reads results files. The runs of a measurement in a later file replace
// those in earlier ones, so one task can be measured again by itself.
func Join(files []string) (*Results, error) {
	all := &Results{Versions: map[string]string{}}
	for i, file := range files {
		var r Results
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(text, &r); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if i > 0 && (r.Machine != all.Machine || r.Scale != all.Scale) {
			return nil, fmt.Errorf("%s was measured on another machine or at another scale than %s", file, files[0])
		}
		all.Machine, all.Scale = r.Machine, r.Scale
		maps.Copy(all.Versions, r.Versions)
		all.Notes = slices.Compact(slices.Sorted(slices.Values(append(all.Notes, r.Notes...))))
		all.Runs = append(slices.DeleteFunc(all.Runs, func(old Run) bool { return r.cell(old.Key) != nil }), r.Runs...)
	}
	return all, nil
}

// Sort puts the runs in the order of the given tasks, with tffs first in each.
func (r *Results) Sort(tasks []string) {
	links := []string{DefaultLink, Disk, SlowLink, FastLink, StragglerLink, NoMoveLink}
	tool := func(r Run) string { return strings.TrimPrefix(r.Tool, Tffs) }
	slices.SortStableFunc(r.Runs, func(a, b Run) int {
		return cmp.Or(slices.Index(tasks, a.Task)-slices.Index(tasks, b.Task), slices.Index(links, a.Link)-slices.Index(links, b.Link),
			cmp.Compare(tool(a), tool(b)), cmp.Compare(a.Setting, b.Setting))
	})
}

// Write writes base.json, base.md and base.svg.
func (r *Results) Write(base string) error {
	raw, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(base+".json", append(raw, '\n'), 0o666),
		os.WriteFile(base+".md", []byte(r.Markdown()), 0o666),
		os.WriteFile(base+".svg", []byte(r.Chart()), 0o666))
}

const (
	regionStart = "<!-- results: written by go run ./bench -doc -->"
	regionEnd   = "<!-- end of results -->"
)

// Fill replaces the marked region of a Markdown file with the tables, and writes
// the chart beside the file.
func (r *Results) Fill(doc string) error {
	text, err := os.ReadFile(doc)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(text), regionStart)
	_, after, ok := strings.Cut(rest, regionEnd)
	if !ok {
		return fmt.Errorf("%s has no region from %q to %q", doc, regionStart, regionEnd)
	}
	chart := strings.TrimSuffix(doc, filepath.Ext(doc)) + ".svg"
	filled := fmt.Sprintf("%s%s\n\n![Median seconds for each task and tool](%s)\n\n%s\n%s%s",
		before, regionStart, filepath.Base(chart), r.Markdown(), regionEnd, after)
	return errors.Join(os.WriteFile(chart, []byte(r.Chart()), 0o666), os.WriteFile(doc, []byte(filled), 0o666))
}
