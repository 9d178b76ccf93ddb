package objectgraph

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Rewrite gives the new path for an object's path. Both are spelled as in a
// key. next is the text that follows the path in a key: a slash, or ValueSuffix.
type Rewrite func(path, next string) (string, error)

// A Move is an object that has a new name or a new parent, by key spelling.
type Move struct{ From, To string }

// A Renaming is the outcome of [Graph.Rename].
type Renaming struct {
	// Moves leaves out the objects that only went along with their parents.
	Moves   []Move
	objects map[string]string
}

// Tensor returns the name that a tensor must now be stored under.
func (r Renaming) Tensor(name string) string {
	object, _ := cutKey(name)
	if to, ok := r.objects[object]; ok {
		return to + name[len(object):]
	}
	return name
}

// Rename puts every object where rewrite says, so that TensorFlow finds it under
// the new attribute names. Containers are made, merged and removed as needed, and
// shared objects stay shared. Two values on one path are an error, after which g
// is unusable.
func (g *Graph) Rename(rewrite Rewrite) (Renaming, error) {
	before, order, err := g.keyPaths()
	if err != nil {
		return Renaming{}, err
	}
	had := g.reachesValue()
	l := newRelinker(g)
	for _, id := range order {
		if err := l.relink(id, before, rewrite); err != nil {
			return Renaming{}, err
		}
	}
	g.renumber(l.into)
	after, _, err := g.keyPaths()
	if err != nil {
		return Renaming{}, err
	}
	r := Renaming{Moves: l.moves, objects: map[string]string{}}
	for id, old := range l.old {
		for _, a := range old.Attributes {
			if object, _ := cutKey(a.Key); after[l.into[id]] != before[id] {
				r.objects[object] = after[l.into[id]]
			}
		}
	}
	for _, n := range g.Nodes {
		for i, a := range n.Attributes {
			n.Attributes[i].Key = r.Tensor(a.Key)
		}
	}
	g.dropEmptied(had)
	return r, nil
}

// keyPaths spells each node's shortest path as a key does, and lists the nodes
// that are children breadth first.
func (g *Graph) keyPaths() (paths []string, order []int, err error) {
	paths, order = make([]string, len(g.Nodes)), []int{0}
	for i := 0; i < len(order); i++ {
		for _, c := range g.Nodes[order[i]].Children {
			if c.Node != 0 && paths[c.Node] == "" {
				paths[c.Node], order = childPath(paths[order[i]], c.Name), append(order, c.Node)
			}
			if len(paths[c.Node]) > maxPath || c.Name == "" {
				return nil, nil, fmt.Errorf("an object graph with an empty name, or a path over %d bytes, cannot be renamed", maxPath)
			}
		}
	}
	for id, n := range g.Nodes {
		for _, s := range n.Slots {
			if s.Node != 0 && paths[s.Node] == "" {
				paths[s.Node] = paths[s.Original] + SlotMark + paths[id] + "/" + escapeForKey(s.Name)
			}
		}
	}
	return paths, order, nil
}

func childPath(parent, name string) string {
	return strings.TrimPrefix(parent+"/"+escapeForKey(name), "/")
}

// unescapeKey takes a lone dot for itself, as people type one in a new name.
func unescapeKey(name string) string {
	if !strings.Contains(name, ".") {
		return name
	}
	return strings.NewReplacer("..", ".", ".S", "/").Replace(name)
}

// FromKeys builds the graph that the keys of variables spell.
func FromKeys(keys []string) (*Graph, error) {
	variables := make([][]string, len(keys))
	for i, key := range keys {
		names := strings.Split(strings.TrimSuffix(key, ValueSuffix), "/")
		for j, name := range names {
			names[j] = escapeForPath(unescapeKey(name))
		}
		variables[i] = []string{strings.Join(names, "/")}
	}
	g, built, err := Build(variables)
	if err == nil && !slices.Equal(built, keys) {
		return nil, errors.New("the names are not spelled as TensorFlow spells keys")
	}
	return g, err
}

// A relinker rebuilds the references of a graph one by one.
type relinker struct {
	graph    *Graph
	old      []Node
	children map[edge]int
	linked   []bool
	into     []int // the node that each has been merged into, or itself
	moves    []Move
}

func newRelinker(g *Graph) *relinker {
	l := &relinker{graph: g, old: slices.Clone(g.Nodes), children: map[edge]int{}, linked: make([]bool, len(g.Nodes))}
	for id := range g.Nodes {
		g.Nodes[id].Children, g.Nodes[id].Slots = nil, nil
		l.into = append(l.into, id)
	}
	l.linked[0] = true
	return l
}

// relink places the children and slots of an old node.
func (l *relinker) relink(id int, paths []string, rewrite Rewrite) error {
	for _, c := range l.old[id].Children {
		from, next := childPath(paths[id], c.Name), "/"
		if l.isVariable(c.Node) {
			next = ValueSuffix
		}
		to, err := rewrite(from, next)
		if err == nil {
			err = l.place(id, c, from, to)
		}
		if err != nil {
			return fmt.Errorf("renaming %q to %q: %w", from, to, err)
		}
	}
	for _, s := range l.old[id].Slots {
		to, err := rewrite(paths[s.Node], ValueSuffix)
		if err != nil {
			return fmt.Errorf("renaming %q: %w", paths[s.Node], err)
		}
		// The rest of a slot's path follows its variable and its optimizer.
		s.Name = unescapeKey(to[strings.LastIndexByte(to, '/')+1:])
		owner := &l.graph.Nodes[l.into[id]]
		owner.Slots = append(owner.Slots, s)
	}
	return nil
}

func (l *relinker) isVariable(id int) bool {
	return slices.ContainsFunc(l.graph.Nodes[id].Attributes, func(a Attribute) bool { return a.Name == ValueAttribute })
}

func (l *relinker) place(oldParent int, c Child, from, to string) error {
	if to == "" {
		l.moves = append(l.moves, Move{from, to})
		return l.merge(c.Node, 0)
	}
	names := strings.Split(to, "/")
	if slices.Contains(names, "") {
		return errors.New("the new name has an empty part")
	}
	last := len(names) - 1
	parent := l.into[oldParent]
	if dir := to[:len(to)-len(names[last])]; dir != from[:strings.LastIndexByte(from, '/')+1] {
		parent = l.container(names[:last])
	}
	name := unescapeKey(names[last])
	if name != c.Name || parent != l.into[oldParent] {
		l.moves = append(l.moves, Move{from, to})
	}
	if there, taken := l.children[edge{parent, name}]; taken {
		return l.merge(c.Node, there)
	}
	c.Name = name
	l.link(parent, c)
	return nil
}

func (l *relinker) link(parent int, c Child) {
	c.Node = l.into[c.Node]
	l.children[edge{parent, c.Name}], l.linked[c.Node] = c.Node, true
	l.graph.Nodes[parent].Children = append(l.graph.Nodes[parent].Children, c)
}

// container returns the object at names, making what is missing.
func (l *relinker) container(names []string) (id int) {
	for _, name := range names {
		step := edge{id, unescapeKey(name)}
		if _, ok := l.children[step]; !ok {
			made := len(l.graph.Nodes)
			l.graph.Nodes = append(l.graph.Nodes, Node{unknown: []byte(hasValues)})
			l.into, l.linked = append(l.into, made), append(l.linked, false)
			l.link(id, Child{Node: made, Name: step.name})
		}
		id = l.children[step]
	}
	return id
}

// merge makes one object of two that landed on the same path. Only a container
// that has not been placed yet, and so has no children so far, can give way.
func (l *relinker) merge(id, there int) error {
	if l.into[id] == there {
		return nil
	}
	if l.linked[id] || l.graph.Nodes[id].holdsValue() || l.isVariable(there) {
		return errors.New("the new name collides with that of another object")
	}
	l.into[id], l.linked[id] = there, true
	return nil
}
