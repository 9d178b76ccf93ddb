package checkpoint

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/tffs/tffs/checkpoint/internal/objectgraph"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/tensor"
)

// saveCounter is the variable that tf.train.Checkpoint adds to every root.
const saveCounter = "save_counter"

// A Variable holds a tensor that can be saved and restored.
type Variable interface {
	// Value returns the current tensor. Before a restore it may be nil, and then
	// any dtype and shape will do.
	Value() (*tensor.Tensor, error)
	// Assign replaces the tensor. The Variable may keep its argument.
	Assign(*tensor.Tensor) error
}

// Ref returns the Variable whose value is *p.
func Ref(p **tensor.Tensor) Variable { return tensorRef{p} }

type tensorRef struct{ p **tensor.Tensor }

func (r tensorRef) Value() (*tensor.Tensor, error) { return *r.p, nil }

func (r tensorRef) Assign(t *tensor.Tensor) error {
	*r.p = t
	return nil
}

// A Tree names variables by the Python attributes that lead to them from a
// tf.train.Checkpoint: "model/layers/0/kernel" is ckpt.model.layers[0].kernel.
// A slash within one name is written `\/`, and a backslash `\\`. A variable under
// several names is stored once. See also [SlotName].
type Tree map[string]Variable

// SlotName returns the name in a [Tree] of state that an optimizer keeps for a
// variable, as in SlotName("model/kernel", "optimizer", "momentum").
func SlotName(variable, optimizer, slot string) string {
	return variable + objectgraph.SlotMark + optimizer + "/" + slot
}

// A SaveReport says how a [Tree] was stored.
type SaveReport struct {
	// Keys maps each name of the tree to that of its tensor in the checkpoint.
	Keys map[string]string
}

// SaveTree is [Save] for the current values of a tree. In V2 it adds the object
// graph, and a save_counter of 1 unless the tree has one, so that TensorFlow's
// restore(uri).assert_consumed() passes for objects of the same structure. The
// other formats get each variable under its name in the tree.
func SaveTree(ctx context.Context, fsys *filesystem.FS, uri string, tree Tree, opts *SaveOptions) (*SaveReport, error) {
	dest, err := parseDestination(fsys, uri, orDefault(opts).Format)
	if err != nil {
		return nil, saveError(uri, err)
	}
	tensors, keys, err := tree.capture(dest.format, 1)
	if err != nil {
		return nil, saveError(uri, err)
	}
	if err := Save(ctx, fsys, uri, tensors, opts); err != nil {
		return nil, err
	}
	return &SaveReport{Keys: keys}, nil
}

// ObjectGraph returns the object graph of a checkpoint that has variables of
// these names, as in a [Tree], and the key to store each under. It is for those
// who use a [Writer], or several hosts: add the graph as the tensor
// [ObjectGraphName]. TensorFlow's assert_consumed after restore also wants an
// int64 scalar named save_counter.
func ObjectGraph(names []string) (graph *tensor.Tensor, keys map[string]string, err error) {
	variables := make([][]string, len(names))
	for i := range names {
		variables[i] = names[i : i+1]
	}
	return buildGraph(variables)
}

// ObjectGraphName names the tensor that holds a checkpoint's object graph.
const ObjectGraphName = objectgraph.Key

func buildGraph(variables [][]string) (*tensor.Tensor, map[string]string, error) {
	graph, built, err := objectgraph.Build(variables)
	if err != nil {
		return nil, nil, invalidf("%w", err)
	}
	keys := make(map[string]string, len(variables))
	for i, names := range variables {
		for _, name := range names {
			keys[name] = built[i]
		}
	}
	return tensor.Scalar(string(graph.Encode())), keys, nil
}

// capture returns the tensors that store the tree, and the key of each name.
func (tree Tree) capture(format Format, counter int64) (tensors map[string]*tensor.Tensor, keys map[string]string, err error) {
	variables, err := tree.distinct()
	if err != nil {
		return nil, nil, err
	}
	values := make(map[string]*tensor.Tensor, len(tree))
	keys = make(map[string]string, len(tree))
	for _, names := range variables {
		value, err := tree[names[0]].Value()
		if err == nil && value == nil {
			err = invalidf("it has no value")
		}
		if err != nil {
			return nil, nil, fmt.Errorf("variable %q: %w", names[0], err)
		}
		for _, name := range names {
			values[name], keys[name] = value, name
		}
	}
	if format != V2 {
		return values, keys, nil
	}
	if tree[saveCounter] == nil {
		values[saveCounter], variables = tensor.Scalar(counter), append(variables, []string{saveCounter})
	}
	graph, keys, err := buildGraph(variables)
	if err != nil {
		return nil, nil, err
	}
	tensors = map[string]*tensor.Tensor{ObjectGraphName: graph}
	for name, value := range values {
		tensors[keys[name]] = value
	}
	return tensors, keys, nil
}

// distinct returns the names of each variable, all in byte order.
func (tree Tree) distinct() (variables [][]string, err error) {
	if len(tree) == 0 {
		return nil, invalidf("the tree has no variables")
	}
	seen := make(map[Variable]int, len(tree))
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		v := tree[name]
		value := reflect.ValueOf(v)
		if v == nil || v == Ref(nil) || value.Kind() == reflect.Pointer && value.IsNil() {
			return nil, invalidf("variable %q is nil", name)
		}
		if value.Comparable() { // any other would panic as a key
			if i, ok := seen[v]; ok {
				variables[i] = append(variables[i], name)
				continue
			}
			seen[v] = len(variables)
		}
		variables = append(variables, []string{name})
	}
	return variables, nil
}
