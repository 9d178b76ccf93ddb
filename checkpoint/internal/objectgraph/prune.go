package objectgraph

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// registeredSaver is the field of a node whose values no attribute lists.
const registeredSaver = 4

// Prune takes the dropped tensors out of g, and with them the slots of dropped
// variables and every object left without a value. With optimizersGone it also
// removes the ways from optimizers to the model's weights, so that a model
// restores with or without an optimizer attached.
//
// kept is needed only to refuse splitting one value, such as a table's keys from
// its values.
func (g *Graph) Prune(kept, dropped []string, optimizersGone bool) error {
	had := g.reachesValue()
	keptBy, droppedBy := byObject(kept), byObject(dropped)
	for id := range g.Nodes {
		n := &g.Nodes[id]
		var rest []Attribute
		for _, a := range n.Attributes {
			gone, stays := a.heldBy(droppedBy), a.heldBy(keptBy)
			if gone != "" && stays != "" {
				return fmt.Errorf("%q and %q are parts of one value: keep both or neither", gone, stays)
			}
			if gone == "" {
				rest = append(rest, a)
			}
		}
		n.Attributes = rest
	}
	if optimizersGone {
		g.detachOptimizers()
	}
	g.dropEmptied(had)
	return nil
}

func byObject(tensors []string) map[string][]string {
	index := make(map[string][]string, len(tensors))
	for _, name := range tensors {
		object, _ := cutKey(name)
		index[object] = append(index[object], name)
	}
	return index
}

// heldBy returns one of the tensors that holds a, or "".
func (a Attribute) heldBy(tensors map[string][]string) string {
	object, _ := cutKey(a.Key)
	for _, name := range tensors[object] {
		if strings.HasPrefix(name, a.Key) {
			return name
		}
	}
	return ""
}

// detachOptimizers removes each reference that leads from behind an optimizer
// back into the model. A weight that only an optimizer reaches keeps its way.
func (g *Graph) detachOptimizers() {
	w := g.walkModel()
	inModel := func(id int) bool { return id == 0 || w.visits[id].seen && !w.optimizer[id] }
	for id := range g.Nodes {
		if n := &g.Nodes[id]; !inModel(id) {
			n.Children = slices.DeleteFunc(n.Children, func(c Child) bool { return inModel(c.Node) })
		}
	}
}

// references returns the nodes that n keeps alive.
func (n Node) references() []int {
	ids := make([]int, 0, len(n.Children)+len(n.Slots))
	for _, c := range n.Children {
		ids = append(ids, c.Node)
	}
	for _, s := range n.Slots {
		ids = append(ids, s.Node)
	}
	return ids
}

func (n Node) holdsValue() bool {
	for b := n.unknown; len(b) > 0; {
		number, _, size := protowire.ConsumeField(b)
		if number == registeredSaver {
			return true
		}
		b = b[size:]
	}
	return len(n.Attributes) > 0
}

// reachesValue marks the nodes that hold a value or lead to one.
func (g *Graph) reachesValue() []bool {
	var holders []int
	parents := make([][]int, len(g.Nodes))
	for id, n := range g.Nodes {
		if n.holdsValue() {
			holders = append(holders, id)
		}
		for _, child := range n.references() {
			parents[child] = append(parents[child], id)
		}
	}
	return flood(len(g.Nodes), holders, func(id int) []int { return parents[id] })
}

// flood marks the starts and all that next leads to from them.
func flood(nodes int, starts []int, next func(int) []int) []bool {
	marks := make([]bool, nodes)
	for queue := starts; len(queue) > 0; queue = queue[1:] {
		if id := queue[0]; !marks[id] {
			marks[id] = true
			queue = append(queue, next(id)...)
		}
	}
	return marks
}

// dropEmptied removes the objects that led to a value before an edit and no
// longer do. TensorFlow would match such an object and then miss its contents.
func (g *Graph) dropEmptied(had []bool) {
	emptied := func(has []bool, id int) bool { return id != 0 && !has[id] && (id >= len(had) || had[id]) }
	has := g.reachesValue()
	for id := range g.Nodes {
		n := &g.Nodes[id]
		n.Slots = slices.DeleteFunc(n.Slots, func(s Slot) bool { return emptied(has, s.Node) || emptied(has, s.Original) })
	}
	has = g.reachesValue() // an optimizer may have lost its last slot
	for id := range g.Nodes {
		n := &g.Nodes[id]
		n.Children = slices.DeleteFunc(n.Children, func(c Child) bool { return emptied(has, c.Node) })
	}
	g.dropUnreachable()
}

func (g *Graph) dropUnreachable() {
	live := flood(len(g.Nodes), []int{0}, func(id int) []int {
		ids := g.Nodes[id].references()
		for _, s := range g.Nodes[id].Slots {
			ids = append(ids, s.Original)
		}
		return ids
	})
	var nodes []Node
	newID := make([]int, len(g.Nodes))
	for id, n := range g.Nodes {
		if live[id] {
			newID[id], nodes = len(nodes), append(nodes, n)
		}
	}
	g.Nodes = nodes
	g.renumber(newID)
}

func (g *Graph) renumber(newID []int) {
	for _, n := range g.Nodes {
		for i := range n.Children {
			n.Children[i].Node = newID[n.Children[i].Node]
		}
		for i, s := range n.Slots {
			n.Slots[i].Node, n.Slots[i].Original = newID[s.Node], newID[s.Original]
		}
	}
}
