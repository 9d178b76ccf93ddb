package transaction

import (
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/tffs/tffs/filesystem"
)

// This file gives one spelling to the many that a local path has.

func isLocal(u filesystem.URI) bool {
	return u.Scheme == "" || u.Scheme == "file" && (u.Host == "" || strings.EqualFold(u.Host, "localhost"))
}

// absolute returns the path of a local URI from the top, with slashes.
func absolute(u filesystem.URI) (string, error) {
	name := u.Path
	if u.Scheme != "" && filepath.VolumeName(u.Key()) != "" {
		name = u.Key() // file:///C:/x
	}
	// After a symbolic link ".." does not lead where the text suggests, and the
	// working directory may be known by one.
	if i := strings.LastIndex("/"+name+"/", "/../"); i >= 0 {
		head, tail := name[:i+2], name[i+2:]
		if !filepath.IsAbs(head) && head[0] != '/' {
			cwd, err := os.Getwd()
			if err != nil {
				return "", err
			}
			head = cwd + "/" + head
		}
		if resolved, err := filepath.EvalSymlinks(head); err == nil {
			name = resolved + tail
		}
	}
	name, err := filepath.Abs(name)
	return filepath.ToSlash(name), err
}

// realDir resolves the links in as much of a directory's path as exists.
func realDir(dir string) string {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return asDir(filepath.ToSlash(resolved))
	}
	parent, base := path.Split(strings.TrimSuffix(dir, "/"))
	if parent == "" {
		return dir
	}
	return realDir(parent) + base + "/"
}

func existsLocally(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}
