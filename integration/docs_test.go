package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/internal/gcstest"
)

// codeBlocks returns the contents of a page's fenced blocks in one language.
func codeBlocks(page, language string) (blocks []string) {
	for _, m := range regexp.MustCompile("(?ms)^ *```"+language+"\n(.*?)^ *```$").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, m[1])
	}
	return blocks
}

func TestGoInTheDocsIsQuotedFromTestedCode(t *testing.T) {
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var sources []string
	for _, path := range repositoryFiles(t, ".go") {
		sources = append(sources, words(readFile(t, path)))
	}
	for _, path := range repositoryFiles(t, ".md") {
		for _, block := range codeBlocks(readFile(t, path), "go") {
			if quoted := words(block); !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, quoted) }) {
				t.Errorf("%s: no Go file has this:\n%s", path, block)
			}
		}
	}
}

// TestCommandsInTheDocsRun gives each page a copy of testdata/ and an empty
// bucket, and runs the lines that start with "$ " in its console blocks.
func TestCommandsInTheDocsRun(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the commands are written for a POSIX shell")
	}
	t.Parallel()
	command := regexp.MustCompile(`(?m)^ *\$ ((?:.*\\\n)*.*)`)
	for _, path := range repositoryFiles(t, ".md") {
		var script []string
		for _, m := range command.FindAllStringSubmatch(strings.Join(codeBlocks(readFile(t, path), "console"), ""), -1) {
			script = append(script, m[1])
		}
		if len(script) == 0 {
			continue
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			shell := exec.CommandContext(t.Context(), "sh", "-exc", strings.Join(script, "\n"))
			shell.Dir = t.TempDir()
			if err := os.CopyFS(shell.Dir, os.DirFS(fixture.Path(t, "."))); err != nil {
				t.Fatal(err)
			}
			shell.Env = []string{
				"PATH=" + filepath.Dir(tffsBinary(t)) + string(os.PathListSeparator) + os.Getenv("PATH"),
				"STORAGE_EMULATOR_HOST=" + gcstest.New(t, nil).URL(),
			}
			if out, err := shell.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#\s]*)(?:#([^)]+))?\)`)
	for _, path := range repositoryFiles(t, ".md") {
		prose := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`").ReplaceAllString(readFile(t, path), "")
		for _, m := range link.FindAllStringSubmatch(prose, -1) {
			target := path
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(path), m[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if m[2] != "" && !slices.Contains(anchors(readFile(t, target)), m[2]) {
				t.Errorf("%s: %s has no heading #%s", path, target, m[2])
			}
		}
	}
}

// anchors spells a page's headings as GitHub links to them.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, m := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return names
}
