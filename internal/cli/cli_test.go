package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/gcs"
	"github.com/tffs/tffs/transaction"
)

func TestEveryCommandHasAnExample(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		if cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s lacks a summary or an example of itself", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(newApp(nil, io.Discard, io.Discard).rootCommand())
}

func TestNamesSurviveTerminalsAndJSON(t *testing.T) {
	for _, c := range []struct{ name, shown, encoded string }{
		{`é "<x>" \ 模型`, `é "<x>" \ 模型`, `"é \"<x>\" \\ 模型"`},
		{"a\nb\x1b[2J\x7f", `a\nb\x1b[2J\x7f`, `"a\u000ab\u001b[2J\u007f"`},
		{"\u009b\u202e\U000e0001", `\u009b\u202e\U000e0001`, `"\u009b\u202e\udb40\udc01"`},
		{"caf\xe9 \ufffd", "caf\\xe9 \ufffd", "\"caf\\udce9 \ufffd\""},
	} {
		var buf bytes.Buffer
		out := newOutput(&buf)
		out.printf("%s|", c.name)
		out.escape = true
		out.printf("%s|", c.name)
		out.json(jsonText(c.name))
		want := c.name + "|" + c.shown + "|" + c.encoded + "\n"
		if err := out.flush(); err != nil || buf.String() != want || !json.Valid([]byte(c.encoded)) {
			t.Errorf("got %q, %v; want %q", &buf, err, want)
		}
	}
}

func TestExitCodes(t *testing.T) {
	for _, c := range []struct {
		errs []error
		want int
	}{
		{[]error{nil}, 0},
		{[]error{fs.ErrPermission}, 1},
		{[]error{usagef("%w", fs.ErrNotExist)}, 2},
		{[]error{fs.ErrNotExist, nil, fs.ErrNotExist}, 3},
		{[]error{fs.ErrNotExist, filesystem.ErrCorrupt, fs.ErrNotExist}, 1},
		{[]error{filesystem.ErrCorrupt}, 4},
		{[]error{filesystem.ErrChanged, &transaction.ConflictError{}}, 5},
		{[]error{fmt.Errorf("%w: %w", filesystem.ErrOutcomeUnknown, filesystem.ErrPrecondition)}, 1},
		{[]error{errFound}, 6},
	} {
		a := newApp(nil, io.Discard, io.Discard)
		for _, err := range c.errs {
			a.report(err)
		}
		if a.code != c.want {
			t.Errorf("%v: exit code %d, want %d", c.errs, a.code, c.want)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestLostOutputIsAFailure(t *testing.T) {
	var stderr bytes.Buffer
	code := newApp(nil, fullDisk{}, &stderr).run(t.Context(), []string{"version"})
	if code != exitFailed || stderr.String() != "tffs: no space left\n" {
		t.Errorf("exit code %d, %q", code, &stderr)
	}
}

// Ctrl-C kills the writer of a pipe, whose end may be seen just before the signal.
func TestInterruptedInputIsNotPublished(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		time.AfterFunc(interruptGrace/2, interrupt)
		code := newApp(strings.NewReader("half"), io.Discard, io.Discard).run(ctx, []string{"cp", "-", "file"})
		if left, _ := os.ReadDir("."); code != exitInterrupted || len(left) > 0 {
			t.Errorf("exit code %d, and %v is left", code, left)
		}
		time.Sleep(interruptGrace)
	})
}

func TestPathsAsWindowsSavesThem(t *testing.T) {
	t.Chdir(t.TempDir())
	var stdout bytes.Buffer
	for _, name := range []string{"a", "b c"} {
		if err := os.WriteFile(name, nil, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	code := newApp(strings.NewReader("\ufeffa\r\n\r\nb c"), &stdout, &stdout).run(t.Context(), []string{"rm", "-I", "--dry-run"})
	if code != exitOK || stdout.String() != "remove a\nremove b c\n" {
		t.Errorf("exit code %d, %q", code, &stdout)
	}
}

func TestProgressStatus(t *testing.T) {
	p := &progress{start: time.Unix(0, 0)}
	p.totalFiles.Store(2000)
	p.files.Store(500)
	p.expect(100 << 20)
	p.add(20 << 20)
	if got, want := p.status(time.Unix(2, 0)), "500/2,000 files  20 MiB/100 MiB  10 MiB/s  9s left"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	// The rate forgets, so a stall shows.
	if got, want := p.status(time.Unix(60, 0)), "500/2,000 files  20 MiB/100 MiB  0 B/s"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMissingCredentialsNameTheFlag(t *testing.T) {
	var stderr bytes.Buffer
	newApp(nil, io.Discard, &stderr).report(gcs.ErrNoCredentials)
	if !strings.Contains(stderr.String(), "add --anonymous") {
		t.Errorf("got %q", &stderr)
	}
}
