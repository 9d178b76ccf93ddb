package objectgraph

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
)

// A path names a node by the children that lead to it from the root, joined by
// slashes: "model/layers/0/kernel". A slash or backslash inside a child's name
// has a backslash before it. A slot's path is its variable's, SlotMark, its
// optimizer's, and the slot's name: "model/w/.OPTIMIZER_SLOT/optimizer/m".

// route is a parsed path.
type route struct {
	variable  []string
	optimizer []string // nil unless the path names a slot
	slot      string
}

func parsePath(path string) (route, error) {
	if !utf8.ValidString(path) {
		return route{}, errors.New("it is not UTF-8")
	}
	names := splitPath(path)
	if slices.Contains(names, "") {
		return route{}, errors.New("it has an empty part")
	}
	if strings.Contains(path, attributesMark) {
		return route{}, errors.New("it is a checkpoint key: leave out " + ValueSuffix)
	}
	mark, last := slices.Index(names, strings.Trim(SlotMark, "/")), len(names)-1
	if mark < 0 {
		return route{variable: names}, nil
	}
	if mark == 0 || last-mark < 2 {
		return route{}, errors.New("a slot is named VARIABLE" + SlotMark + "OPTIMIZER/SLOT")
	}
	return route{variable: names[:mark], optimizer: names[mark+1 : last], slot: names[last]}, nil
}

func splitPath(path string) []string {
	var names []string
	var name []byte
	for i := 0; i < len(path); i++ {
		switch rest := path[i:]; {
		case strings.HasPrefix(rest, `\/`), strings.HasPrefix(rest, `\\`):
			i++
			name = append(name, path[i])
		case path[i] == '/':
			names, name = append(names, string(name)), name[:0]
		default:
			name = append(name, path[i])
		}
	}
	return append(names, string(name))
}

// escapeForPath spells a child's name as part of a path.
func escapeForPath(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(name, `\`, `\\`), "/", `\/`)
}

// escapeForKey spells a child's name as TensorFlow does in a checkpoint key.
func escapeForKey(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(name, ".", ".."), "/", ".S")
}

// edge identifies a child by its parent and name.
type edge struct {
	parent int
	name   string
}

// slotEdge identifies a slot by its optimizer, variable and name.
type slotEdge struct {
	edge
	original int
}

// Finder looks up variables by path.
type Finder struct {
	graph    *Graph
	children map[edge]int
	slots    map[slotEdge]int
}

// Finder indexes g, which must not change while the result is in use.
func (g *Graph) Finder() *Finder {
	f := &Finder{g, make(map[edge]int, len(g.Nodes)), map[slotEdge]int{}}
	for id, n := range g.Nodes {
		for _, c := range n.Children {
			f.children[edge{id, c.Name}] = c.Node
		}
		for _, s := range n.Slots {
			f.slots[slotEdge{edge{id, s.Name}, s.Original}] = s.Node
		}
	}
	return f
}

// Key returns the key of the variable at path. Any path to it will do, not only
// the shortest, which is the one that the key spells.
func (f *Finder) Key(path string) (key string, ok bool) {
	r, err := parsePath(path)
	if err != nil {
		return "", false
	}
	id, ok := f.walk(r.variable)
	if ok && r.optimizer != nil {
		var optimizer int
		if optimizer, ok = f.walk(r.optimizer); ok {
			id, ok = f.slots[slotEdge{edge{optimizer, r.slot}, id}]
		}
	}
	if !ok {
		return "", false
	}
	for _, a := range f.graph.Nodes[id].Attributes {
		if a.Name == ValueAttribute {
			return a.Key, true
		}
	}
	return "", false
}

func (f *Finder) walk(names []string) (id int, ok bool) {
	for _, name := range names {
		if id, ok = f.children[edge{id, name}]; !ok {
			break
		}
	}
	return id, ok
}
