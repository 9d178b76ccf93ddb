package fstest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/tffs/tffs/filesystem"
)

func appendChecks() []check {
	return []check{
		{"Append/Adds", appendAdds},
		{"Append/Nothing", appendNothing},
		{"Append/SyncAndAbort", appendSyncAndAbort},
		{"Append/Large", appendLarge},
		{"Append/ToWhatIsThereThen", appendToWhatIsThereThen},
		{"Append/WrongKind", appendWrongKind},
		{"Append/Racers", appendRacers},
	}
}

// needsAppend accepts a refusal only where FS cannot fall back on rewriting.
func (e *env) needsAppend() {
	w, err := e.fsys.Append(e.ctx, e.uri("probe"), nil)
	if errors.Is(err, errors.ErrUnsupported) && !e.caps.Conditions {
		e.Skip("the plugin can neither append nor write conditionally")
	}
	e.must(err)
	e.must(w.Abort())
}

// add appends texts, one Write each, in one flush.
func (e *env) add(name string, texts ...string) error {
	w, err := e.fsys.Append(e.ctx, e.uri(name), nil)
	if err != nil {
		return err
	}
	defer w.Abort() //nolint:errcheck // the append's error is the one that counts
	for _, text := range texts {
		if _, err := io.WriteString(w, text); err != nil {
			return err
		}
	}
	return w.Close()
}

func (e *env) startAppend(name, text string) *filesystem.AppendWriter {
	e.Helper()
	w, err := e.fsys.Append(e.ctx, e.uri(name), nil)
	e.must(err)
	_, err = io.WriteString(w, text)
	e.must(err)
	return w
}

func appendAdds(e *env) {
	e.needsAppend()
	e.must(e.add("new/log", "one\n"))
	first := e.stat("new/log")
	e.wantText("new/log", "one\n")
	e.must(e.add("new/log", "two", "\n"))
	e.wantText("new/log", "one\ntwo\n")
	if v := e.stat("new/log").Version; v != "" && v == first.Version {
		e.Errorf("the version is still %q after an append", v)
	}
	e.wantFiles("new/log")
}

func appendNothing(e *env) {
	e.needsAppend()
	before := e.write("old", "kept")
	e.must(e.add("old"))
	e.must(e.add("new"))
	e.wantInfo("old", before)
	e.wantText("new", "")
}

func appendSyncAndAbort(e *env) {
	e.needsAppend()
	e.write("log", "a")
	w := e.startAppend("log", "bc")
	if off, err := w.Offset(); off != 3 || err != nil {
		e.Errorf("Offset: got %d, %v; want 3", off, err)
	}
	e.wantText("log", "a")
	e.must(w.Sync())
	e.wantText("log", "abc")
	_, err := w.Write(noise(14, spilled))
	e.must(err)
	if off, err := w.Offset(); off != 3+spilled || err != nil {
		e.Errorf("Offset: got %d, %v; want %d", off, err, 3+spilled)
	}
	e.must(w.Abort())
	_, err = w.Write([]byte("late"))
	e.wantErr("write after abort", "log", err, fs.ErrClosed)
	e.wantText("log", "abc")
	e.wantFiles("log")
}

func appendLarge(e *env) {
	e.needsAppend()
	first, second := string(noise(15, spilled)), string(noise(16, spilled))
	e.must(e.add("log", "<", first, ">"))
	e.must(e.add("log", "<", second, ">"))
	e.wantText("log", "<"+first+"><"+second+">")
	e.wantFiles("log")
}

func appendToWhatIsThereThen(e *env) {
	e.needsAppend()
	e.populate("removed", "replaced")
	var writers []*filesystem.AppendWriter
	for _, name := range []string{"created", "removed", "replaced"} {
		writers = append(writers, e.startAppend(name, "+"))
	}
	e.write("created", "new")
	e.write("replaced", "new")
	e.must(e.fsys.Remove(e.ctx, e.uri("removed"), nil))
	for _, w := range writers {
		e.must(w.Close())
	}
	e.wantText("created", "new+")
	e.wantText("removed", "+")
	e.wantText("replaced", "new+")
}

func appendWrongKind(e *env) {
	e.needsAppend()
	e.needsKinds()
	e.populate("dir/f", "file")
	e.wantErr("append to", "dir", e.add("dir", "x"), filesystem.ErrIsDir)
	e.wantErr("append to", "file/f", e.add("file/f", "x"), filesystem.ErrNotDir)
	e.wantFiles("dir/f", "file")
}

func appendRacers(e *env) {
	e.needsAppend()
	e.must(errors.Join(race(func(i int) error { return e.add("new/log", "racer ", fmt.Sprint(i), "\n") })...))
	data, err := e.fsys.ReadFile(e.ctx, e.uri("new/log"), nil)
	e.must(err)
	var want []string
	for i := range racers {
		want = append(want, fmt.Sprintf("racer %d\n", i))
	}
	if got := slices.Sorted(strings.Lines(string(data))); !slices.Equal(got, want) {
		e.Errorf("got %q, want each of %q once", data, want)
	}
	e.wantFiles("new/log")
}
