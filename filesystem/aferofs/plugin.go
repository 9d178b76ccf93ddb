package aferofs

import (
	"path/filepath"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/disk"
)

// NewPlugin returns a plugin that keeps its files in storage. What follows "://"
// is the path: under the scheme "app", app:///a/b is "/a/b" and app://a/b is "a/b".
//
// It works as the local plugin does, so a file appears at once if storage renames
// atomically. Conditions hold among the users of this plugin, and across processes
// too if storage is the operating system's, bare or in an [afero.BasePathFs].
// Closing the plugin leaves storage as it is.
func NewPlugin(storage afero.Fs) filesystem.Plugin {
	return disk.New(storage, func(u filesystem.URI) (string, error) {
		return filepath.FromSlash(u.Host + u.Path), nil
	})
}
