package eager

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tffs/tffs/tensor"
)

// OpDef defines an op. Its functions may be called concurrently.
type OpDef struct {
	Name string
	// Inputs is the number of inputs. With InputList, it is the least number.
	Inputs    int
	InputList bool
	// Attrs declares each attribute by its default, which also fixes its type.
	Attrs Attrs
	// Required names the attributes that a caller must give.
	Required []string
	// Infer checks the inputs and attributes and describes the results. It runs
	// before every Kernel, and also while tracing, when shapes may be partial. If
	// it leaves a result's shape open, even an asynchronous context waits for the op.
	Infer func(inputs []Spec, attrs Attrs) ([]Spec, error)
	// Kernel computes the results, which are checked against op.Outputs. It must
	// not change the inputs, or the results once it has returned them, nor run ops
	// in the calling context, whose queue may be waiting for it.
	Kernel func(op *Op, inputs []*tensor.Tensor) ([]*tensor.Tensor, error)
	// Gradient may be nil, which makes it an error to differentiate through the op.
	Gradient GradientFunc
}

// opDef is an OpDef, or an op that acts on handles and so has no kernel. It does
// not change once it is in use.
type opDef struct {
	OpDef
	// direct takes the place of placement and the kernel.
	direct func(c *Context, call call) ([]*Handle, error)
	// composite means that direct runs other ops, which tapes record in its place.
	composite bool
	// stateful keeps the op in a traced function although no result needs it.
	stateful bool
	// constant means that no gradient flows through the op.
	constant bool
	// watches makes tapes watch the first input.
	watches bool
	// function is set for a registered Function, whose ops are run in its place.
	function *Function
}

// call is a use of an op that has passed its checks.
type call struct {
	attrs   Attrs
	inputs  []*Handle
	outputs []Spec
}

func yields(specs ...Spec) func([]Spec, Attrs) ([]Spec, error) {
	return func([]Spec, Attrs) ([]Spec, error) { return specs, nil }
}

func likeFirst(inputs []Spec, _ Attrs) ([]Spec, error) { return inputs[:1], nil }

// RegisterOp adds an op under a name that is not yet taken.
func (c *Context) RegisterOp(def OpDef) error {
	def.Attrs, def.Required = maps.Clone(def.Attrs), slices.Clone(def.Required)
	if err := def.check(); err != nil {
		return fmt.Errorf("eager: register %q: %w", def.Name, err)
	}
	return c.rt.register(&opDef{OpDef: def})
}

func (def *OpDef) check() error {
	if def.Infer == nil || def.Kernel == nil || def.Inputs < 0 {
		return errors.New("an op needs Infer, Kernel and a number of inputs that is not negative")
	}
	for _, name := range def.Required {
		if def.Attrs[name] == nil {
			return fmt.Errorf("required attribute %q is not declared", name)
		}
	}
	for name, value := range def.Attrs {
		if value == DTypeAttr(0) && slices.Contains(def.Required, name) {
			continue // It gives only the type.
		}
		var err error
		if def.Attrs[name], err = checkAttr(name, value); err != nil {
			return err
		}
	}
	return nil
}

func (rt *runtime) register(def *opDef) error {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if def.Name == "" || rt.ops[def.Name] != nil {
		return fmt.Errorf("eager: register %q: the name is empty or taken", def.Name)
	}
	rt.ops[def.Name] = def
	return nil
}

// RegisterGradient sets or replaces the gradient of a registered op. Ops that
// have already run or been traced keep the gradient they had.
func (c *Context) RegisterGradient(op string, gradient GradientFunc) error {
	c.rt.mu.Lock()
	defer c.rt.mu.Unlock()
	old := c.rt.ops[op]
	if old == nil || old.function != nil {
		return fmt.Errorf("eager: register gradient of %q: no op with a kernel has that name", op)
	}
	def := *old
	def.Gradient, def.constant = gradient, false
	c.rt.ops[op] = &def
	return nil
}

// Ops returns the names of the registered ops and functions, sorted. It leaves
// out those that start with an underscore: the runtime uses such ops for its own
// ends, so a [Device] may meet them, and they may change between releases.
func (c *Context) Ops() []string {
	c.rt.mu.RLock()
	defer c.rt.mu.RUnlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.rt.ops)), func(name string) bool { return name[0] == '_' })
}

func (rt *runtime) op(name string) *opDef {
	rt.mu.RLock()
	defer rt.mu.RUnlock()
	return rt.ops[name]
}
