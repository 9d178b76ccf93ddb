package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tffs/tffs/checkpoint/internal/objectgraph"
	"github.com/tffs/tffs/tensor"
)

// A conversion decides what becomes of each tensor before any is read.
type conversion struct {
	src    *Reader
	opts   ConvertOptions
	report ConvertReport
	roles  map[string]Role
	// graph is the object graph to write, or nil.
	graph       *objectgraph.Graph
	graphEdited bool
	// inPlace says that the result replaces a file of the source.
	inPlace bool
}

func planConversion(ctx context.Context, src *Reader, format Format, opts ConvertOptions) (c *conversion, err error) {
	c = &conversion{src: src, opts: opts, report: ConvertReport{Source: src.uri, Format: format, Notes: src.Warnings()}}
	if opts.Cast != 0 && !opts.Cast.IsFloat() {
		return nil, invalidf("only floats are cast, and %v is no float type", opts.Cast)
	}
	if c.graph, err = src.objectGraph(ctx); err != nil {
		return nil, err
	}
	c.roles = src.rolesIn(c.graph)
	for _, step := range []func() error{c.choose, c.pruneGraph, c.rename, c.checkNames} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	c.buildGraph()
	c.addNotes()
	return c, nil
}

// choose settles which tensors stay, and their dtypes.
func (c *conversion) choose() error {
	picker, err := newPicker(c.opts.Select)
	if err != nil {
		return err
	}
	for _, e := range c.src.Entries() {
		t := ConvertedTensor{From: e, Name: e.Name, DType: c.dtypeFor(e), Dropped: c.reasonToDrop(e, picker)}
		if t.Dropped == "" && !c.report.Format.CanStore(t.DType) {
			return invalidTensor(e.Name, fmt.Errorf("%v cannot hold %v: cast or exclude it", c.report.Format, t.DType))
		}
		if t.Dropped != "" && e.Name == objectgraph.Key {
			c.graph = nil
		}
		c.report.Tensors = append(c.report.Tensors, t)
	}
	for _, pattern := range unusedPatterns(picker.exclude) {
		c.notef("no tensor matches the excluded %q", pattern)
	}
	c.noteLostWeights(picker)
	return picker.checkIncludesUsed()
}

// noteLostWeights points out what patterns have dropped only because an object
// with several paths is stored under one. TensorFlow would restore the rest, and
// say nothing.
func (c *conversion) noteLostWeights(p *picker) {
	if c.graph == nil || p.empty() {
		return
	}
	wanted := c.graph.Below(func(path string) bool {
		return slices.ContainsFunc(p.include, func(pattern namePattern) bool { return pattern.matches(path) })
	})
	var underOptimizer, shared []string
	for _, t := range c.report.Tensors {
		name, role := t.From.Name, c.roles[t.From.Name]
		if t.Dropped != DropNotSelected || role.Optimizer || p.excludes(role.Path, role) {
			continue
		}
		if !p.excludes(name, role) && wanted(name) {
			shared = append(shared, role.Path)
		} else if p.includes(name, role) && !strings.HasPrefix(name, role.Path) {
			underOptimizer = append(underOptimizer, role.Path)
		}
	}
	if len(underOptimizer) > 0 {
		c.notef("%d excluded tensors are weights of the model that are stored under an optimizer; stripping the optimizer would keep them", len(underOptimizer))
	}
	if len(shared) > 0 {
		c.notef("what is included shares tensors that go by other paths, and will restore without them: include %s to keep them", someOf(shared))
	}
}

// dtypeFor spares an optimizer's scalars: bfloat16 makes 0.00099945 of a learning
// rate of 0.001, and saves two bytes.
func (c *conversion) dtypeFor(e Entry) tensor.DType {
	if !e.DType.IsFloat() || len(e.Shape) == 0 && c.roles[e.Name].Optimizer {
		return e.DType
	}
	return cmp.Or(c.opts.Cast, e.DType)
}

func (c *conversion) reasonToDrop(e Entry, p *picker) DropReason {
	role, isGraph := c.roles[e.Name], e.Name == objectgraph.Key
	included, excluded := p.includes(e.Name, role), p.excludes(e.Name, role)
	switch {
	case excluded || !included && !isGraph:
		return DropNotSelected
	case c.opts.StripOptimizer && role.Optimizer:
		return DropOptimizer
	case isGraph && c.opts.RealNames,
		(e.DType == tensor.String || e.DType == tensor.Variant) && !c.report.Format.CanStore(e.DType):
		return DropNoPlace
	}
	return ""
}

// kept returns the tensors that are written, apart from the object graph.
func (c *conversion) kept() (tensors []*ConvertedTensor) {
	for i := range c.report.Tensors {
		if t := &c.report.Tensors[i]; t.Dropped == "" && t.From.Name != objectgraph.Key {
			tensors = append(tensors, t)
		}
	}
	return tensors
}

func (c *conversion) pruneGraph() error {
	var kept, dropped []string
	for _, t := range c.report.Tensors {
		if t.Dropped == "" {
			kept = append(kept, t.From.Name)
		} else {
			dropped = append(dropped, t.From.Name)
		}
	}
	if c.graph == nil || len(dropped) == 0 {
		return nil
	}
	before := c.graph.Roles()
	c.graphEdited = true
	if err := c.graph.Prune(kept, dropped, c.opts.StripOptimizer); err != nil {
		return invalidf("%w", err)
	}
	after := c.graph.Roles()
	for _, t := range c.kept() {
		_, was := before.Of(t.From.Name)
		if _, is := after.Of(t.From.Name); was && !is {
			t.Dropped = DropOrphanSlot
		}
	}
	return nil
}

func (c *conversion) rename() error {
	rules, err := newRenamer(c.opts.Rename)
	if err != nil {
		return err
	}
	if c.graph != nil && len(rules) > 0 {
		return c.renameObjects(rules)
	}
	for _, t := range c.kept() {
		if c.opts.RealNames {
			t.Name = c.roles[t.From.Name].Name
		}
		t.Name = rules.tensor(t.Name)
	}
	return rules.checkUsed()
}

func (c *conversion) renameObjects(rules renamer) error {
	known := c.graph.Roles()
	c.graphEdited = true
	renaming, err := c.graph.Rename(rules.object)
	if err != nil {
		return invalidf("%w", err)
	}
	for _, m := range renaming.Moves {
		c.report.Moves = append(c.report.Moves, Move(m))
	}
	for _, t := range c.kept() {
		if _, inGraph := known.Of(t.Name); inGraph {
			t.Name = renaming.Tensor(t.Name)
		}
	}
	if err := rules.checkUsed(); err != nil {
		return err
	}
	// The variables' own names follow, but restore nothing, so they excuse no unused rule.
	for _, n := range c.graph.Nodes {
		for i, a := range n.Attributes {
			n.Attributes[i].FullName = rules.tensor(a.FullName)
		}
	}
	return nil
}

func (c *conversion) checkNames() error {
	kept := c.kept()
	if len(kept) == 0 && len(c.report.Tensors) > 0 {
		return invalidf("no tensor would be left")
	}
	sources := map[string]string{objectgraph.Key: objectgraph.Key}
	for _, t := range kept {
		if other, taken := sources[t.Name]; taken {
			return invalidf("names collide: %q and %q would both be %q", other, t.From.Name, t.Name)
		}
		if t.Name == "" && t.From.Name != "" {
			return invalidTensor(t.From.Name, errEmptyName)
		}
		sources[t.Name] = t.From.Name
	}
	return nil
}

// buildGraph gives object-style names the graph without which TensorFlow would
// restore none of them, and say nothing.
func (c *conversion) buildGraph() {
	var keys, others []string
	for _, t := range c.kept() {
		if strings.HasSuffix(t.Name, objectgraph.ValueSuffix) {
			keys = append(keys, t.Name)
		} else {
			others = append(others, t.Name)
		}
	}
	if c.graph != nil || len(keys) == 0 || c.report.Format != V2 {
		return
	}
	if !c.src.Has(objectgraph.Key) {
		c.graph, _ = objectgraph.FromKeys(keys) // the note below covers a failure
		c.graphEdited = true
	}
	if c.graph == nil {
		c.notef("there is no object graph, so tf.train.Checkpoint will restore nothing from this")
	} else {
		c.notef("an object graph was built from the names; it knows only the path that each name spells")
	}
	if c.graph != nil && len(others) > 0 {
		c.notef("that graph has only variables, so tf.train.Checkpoint will not restore %s", someOf(others))
	}
}

func (c *conversion) addNotes() {
	joined := 0
	for _, t := range c.report.Tensors {
		if t.Dropped == "" && len(t.From.Pieces) > 1 {
			joined++
		}
	}
	if joined > 0 {
		c.notef("partitioned tensors are joined: %d", joined)
	}
	if c.opts.StripOptimizer && !slices.ContainsFunc(c.report.Tensors, func(t ConvertedTensor) bool { return c.roles[t.From.Name].Optimizer }) {
		c.notef("no optimizer state was found")
	}
	if len(c.src.metadata) > 0 && c.report.Format != Safetensors {
		c.notef("the metadata is dropped, as %v has no place for it", c.report.Format)
	}
}

func (c *conversion) notef(format string, args ...any) {
	c.report.Notes = append(c.report.Notes, fmt.Sprintf(format, args...))
}
