package local_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/tffs/tffs/filesystem"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func wantErr(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got error %v, want %v", what, err, want)
	}
}

// put and wantText go round the plugin, as another program does.
func put(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o777))
	must(t, os.WriteFile(path, []byte(text), 0o666))
}

func wantText(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s: got %.40q, %v; want %.40q", path, got, err, want)
	}
}

// snapshot maps each name below root to its file's contents, or "/" for a directory.
func snapshot(t *testing.T, root string) map[string]string {
	t.Helper()
	all := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(root), ".", func(name string, d fs.DirEntry, err error) error {
		if all[name] = "/"; err == nil && !d.IsDir() {
			var data []byte
			data, err = os.ReadFile(filepath.Join(root, name))
			all[name] = string(data)
		}
		return err
	}))
	return all
}

func add(ctx context.Context, fsys *filesystem.FS, path string, data []byte) error {
	w, err := fsys.Append(ctx, path, nil)
	if err != nil {
		return err
	}
	_, _ = w.Write(data) // Close repeats the error
	return w.Close()
}
