package filesystem_test

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tffs/tffs/filesystem"
)

func globTree(t *testing.T) (*filesystem.FS, *remote) {
	fsys, r := newRemote(t)
	for _, name := range strings.Fields(`.dot .tffs-tmp-1 a.txt a/1.txt a/b/2.txt a/b/3.bin ab/4.txt br[1]/x {p,q} p é*`) {
		put(t, fsys, "far://b/"+name, nil)
	}
	return fsys, r
}

func glob(t *testing.T, fsys *filesystem.FS, pattern string) string {
	t.Helper()
	var names []string
	for info, err := range fsys.Glob(t.Context(), "far://b/"+pattern, nil) {
		check(t, err)
		names = append(names, strings.TrimPrefix(info.URI, "far://b/"))
	}
	return strings.Join(names, " ")
}

func TestGlob(t *testing.T) {
	fsys, _ := globTree(t)
	for pattern, want := range map[string]string{
		"*":           ".dot a.txt a/ ab/ br[1]/ p {p,q} é*",
		"*/":          "a/ ab/ br[1]/",
		"?":           "a/ p",
		"a*/*.txt":    "a/1.txt ab/4.txt",
		"*/b/[2-9].*": "a/b/2.txt a/b/3.bin",
		"*/b":         "a/b/",
		"a/b/[!2]*":   "a/b/3.bin",
		"a/b/[^2]*":   "a/b/3.bin",
		"a/**":        "a/1.txt a/b/ a/b/2.txt a/b/3.bin",
		"**/*.txt":    "a.txt a/1.txt a/b/2.txt ab/4.txt",
		"**.txt":      "a.txt a/1.txt a/b/2.txt ab/4.txt",
		"a**.bin":     "a/b/3.bin",
		"a/**/2.txt":  "a/b/2.txt",
		"*/**/":       "a/b/",
		"**/b/**":     "a/b/2.txt a/b/3.bin",
		"{p,q}*":      "{p,q}",
		`br\[1]/*`:    "br[1]/x",
		`?\*`:         "é*",
		"a.txt":       "a.txt",
		"a.txt/*":     "",
		"missing/*":   "",
		"missing":     "",

		filesystem.QuotePattern("br[1]") + "/?": "br[1]/x",
		filesystem.QuotePattern("é*"):           "é*",
	} {
		if got := glob(t, fsys, pattern); got != want {
			t.Errorf("%s matches %q, want %q", pattern, got, want)
		}
	}
}

func TestGlobListsOnlyUnderFixedPrefixes(t *testing.T) {
	fsys, r := globTree(t)
	glob(t, fsys, "a*/b/2*")
	slices.Sort(r.listings)
	if want := []string{"far://b/a", "far://b/a/b/2", "far://b/ab/b/2"}; !slices.Equal(r.listings, want) {
		t.Errorf("listed %q, want %q", r.listings, want)
	}
}

func TestMalformedPatternsAreErrors(t *testing.T) {
	fsys, _ := globTree(t)
	for _, pattern := range []string{"a[", "*/[]", `*\`, strings.Repeat("**a", 9)} {
		var got error
		for _, got = range fsys.Glob(t.Context(), "far://b/"+pattern, nil) {
			break
		}
		wantError(t, got, fs.ErrInvalid)
	}
}

func TestSweepRemovesOnlyStrandedScratchFiles(t *testing.T) {
	fsys, _ := newRemote(t)
	for _, name := range []string{".tffs-tmp-1", ".tffs-tx/HEAD", ".tffs-tx/1/.tffs-part-3", "d/.tffs-part-2", "d/model"} {
		put(t, fsys, "far://b/"+name, nil)
	}
	const stranded = ".tffs-tmp-1 d/.tffs-part-2"
	for _, c := range []struct {
		opts filesystem.SweepOptions
		want string
	}{
		{filesystem.SweepOptions{}, ""},
		{filesystem.SweepOptions{OlderThan: -time.Second, DryRun: true}, stranded},
		{filesystem.SweepOptions{OlderThan: -time.Second}, stranded},
		{filesystem.SweepOptions{OlderThan: -time.Second}, ""},
	} {
		var names []string
		for info, err := range fsys.Sweep(t.Context(), "far://b", &c.opts) {
			check(t, err)
			names = append(names, info.Name)
		}
		if got := strings.Join(names, " "); got != c.want {
			t.Errorf("%+v swept %q, want %q", c.opts, got, c.want)
		}
	}
}
