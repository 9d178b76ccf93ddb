package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tffs/tffs/checkpoint/internal/objectgraph"
	"github.com/tffs/tffs/tensor"
)

// ErrMismatch means that a checkpoint does not fit the variables it was to be
// restored into.
var ErrMismatch = errors.New("checkpoint does not match the variables")

// RestoreOptions adjust [Reader.Restore].
type RestoreOptions struct {
	// Partial restores what fits, and leaves missing and mismatched variables as
	// they are. If nothing fits, that is still an error.
	Partial bool
	// Strict also fails if the checkpoint has tensors that no variable takes, as
	// TensorFlow's assert_consumed does.
	Strict bool
	// Cast converts floats to the variable's float type. Other dtypes must match.
	Cast bool
}

// A RestoreReport says how a checkpoint fits a [Tree]. Each list is in byte order.
type RestoreReport struct {
	// Restored names the variables that were assigned.
	Restored []string
	// Converted lists those of them that were cast.
	Converted []Mismatch
	// Missing names the variables that the checkpoint lacks.
	Missing []string
	// Mismatched lists the variables that are stored with another dtype or shape.
	Mismatched []Mismatch
	// Unused names the tensors that no variable took, apart from the object graph
	// and TensorFlow's save_counter.
	Unused []string
}

// A Mismatch is a variable that is not of the same kind as its stored tensor.
type Mismatch struct {
	Name               string
	DType, StoredDType tensor.DType
	Shape, StoredShape tensor.Shape
}

func (d Mismatch) String() string {
	return fmt.Sprintf("%q is %v%v, and stored as %v%v", d.Name, d.DType, d.Shape, d.StoredDType, d.StoredShape)
}

// Restore assigns the checkpoint's values to the variables of a tree. A name is
// looked for as a path through the object graph, then as a tensor's name, and
// then as a [Role.Name].
//
// If a variable is missing or mismatched it fails with [ErrMismatch], and returns
// the report as well. All values are read and verified before the first is
// assigned, so only a failing Assign can leave the tree partly restored.
func (r *Reader) Restore(ctx context.Context, tree Tree, opts *RestoreOptions) (*RestoreReport, error) {
	m := &treeMatch{reader: r, opts: orDefault(opts), report: &RestoreReport{}}
	if err := m.match(ctx, tree); err != nil {
		return nil, nameError("restore", r.uri, err)
	}
	err := m.verdict()
	if err == nil {
		err = m.assign(ctx)
	}
	return m.report, nameError("restore", r.uri, err)
}

// A treeMatch pairs variables with tensors.
type treeMatch struct {
	reader *Reader
	opts   RestoreOptions
	report *RestoreReport

	finder    *objectgraph.Finder // nil without a graph
	realNames map[string]string   // to keys
	pairs     []restorePair
}

type restorePair struct {
	names    []string
	variable Variable
	key      string
	cast     *Mismatch
}

func (m *treeMatch) match(ctx context.Context, tree Tree) error {
	variables, err := tree.distinct()
	if err != nil {
		return err
	}
	if err := m.loadGraph(ctx); err != nil {
		return err
	}
	taken := map[string]bool{ObjectGraphName: true, saveCounter + objectgraph.ValueSuffix: true}
	for _, names := range variables {
		var rec *record
		for _, name := range slices.Backward(names) {
			if found := m.find(name); found != nil {
				rec, taken[found.name] = found, true
			}
		}
		if rec == nil {
			m.report.Missing = append(m.report.Missing, names...)
		} else if err := m.pair(names, tree[names[0]], rec); err != nil {
			return err
		}
	}
	slices.Sort(m.report.Missing)
	for _, rec := range m.reader.records {
		if !taken[rec.name] {
			m.report.Unused = append(m.report.Unused, rec.name)
		}
	}
	return nil
}

func (m *treeMatch) loadGraph(ctx context.Context) error {
	graph, err := m.reader.objectGraph(ctx)
	if graph == nil {
		return err
	}
	m.finder, m.realNames = graph.Finder(), map[string]string{}
	roles := graph.Roles()
	for _, rec := range m.reader.records {
		if role, ok := roles.Of(rec.name); ok {
			m.realNames[role.Name] = rec.name
		}
	}
	return nil
}

func (m *treeMatch) find(name string) *record {
	if m.finder != nil {
		if key, ok := m.finder.Key(name); ok {
			return m.reader.find(key)
		}
	}
	if key, ok := m.realNames[name]; ok && !m.reader.Has(name) {
		return m.reader.find(key)
	}
	if rec := m.reader.find(name); rec != nil {
		return rec
	}
	// A conversion to another format can keep the keys and drop the graph.
	return m.reader.find(name + objectgraph.ValueSuffix)
}

func (m *treeMatch) pair(names []string, v Variable, rec *record) error {
	now, err := v.Value()
	if err != nil {
		return fmt.Errorf("variable %q: %w", names[0], err)
	}
	p := restorePair{names: names, variable: v, key: rec.name}
	if now != nil && (now.DType() != rec.dtype || !now.Shape().Equal(rec.shape)) {
		d := Mismatch{names[0], now.DType(), rec.dtype, slices.Clone(now.Shape()), slices.Clone(rec.shape)}
		if !m.opts.Cast || !d.castable() {
			m.report.Mismatched = append(m.report.Mismatched, d)
			return nil
		}
		p.cast = &d
	}
	m.pairs = append(m.pairs, p)
	return nil
}

func (d Mismatch) castable() bool {
	return d.DType.IsFloat() && d.StoredDType.IsFloat() && d.Shape.Equal(d.StoredShape)
}

// verdict returns ErrMismatch, with the particulars, unless the options allow the match.
func (m *treeMatch) verdict() error {
	r := m.report
	incomplete := len(r.Missing)+len(r.Mismatched) > 0
	if len(m.pairs) > 0 && (!incomplete || m.opts.Partial) && (len(r.Unused) == 0 || !m.opts.Strict) {
		return nil
	}
	var faults []string
	if len(r.Missing) > 0 {
		faults = append(faults, "missing: "+someOf(r.Missing))
	}
	if len(r.Mismatched) > 0 {
		fault := fmt.Sprintf("%d mismatched: %v", len(r.Mismatched), r.Mismatched[0])
		if r.Mismatched[0].castable() {
			fault += " (Cast would convert it)"
		}
		faults = append(faults, fault)
	}
	if len(r.Unused) > 0 {
		faults = append(faults, "unused: "+someOf(r.Unused))
	}
	return fmt.Errorf("%w: %s", ErrMismatch, strings.Join(faults, "; "))
}

func (m *treeMatch) assign(ctx context.Context) error {
	uses := map[string]int{}
	for _, p := range m.pairs {
		uses[p.key]++
	}
	stored, err := m.reader.ReadAll(ctx, &ReadAllOptions{Names: slices.Sorted(maps.Keys(uses))})
	if err != nil {
		return err
	}
	values := make([]*tensor.Tensor, len(m.pairs))
	for i, p := range m.pairs {
		switch values[i] = stored[p.key]; {
		case p.cast != nil:
			if values[i], err = values[i].Convert(p.cast.DType); err != nil {
				return fmt.Errorf("variable %q: %w", p.names[0], err)
			}
		case uses[p.key] > 1: // tied in the checkpoint, and apart in the tree
			values[i] = values[i].Clone()
		}
	}
	defer func() { slices.Sort(m.report.Restored) }()
	for i, p := range m.pairs {
		if err := p.variable.Assign(values[i]); err != nil {
			return fmt.Errorf("variable %q: %w", p.names[0], err)
		}
		m.report.Restored = append(m.report.Restored, p.names...)
		if p.cast != nil {
			m.report.Converted = append(m.report.Converted, *p.cast)
		}
	}
	return nil
}
