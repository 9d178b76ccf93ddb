// Command bench measures tffs, and whichever of its peers are installed, against
// a stand-in for Google Cloud Storage behind a simulated link.
//
//	go run ./bench
//
// docs/performance.md describes the method, and -help the flags.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/tffs/tffs/bench/internal/report"
	"github.com/tffs/tffs/bench/internal/system"
	"github.com/tffs/tffs/bench/internal/worker"
)

// scratchVariable tells the harness that it has been started again inside a
// network namespace, and where the programs built outside it are.
const scratchVariable = "TFFS_BENCH_SCRATCH"

// errReported is a failure that another process has already explained.
var errReported = errors.New("reported")

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	switch {
	case errors.Is(err, errReported):
		os.Exit(1)
	case err != nil && !errors.Is(err, flag.ErrHelp):
		log.Fatal("bench: ", err)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) > 0 && args[0] == "worker" {
		return worker.Run(ctx, args[1:])
	}
	if len(args) == 1 && args[0] == "loopback" {
		return system.RaiseLoopback()
	}
	c, err := parseFlags(args)
	switch {
	case err != nil:
		return err
	case c.list:
		listTasks(c)
		return nil
	case c.render:
		results, err := report.Join(c.files)
		if err != nil {
			return err
		}
		return c.publish(results)
	}
	h := &harness{config: c, scratch: os.Getenv(scratchVariable)}
	if h.self, err = os.Executable(); err != nil {
		return err
	}
	if h.scratch == "" {
		return h.launch(ctx, args)
	}
	if err := system.RaiseLoopback(); err != nil {
		return fmt.Errorf("set up the network namespace: %w", err)
	}
	h.isolated = true
	return h.run(ctx)
}

// launch builds the programs, which may need the network, and then measures
// without one.
func (h *harness) launch(ctx context.Context, args []string) (err error) {
	if err := os.MkdirAll(h.data, 0o777); err != nil {
		return err
	}
	if h.scratch, err = os.MkdirTemp(h.data, "scratch-"); err != nil {
		return err
	}
	defer os.RemoveAll(h.scratch)
	if err := h.build(ctx); err != nil {
		return err
	}
	if err := h.probeIsolation(ctx); err != nil {
		log.Printf("skipping all peers: they run only in a network namespace, and none can be made here: %v", err)
		return h.run(ctx)
	}
	cmd, err := h.isolatedSelf(ctx, args...)
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // it still writes what it has
	if err = cmd.Run(); cmd.ProcessState != nil && cmd.ProcessState.ExitCode() == 1 {
		return errReported
	}
	return err
}

func (h *harness) isolatedSelf(ctx context.Context, args ...string) (*exec.Cmd, error) {
	cmd := exec.CommandContext(ctx, h.self, args...)
	cmd.Env = append(os.Environ(), scratchVariable+"="+h.scratch)
	return cmd, system.Isolate(cmd)
}

// probeIsolation tries the namespace out, because some systems let a user make
// one but not configure it.
func (h *harness) probeIsolation(ctx context.Context) error {
	cmd, err := h.isolatedSelf(ctx, "loopback")
	if err != nil {
		return err
	}
	return cmd.Run()
}

func (h *harness) build(ctx context.Context) error {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/tffs/tffs").Output()
	if err != nil {
		return fmt.Errorf("find the source of tffs (run this inside a clone): %w", err)
	}
	for name, dir := range map[string]string{"tffs": "cmd/tffs", "gcslink": "bench/gcslink"} {
		cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", h.program(name), ".")
		cmd.Dir, cmd.Stderr = filepath.Join(strings.TrimSpace(string(root)), dir), os.Stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("build %s: %w", name, err)
		}
	}
	return nil
}

func listTasks(c *config) {
	for _, t := range allTasks() {
		if !c.tasks.has(t.name) {
			continue
		}
		fmt.Printf("%s: %s (%s)\n", t.name, t.title, strings.Join(t.links, ", "))
		for _, c := range t.contenders {
			fmt.Printf("    %-12s %-8s %s\n", c.tool, c.setting, strings.Join(append(c.env, c.command), " "))
		}
	}
}
