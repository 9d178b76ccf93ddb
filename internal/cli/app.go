package cli

import (
	"context"
	"io"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"
)

// An app is the state that the commands of one run share.
type app struct {
	stdin io.Reader
	out   *output // data
	msg   *output // messages

	json  bool
	quiet bool

	started bool // the arguments were accepted and a command began
	storage storage
	typing  atomic.Bool // the input is a terminal, which a progress bar would write over

	mu   sync.Mutex
	code int // the exit code for the errors reported so far
}

func newApp(stdin io.Reader, stdout, stderr io.Writer) *app {
	a := &app{stdin: stdin, out: newOutput(stdout), msg: newOutput(stderr)}
	a.msg.escape, a.msg.eager = true, true // a message is one line wherever it goes
	return a
}

func (a *app) addGlobalFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.BoolVar(&a.json, "json", false, "print JSON, one object a line")
	flags.BoolVarP(&a.quiet, "quiet", "q", false, "print no progress or notes, only data and errors")
	a.storage.addFlags(root)
}

// run runs one command line and returns the exit code.
func (a *app) run(interrupt context.Context, args []string) int {
	ctx, cancel := context.WithCancel(interrupt)
	defer cancel()
	a.out.onFailure = cancel

	root := a.rootCommand()
	a.finishCommands(root)
	root.SetArgs(args)
	root.SetOut(a.out)
	root.SetErr(a.msg)
	addBuiltins(root)
	cmd, err := root.ExecuteContextC(ctx)
	if a.storage.plain != nil {
		a.report(a.storage.plain.Close())
	}
	return a.finish(interrupt, cmd, err)
}

// notef prints a line for the user, unless --quiet is given.
func (a *app) notef(format string, args ...any) {
	if !a.quiet {
		a.messagef(format, args...)
	}
}

// warnf prints a warning, even with --quiet. It does not change the exit code.
func (a *app) warnf(format string, args ...any) { a.messagef("tffs: warning: "+format, args...) }

func (a *app) messagef(format string, args ...any) {
	_ = a.out.flush() // keeps the two streams in order; finish reports a failure
	a.msg.printf(format+"\n", args...)
}
