package objectgraph

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

func replacing(pattern, with string) Rewrite {
	re := regexp.MustCompile(pattern)
	return func(path, _ string) (string, error) {
		return strings.TrimSuffix(re.ReplaceAllString(path+"/", with), "/"), nil
	}
}

func TestRenameMovesObjectsAndKeepsThemShared(t *testing.T) {
	for _, c := range []struct {
		pattern, with string
		paths         map[string]string // a path afterwards, and its key; "" if gone
	}{
		{"^model/", "net/", map[string]string{
			"net/hidden/kernel": "net/tied", "model/tied": "",
			"net/output/owner/tied/.OPTIMIZER_SLOT/optimizer/m": "net/tied/.OPTIMIZER_SLOT/optimizer/m",
		}},
		{"^model/", "", map[string]string{"hidden/kernel": "tied", "output/owner/tied": "tied", "model/tied": ""}},
		{"^model/", "a/v1.0/", map[string]string{"a/v1.0/hidden/kernel": "a/v1..0/tied", "model/tied": ""}},
		{"/bias/", "/b/", map[string]string{"model/hidden/b": "model/hidden/b", "model/hidden/bias": ""}},
		{"/hidden/bias/", "/extras/b/", map[string]string{"model/extras/b": "model/extras/b", `model/extras/a\/b.c`: "model/extras/a.Sb..c"}},
		{"/m/$", "/first/", map[string]string{"model/tied/.OPTIMIZER_SLOT/optimizer/first": "model/tied/.OPTIMIZER_SLOT/optimizer/first"}},
	} {
		g := mustDecode(t, stored(t, "slots/model-1"))
		renaming, err := g.Rename(replacing(c.pattern, c.with))
		if err != nil {
			t.Fatalf("%s=%s: %v", c.pattern, c.with, err)
		}
		finder := mustDecode(t, g.Encode()).Finder()
		for path, want := range c.paths {
			if got, _ := finder.Key(path); strings.TrimSuffix(got, ValueSuffix) != want {
				t.Errorf("%s=%s: %s has the key %q, want %q", c.pattern, c.with, path, got, want)
			}
		}
		if _, ok := g.Roles().Of(renaming.Tensor("model/tied" + ValueSuffix)); !ok {
			t.Errorf("%s=%s: the graph does not know the tensor's new name", c.pattern, c.with)
		}
	}
}

func TestRenameRefuses(t *testing.T) {
	for rule, want := range map[[2]string]string{
		{"/bias/", "/kernel/"}:   "collides",
		{"/hidden/", "/output/"}: "collides",
		{"/hidden/", "/tied/"}:   "collides",
		{"hidden", ""}:           "empty part",
	} {
		_, err := mustDecode(t, stored(t, "slots/model-1")).Rename(replacing(rule[0], rule[1]))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", rule, err, want)
		}
	}
}

func keysOf(g *Graph, optimizer bool) (keys []string) {
	roles := g.Roles()
	for _, n := range g.Nodes {
		for _, a := range n.Attributes {
			if role, _ := roles.Of(a.Key); role.Optimizer == optimizer {
				keys = append(keys, a.Key)
			}
		}
	}
	return keys
}

func TestPruningOptimizersLeavesTheModelWhole(t *testing.T) {
	for _, prefix := range []string{"keras-adam/model", "slots/model-1"} {
		g := mustDecode(t, stored(t, prefix))
		model := keysOf(g, false)
		if err := g.Prune(model, keysOf(g, true), true); err != nil {
			t.Fatal(err)
		}
		g = mustDecode(t, g.Encode())
		if got := keysOf(g, false); !slices.Equal(got, model) || len(keysOf(g, true)) > 0 || slices.Contains(g.optimizers(), true) {
			t.Errorf("%s: left %q and %q, want only %q", prefix, got, keysOf(g, true), model)
		}
	}
}

func TestPruningAVariableTakesItsSlots(t *testing.T) {
	g := mustDecode(t, stored(t, "slots/model-1"))
	if err := g.Prune(nil, []string{"model/tied" + ValueSuffix}, false); err != nil {
		t.Fatal(err)
	}
	left := strings.Join(keysOf(mustDecode(t, g.Encode()), true), " ")
	if strings.Contains(left, "tied") || !strings.Contains(left, "bias"+SlotMark) {
		t.Errorf("the optimizer is left with %s", left)
	}
}

func TestPruneKeepsATableInOnePiece(t *testing.T) {
	err := mustDecode(t, stored(t, "variant/model")).Prune([]string{"table/.ATTRIBUTES/table-keys"}, []string{"table/.ATTRIBUTES/table-values"}, false)
	if err == nil || !strings.Contains(err.Error(), "parts of one value") {
		t.Errorf("got %v", err)
	}
}
