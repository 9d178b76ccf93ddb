// Package cli is the tffs command: its flags, output and exit codes. Each
// command has a file, and leaves storage and formats to the packages below.
//
// Data goes to standard output through [output]; messages and progress go to
// standard error. A command returns its error, or reports each one with
// app.report and carries on.
package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// Main runs the command line of this process and returns its exit code.
func Main() int {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	// The first signal lets the command clean up, and a second one kills it.
	context.AfterFunc(ctx, stop)
	// A closed pipe must come back as an error, or it would kill us before the clean-up.
	signal.Ignore(syscall.SIGPIPE)
	return newApp(os.Stdin, os.Stdout, os.Stderr).run(ctx, os.Args[1:])
}
