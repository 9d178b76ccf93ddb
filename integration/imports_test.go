package integration

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const modulePrefix = "github.com/tffs/tffs/"

// mayImport is the table in docs/architecture.md. An entry covers the packages
// below it too, and the longest match counts.
var mayImport = map[string][]string{
	"cmd/tffs":          {"internal/cli"},
	"internal/cli":      {"internal/transfer", "eager", "checkpoint", "transaction", "plugins", "plugins/gcs", "plugins/local", "filesystem", "tensor"},
	"internal/transfer": {"filesystem", "transaction"},
	"eager":             {"tensor"},
	"checkpoint":        {"tensor", "transaction", "filesystem"},
	"transaction":       {"filesystem"},
	"plugins":           {"plugins/gcs", "plugins/local", "plugins/memory", "filesystem"},
	"plugins/gcs":       {"filesystem", "cache"},
	"plugins/local":     {"filesystem", "cache"},
	"plugins/memory":    {"filesystem", "cache"},
	"filesystem":        {},
	"cache":             {},
	"tensor":            {},
}

// layerOf returns the entry of mayImport that covers pkg, or "".
func layerOf(pkg string) string {
	for {
		if _, ok := mayImport[pkg]; ok {
			return pkg
		}
		slash := strings.LastIndexByte(pkg, '/')
		if slash < 0 {
			return ""
		}
		pkg = pkg[:slash]
	}
}

// listPackages maps each package of the module to one of go list's lists for it.
func listPackages(t *testing.T, field string) map[string][]string {
	t.Helper()
	return goList(t, "-f", `{{.ImportPath}} {{join .`+field+` " "}}`)
}

// goList maps the first word of each line that go list prints to the others.
func goList(t *testing.T, flags ...string) map[string][]string {
	t.Helper()
	watchSources(t)
	out, err := exec.CommandContext(t.Context(), "go", slices.Concat([]string{"list"}, flags, []string{"../..."})...).Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		words := strings.Fields(line)
		packages[strings.TrimPrefix(words[0], modulePrefix)] = words[1:]
	}
	return packages
}

func TestImportsPointDownward(t *testing.T) {
	imports := listPackages(t, "Imports")
	// reached looks through the helpers in internal/, so that none can carry an import upward.
	var reached func(pkg string) []string
	reached = func(pkg string) (layers []string) {
		for _, path := range imports[pkg] {
			if imported, ours := strings.CutPrefix(path, modulePrefix); ours && layerOf(imported) == "" {
				layers = append(layers, reached(imported)...)
			} else if ours {
				layers = append(layers, layerOf(imported))
			}
		}
		return layers
	}
	for pkg := range imports {
		layer := layerOf(pkg)
		if layer == "" {
			if top, _, _ := strings.Cut(pkg, "/"); !slices.Contains([]string{"internal", "examples", "bench", "integration", "scripts"}, top) {
				t.Errorf("%s has no place in the table", pkg)
			}
			continue
		}
		for _, other := range reached(pkg) {
			if other != layer && !slices.Contains(mayImport[layer], other) {
				t.Errorf("%s imports %s", pkg, other)
			}
		}
	}
}

func TestProgramsLinkOnlyWhatTheyUse(t *testing.T) {
	deps := listPackages(t, "Deps")
	for pkg, banned := range map[string]string{
		"checkpoint":     "cloud.google.com/",
		"eager":          "cloud.google.com/",
		"plugins/local":  "cloud.google.com/",
		"plugins/memory": "cloud.google.com/",
		"cmd/tffs":       "github.com/fsouza/",
		"plugins":        "github.com/fsouza/",
	} {
		if len(deps[pkg]) == 0 {
			t.Errorf("%s was not listed", pkg)
		}
		if i := slices.IndexFunc(deps[pkg], func(dep string) bool { return strings.HasPrefix(dep, banned) }); i >= 0 {
			t.Errorf("%s links %s", pkg, deps[pkg][i])
		}
	}
}
