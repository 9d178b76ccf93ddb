package filesystem

import (
	"path/filepath"
	"strings"
)

// HiddenPrefix starts the names that tffs keeps for itself. Listings leave them
// out, so copies never carry them.
const HiddenPrefix = ".tffs-"

// The hidden names that a killed process can strand, and that [FS.Sweep] removes.
const (
	// TempPrefix starts the name of a file that is being written.
	TempPrefix = HiddenPrefix + "tmp-"
	// PartPrefix starts the name of one part of an upload.
	PartPrefix = HiddenPrefix + "part-"
)

// A URI is a name split for a plugin. Nothing in it is decoded or cleaned.
type URI struct {
	// Scheme is in lower case, and empty for a plain path.
	Scheme string
	// Host runs from "://" to the next slash.
	Host string
	// Path is the rest with its leading slash, or all of a plain path.
	Path string
}

// ParseURI splits s. Whatever does not start with scheme:// is a plain path,
// whose separators become slashes.
func ParseURI(s string) URI {
	scheme, rest, ok := strings.Cut(s, "://")
	if !ok || !validScheme(scheme) {
		return URI{Path: filepath.ToSlash(s)}
	}
	end := strings.IndexByte(rest, '/')
	if end < 0 {
		end = len(rest)
	}
	return URI{Scheme: strings.ToLower(scheme), Host: rest[:end], Path: rest[end:]}
}

// validScheme follows RFC 3986, but one letter alone is a Windows drive.
func validScheme(s string) bool {
	for i, c := range []byte(s) {
		letter := 'a' <= c|0x20 && c|0x20 <= 'z'
		later := '0' <= c && c <= '9' || c == '+' || c == '-' || c == '.'
		if !letter && (i == 0 || !later) {
			return false
		}
	}
	return len(s) > 1
}

// String is the inverse of [ParseURI].
func (u URI) String() string {
	if u.Scheme == "" {
		return u.Path
	}
	return u.Scheme + "://" + u.Host + u.Path
}

// Key is the name within the host, as an object store knows it: Path without
// its first slash.
func (u URI) Key() string { return strings.TrimPrefix(u.Path, "/") }

// namesDir reports whether the spelling alone rules out a file.
func (u URI) namesDir() bool { return strings.HasSuffix(u.Path, "/") }

// asDir spells u with a final slash.
func (u URI) asDir() URI {
	if !u.namesDir() {
		u.Path += "/"
	}
	return u
}

// Join puts names below dir with one slash between them. Unlike path.Join it
// keeps "://" and cleans nothing, as "a//b" and "a/../b" are names of their own
// in an object store. An empty dir is the current directory.
func Join(dir string, names ...string) string {
	for _, name := range names {
		if dir != "" && name != "" && !strings.HasSuffix(dir, "/") {
			dir += "/"
		}
		dir += name
	}
	return dir
}

// Dir returns the directory that holds uri: "gs://b" for "gs://b/x", "." for
// "x". One final slash is ignored. A root is its own directory.
func Dir(uri string) string {
	dir, _ := split(uri)
	return dir
}

// Base returns the last part of uri's path, which is empty for a root. One
// final slash is ignored.
func Base(uri string) string {
	_, name := split(uri)
	return name
}

func split(uri string) (dir, name string) {
	u := ParseURI(uri)
	volume := ""
	if u.Scheme == "" {
		volume = u.Path[:len(filepath.VolumeName(u.Path))]
	}
	path := u.Path[len(volume):]
	if path != "/" {
		path = strings.TrimSuffix(path, "/")
	}
	slash := strings.LastIndexByte(path, '/')
	path, name = path[:slash+1], path[slash+1:]
	// The slash stays where dropping it would name another directory.
	if !strings.HasSuffix(path, "//") && (path != "/" || u.Host != "") {
		path = strings.TrimSuffix(path, "/")
	}
	u.Path = volume + path
	if u == (URI{}) {
		return ".", name
	}
	return u.String(), name
}

// isHidden reports whether any part of a relative name starts with HiddenPrefix.
func isHidden(name string) bool {
	return strings.HasPrefix(name, HiddenPrefix) || strings.Contains(name, "/"+HiddenPrefix)
}
