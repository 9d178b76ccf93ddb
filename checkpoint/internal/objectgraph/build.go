package objectgraph

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// hasValues is the encoded field has_checkpoint_values, set to true.
const hasValues = "\x2a\x02\x08\x01"

// Build returns the graph of a tree of variables, and each variable's key. A
// variable is given as its paths, more than one if it is shared. Nodes are
// numbered and keyed as in TensorFlow, with the children of each in name order.
func Build(variables [][]string) (g *Graph, keys []string, err error) {
	b := builder{root: &object{}, variables: make([]object, len(variables))}
	for i, paths := range variables {
		b.variables[i].name = paths[0]
		for _, path := range paths {
			if err := b.add(&b.variables[i], path, len(paths) > 1); err != nil {
				return nil, nil, fmt.Errorf("variable %q: %w", path, err)
			}
		}
	}
	g = b.number()
	if err := b.attachSlots(g); err != nil {
		return nil, nil, err
	}
	for i := range b.variables {
		v := &b.variables[i]
		keys = append(keys, v.keyPath()+ValueSuffix)
		g.Nodes[v.id].Attributes = []Attribute{{Name: ValueAttribute, FullName: v.name, Key: keys[i]}}
	}
	return g, keys, nil
}

// object is a node under construction.
type object struct {
	name     string // a variable's first path; empty for a container
	children map[string]*object

	id     int
	parent *object // on the shortest path; nil until numbered, and for the root
	step   string  // what the key has after the parent's part
}

func (o *object) keyPath() string {
	var steps []string
	for ; o.parent != nil; o = o.parent {
		steps = append(steps, o.step)
	}
	slices.Reverse(steps)
	return strings.Join(steps, "/")
}

type pendingSlot struct {
	route
	state, owner *object
}

type builder struct {
	root      *object
	variables []object
	slots     []pendingSlot
}

func (b *builder) add(v *object, path string, shared bool) error {
	r, err := parsePath(path)
	if err != nil {
		return err
	}
	if r.optimizer != nil {
		if shared {
			return errors.New("a slot cannot have a second name")
		}
		owner, err := b.container(r.optimizer)
		b.slots = append(b.slots, pendingSlot{r, v, owner})
		return err
	}
	last := len(r.variable) - 1
	parent, err := b.container(r.variable[:last])
	if err != nil {
		return err
	}
	if parent.children[r.variable[last]] != nil {
		return errors.New("its name is also that of another variable, or the start of one")
	}
	parent.adopt(r.variable[last], v)
	return nil
}

// container returns the object at names, making what is missing.
func (b *builder) container(names []string) (*object, error) {
	o := b.root
	for _, name := range names {
		if o.children[name] == nil {
			o.adopt(name, &object{})
		}
		if o = o.children[name]; o.name != "" {
			return nil, fmt.Errorf("it lies under %q, which is a variable", o.name)
		}
	}
	return o, nil
}

func (o *object) adopt(name string, child *object) {
	if o.children == nil {
		o.children = map[string]*object{}
	}
	o.children[name] = child
}

// number lays the objects out breadth first.
func (b *builder) number() *Graph {
	var g Graph
	for queue := []*object{b.root}; len(g.Nodes) < len(queue); {
		o, n := queue[len(g.Nodes)], Node{unknown: []byte(hasValues)}
		for _, name := range slices.Sorted(maps.Keys(o.children)) {
			child := o.children[name]
			if child.parent == nil {
				child.id, child.parent, child.step = len(queue), o, escapeForKey(name)
				queue = append(queue, child)
			}
			n.Children = append(n.Children, Child{Node: child.id, Name: name})
		}
		g.Nodes = append(g.Nodes, n)
	}
	return &g
}

// attachSlots numbers the slot variables, which come last and are nobody's children.
func (b *builder) attachSlots(g *Graph) error {
	for _, s := range b.slots {
		original := b.root
		for i := 0; original != nil && i < len(s.variable); i++ {
			original = original.children[s.variable[i]]
		}
		if original == nil || original.name == "" {
			return fmt.Errorf("variable %q: it is a slot of a variable that is not in the tree", s.state.name)
		}
		s.state.parent = original
		s.state.step = SlotMark[1:] + s.owner.keyPath() + "/" + escapeForKey(s.slot)
	}
	order := func(x, y pendingSlot) int {
		return cmp.Or(x.owner.id-y.owner.id, strings.Compare(x.slot, y.slot), x.state.parent.id-y.state.parent.id)
	}
	slices.SortStableFunc(b.slots, order)
	for i, s := range b.slots {
		if i > 0 && order(b.slots[i-1], s) == 0 {
			return fmt.Errorf("variables %q and %q are the same slot", b.slots[i-1].state.name, s.state.name)
		}
		s.state.id = len(g.Nodes)
		g.Nodes = append(g.Nodes, Node{unknown: []byte(hasValues)})
		owner := &g.Nodes[s.owner.id]
		owner.Slots = append(owner.Slots, Slot{Original: s.state.parent.id, Name: s.slot, Node: s.state.id})
	}
	return nil
}
