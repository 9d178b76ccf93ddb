package transfer

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A Filter matches paths below a directory, in the manner of .gitignore: a
// pattern with no slash matches a name at any depth, any other the path from the
// top, and a final slash keeps it to directories. What is below a match matches
// too. The zero Filter matches nothing.
type Filter struct{ rules []rule }

type rule struct {
	glob     string
	dirsOnly bool
}

// NewFilter checks the patterns.
func NewFilter(patterns []string) (Filter, error) {
	var f Filter
	for _, pattern := range patterns {
		glob, dirsOnly := strings.CutSuffix(filepath.ToSlash(pattern), "/")
		if glob == "" || !doublestar.ValidatePattern(glob) {
			return Filter{}, fmt.Errorf("%w: malformed pattern %q", fs.ErrInvalid, pattern)
		}
		if why := misreading(pattern); why != "" {
			return Filter{}, fmt.Errorf("%w: the pattern %q %s", fs.ErrInvalid, pattern, why)
		}
		if strings.Contains(glob, "/") {
			glob = strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/")
		} else {
			glob = "**/" + glob
		}
		f.rules = append(f.rules, rule{glob, dirsOnly})
	}
	return f, nil
}

// misreading says why a pattern seems meant for another tool. It would match
// nothing here, and a sync would delete what it was to spare.
func misreading(pattern string) string {
	switch {
	case strings.HasPrefix(pattern, "!"):
		return "starts with !, but nothing can be included again; write {!} for that character"
	case strings.HasPrefix(pattern, "^"), strings.HasSuffix(pattern, "$"), strings.Contains(pattern, `.*\.`), strings.Contains(pattern, "|"):
		return "looks like a regular expression; write a glob, such as *.tmp or *.{log,tmp}"
	}
	return ""
}

// matches takes a name as a listing gives it.
func (f Filter) matches(name string) bool {
	for _, r := range f.rules {
		if !r.dirsOnly && !strings.HasSuffix(name, "/") && doublestar.MatchUnvalidated(r.glob, name) {
			return true
		}
		for dir := range parents(name) {
			if dir != "" && doublestar.MatchUnvalidated(r.glob, dir[:len(dir)-1]) {
				return true
			}
		}
	}
	return false
}
