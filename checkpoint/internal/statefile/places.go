package statefile

import (
	"path"
	"slices"
	"strings"
)

// Place is somewhere a recorded checkpoint may be.
type Place struct {
	// Path is relative to the state file's folder, with forward slashes, unless
	// Absolute is set. It may start with "..".
	Path string
	// Absolute means that Path is a rooted path or a URI, exactly as recorded.
	Absolute bool
	// Moved means that this is not where the state file says: the folder was
	// moved or copied, and the files are looked for beside the state file.
	Moved bool
}

// Places lists where to look for a recorded path, best first. For an absolute
// path the files beside the state file come first, since a copied run must not
// resolve to its original. Windows paths are understood on every system.
func Places(recorded string) []Place {
	slashed := strings.ReplaceAll(recorded, `\`, "/")
	beside := Place{Path: path.Base(slashed), Moved: true}
	if isAbsolute(slashed) {
		return []Place{beside, {Path: recorded, Absolute: true}}
	}
	// A backslash is an ordinary character outside Windows, so it is tried as one first.
	places := []Place{{Path: path.Clean(recorded)}, {Path: path.Clean(slashed)}, beside}
	return slices.CompactFunc(places, func(a, b Place) bool { return a.Path == b.Path })
}

func isAbsolute(slashed string) bool {
	hasDrive := len(slashed) > 2 && slashed[1:3] == ":/"
	return hasDrive || strings.HasPrefix(slashed, "/") || strings.Contains(slashed, "://")
}
