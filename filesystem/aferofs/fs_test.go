package aferofs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/spf13/afero"
	"pgregory.net/rapid"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/aferofs"
	"github.com/tffs/tffs/internal/proptest"
	"github.com/tffs/tffs/plugins/memory"
)

func newView(t *testing.T) afero.Fs {
	return aferofs.New(t.Context(), serve(t, memory.New(nil)), "app://root")
}

func wantFile(t *testing.T, view afero.Fs, name string, want []byte) {
	t.Helper()
	if got, err := afero.ReadFile(view, name); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s: got %d bytes starting %.20q, %v; want %d starting %.20q", name, len(got), got, err, len(want), want)
	}
}

func TestViewPassesTestFS(t *testing.T) {
	view, names := newView(t), []string{"a.b", "a/b", "a/c/d"}
	for _, name := range names {
		must(t, afero.WriteFile(view, name, []byte(name), 0o644))
	}
	must(t, fstest.TestFS(afero.NewIOFS(view), names...))
}

// fileOp draws a call whose result can be compared between two files.
func fileOp(t *rapid.T) func(afero.File) string {
	n, text := rapid.Int64Range(0, 12).Draw(t, "n"), rapid.StringMatching("[a-z]{1,5}").Draw(t, "text")
	whence := rapid.IntRange(io.SeekStart, io.SeekEnd).Draw(t, "whence")
	ops := []func(afero.File) string{
		func(f afero.File) string { return fmt.Sprint(f.WriteString(text)) },
		func(f afero.File) string { return fmt.Sprint(f.WriteAt([]byte(text), n)) },
		func(f afero.File) string { return fmt.Sprint(f.Truncate(n)) },
		func(f afero.File) string { return fmt.Sprint(f.Sync()) },
		func(f afero.File) string {
			pos, err := f.Seek(n-4, whence)
			return fmt.Sprint(pos, err == nil)
		},
		func(f afero.File) string {
			p := make([]byte, len(text))
			return fmt.Sprint(f.Read(p)) + string(p)
		},
		func(f afero.File) string {
			p := make([]byte, len(text))
			return fmt.Sprint(f.ReadAt(p, n)) + string(p)
		},
	}
	return ops[rapid.IntRange(0, len(ops)-1).Draw(t, "op")]
}

func TestEditsMatchTheOperatingSystem(t *testing.T) {
	disk, view := afero.NewBasePathFs(afero.NewOsFs(), t.TempDir()), newView(t)
	proptest.Check(t, func(t *rapid.T) {
		flag := os.O_RDWR | rapid.SampledFrom([]int{0, os.O_TRUNC, os.O_CREATE}).Draw(t, "flag")
		ops := rapid.SliceOfN(rapid.Custom(fileOp), 0, 12).Draw(t, "ops")
		transcript := func(storage afero.Fs) (results []string) {
			must(t, afero.WriteFile(storage, "f", []byte("start"), 0o644))
			f, err := storage.OpenFile("f", flag, 0o644)
			must(t, err)
			for _, op := range ops {
				results = append(results, op(f))
			}
			must(t, f.Close())
			data, err := afero.ReadFile(storage, "f")
			must(t, err)
			return append(results, string(data))
		}
		if got, want := transcript(view), transcript(disk); !slices.Equal(got, want) {
			t.Fatalf("got %q, the disk gives %q", got, want)
		}
	})
}

func TestOpenFlagsMatchTheOperatingSystem(t *testing.T) {
	outcome := func(storage afero.Fs, name string, flag int) string {
		must(t, afero.WriteFile(storage, "old", []byte("old"), 0o644))
		must(t, storage.RemoveAll("new"))
		f, err := storage.OpenFile(name, flag, 0o644)
		if err != nil {
			return fmt.Sprint("missing ", os.IsNotExist(err), ", taken ", os.IsExist(err))
		}
		_, writeErr := f.WriteString("X")
		must(t, f.Close())
		data, err := afero.ReadFile(storage, name)
		must(t, err)
		return fmt.Sprint(string(data), writeErr == nil)
	}
	disk, view := afero.NewBasePathFs(afero.NewOsFs(), t.TempDir()), newView(t)
	for _, create := range []int{0, os.O_CREATE, os.O_CREATE | os.O_EXCL} {
		for _, mode := range []int{os.O_RDONLY, os.O_WRONLY, os.O_RDWR | os.O_TRUNC, os.O_WRONLY | os.O_APPEND, os.O_WRONLY | os.O_APPEND | os.O_TRUNC} {
			for _, name := range []string{"old", "new"} {
				if got, want := outcome(view, name, create|mode), outcome(disk, name, create|mode); got != want {
					t.Errorf("%s with flags %#x: got %q, the disk gives %q", name, create|mode, got, want)
				}
			}
		}
	}
}

func TestLargeFilesStream(t *testing.T) {
	view, half := newView(t), bytes.Repeat([]byte("0123456789abcdef"), 17<<16)
	f, err := view.Create("f")
	must(t, err)
	for range 2 {
		_, err = f.Write(half)
		must(t, err)
	}
	if found, err := afero.Exists(view, "f"); found || err != nil {
		t.Errorf("before Sync: exists is %v, %v", found, err)
	}
	must(t, f.Sync())
	_, err = f.WriteString("end")
	must(t, errors.Join(err, f.Close()))
	want := slices.Concat(half, half, []byte("end"))
	wantFile(t, view, "f", want)

	if _, err := view.OpenFile("f", os.O_RDWR, 0); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("editing it: got %v", err)
	}
	f, err = view.Create("f")
	must(t, err)
	_, err = f.Write(want[1:])
	must(t, err)
	if _, err := f.WriteAt([]byte("header"), 0); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("going back in a stream: got %v", err)
	}
	if err := f.Close(); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("closing after a failed write: got %v", err)
	}
	wantFile(t, view, "f", want)
}

func TestAnEditDoesNotUndoAnotherWrite(t *testing.T) {
	view := newView(t)
	must(t, afero.WriteFile(view, "f", []byte("first"), 0o644))
	f, err := view.OpenFile("f", os.O_RDWR, 0)
	must(t, err)
	_, err = f.WriteString("F")
	must(t, errors.Join(err, afero.WriteFile(view, "f", []byte("second"), 0o644)))
	if err := f.Close(); !errors.Is(err, filesystem.ErrPrecondition) {
		t.Errorf("got %v", err)
	}
	wantFile(t, view, "f", []byte("second"))
}

func TestDirectories(t *testing.T) {
	view := newView(t)
	must(t, errors.Join(view.MkdirAll("/a/b", 0o755), view.Mkdir("empty", 0o755), afero.WriteFile(view, "../../a/f", nil, 0o644)))
	must(t, errors.Join(view.Rename("a/f", "a/b/g"), view.Remove("empty"), view.RemoveAll("missing"), view.RemoveAll("")))
	var got []string
	must(t, afero.Walk(view, "a", func(_ string, fi fs.FileInfo, err error) error {
		got = append(got, fi.Name())
		return err
	}))
	if want := []string{"a", "b", "g"}; !slices.Equal(got, want) {
		t.Errorf("walked %q, want %q", got, want)
	}
	_, createErr := view.Create("a")
	for i, c := range [][2]error{
		{createErr, filesystem.ErrIsDir},
		{view.Mkdir("a", 0o755), fs.ErrExist},
		{view.Remove("a"), filesystem.ErrNotEmpty},
		{view.Remove("empty"), fs.ErrNotExist},
		{view.Rename("a", "z"), errors.ErrUnsupported},
		{view.Chmod("a", 0o700), errors.ErrUnsupported},
	} {
		if !errors.Is(c[0], c[1]) {
			t.Errorf("case %d: got %v, want %v", i, c[0], c[1])
		}
	}
}
