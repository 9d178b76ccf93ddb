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
		if strings.Contains(glob, "/") {
			glob = strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/")
		} else {
			glob = "**/" + glob
		}
		f.rules = append(f.rules, rule{glob, dirsOnly})
	}
	return f, nil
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
