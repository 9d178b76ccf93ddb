package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tffs/tffs/bench/internal/report"
	"github.com/tffs/tffs/bench/internal/system"
	"github.com/tffs/tffs/bench/internal/worker"
	"github.com/tffs/tffs/bench/internal/workload"
)

// outFolder is where uploads go in the bucket "out".
const outFolder = "run"

// A trial is one run of one contender.
type trial struct {
	*harness
	task     *task
	workload workload.Workload
	manifest workload.Manifest
	run      report.Run
	digest   string
}

// space holds all that a trial leaves on disk.
func (t *trial) space() string  { return filepath.Join(t.scratch, "trial") }
func (t *trial) folder() string { return filepath.Join(t.space(), "files") }
func (t *trial) output() string { return filepath.Join(t.space(), "output") }

// measure runs the contender on the link and checks what it did.
func (t *trial) measure(ctx context.Context, c contender, l link, repeat int) error {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	if err := errors.Join(t.server.clear(ctx), os.RemoveAll(t.space()), os.MkdirAll(t.folder(), 0o777)); err != nil {
		return err
	}
	var env []string
	profile := filepath.Join(t.profile, fmt.Sprintf("%s.%s.%d", t.task.name, t.run.Link, repeat+1))
	profiling := t.profile != "" && c.tool == report.Tffs
	if profiling {
		env = []string{worker.ProfileVariable + "=" + profile}
	}
	result, err := t.execute(ctx, c, env, func() error { return errors.Join(t.warm(c), t.server.adopt(ctx, l)) })
	if err != nil {
		return err
	}
	t.run.Seconds, t.run.PeakBytes, t.run.Metrics, t.digest = result.Seconds, result.PeakBytes, result.Metrics, result.Digest
	if t.run.Traffic, err = get[report.Traffic](ctx, t.server, "/_stats"); err != nil {
		return err
	}
	if profiling {
		if err := t.saveTimeline(ctx, profile+".requests.json"); err != nil {
			return err
		}
	}
	if err := t.server.adopt(ctx, link{}); err != nil || t.task.check == nil {
		return err
	}
	return t.task.check(ctx, t)
}

func (t *trial) saveTimeline(ctx context.Context, file string) error {
	events, err := t.server.call(ctx, http.MethodGet, "/_log", nil)
	if err != nil {
		return err
	}
	return os.WriteFile(file, bytes.ReplaceAll(events, []byte("},{"), []byte("},\n{")), 0o666)
}

// warm puts the machine in the same state for every contender: local input in
// the page cache, and free memory that has been touched before.
func (t *trial) warm(c contender) error {
	if t.task.light {
		return nil
	}
	if strings.Contains(c.command, "{local}") {
		if _, err := workload.SumFiles(filepath.Join(t.data, t.workload.Name())); err != nil {
			return err
		}
	}
	return system.Prefault(min(3*t.manifest.Bytes, 3<<30))
}

// execute runs a contender's worker, and calls ready just before its clock starts.
func (t *trial) execute(ctx context.Context, c contender, env []string, ready func() error) (result worker.Result, err error) {
	args := t.expand(c)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = slices.Concat(t.environment(c.tool), c.env, env)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	system.OwnGroup(cmd)
	stdin, stdout, err := startPiped(cmd)
	if err != nil {
		return result, err
	}
	if _, err = stdout.ReadString('\n'); err == nil {
		err = ready()
	}
	if err == nil {
		_, err = io.WriteString(stdin, "go\n")
	}
	stdin.Close()
	if err == nil {
		err = json.NewDecoder(stdout).Decode(&result)
	}
	if waitErr := cmd.Wait(); waitErr != nil || err != nil {
		lastWords := stderr.Bytes()[max(0, stderr.Len()-1000):]
		return result, fmt.Errorf("%s: %w\n%s", c.command, errors.Join(ctx.Err(), waitErr, err), lastWords)
	}
	return result, nil
}

// expand turns a contender's command into a worker's arguments.
func (t *trial) expand(c contender) []string {
	key := path.Join("bench", t.workload.Name(), t.workload.Entry())
	places := strings.NewReplacer(
		"{local}", filepath.Join(t.data, t.workload.Name(), t.workload.Entry()), "{gs}", "gs://"+key, "{key}", key,
		"{dir}", t.folder(), "{out}", "gs://out/"+outFolder, "{outkey}", "out/"+outFolder, "{output}", t.output())
	words := strings.Fields(c.command)
	for i := range words {
		words[i] = places.Replace(words[i])
	}
	launcher := []string{t.self, "worker", "exec", t.output(), words[0]}
	switch words[0] {
	case "lib":
		launcher = []string{t.self, "worker"}
	case "py":
		launcher = t.python()
	case "tffs":
		if launcher[4] = t.program("tffs"); t.profile != "" {
			launcher[2] = "cli"
		}
	}
	return append(launcher, words[1:]...)
}
