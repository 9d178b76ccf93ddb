package integration

import (
	"testing"
	"testing/fstest"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/aferofs"
	"github.com/tffs/tffs/filesystem/iofs"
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
