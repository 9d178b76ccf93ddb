package objectgraph

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"

	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/internal/proptest"
)

// stored returns the graph that TensorFlow wrote last in a fixture's data file:
// a length, four bytes of checksum, and that many bytes.
func stored(t testing.TB, prefix string) []byte {
	data, err := os.ReadFile(fixture.Path(t, prefix+".data-00000-of-00001"))
	if err != nil {
		t.Fatal(err)
	}
	for i := range data {
		if size, n := protowire.ConsumeVarint(data[i:]); n > 0 && size > 16 && int(size) == len(data)-i-n-4 && data[i+n+4] == 0x0a {
			return data[i+n+4:]
		}
	}
	t.Fatalf("%s ends with no string", prefix)
	return nil
}

func mustDecode(t testing.TB, data []byte) *Graph {
	g, err := Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func fixturePrefixes() []string {
	return []string{"mlp/model", "slots/model-1", "keras-adam/model", "variant/model", "saved-model/variables/variables"}
}

func TestEncodeGivesTensorFlowsBytes(t *testing.T) {
	for _, prefix := range fixturePrefixes() {
		want := append(stored(t, prefix), "\x78\x05"...) // and a field from the future
		if got := mustDecode(t, want).Encode(); !bytes.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", prefix, got, want)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	for data, want := range map[string]string{
		"":                         "no root",
		"\x0a\x05\x0a":             "unexpected EOF",
		"\x0a\x04\x0a\x02\x08\x01": "refers to node 1 of 1",
		"\x0a\x04\x1a\x02\x18\x07": "refers to node 7 of 1",
		"\x08\x01":                 "wire type",
		"\x0a\x0d\x0a\x0b\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01": "node id -1",
	} {
		if _, err := Decode([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", data, err, want)
		}
	}
}

func TestRoles(t *testing.T) {
	const v = ValueSuffix
	for _, c := range []struct {
		prefix, tensor string
		want           Role
	}{
		{"keras-adam/model", "optimizer/_trainable_variables/0" + v, Role{"classifier/hidden/kernel", "model/_functional/_operations/1/_kernel", false}},
		{"keras-adam/model", "optimizer/_variables/2" + v, Role{"adam/classifier_hidden_kernel_momentum", "optimizer/_variables/2", true}},
		{"keras-adam/model", "optimizer/_iterations" + v, Role{"adam/iteration", "optimizer/_iterations", true}},
		{"slots/model-1", "model/tied" + v, Role{"hidden/kernel", "model/tied", false}},
		{"slots/model-1", "model/tied/.OPTIMIZER_SLOT/optimizer/m" + v, Role{"hidden/kernel/Adam", "model/tied/.OPTIMIZER_SLOT/optimizer/m", true}},
		{"slots/model-1", "optimizer/beta1_power" + v, Role{"beta1_power", "optimizer/beta1_power", true}},
		{"slots/model-1", "model/extras/a.Sb..c" + v, Role{`model/extras/a\/b.c`, `model/extras/a\/b.c`, false}},
		{"variant/model", "table/.ATTRIBUTES/table-keys", Role{"table/table-keys", "table/table-keys", false}},
	} {
		if got, ok := mustDecode(t, stored(t, c.prefix)).Roles().Of(c.tensor); !ok || got != c.want {
			t.Errorf("%s: got %+v, %t; want %+v", c.tensor, got, ok, c.want)
		}
	}
}

func TestWeightsAreModelWithoutTheModel(t *testing.T) {
	g := mustDecode(t, stored(t, "keras-adam/model"))
	g.Nodes[0].Children = []Child{{Node: g.Nodes[0].child("optimizer"), Name: "adam"}}
	roles := g.Roles()
	weight, _ := roles.Of("optimizer/_trainable_variables/3" + ValueSuffix)
	moment, _ := roles.Of("optimizer/_variables/3" + ValueSuffix)
	if weight.Name != "classifier/norm/beta" || weight.Optimizer || !moment.Optimizer {
		t.Errorf("weight %+v, moment %+v", weight, moment)
	}
}

func TestRolesOfADeepChainStaySmall(t *testing.T) {
	g := Graph{Nodes: make([]Node, 50_000)}
	for id := range g.Nodes {
		g.Nodes[id].Children = []Child{{Node: (id + 1) % len(g.Nodes), Name: "next-in-the-chain"}}
		g.Nodes[id].Attributes = []Attribute{{Name: ValueAttribute, Key: fmt.Sprint(id, ValueSuffix)}}
	}
	if role, _ := g.Roles().Of("49999" + ValueSuffix); role.Path != "49999" {
		t.Errorf("got a path of %d bytes", len(role.Path))
	}
}

func TestIsOptimizerName(t *testing.T) {
	for name, want := range map[string]bool{
		"w/Adam": true, "w/Adam_1": true, "train/beta2_power": true, "w": false, "Adam": false, "people/Adam": false,
	} {
		if got := IsOptimizerName(name, func(n string) bool { return n == "w" }); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestFinderFollowsAnyPath(t *testing.T) {
	finder := mustDecode(t, stored(t, "slots/model-1")).Finder()
	for path, want := range map[string]string{
		"model/hidden/kernel":                             "model/tied" + ValueSuffix,
		"model/output/owner/output/owner/tied":            "model/tied" + ValueSuffix,
		"model/hidden/kernel/.OPTIMIZER_SLOT/optimizer/v": "model/tied/.OPTIMIZER_SLOT/optimizer/v" + ValueSuffix,
		`model/extras/a\/b.c`:                             "model/extras/a.Sb..c" + ValueSuffix,
		"model/hidden":                                    "",
		"model/absent/tied":                               "",
		"model/tied/.OPTIMIZER_SLOT/absent/v":             "",
	} {
		if got, ok := finder.Key(path); got != want || ok != (want != "") {
			t.Errorf("%s: got %q, %t; want %q", path, got, ok, want)
		}
	}
}

func TestBuildKeysAsTensorFlowDoes(t *testing.T) {
	_, got, err := Build([][]string{
		{"model/hidden/kernel", "model/tied"},
		{"model/hidden/kernel/.OPTIMIZER_SLOT/optimizer/m"},
		{`model/extras/a\/b.c`},
	})
	want := []string{
		"model/tied" + ValueSuffix,
		"model/tied/.OPTIMIZER_SLOT/optimizer/m" + ValueSuffix,
		"model/extras/a.Sb..c" + ValueSuffix,
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, difference %s", err, diff)
	}
}

func TestBuildRefuses(t *testing.T) {
	for want, variables := range map[string][][]string{
		"empty part":       {{"a//b"}},
		"not UTF-8":        {{"\xff"}},
		"checkpoint key":   {{"a" + ValueSuffix}},
		"is a variable":    {{"a"}, {"a/b"}},
		"the start of one": {{"a/b"}, {"a"}},
		"a slot is named":  {{"a"}, {"a/.OPTIMIZER_SLOT/m"}},
		"not in the tree":  {{"a/b/.OPTIMIZER_SLOT/opt/m"}},
		"second name":      {{"a"}, {"b", "a/.OPTIMIZER_SLOT/opt/m"}},
		"the same slot":    {{"a", "b"}, {"a/.OPTIMIZER_SLOT/opt/m"}, {"b/.OPTIMIZER_SLOT/opt/m"}},
	} {
		if _, _, err := Build(variables); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", variables, err, want)
		}
	}
}

func TestBuiltGraphFindsEveryVariable(t *testing.T) {
	name := rapid.Map(rapid.StringMatching(`[aS./\\重]{1,3}`), escapeForPath)
	path := rapid.Map(rapid.SliceOfN(name, 0, 3), func(dirs []string) string { return strings.Join(append(dirs, "w"), "/") })
	proptest.Check(t, func(t *rapid.T) {
		var variables [][]string
		for _, p := range rapid.SliceOfDistinct(path, rapid.ID).Draw(t, "paths") {
			variables = append(variables, []string{p}, []string{p + SlotMark + "opt/m"})
		}
		built, keys, err := Build(variables)
		if err != nil {
			t.Fatal(err)
		}
		g, err := Decode(built.Encode())
		if err != nil {
			t.Fatal(err)
		}
		finder, roles := g.Finder(), g.Roles()
		for i, paths := range variables {
			key, _ := finder.Key(paths[0])
			role, _ := roles.Of(key)
			if key != keys[i] || slices.Index(keys, key) != i || role.Name != paths[0] || role.Optimizer != (i%2 == 1) {
				t.Fatalf("%q: key %q, want %q; role %+v", paths[0], key, keys[i], role)
			}
		}
	})
}

func FuzzDecode(f *testing.F) {
	for _, prefix := range fixturePrefixes() {
		f.Add(stored(f, prefix))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		g, err := Decode(data)
		if err != nil {
			return
		}
		roles, finder := g.Roles(), g.Finder()
		for _, n := range g.Nodes {
			for _, a := range n.Attributes {
				role, ok := roles.Of(a.Key)
				if !ok {
					t.Fatalf("%q has no role", a.Key)
				}
				finder.Key(role.Path)
			}
		}
		encoded := g.Encode()
		if again := mustDecode(t, encoded).Encode(); !bytes.Equal(again, encoded) {
			t.Fatalf("encoded as %q, then as %q", encoded, again)
		}
	})
}
