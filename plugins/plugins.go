// Package plugins builds the usual [filesystem.FS], which knows local paths,
// file://, mem:// (also ram://) and gs://.
//
// A program that needs only some of them, and would rather not link the Google
// Cloud client, registers those with [filesystem.New] instead.
package plugins

import (
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/gcs"
	"github.com/tffs/tffs/plugins/local"
	"github.com/tffs/tffs/plugins/memory"
)

// Options adjust the plugins of [NewFS].
type Options struct {
	// GCS sets up gs://. What it leaves unset comes from the environment.
	GCS *gcs.Options
}

// NewFS returns an FS with every plugin, set up from the environment. It does no
// I/O, and looks for credentials only when gs:// is first used. Each FS has a
// mem:// of its own. opts may be nil.
func NewFS(opts *Options) (*filesystem.FS, error) {
	if opts == nil {
		opts = &Options{}
	}
	cloud, err := gcs.New(opts.GCS)
	if err != nil {
		return nil, err
	}
	disk, ram := local.New(nil), memory.New(nil)
	fsys := filesystem.New()
	for scheme, p := range map[string]filesystem.Plugin{
		"":     disk,
		"file": disk,
		"mem":  ram,
		"ram":  ram,
		"gs":   cloud,
	} {
		if err := fsys.Register(scheme, p); err != nil {
			return nil, err
		}
	}
	return fsys, nil
}
