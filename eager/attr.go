package eager

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tffs/tffs/tensor"
)

// Attr is the value of an op's attribute: one of the types below.
type Attr interface{ kind() string }

// The types of attribute.
type (
	// IntAttr is an integer.
	IntAttr int64
	// IntsAttr is a list of integers.
	IntsAttr []int64
	// FloatAttr is a real number.
	FloatAttr float64
	// BoolAttr is a flag.
	BoolAttr bool
	// StringAttr is text.
	StringAttr string
	// DTypeAttr is an element type, which must be valid.
	DTypeAttr tensor.DType
	// ShapeAttr is a shape, which may be partial.
	ShapeAttr tensor.PartialShape
)

func (IntAttr) kind() string    { return "int" }
func (IntsAttr) kind() string   { return "int list" }
func (FloatAttr) kind() string  { return "float" }
func (BoolAttr) kind() string   { return "bool" }
func (StringAttr) kind() string { return "string" }
func (DTypeAttr) kind() string  { return "dtype" }
func (ShapeAttr) kind() string  { return "shape" }

// Attrs holds attributes by name. The functions of an [OpDef] receive every
// attribute that it declares, with the declared type, and must not change them.
type Attrs map[string]Attr

func (a Attrs) integer(name string) int64      { return int64(a[name].(IntAttr)) }
func (a Attrs) integers(name string) []int64   { return a[name].(IntsAttr) }
func (a Attrs) flag(name string) bool          { return bool(a[name].(BoolAttr)) }
func (a Attrs) dtype(name string) tensor.DType { return tensor.DType(a[name].(DTypeAttr)) }

func intsAttr(values []int) IntsAttr {
	attr := make(IntsAttr, len(values))
	for i, v := range values {
		attr[i] = int64(v)
	}
	return attr
}

// checkAttr returns a value that shares no memory with the caller's.
func checkAttr(name string, value Attr) (Attr, error) {
	switch v := value.(type) {
	case IntAttr, FloatAttr, BoolAttr, StringAttr, ShapeAttr:
		return value, nil
	case IntsAttr:
		return slices.Clone(v), nil
	case DTypeAttr:
		if !tensor.DType(v).Valid() {
			return nil, fmt.Errorf("attribute %q is %v, which is not valid", name, tensor.DType(v))
		}
		return value, nil
	}
	return nil, fmt.Errorf("attribute %q is %T, which is not a type of attribute", name, value)
}

// bind checks the given attributes and adds the defaults of the others.
func (def *opDef) bind(given Attrs) (Attrs, error) {
	for _, name := range def.Required {
		if _, ok := given[name]; !ok {
			return nil, fmt.Errorf("attribute %q (%s) is required", name, def.Attrs[name].kind())
		}
	}
	if len(given) == 0 {
		return def.Attrs, nil
	}
	bound := maps.Clone(def.Attrs)
	for name, value := range given {
		declared, ok := def.Attrs[name]
		if !ok {
			return nil, fmt.Errorf("unknown attribute %q: the op has %q", name, slices.Sorted(maps.Keys(def.Attrs)))
		}
		value, err := checkAttr(name, value)
		if err != nil {
			return nil, err
		}
		if value.kind() != declared.kind() {
			return nil, fmt.Errorf("attribute %q has type %s, want %s", name, value.kind(), declared.kind())
		}
		bound[name] = value
	}
	return bound, nil
}
