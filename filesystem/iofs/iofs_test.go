package iofs_test

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/iofs"
	"github.com/tffs/tffs/plugins/local"
	"github.com/tffs/tffs/plugins/memory"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, scheme string, p filesystem.Plugin) *filesystem.FS {
	fsys := filesystem.New()
	must(t, fsys.Register(scheme, p))
	return fsys
}

// tree has names that sort differently with and without a directory's slash.
func tree() fstest.MapFS {
	return fstest.MapFS{
		"a.b": {Data: []byte("dot")}, "a/b": {Data: []byte("slash")}, "a/c/deep": {Data: []byte("deep")}, "a0": {}, "a-b/é #": {Data: []byte("odd")},
	}
}

func TestURIPassesTestFS(t *testing.T) {
	for root, fsys := range map[string]*filesystem.FS{
		"mem://dir": serve(t, "mem", memory.New(nil)),
		t.TempDir(): serve(t, "", local.New(nil)),
	} {
		for name, f := range tree() {
			_, err := fsys.WriteFile(t.Context(), filesystem.Join(root, name), f.Data, nil)
			must(t, err)
		}
		must(t, fsys.Mkdir(t.Context(), filesystem.Join(root, "empty"), nil))
		must(t, fstest.TestFS(iofs.New(t.Context(), fsys, root), append(slices.Collect(maps.Keys(tree())), "empty")...))
	}
}

func TestErrorsNameTheCallersPath(t *testing.T) {
	fsys := serve(t, "app", iofs.NewPlugin(tree()))
	view := iofs.New(t.Context(), fsys, "app://a")
	for name, want := range map[string]error{"none": fs.ErrNotExist, "b/below": fs.ErrNotExist, "../a0": fs.ErrInvalid, "/b": fs.ErrInvalid} {
		_, err := view.Open(name)
		if named, _ := errors.AsType[*fs.PathError](err); named == nil || *named != (fs.PathError{Op: "open", Path: name, Err: want}) {
			t.Errorf("open %s: got %#v, want a bare %v", name, err, want)
		}
	}
	if _, err := iofs.New(t.Context(), fsys, "").Stat("a0"); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("with an empty root: got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := iofs.New(ctx, fsys, "app://").ReadFile("a0"); !errors.Is(err, context.Canceled) {
		t.Errorf("after the context ended: got %v", err)
	}
}

func TestWalkDoesNotCircle(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "blob"), []byte("weights"), 0o666))
	for link, to := range map[string]string{"loop": ".", "model": "blob", "nowhere": "missing"} {
		if err := os.Symlink(to, filepath.Join(dir, link)); err != nil {
			t.Skip(err)
		}
	}
	for kind, view := range map[string]fs.FS{
		"local":  iofs.New(t.Context(), serve(t, "", local.New(nil)), dir),
		"plugin": iofs.New(t.Context(), serve(t, "app", iofs.NewPlugin(os.DirFS(dir))), "app://"),
	} {
		var got []string
		must(t, fs.WalkDir(view, ".", func(_ string, d fs.DirEntry, err error) error {
			got = append(got, fs.FormatDirEntry(d))
			return err
		}))
		if want := []string{"d ./", "- blob", "L loop", "- model", "L nowhere"}; !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", kind, got, want)
		}
	}
}

func zipped(t *testing.T, files fs.FS) []byte {
	var b bytes.Buffer
	w := zip.NewWriter(&b)
	must(t, w.AddFS(files))
	must(t, w.Close())
	return b.Bytes()
}

func unzipped(t *testing.T, archive []byte) fs.FS {
	r, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	must(t, err)
	return r
}

// seekOnly takes ReadAt from its files.
type seekOnly struct{ fs.FS }

func (s seekOnly) Open(name string) (fs.File, error) {
	f, err := s.FS.Open(name)
	if _, isDir := f.(fs.ReadDirFile); err != nil || isDir {
		return f, err
	}
	return struct {
		fs.File
		io.Seeker
	}{f, f.(io.Seeker)}, nil
}

func sources(t *testing.T, files fstest.MapFS) map[string]fs.FS {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, files))
	return map[string]fs.FS{"map": files, "dir": os.DirFS(dir), "zip": unzipped(t, zipped(t, files)), "seek": seekOnly{files}}
}

func TestPluginPassesTestFS(t *testing.T) {
	for name, source := range sources(t, tree()) {
		view := iofs.New(t.Context(), serve(t, "app", iofs.NewPlugin(source)), "app://")
		if err := fstest.TestFS(view, slices.Collect(maps.Keys(tree()))...); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestPluginReadsPiecesConcurrently(t *testing.T) {
	data := make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for name, source := range sources(t, fstest.MapFS{"big": {Data: data}}) {
		got, err := serve(t, "app", iofs.NewPlugin(source)).ReadFile(t.Context(), "app:///../big", nil)
		if err != nil || !bytes.Equal(got, data) {
			t.Errorf("%s: got %d bytes, %v", name, len(got), err)
		}
	}
}

func TestPluginReportsADamagedArchive(t *testing.T) {
	var b bytes.Buffer
	w := zip.NewWriter(&b)
	f, err := w.CreateHeader(&zip.FileHeader{Name: "f", Method: zip.Store})
	must(t, err)
	_, err = io.WriteString(f, "weights")
	must(t, errors.Join(err, w.Close()))
	damaged := unzipped(t, bytes.Replace(b.Bytes(), []byte("weights"), []byte("wrights"), 1))
	if _, err := serve(t, "app", iofs.NewPlugin(damaged)).ReadFile(t.Context(), "app://f", nil); !errors.Is(err, zip.ErrChecksum) {
		t.Errorf("got %v, want the archive's checksum error", err)
	}
}

func TestPluginRefusesChanges(t *testing.T) {
	ctx, fsys := t.Context(), serve(t, "app", iofs.NewPlugin(tree()))
	_, writeErr := fsys.WriteFile(ctx, "app://new", nil, &filesystem.CreateOptions{If: filesystem.IfAbsent()})
	_, appendErr := fsys.Append(ctx, "app://a0", nil)
	_, renameErr := fsys.Rename(ctx, "app://a0", "app://new", nil)
	_, removeAllErr := fsys.RemoveAll(ctx, "app://a", nil)
	for i, err := range []error{writeErr, appendErr, renameErr, removeAllErr, fsys.Remove(ctx, "app://a0", nil), fsys.Mkdir(ctx, "app://d", nil)} {
		if !errors.Is(err, fs.ErrPermission) {
			t.Errorf("change %d: got %v", i, err)
		}
	}
}
