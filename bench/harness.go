package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/tffs/tffs/bench/internal/report"
	"github.com/tffs/tffs/bench/internal/system"
	"github.com/tffs/tffs/bench/internal/workload"
)

// A harness makes one invocation's measurements.
type harness struct {
	*config
	self      string
	scratch   string // holds the built programs, and is removed at the end
	isolated  bool   // in a network namespace, where peers may run
	installed map[string]string
	manifests map[workload.Workload]workload.Manifest
	server    *server
}

// A cell is one contender at one task on one link.
type cell struct {
	task      *task
	link      string
	contender contender
	spent     time.Duration
	failed    bool
}

func (h *harness) program(name string) string { return filepath.Join(h.scratch, name+".exe") }

// cells returns what the flags select, in the order in which it runs.
func (h *harness) cells() []*cell {
	var cells []*cell
	for _, t := range allTasks() {
		for i, link := range t.links {
			for _, c := range t.contenders {
				_, installed := h.installed[c.tool]
				runs := c.tool == report.Tffs || installed && i == 0
				if runs && h.tasks.has(t.name) && h.links.has(link) && h.tools.has(c.tool) && h.settings.has(c.setting) {
					cells = append(cells, &cell{task: &t, link: link, contender: c})
				}
			}
		}
	}
	return cells
}

func (h *harness) run(ctx context.Context) error {
	if err := h.findPeers(ctx); err != nil {
		return err
	}
	cells := h.cells()
	if len(cells) == 0 {
		return errors.New("the flags select nothing that can run; see -list")
	}
	seeds, err := h.ensureWorkloads(ctx, cells)
	if err != nil || h.repeats == 0 {
		return err
	}
	if h.server, err = startServer(ctx, h.program("gcslink"), append([]string{"-ca", h.caFile()}, seeds...)...); err != nil {
		return err
	}
	defer h.server.stop()

	results := h.describe()
	// Each round visits every cell, so that a busy spell costs all contenders alike.
	for repeat := range h.repeats {
		for _, c := range cells {
			if ctx.Err() != nil || !h.affords(c, repeat) {
				continue
			}
			if run := h.runCell(ctx, c, repeat); ctx.Err() == nil {
				log.Print(run)
				results.Runs = append(results.Runs, run)
			}
		}
	}
	err = errors.Join(ctx.Err(), h.publish(results))
	if slices.ContainsFunc(results.Runs, func(r report.Run) bool { return r.Error != "" }) {
		err = errors.Join(err, errors.New("some runs failed"))
	}
	return err
}

// affords reports whether one more run is likely to fit in the cell's budget.
func (h *harness) affords(c *cell, done int) bool {
	return done == 0 || !c.failed && (h.budget == 0 || c.spent+c.spent/time.Duration(done) <= h.budget)
}

// ensureWorkloads returns the folders that the server must hold.
func (h *harness) ensureWorkloads(ctx context.Context, cells []*cell) ([]string, error) {
	h.manifests = map[workload.Workload]workload.Manifest{}
	seeds := map[string]bool{}
	for _, c := range cells {
		w := c.task.workload(h.scale)
		m, err := w.Ensure(ctx, h.data, h.saveWorkload)
		if err != nil {
			return nil, err
		}
		h.manifests[w] = m
		if strings.Contains(c.contender.command, "{gs}") || strings.Contains(c.contender.command, "{key}") {
			seeds[filepath.Join(h.data, w.Name())] = true
		}
	}
	debug.FreeOSMemory()
	return slices.Collect(maps.Keys(seeds)), nil
}

func (h *harness) runCell(ctx context.Context, c *cell, repeat int) report.Run {
	w, l := c.task.workload(h.scale), linkNamed(c.link, h.seed, repeat)
	t := &trial{harness: h, task: c.task, workload: w, manifest: h.manifests[w]}
	t.run = report.Run{
		Key:   report.Key{Task: c.task.name, Link: c.link, Tool: c.contender.tool, Setting: c.contender.setting},
		Title: c.task.title, Bytes: t.manifest.Bytes, Floor: c.task.floor(l, t.manifest),
	}
	start := time.Now()
	if err := t.measure(ctx, c.contender, l, repeat); err != nil {
		c.failed, t.run.Error = true, err.Error()
	}
	c.spent += time.Since(start)
	return t.run
}

func (h *harness) describe() *report.Results {
	r := &report.Results{
		Machine:  fmt.Sprintf("%s, %d cores, %s/%s", system.Hardware(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH),
		Scale:    h.scale,
		Versions: map[string]string{"go": strings.TrimPrefix(runtime.Version(), "go")},
	}
	maps.Copy(r.Versions, h.installed)
	for _, m := range h.manifests {
		if m.Writer == report.Tffs {
			r.Notes = []string{"tffs wrote the checkpoints that were read."}
		}
	}
	if len(h.env) > 0 {
		r.Notes = append(r.Notes, "tffs did not run with its defaults: "+strings.Join(h.env, " ")+".")
	}
	if h.profile != "" {
		r.Notes = append(r.Notes, "tffs ran under the profiler.")
	}
	return r
}

// publish prints the tables and writes them, the chart and the raw figures.
func (c *config) publish(results *report.Results) error {
	results.Sort(taskNames())
	fmt.Print(results.Markdown())
	if err := errors.Join(os.MkdirAll(filepath.Dir(c.out), 0o777), results.Write(c.out)); err != nil {
		return err
	}
	log.Printf("wrote %s.{json,md,svg}", c.out)
	if c.doc != "" {
		return results.Fill(c.doc)
	}
	return nil
}

func taskNames() (names []string) {
	for _, t := range allTasks() {
		names = append(names, t.name)
	}
	return names
}
