// Package worker is the child process in which one run is timed, so that its
// peak memory is its own.
//
// A worker prepares, prints the line "ready", and waits for a line on its
// standard input. It then does the timed work and prints a [Result] as JSON.
// The Python peers follow the same protocol.
package worker

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/pprof"
	"time"

	"github.com/tffs/tffs/bench/internal/system"
)

// ProfileVariable names the environment variable that asks a worker for CPU and
// allocation profiles. Its value is their path, without extension.
const ProfileVariable = "TFFS_BENCH_PROFILE"

// A Result is what a worker reports.
type Result struct {
	Seconds float64
	// PeakBytes is the peak resident memory, or 0 if unknown.
	PeakBytes int64
	// Digest stands for what was read, if the work leaves no files to check.
	Digest  string             `json:",omitempty"`
	Metrics map[string]float64 `json:",omitempty"`
}

// A job is one run.
type job struct {
	Result
	ctx  context.Context
	args []string
}

// Run carries out the operation args[0] on the rest of args.
func Run(ctx context.Context, args []string) error {
	operations := map[string]func(*job) error{
		"exec": (*job).exec, "cli": (*job).cli,
		"load": (*job).load, "names": (*job).names, "one": (*job).one, "save": (*job).save,
		"read-at": (*job).readAt, "read-stream": (*job).readStream, "read-cached": (*job).readCached,
		"write": (*job).write,
	}
	if len(args) < 2 || operations[args[0]] == nil {
		return fmt.Errorf("no such worker operation: %q", args)
	}
	j := &job{ctx: ctx, args: args[1:]}
	if err := operations[args[0]](j); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(j.Result)
}

// timed waits for the harness's word and then measures work.
func (j *job) timed(work func() error) error {
	fmt.Println("ready")
	if _, err := bufio.NewReader(os.Stdin).ReadString('\n'); err != nil {
		return err
	}
	measured := func() error {
		start := time.Now()
		err := work()
		j.Seconds, j.PeakBytes = time.Since(start).Seconds(), system.PeakMemory()
		return err
	}
	if path := os.Getenv(ProfileVariable); path != "" {
		return profiled(path, measured)
	}
	return measured()
}

func profiled(path string, work func() error) error {
	cpu, err := os.Create(path + ".cpu.pprof")
	if err != nil {
		return err
	}
	defer cpu.Close()
	allocs, err := os.Create(path + ".allocs.pprof")
	if err != nil {
		return err
	}
	defer allocs.Close()
	if err := pprof.StartCPUProfile(cpu); err != nil {
		return err
	}
	err = work()
	pprof.StopCPUProfile()
	return errors.Join(err, pprof.Lookup("allocs").WriteTo(allocs, 0))
}
