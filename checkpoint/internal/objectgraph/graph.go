// Package objectgraph reads, writes and builds the graph of Python objects that
// tf.train.Checkpoint stores beside the tensors. TensorFlow restores by walking
// this graph, not by tensor name. It may share nodes and hold cycles.
package objectgraph

import (
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	// Key names the scalar string tensor that holds the encoded graph.
	Key = "_CHECKPOINTABLE_OBJECT_GRAPH"
	// ValueAttribute is the attribute that holds a variable's value.
	ValueAttribute = "VARIABLE_VALUE"
	// ValueSuffix ends the key of every variable.
	ValueSuffix = attributesMark + ValueAttribute
	// SlotMark separates a variable's path from its optimizer's in a slot's name.
	SlotMark = "/.OPTIMIZER_SLOT/"

	attributesMark = "/.ATTRIBUTES/"
)

// Graph is a TrackableObjectGraph. A node's id is its index, and the root is 0.
// Each message keeps the fields it does not know, and Encode writes them back.
type Graph struct {
	Nodes   []Node
	unknown []byte
}

// Node is one object.
type Node struct {
	Children   []Child
	Attributes []Attribute
	Slots      []Slot // the slot variables of an optimizer
	unknown    []byte
}

// Child is a named reference from one object to another.
type Child struct {
	Node    int
	Name    string // unescaped
	unknown []byte
}

// Attribute is a value of an object.
type Attribute struct {
	Name     string
	FullName string // the variable's own name in Python
	Key      string // the tensor's name, or the start of several
	unknown  []byte
}

// Slot is state that an optimizer keeps for one variable.
type Slot struct {
	Original int // the variable's node
	Name     string
	Node     int // the state's node
	unknown  []byte
}

// Decode parses a graph and checks that every node it refers to exists.
func Decode(data []byte) (*Graph, error) {
	var g Graph
	err := decode(data, &g.unknown, repeated(&g.Nodes, (*Node).decode))
	if err == nil {
		err = g.check()
	}
	if err != nil {
		return nil, fmt.Errorf("invalid object graph: %w", err)
	}
	return &g, nil
}

func (n *Node) decode(b []byte) error {
	return decode(b, &n.unknown,
		repeated(&n.Children, (*Child).decode),
		repeated(&n.Attributes, (*Attribute).decode),
		repeated(&n.Slots, (*Slot).decode))
}

func (c *Child) decode(b []byte) error {
	return decode(b, &c.unknown, field{id: &c.Node}, field{text: &c.Name})
}

func (a *Attribute) decode(b []byte) error {
	return decode(b, &a.unknown, field{text: &a.Name}, field{text: &a.FullName}, field{text: &a.Key})
}

func (s *Slot) decode(b []byte) error {
	return decode(b, &s.unknown, field{id: &s.Original}, field{text: &s.Name}, field{id: &s.Node})
}

func (g *Graph) check() error {
	if len(g.Nodes) == 0 {
		return errors.New("it has no root")
	}
	for id, n := range g.Nodes {
		highest := 0
		for _, c := range n.Children {
			highest = max(highest, c.Node)
		}
		for _, s := range n.Slots {
			highest = max(highest, s.Original, s.Node)
		}
		if highest >= len(g.Nodes) {
			return fmt.Errorf("node %d refers to node %d of %d", id, highest, len(g.Nodes))
		}
	}
	return nil
}

// field says where one field of a message goes. Exactly one member is set.
type field struct {
	id      *int
	text    *string
	message func([]byte) error
}

func repeated[T any](list *[]T, decode func(*T, []byte) error) field {
	return field{message: func(b []byte) error {
		*list = append(*list, *new(T))
		return decode(&(*list)[len(*list)-1], b)
	}}
}

// decode parses a message whose known fields are numbered from 1 without gaps.
func decode(b []byte, unknown *[]byte, fields ...field) error {
	for len(b) > 0 {
		number, kind, size := protowire.ConsumeField(b)
		if size < 0 {
			return protowire.ParseError(size)
		}
		if int(number) > len(fields) {
			*unknown = append(*unknown, b[:size]...)
		} else if err := fields[number-1].set(kind, b[:size]); err != nil {
			return err
		}
		b = b[size:]
	}
	return nil
}

// set stores an encoded field, whose length has been checked.
func (f field) set(kind protowire.Type, b []byte) error {
	number, _, tag := protowire.ConsumeTag(b)
	switch {
	case f.id != nil && kind == protowire.VarintType:
		id, _ := protowire.ConsumeVarint(b[tag:])
		if id > math.MaxInt32 {
			return fmt.Errorf("node id %d is out of range", int64(id))
		}
		*f.id = int(id)
	case f.text != nil && kind == protowire.BytesType:
		*f.text, _ = protowire.ConsumeString(b[tag:])
	case f.message != nil && kind == protowire.BytesType:
		body, _ := protowire.ConsumeBytes(b[tag:])
		return f.message(body)
	default:
		return fmt.Errorf("field %d has wire type %d", number, kind)
	}
	return nil
}

// Encode returns the graph's bytes, which for a graph that TensorFlow wrote are
// the bytes it was decoded from.
func (g *Graph) Encode() []byte {
	var out, node, part []byte
	for _, n := range g.Nodes {
		node = node[:0]
		for _, c := range n.Children {
			part = appendText(appendID(part[:0], 1, c.Node), 2, c.Name)
			node = appendMessage(node, 1, append(part, c.unknown...))
		}
		for _, a := range n.Attributes {
			part = appendText(appendText(appendText(part[:0], 1, a.Name), 2, a.FullName), 3, a.Key)
			node = appendMessage(node, 2, append(part, a.unknown...))
		}
		for _, s := range n.Slots {
			part = appendID(appendText(appendID(part[:0], 1, s.Original), 2, s.Name), 3, s.Node)
			node = appendMessage(node, 3, append(part, s.unknown...))
		}
		node = append(node, n.unknown...)
		out = appendMessage(out, 1, node)
	}
	return append(out, g.unknown...)
}

func appendID(b []byte, number protowire.Number, id int) []byte {
	if id == 0 {
		return b
	}
	return protowire.AppendVarint(protowire.AppendTag(b, number, protowire.VarintType), uint64(id))
}

func appendText(b []byte, number protowire.Number, s string) []byte {
	if s == "" {
		return b
	}
	return protowire.AppendString(protowire.AppendTag(b, number, protowire.BytesType), s)
}

func appendMessage(b []byte, number protowire.Number, body []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), body)
}
