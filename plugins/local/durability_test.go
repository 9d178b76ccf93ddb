package local_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tffs/tffs/filesystem"
)

// An operation changes a tree that starts with the files "old" and "dir/src".
type operation struct {
	do    func(t *testing.T, fsys *filesystem.FS, l *layer) error
	steps string
}

func operations() map[string]operation {
	write := func(name string, opts *filesystem.CreateOptions) func(*testing.T, *filesystem.FS, *layer) error {
		return func(t *testing.T, fsys *filesystem.FS, l *layer) error {
			return errOf(fsys.WriteFile(t.Context(), l.path(name), []byte("new"), opts))
		}
	}
	appendTo := func(name string, size int) func(*testing.T, *filesystem.FS, *layer) error {
		return func(t *testing.T, fsys *filesystem.FS, l *layer) error {
			return add(t.Context(), fsys, l.path(name), make([]byte, size))
		}
	}
	return map[string]operation{
		"replace": {write("old", nil), "create TEMP, write TEMP, stamp TEMP, sync TEMP, rename old, sync ."},
		"create with parents": {write("a/b/f", nil),
			"mkdir a, sync ., mkdir a/b, sync a, create a/b/TEMP, write a/b/TEMP, stamp a/b/TEMP, sync a/b/TEMP, rename a/b/f, sync a/b"},
		"create without syncs": {write("a/f", &filesystem.CreateOptions{NoSync: true}),
			"mkdir a, create a/TEMP, write a/TEMP, stamp a/TEMP, rename a/f"},
		"append":       {appendTo("old", 10), "write old, stamp old, sync old"},
		"append a lot": {appendTo("old", 300<<10), "create TEMP, write TEMP, write old, stamp old, sync old, remove TEMP"},
		"append to nothing": {appendTo("a/f", 10),
			"mkdir a, sync ., create a/TEMP, write a/TEMP, stamp a/TEMP, sync a/TEMP, rename a/f, sync a"},
		"copy": {func(t *testing.T, fsys *filesystem.FS, l *layer) error {
			return errOf(fsys.Copy(t.Context(), l.path("dir/src"), l.path("old"), nil))
		}, "create TEMP, write TEMP, stamp TEMP, sync TEMP, rename old, sync ."},
		"rename": {func(t *testing.T, fsys *filesystem.FS, l *layer) error {
			return errOf(fsys.Rename(t.Context(), l.path("dir/src"), l.path("a/f"), nil))
		}, "mkdir a, sync ., rename a/f, sync a, sync dir"},
		"remove": {func(t *testing.T, fsys *filesystem.FS, l *layer) error {
			return fsys.Remove(t.Context(), l.path("dir/src"), nil)
		}, "remove dir/src, sync dir"},
		"mkdir": {func(t *testing.T, fsys *filesystem.FS, l *layer) error {
			return fsys.Mkdir(t.Context(), l.path("dir/a"), nil)
		}, "mkdir dir/a, sync dir"},
	}
}

func startTree(t *testing.T) (*layer, *filesystem.FS) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not flush directories")
	}
	l, fsys := newLayer(t)
	put(t, l.path("old"), "old")
	put(t, l.path("dir/src"), "src")
	return l, fsys
}

func TestOrderOfFlushes(t *testing.T) {
	for name, op := range operations() {
		l, fsys := startTree(t)
		must(t, op.do(t, fsys, l))
		if got := strings.Join(slices.Compact(l.log), ", "); got != op.steps {
			t.Errorf("%s:\n got %s\nwant %s", name, got, op.steps)
		}
	}
}

func TestEachStepFails(t *testing.T) {
	for name, op := range operations() {
		t.Run(name, func(t *testing.T) {
			clean, fsys := startTree(t)
			before := snapshot(t, clean.root)
			must(t, op.do(t, fsys, clean))
			after := snapshot(t, clean.root)
			for i, step := range clean.log {
				if step == "remove TEMP" {
					continue // it only tidies up, and Sweep makes up for it
				}
				l, fsys := startTree(t)
				l.hook = func(string) error {
					if len(l.log) == i+1 {
						return syscall.ENOSPC
					}
					return nil
				}
				err, want := op.do(t, fsys, l), before
				if errors.Is(err, filesystem.ErrOutcomeUnknown) {
					want = after
				} else {
					wantErr(t, step, err, syscall.ENOSPC)
				}
				if got := snapshot(t, l.root); !maps.Equal(got, want) {
					t.Errorf("after %q failed with %v: got %.20q, want %.20q", step, err, got, want)
				}
			}
		})
	}
}

func failing(err error, prefixes ...string) func(string) error {
	return func(step string) error {
		if slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(step, p) }) {
			return err
		}
		return nil
	}
}

func TestAnAppendThatCannotBeUndoneSaysSo(t *testing.T) {
	l, fsys := startTree(t)
	l.hook = failing(syscall.EIO, "write", "truncate")
	wantErr(t, "append", add(t.Context(), fsys, l.path("old"), []byte("more")), filesystem.ErrOutcomeUnknown)
}

func TestStorageThatDeclinesTheFinerPoints(t *testing.T) {
	for _, refusal := range []error{syscall.EINVAL, syscall.ENOTSUP} {
		l, fsys := startTree(t)
		l.hook = failing(refusal, "stamp", "sync")
		must(t, errOf(fsys.WriteFile(t.Context(), l.path("old"), []byte("new"), nil)))
		wantText(t, l.path("old"), "new")
	}
}

func TestRenameBetweenMountsCopies(t *testing.T) {
	l, fsys := startTree(t)
	l.hook = func(step string) error {
		if step == "rename old" && !slices.Contains(l.log, "create TEMP") {
			return syscall.EXDEV
		}
		return nil
	}
	src, dst := l.path("dir/src"), l.path("old")
	wantErr(t, "atomic rename", errOf(fsys.Rename(t.Context(), src, dst, &filesystem.RenameOptions{Atomic: true})), errors.ErrUnsupported)
	wantText(t, dst, "old")
	must(t, errOf(fsys.Rename(t.Context(), src, dst, nil)))
	wantText(t, dst, "src")
	wantErr(t, "the source", errOf(os.Stat(src)), fs.ErrNotExist)
}

// A transaction takes fs.ErrNotExist from a rename to mean that the file has been moved.
func TestADirectoryThatVanishesIsMadeAgain(t *testing.T) {
	for name, trigger := range map[string]string{"rename": "rename a/f", "create without syncs": "create a/TEMP", "append to nothing": "create a/TEMP"} {
		l, fsys := startTree(t)
		l.hook = func(step string) error {
			if step != trigger {
				return nil
			}
			l.hook = nil
			return os.Remove(l.path("a"))
		}
		must(t, operations()[name].do(t, fsys, l))
		must(t, errOf(os.Stat(l.path("a/f"))))
	}
}

func TestSweepingARunningWriteFailsIt(t *testing.T) {
	l, fsys := startTree(t)
	before := snapshot(t, l.root)
	w, err := fsys.Create(t.Context(), l.path("old"), nil)
	must(t, err)
	must(t, errOf(w.Write(make([]byte, 1<<20))))
	for _, err := range fsys.Sweep(t.Context(), l.root, &filesystem.SweepOptions{OlderThan: -1}) {
		must(t, err)
	}
	if _, err := w.Commit(); err == nil || !strings.Contains(err.Error(), "temporary file") || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want an error about the temporary file", err)
	}
	if got := snapshot(t, l.root); !maps.Equal(got, before) {
		t.Errorf("got %.20q", got)
	}
}

func TestSyncDirCoversATree(t *testing.T) {
	l, fsys := startTree(t)
	put(t, l.path("dir/sub/f"), "f")
	must(t, fsys.SyncDir(t.Context(), l.path("dir"), &filesystem.SyncOptions{Tree: true}))
	want := []string{"sync .", "sync dir", "sync dir/src", "sync dir/sub", "sync dir/sub/f"}
	if slices.Sort(l.log); !slices.Equal(l.log, want) {
		t.Errorf("got %q, want %q", l.log, want)
	}
}

func TestSmallWritesAreJoined(t *testing.T) {
	l, fsys := newLayer(t)
	w, err := fsys.Create(t.Context(), l.path("f"), nil)
	must(t, err)
	var want strings.Builder
	for i := range 100_000 {
		must(t, errOf(fmt.Fprintln(w, i)))
		fmt.Fprintln(&want, i)
	}
	must(t, errOf(w.Commit()))
	wantText(t, l.path("f"), want.String())
	if writes := strings.Count(strings.Join(l.log, ","), "write"); writes != 3 {
		t.Errorf("%d bytes took %d writes, want 3", want.Len(), writes)
	}
}

func TestAReplacementIsYoungerWhateverTheClock(t *testing.T) {
	for _, tick := range []time.Duration{0, time.Second, 2 * time.Second} {
		l, fsys := newLayer(t)
		l.tick = tick
		last := time.Now().Add(time.Hour).Truncate(2 * time.Second)
		put(t, l.path("HEAD"), "0")
		must(t, os.Chtimes(l.path("HEAD"), last, last))
		for range 3 {
			info, err := fsys.WriteFile(t.Context(), l.path("HEAD"), []byte("1"), nil)
			must(t, err)
			if !info.ModTime.After(last) {
				t.Fatalf("with a tick of %v, %v follows %v", tick, info.ModTime, last)
			}
			last = info.ModTime
		}
	}
}
