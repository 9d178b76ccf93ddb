package worker

import (
	"fmt"
	"os"
	"os/exec"

	"github.com/tffs/tffs/bench/internal/system"
	"github.com/tffs/tffs/internal/cli"
)

// exec times a whole process: exec OUTPUT PROGRAM ARG...
func (j *job) exec() error {
	out, err := os.Create(j.args[0])
	if err != nil {
		return err
	}
	defer out.Close()
	cmd := exec.CommandContext(j.ctx, j.args[1], j.args[2:]...)
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	if err := j.timed(cmd.Run); err != nil {
		return err
	}
	j.PeakBytes = system.PeakMemoryOf(cmd.ProcessState)
	return nil
}

// cli is like exec for the tffs command, but runs it in this process, where it
// can be profiled.
func (j *job) cli() error {
	out, err := os.Create(j.args[0])
	if err != nil {
		return err
	}
	defer out.Close()
	return j.timed(func() error {
		stdout := os.Stdout
		defer func() { os.Stdout = stdout }()
		os.Args, os.Stdout = j.args[1:], out
		if code := cli.Main(); code != 0 {
			return fmt.Errorf("exit status %d", code)
		}
		return nil
	})
}
