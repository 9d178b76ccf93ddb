package eager

import (
	"errors"
	"fmt"
	"slices"
	"sync"
)

// Function is the graph of ops that a Go function ran while it was traced.
// Calling it gives what running the Go function in the calling context would,
// with its Go-level choices fixed. It never changes.
type Function struct {
	rt     *runtime
	name   string
	params []Spec
	// Values live in numbered slots: the parameters first, then captured handles
	// and results in the order they were met.
	slots       []*Handle // the captured handles; nil elsewhere
	nodes       []node
	results     []int
	resultSpecs []Spec
}

// node is a traced op.
type node struct {
	def             *opDef
	attrs           Attrs
	device          *device // nil: the caller's
	copyFreely      bool    // traced in an unplaced context
	inputs, outputs []int
	lastUses        []int // slots that no later node reads
}

// graph is a function being traced.
type graph struct {
	failure firstError

	mu     sync.Mutex
	fn     *Function // nil once the trace is over
	slotOf map[*Handle]int
}

// Trace runs body once, on handles that have only the given dtypes and shapes,
// and returns its ops as a function. body must run its ops through the context
// that it is given. It may read and update variables, take gradients and call
// other functions; handles from outside are captured. If any op in it is refused,
// the trace fails. Ops that lead to no result or update are dropped.
func (c *Context) Trace(name string, params []Spec, body func(c *Context, args []*Handle) []*Handle) (*Function, error) {
	if body == nil || slices.ContainsFunc(params, func(s Spec) bool { return !s.DType.Valid() }) {
		return nil, c.refuse(name, errors.New("tracing needs a body, and a valid dtype for each parameter"))
	}
	fn := &Function{rt: c.rt, name: name, params: slices.Clone(params)}
	g := &graph{fn: fn, slotOf: map[*Handle]int{}}
	tracing := c.rt.plain()
	tracing.graph = g
	args, _ := g.symbols(params)
	results := body(tracing, args)
	err := tracing.admit(name, results)

	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		fn.results, fn.resultSpecs = mapped(results, g.slot), mapped(results, (*Handle).described)
	}
	g.fn, g.slotOf = nil, nil
	if err := g.failure.take(); err != nil {
		return nil, err
	}
	fn.prune()
	return fn, nil
}

func (g *graph) symbols(specs []Spec) ([]*Handle, []int) {
	handles := mapped(specs, func(s Spec) *Handle { return &Handle{spec: s, graph: g} })
	return handles, mapped(handles, g.slot)
}

// slot returns h's slot, giving it one if it is new.
func (g *graph) slot(h *Handle) int {
	slot, ok := g.slotOf[h]
	if !ok {
		slot = len(g.fn.slots)
		g.slotOf[h] = slot
		if h.graph != nil {
			h = nil
		}
		g.fn.slots = append(g.fn.slots, h)
	}
	return slot
}

func (g *graph) add(c *Context, def *opDef, attrs Attrs, inputs []*Handle, specs []Spec) ([]*Handle, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.fn == nil {
		return nil, &OpError{def.Name, errors.New("the context's trace is over")}
	}
	outputs, slots := g.symbols(specs)
	g.fn.nodes = append(g.fn.nodes, node{
		def: def, attrs: attrs, device: c.device, copyFreely: c.copyFreely,
		inputs: mapped(inputs, g.slot), outputs: slots,
	})
	return outputs, nil
}

// prune drops the nodes and captures that nothing needs, and notes when each
// value can be let go.
func (f *Function) prune() {
	live := make([]bool, len(f.slots))
	for _, slot := range f.results {
		live[slot] = true
	}
	var kept []node
	for _, n := range slices.Backward(f.nodes) {
		if !n.def.stateful && !slices.ContainsFunc(n.outputs, func(slot int) bool { return live[slot] }) {
			continue
		}
		for _, slot := range n.inputs {
			if !live[slot] {
				live[slot], n.lastUses = true, append(n.lastUses, slot)
			}
		}
		kept = append(kept, n)
	}
	slices.Reverse(kept)
	f.nodes = kept
	for slot := range f.slots {
		if !live[slot] {
			f.slots[slot] = nil
		}
	}
}

// Name returns the name that the function was traced under.
func (f *Function) Name() string { return f.name }

// Results describes what the function returns, as far as tracing could tell.
func (f *Function) Results() []Spec { return slices.Clone(f.resultSpecs) }

// Call runs f's ops in c, in the order they were traced, checking each against
// the actual shapes. Tapes record them, so gradients flow through the call to
// its arguments, captured handles and variables. Errors are as for
// [Context.Execute]; updates made before a failure stay.
func (c *Context) Call(f *Function, args ...*Handle) ([]*Handle, error) {
	if err := c.checkCall(f, args); err != nil {
		return nil, err
	}
	slots := slices.Clone(f.slots)
	copy(slots, args)
	load := func(slot int) *Handle { return slots[slot] }
	for _, n := range f.nodes {
		outputs, err := n.scope(c).apply(n.def, n.attrs, mapped(n.inputs, load))
		if err != nil {
			return nil, err
		}
		for i, slot := range n.outputs {
			slots[slot] = outputs[i]
		}
		for _, slot := range n.lastUses {
			slots[slot] = nil
		}
	}
	return mapped(f.results, load), nil
}

func (n *node) scope(c *Context) *Context {
	if n.copyFreely {
		c = c.unplaced()
	}
	if n.device != nil {
		c = c.on(n.device)
	}
	return c
}

func (c *Context) checkCall(f *Function, args []*Handle) error {
	if f == nil || f.rt != c.rt {
		return c.refuse("Call", errors.New("the function is nil, or was traced in an unrelated context"))
	}
	// The check is an op, so that a trace that cannot settle it repeats it when called.
	_, err := c.apply(&opDef{
		OpDef:    OpDef{Name: f.name, Inputs: len(f.params), Infer: checkArguments(f.params)},
		direct:   func(*Context, call) ([]*Handle, error) { return nil, nil },
		stateful: true,
	}, nil, args)
	return err
}

func checkArguments(params []Spec) func([]Spec, Attrs) ([]Spec, error) {
	return func(args []Spec, _ Attrs) ([]Spec, error) {
		for i, arg := range args {
			if _, err := params[i].merge(arg); err != nil {
				return nil, fmt.Errorf("argument %d: %w", i, err)
			}
		}
		return nil, nil
	}
}

// RegisterFunction makes f callable as an op, under its name.
func (c *Context) RegisterFunction(f *Function) error {
	if f == nil || f.rt != c.rt {
		return errors.New("eager: register function: it is nil, or was traced in an unrelated context")
	}
	return c.rt.register(&opDef{OpDef: OpDef{Name: f.name}, function: f})
}

// RemoveFunction frees a registered function's name. Calls under way, and
// functions that were traced calling it, are not affected.
func (c *Context) RemoveFunction(name string) error {
	c.rt.mu.Lock()
	defer c.rt.mu.Unlock()
	if def := c.rt.ops[name]; def == nil || def.function == nil {
		return fmt.Errorf("eager: remove function %q: no function has that name", name)
	}
	delete(c.rt.ops, name)
	return nil
}
