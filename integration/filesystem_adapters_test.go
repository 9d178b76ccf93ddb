package integration

import (
	"maps"
	"os"
	"testing"
	"testing/fstest"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/aferofs"
	"github.com/tffs/tffs/filesystem/iofs"
	"github.com/tffs/tffs/internal/fixture"
)

func TestAdaptersOnEveryPlugin(t *testing.T) {
	for _, p := range pluginsUnderTest(t) {
		t.Run(p.name, func(t *testing.T) {
			view, names := aferofs.New(t.Context(), p.connect(), p.root), []string{"a.b", "a/b", "a/c/é #"}
			for _, name := range names {
				if err := afero.WriteFile(view, name, []byte(name), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if err := view.Mkdir("empty", 0o755); err != nil {
				t.Fatal(err)
			}
			// In a bucket these are names of their own, which io/fs cannot spell.
			fsys := p.connect()
			for _, odd := range []string{"a//b", "a/../a.b"} {
				if _, err := fsys.WriteFile(t.Context(), filesystem.Join(p.root, odd), []byte("odd"), nil); err != nil {
					t.Fatal(err)
				}
			}
			if err := fstest.TestFS(iofs.New(t.Context(), fsys, p.root), append(names, "empty")...); err != nil {
				t.Error(err)
			}
		})
	}
}

// TestCheckpointsThroughAdapters reads TensorFlow's files from an fs.FS, and saves
// them twice, in transactions, to an afero.Fs.
func TestCheckpointsThroughAdapters(t *testing.T) {
	ctx, fsys := t.Context(), filesystem.New()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(fsys.Register("embedded", iofs.NewPlugin(os.DirFS(fixture.Path(t, "run")))))
	check(fsys.Register("afero", aferofs.NewPlugin(afero.NewMemMapFs())))
	for _, uri := range []string{"embedded:///ckpt-100", "embedded:///"} {
		source, err := checkpoint.Open(ctx, fsys, uri, nil)
		check(err)
		defer source.Close()
		tensors, err := source.ReadAll(ctx, nil)
		check(err)
		check(checkpoint.Save(ctx, fsys, "afero:///run/model", tensors, nil))
		saved, err := checkpoint.Open(ctx, fsys, "afero:///run/model", nil)
		check(err)
		defer saved.Close()
		want, err := source.Digests(ctx, nil)
		check(err)
		if got, err := saved.Digests(ctx, nil); len(want) == 0 || !maps.Equal(got, want) {
			t.Errorf("%s: saved %v, %v; want %v", uri, got, err, want)
		}
	}
}
