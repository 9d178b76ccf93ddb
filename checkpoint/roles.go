package checkpoint

import (
	"context"

	"github.com/tffs/tffs/checkpoint/internal/objectgraph"
	"github.com/tffs/tffs/tensor"
)

// A Role says what a tensor is to the program that saved it.
type Role struct {
	// Name is the clearest name for it: the variable's own name in Python if no
	// other has the same, and otherwise Path.
	Name string
	// Path leads to it through the attributes of the saved objects, by way of the
	// model if that reaches it. Without an object graph it is the tensor's name.
	Path string
	// Optimizer marks state that only an optimizer uses. A weight is never marked,
	// even when it is stored under "optimizer/", as Keras 3 does.
	Optimizer bool
}

// Roles maps the name of every tensor to its role. It reads the object graph,
// which lies in a data file. If there is none it reads nothing, and tells
// optimizer state by the names that TensorFlow 1 gives it.
func (r *Reader) Roles(ctx context.Context) (map[string]Role, error) {
	graph, err := r.objectGraph(ctx)
	if err != nil {
		return nil, err
	}
	return r.rolesIn(graph), nil
}

// rolesIn is Roles for the checkpoint's object graph, or for nil.
func (r *Reader) rolesIn(graph *objectgraph.Graph) map[string]Role {
	var known objectgraph.Roles
	if graph != nil {
		known = graph.Roles()
	}
	roles := make(map[string]Role, len(r.records))
	for _, rec := range r.records {
		role := Role{Name: rec.name, Path: rec.name}
		if graph == nil {
			role.Optimizer = objectgraph.IsOptimizerName(rec.name, r.Has)
		} else if found, ok := known.Of(rec.name); ok {
			role = Role{Name: found.Name, Path: found.Path, Optimizer: found.Optimizer}
		}
		roles[rec.name] = role
	}
	return roles
}

// objectGraph reads the checkpoint's object graph, which is nil if it has none.
func (r *Reader) objectGraph(ctx context.Context) (*objectgraph.Graph, error) {
	if !r.Has(objectgraph.Key) {
		return nil, nil
	}
	t, err := r.Read(ctx, objectgraph.Key, nil)
	if err != nil {
		return nil, err
	}
	encoded, err := tensor.Data[string](t)
	if err != nil || len(encoded) != 1 {
		return nil, r.tensorError(objectgraph.Key, corruptf("the object graph is %v%v, not one string", t.DType(), t.Shape()))
	}
	graph, err := objectgraph.Decode([]byte(encoded[0]))
	if err != nil {
		return nil, r.tensorError(objectgraph.Key, corruptf("%w", err))
	}
	return graph, nil
}
