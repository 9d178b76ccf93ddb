package integration

import (
	"testing"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
	"github.com/tffs/tffs/plugins/local"
	"github.com/tffs/tffs/plugins/memory"
)

// A pluginUnderTest is one kind of storage, with an empty directory in it.
type pluginUnderTest struct {
	name, root string
	// connect returns a client of its own, as another process would have.
	connect func() *filesystem.FS
}

func pluginsUnderTest(t *testing.T) []pluginUnderTest {
	serve := func(scheme string, p filesystem.Plugin) *filesystem.FS {
		fsys := filesystem.New()
		if err := fsys.Register(scheme, p); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { fsys.Close() })
		return fsys
	}
	bucket := func(name string, opts *gcstest.Options) pluginUnderTest {
		srv := gcstest.New(t, opts)
		return pluginUnderTest{name, "gs://" + gcstest.Bucket + "/root", func() *filesystem.FS {
			p, err := gcs.New(&gcs.Options{Endpoint: srv.URL(), Anonymous: true, CheckDirs: true, Getenv: func(string) string { return "" }})
			if err != nil {
				t.Fatal(err)
			}
			return serve("gs", p)
		}}
	}
	ram := memory.New(nil)
	all := []pluginUnderTest{
		{"local", t.TempDir(), func() *filesystem.FS { return serve("", local.New(nil)) }},
		{"memory", "mem://root", func() *filesystem.FS { return serve("mem", ram) }},
		bucket("gcs", nil),
		bucket("gcs without move", &gcstest.Options{NoMove: true, PageSize: 3, RaggedPages: true}),
	}
	for _, p := range all {
		if err := p.connect().Mkdir(t.Context(), p.root, &filesystem.MkdirOptions{Parents: true}); err != nil {
			t.Fatal(err)
		}
	}
	return all
}
