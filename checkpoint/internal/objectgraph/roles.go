package objectgraph

import (
	"slices"
	"strings"
)

// maxPath bounds the paths that Roles spells out. Without a bound, a deep graph
// would need memory quadratic in its size.
const maxPath = 1024

// Role says what a stored value is to the program that saved it.
type Role struct {
	// Name is the clearest name for it: the variable's own name if no other has
	// the same, and otherwise Path.
	Name string
	// Path leads to it from the root, through the model if the model reaches it.
	Path string
	// Optimizer is set for state that only an optimizer reaches.
	Optimizer bool
}

// Roles holds the role of every value in a graph.
type Roles struct {
	byObject map[string]Role // by the part of the key before attributesMark
}

// Of returns the role of the tensor of that name. Several tensors can hold one
// attribute, as the keys and values of a table do; each gets its own ending.
func (r Roles) Of(tensor string) (Role, bool) {
	object, attribute := cutKey(tensor)
	role, ok := r.byObject[object]
	if ok && attribute != "" && attribute != ValueAttribute {
		role.Path = strings.TrimPrefix(role.Path+"/"+attribute, "/")
		role.Name = role.Path
	}
	return role, ok
}

func cutKey(key string) (object, attribute string) {
	object, attribute, _ = strings.Cut(key, attributesMark)
	return object, attribute
}

// Roles works out the role of every value, in time linear in the graph's size.
//
// A value belongs to the model if the root reaches it without passing through an
// optimizer, or if an optimizer trains it. So the weights that Keras 3 keys under
// "optimizer/" are model, and so is anything the graph leaves in doubt.
func (g *Graph) Roles() Roles {
	w := g.walkModel()
	for _, id := range w.stops {
		w.visits[id].state = true
	}
	w.spread(w.stops, true)
	w.claimSlotsAndWeights()

	uses := map[string]int{}
	for _, n := range g.Nodes {
		for _, a := range n.Attributes {
			if a.Name == ValueAttribute {
				uses[a.FullName]++
			}
		}
	}
	roles := Roles{make(map[string]Role, len(uses))}
	for id, n := range g.Nodes {
		for _, a := range n.Attributes {
			object, _ := cutKey(a.Key)
			role := Role{Path: w.path(id, object), Optimizer: w.visits[id].state}
			role.Name = role.Path
			if a.Name == ValueAttribute && uses[a.FullName] == 1 && !isDefaultName(a.FullName) {
				role.Name = a.FullName
			}
			if _, taken := roles.byObject[object]; !taken || a.Name == ValueAttribute {
				roles.byObject[object] = role
			}
		}
	}
	return roles
}

// Below returns a test for the tensors that belong to the objects which match,
// by any reference to them. It does not follow references into optimizers.
func (g *Graph) Below(match func(path string) bool) func(tensor string) bool {
	w := g.walkModel()
	var starts []int
	for id, n := range g.Nodes {
		if !w.visits[id].seen || w.optimizer[id] {
			continue
		}
		parent := w.path(id, "")
		for _, c := range n.Children {
			if match(strings.TrimPrefix(parent+"/"+escapeForPath(c.Name), "/")) {
				starts = append(starts, c.Node)
			}
		}
	}
	objects := map[string]bool{}
	for id, below := range flood(len(g.Nodes), starts, func(id int) []int {
		if id == 0 || w.optimizer[id] {
			return nil
		}
		return g.Nodes[id].references()
	}) {
		for _, a := range g.Nodes[id].Attributes {
			object, _ := cutKey(a.Key)
			objects[object] = below
		}
	}
	return func(tensor string) bool {
		object, _ := cutKey(tensor)
		return objects[object]
	}
}

// isDefaultName reports a name that TensorFlow or Keras made up, such as Variable_3.
func isDefaultName(name string) bool {
	stem := strings.TrimRight(name, "_0123456789")
	return stem == "" || strings.EqualFold(stem, "variable")
}

// optimizers marks the nodes that are optimizers.
func (g *Graph) optimizers() []bool {
	marks := make([]bool, len(g.Nodes))
	for id, n := range g.Nodes {
		has := func(name string) bool { return n.child(name) >= 0 }
		if len(n.Slots) > 0 ||
			has("_trainable_variables_indices") || // Keras 3
			has("_iterations") && has("_learning_rate") || // Keras 2.11 and later
			has("iter") && has("decay") && has("learning_rate") { // earlier Keras
			marks[id] = true
		}
		if c := n.child("optimizer"); c >= 0 {
			marks[c] = true
		}
	}
	return marks
}

func (n Node) child(name string) int {
	if i := slices.IndexFunc(n.Children, func(c Child) bool { return c.Name == name }); i >= 0 {
		return n.Children[i].Node
	}
	return -1
}

// visit records how a walk first came to a node.
type visit struct {
	seen   bool
	state  bool // only optimizers reach it
	parent int
	name   string
	length int // of its path
}

type walker struct {
	graph     *Graph
	optimizer []bool
	visits    []visit
	stops     []int // the optimizers at which the model's walk stopped
}

// walkModel visits what the root reaches, and stops at optimizers.
func (g *Graph) walkModel() *walker {
	w := &walker{graph: g, optimizer: g.optimizers(), visits: make([]visit, len(g.Nodes))}
	w.visits[0].seen = true
	w.spread([]int{0}, false)
	return w
}

// spread visits, breadth first, what the queued nodes reach and nothing else has.
func (w *walker) spread(queue []int, state bool) {
	for ; len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		for _, c := range w.graph.Nodes[id].Children {
			if w.visits[c.Node].seen {
				continue
			}
			w.visits[c.Node] = visit{true, state, id, c.Name, w.visits[id].length + len(c.Name) + 1}
			if !state && w.optimizer[c.Node] {
				w.stops = append(w.stops, c.Node)
			} else {
				queue = append(queue, c.Node)
			}
		}
	}
}

// claimSlotsAndWeights gives slots to their optimizers, and what optimizers train
// to the model, which a checkpoint of an optimizer alone does not otherwise show.
func (w *walker) claimSlotsAndWeights() {
	var weights []int
	for id, n := range w.graph.Nodes {
		for _, s := range n.Slots {
			if slot := &w.visits[s.Node]; !slot.seen {
				slot.state = true
			}
			weights = append(weights, s.Original)
		}
		if list := n.child("_trainable_variables"); w.optimizer[id] && list >= 0 {
			weights = append(weights, list)
		}
	}
	done := make([]bool, len(w.visits))
	for ; len(weights) > 0; weights = weights[1:] {
		if id := weights[0]; !done[id] && !w.optimizer[id] {
			done[id], w.visits[id].state = true, false
			for _, c := range w.graph.Nodes[id].Children {
				weights = append(weights, c.Node)
			}
		}
	}
}

// path spells the walk's way to a node, or returns fallback if there is none.
func (w *walker) path(id int, fallback string) string {
	if v := w.visits[id]; !v.seen || v.length > maxPath {
		return fallback
	}
	var names []string
	for ; id != 0; id = w.visits[id].parent {
		names = append(names, escapeForPath(w.visits[id].name))
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}

// IsOptimizerName reports whether a tensor in a checkpoint without a graph is
// optimizer state, going by the names that TensorFlow 1 gives it. A slot counts
// only if exists finds its variable.
func IsOptimizerName(name string, exists func(name string) bool) bool {
	if strings.Contains(name, SlotMark) {
		return true
	}
	slash := strings.LastIndexByte(name, '/')
	switch strings.TrimRight(name[slash+1:], "_0123456789") {
	case "beta1_power", "beta2_power":
		return true
	case "Adadelta", "Adagrad", "AdagradDA", "Adam", "AdamW", "Ftrl", "Momentum",
		"ProximalAdagrad", "RMSProp", "adam_m", "adam_v":
		return slash > 0 && exists(name[:slash])
	}
	return false
}
