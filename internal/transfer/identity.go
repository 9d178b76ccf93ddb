package transfer

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/tffs/tffs/filesystem"
)

// This file tells when two spellings name one place.

// localPath returns the operating system's name for a URI on the local disk.
func localPath(uri string) (string, bool) {
	u := filesystem.ParseURI(uri)
	if u.Scheme == "file" && strings.HasSuffix(filepath.VolumeName(u.Key()), ":") {
		u.Path = u.Key() // file:///C:/x
	}
	here := u.Scheme == "" || u.Scheme == "file" && (u.Host == "" || strings.EqualFold(u.Host, "localhost"))
	return filepath.FromSlash(u.Path), here
}

// statLocal describes what uri leads to, if that is on the local disk.
func statLocal(uri string) (os.FileInfo, bool) {
	name, local := localPath(uri)
	if !local {
		return nil, false
	}
	info, err := os.Stat(name)
	return info, err == nil
}

// canonical spells uri in one way, with a final slash, whether or not it exists.
func (j *job) canonical(uri string) string {
	u := filesystem.ParseURI(uri)
	if name, ok := localPath(uri); ok {
		u = filesystem.URI{Path: filepath.ToSlash(resolve(name))}
	} else if !j.flat(uri) {
		u.Host, u.Path = "", path.Clean("/"+u.Host+u.Path)
	}
	return strings.TrimSuffix(u.String(), "/") + "/"
}

// resolve makes a local name absolute, and follows the links in as much of it as
// exists. Links come first, as ".." after one leads to its target's parent.
func resolve(name string) string {
	resolved, err := filepath.EvalSymlinks(name)
	if err != nil {
		dir, base := filepath.Split(strings.TrimRight(name, string(filepath.Separator)))
		if base == "" || name == "." {
			return name
		}
		resolved = filepath.Join(resolve(cmp.Or(dir, ".")), base)
	}
	if filepath.IsAbs(resolved) {
		return resolved
	}
	wd, _ := os.Getwd()
	wd, _ = filepath.EvalSymlinks(wd)
	return filepath.Join(wd, resolved)
}

// within reports whether inner is the directory outer or lies below it. Both are canonical.
func within(inner, outer string) bool {
	if strings.HasPrefix(inner, outer) {
		return true
	}
	_, innerIsLocal := localPath(inner)
	if _, outerIsLocal := localPath(outer); !innerIsLocal || !outerIsLocal {
		return false
	}
	// A disk may ignore letter case, or be mounted twice.
	want, err := os.Stat(outer)
	if err != nil {
		return false
	}
	for dir := range parents(inner) {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, want) {
			return true
		}
	}
	return false
}

// isLink reports whether uri, less any final slash, is a local symbolic link.
func isLink(uri string) bool {
	name, local := localPath(strings.TrimRight(filepath.ToSlash(uri), "/"))
	if !local {
		return false
	}
	info, err := os.Lstat(name)
	return err == nil && info.Mode()&os.ModeSymlink != 0
}

// ownName is the name that a source takes inside a directory. It is empty for
// one that has none, such as ".", whose contents then go straight in.
func (j *job) ownName(uri string) string {
	u := filesystem.ParseURI(uri)
	if u.Key() == "" && u.Scheme != "file" {
		return u.Host
	}
	if j.flat(uri) {
		return filesystem.Base(uri)
	}
	u.Path = strings.TrimRight(u.Path, "/")
	if name := filesystem.Base(u.String()); name != "." && name != ".." {
		return name
	}
	return ""
}
