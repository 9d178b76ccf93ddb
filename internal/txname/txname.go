// Package txname holds the names by which transactions are known from outside:
// those that they keep below a root, and the start of a token.
package txname

import (
	"strings"

	"github.com/tffs/tffs/filesystem"
)

const (
	// Dir lies in a root. It holds Head and a folder for each transaction that has not ended.
	Dir = filesystem.HiddenPrefix + "tx"
	// Head records a root's decisions.
	Head = "HEAD"
	// TokenMagic starts a token, before the number of its format and a dot.
	TokenMagic = "tffs"
)

// IsHead reports whether a relative path is the Head of some root.
func IsHead(path string) bool { return strings.HasSuffix("/"+path, "/"+Dir+"/"+Head) }

// RootOf returns the root, as the start of a file's relative path, if the file
// belongs to a transaction that has not ended.
func RootOf(file string) (root string, ok bool) {
	root, rest, found := strings.Cut("/"+file, "/"+Dir+"/")
	return strings.TrimPrefix(root, "/"), found && strings.Contains(rest, "/")
}

// LooksLikeToken tells a token, even a damaged or a newer one, from a path.
func LooksLikeToken(text string) bool {
	rest, ours := strings.CutPrefix(strings.TrimSpace(text), TokenMagic)
	format, _, dotted := strings.Cut(rest, ".")
	return ours && dotted && format != "" && strings.Trim(format, "0123456789") == "" && !strings.Contains(rest, "/")
}
