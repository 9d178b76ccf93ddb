package aferofs_test

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/aferofs"
	"github.com/tffs/tffs/filesystem/fstest"
)

func must(t interface {
	Helper()
	Fatal(...any)
}, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, p filesystem.Plugin) *filesystem.FS {
	fsys := filesystem.New()
	must(t, fsys.Register("app", p))
	return fsys
}

func TestPluginConformance(t *testing.T) {
	for name, setup := range map[string]fstest.Setup{
		"MemMapFs": func(t *testing.T) (*filesystem.FS, string) {
			return serve(t, aferofs.NewPlugin(afero.NewMemMapFs())), "app:///"
		},
		"BasePathFs": func(t *testing.T) (*filesystem.FS, string) {
			return serve(t, aferofs.NewPlugin(afero.NewBasePathFs(afero.NewOsFs(), t.TempDir()))), "app://"
		},
	} {
		t.Run(name, func(t *testing.T) { fstest.Run(t, setup, nil) })
	}
}

func TestPluginOverReadOnlyStorage(t *testing.T) {
	storage := afero.NewMemMapFs()
	must(t, afero.WriteFile(storage, "dir/f", []byte("text"), 0o644))
	fsys := serve(t, aferofs.NewPlugin(afero.NewReadOnlyFs(storage)))
	if got, err := fsys.ReadFile(t.Context(), "app://dir/f", nil); string(got) != "text" || err != nil {
		t.Errorf("read: got %q, %v", got, err)
	}
	if _, err := fsys.WriteFile(t.Context(), "app://dir/f", nil, nil); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("write: got %v", err)
	}
}
