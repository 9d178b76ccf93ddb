package integration

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/internal/gcstest"
)

// TestScript runs testdata/script/*.txtar against the built binary, each with
// an emulator of its own that holds the empty bucket gs://my-bucket. A script
// that mentions $ROOT runs twice, with that as an empty folder on the disk and
// in the bucket; [disk] and [gs] tell which. $TESTDATA is the repository's
// testdata folder, which is not to be changed.
//
// Besides testscript's own commands, and those of [emulatorCommands]:
//
//	tffs ARG...          run tffs, which must succeed
//	exits N tffs ARG...  run a program, which must exit with code N
//	fixture NAME [DIR]   copy $TESTDATA/NAME to DIR, by default ./NAME
//	capture VAR          set VAR to the last standard output, trimmed
//	prints [LINE...]     the last standard output is exactly these lines
//	flip FILE OFFSET     damage one byte of a local file
func TestScript(t *testing.T) {
	all, err := filepath.Glob(filepath.Join("testdata", "script", "*.txtar"))
	if err != nil {
		t.Fatal(err)
	}
	var twice []string
	for _, file := range all {
		script, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if bytes.Contains(script, []byte("$ROOT")) {
			twice = append(twice, file)
		}
	}
	for storage, files := range map[string][]string{"disk": all, "gs": twice} {
		if len(files) == 0 {
			continue
		}
		t.Run(storage, func(t *testing.T) {
			t.Parallel()
			testscript.Run(t, scriptParams(t, storage, files))
		})
	}
}

func scriptParams(t *testing.T, storage string, files []string) testscript.Params {
	bin, testdata := filepath.Dir(tffsBinary(t)), fixture.Path(t, ".")
	commands := emulatorCommands()
	commands["tffs"] = plain(0, func(ts *testscript.TestScript, args []string) { ts.Check(ts.Exec("tffs", args...)) })
	commands["exits"] = plain(2, scriptExits)
	commands["fixture"] = plain(1, scriptFixture)
	commands["capture"] = plain(1, scriptCapture)
	commands["prints"] = plain(0, scriptPrints)
	commands["flip"] = plain(2, scriptFlip)
	return testscript.Params{
		Files: files,
		Cmds:  commands,
		Condition: func(name string) (bool, error) {
			if name != "disk" && name != "gs" {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			return name == storage, nil
		},
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("TESTDATA", testdata)
			if err := startEmulator(env); err != nil {
				return err
			}
			if storage == "gs" {
				env.Setenv("ROOT", "gs://"+gcstest.Bucket+"/root")
				return nil
			}
			root := filepath.Join(env.WorkDir, "root")
			env.Setenv("ROOT", filepath.ToSlash(root))
			return os.MkdirAll(root, 0o777)
		},
	}
}

type scriptCommand = func(ts *testscript.TestScript, neg bool, args []string)

// plain makes a command that needs some arguments and cannot be negated.
func plain(least int, run func(*testscript.TestScript, []string)) scriptCommand {
	return func(ts *testscript.TestScript, neg bool, args []string) {
		if neg || len(args) < least {
			ts.Fatalf("this command takes no ! and at least %d arguments", least)
		}
		run(ts, args)
	}
}

func number(ts *testscript.TestScript, text string) int {
	n, err := strconv.Atoi(text)
	ts.Check(err)
	return n
}

func scriptExits(ts *testscript.TestScript, args []string) {
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if want := number(ts, args[0]); code != want {
		ts.Fatalf("exit code %d, want %d", code, want)
	}
}

func scriptFixture(ts *testscript.TestScript, args []string) {
	from := os.DirFS(filepath.Join(ts.Getenv("TESTDATA"), args[0]))
	ts.Check(os.CopyFS(ts.MkAbs(args[len(args)-1]), from))
}

func scriptCapture(ts *testscript.TestScript, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

func scriptPrints(ts *testscript.TestScript, lines []string) {
	if got, want := ts.ReadFile("stdout"), strings.Join(append(lines, ""), "\n"); got != want {
		ts.Fatalf("standard output is\n%swant\n%s", got, want)
	}
}

func scriptFlip(ts *testscript.TestScript, args []string) {
	data := []byte(ts.ReadFile(args[0]))
	data[number(ts, args[1])] ^= 0xff
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o666))
}
