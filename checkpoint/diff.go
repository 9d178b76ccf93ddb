package checkpoint

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/tffs/tffs/checkpoint/internal/numeric"
	"github.com/tffs/tffs/checkpoint/internal/objectgraph"
)

// DiffOptions adjust [Diff].
type DiffOptions struct {
	// Select limits the comparison. A pattern need match in only one checkpoint.
	Select Selection
	// Absolute and Relative let a float b stand for a if |b-a| <= Absolute +
	// Relative*|a|. With either set, floats of different widths are judged by their
	// values alone. Integers are always compared exactly.
	Absolute, Relative float64
	// RealNames pairs tensors by their [Role]'s name instead of the stored one.
	RealNames bool
	// Budget is as in [StreamOptions], for the two checkpoints together.
	Budget int64
	// Progress, if set, is told how many bytes of a have been compared.
	Progress func(done, total int64)
}

// DiffKind says how a tensor differs.
type DiffKind string

// The kinds of difference. A tensor has the first that applies.
const (
	Added    DiffKind = "added"    // only in b
	Removed  DiffKind = "removed"  // only in a
	Reshaped DiffKind = "reshaped" // the values were not compared
	Changed  DiffKind = "changed"  // some values differ
	Retyped  DiffKind = "retyped"  // equal values, or ones that cannot be compared
)

// A Difference is one tensor in which two checkpoints differ.
type Difference struct {
	Name string
	Kind DiffKind
	// A and B describe the two sides. The one that lacks the tensor is zero.
	A, B Entry

	// Count is how many elements differ, and First the row-major position of the first.
	Count, First int64
	// MaxAbsolute and MaxRelative are the largest |b-a| and |b-a|/|a| among those
	// numbers. They are infinite where a NaN, an infinity or a zero leaves no measure.
	MaxAbsolute, MaxRelative float64
}

// A DiffReport is what [Diff] found.
type DiffReport struct {
	// Same is how many tensors do not differ.
	Same int
	// Differences has the others, in byte order of their names.
	Differences []Difference
}

// Diff compares two checkpoints of any formats, tensor by tensor, in bounded
// memory. A NaN equals a NaN, and 0 equals -0. The object graph counts as a
// tensor only if both have one and are compared whole, by stored names.
func Diff(ctx context.Context, a, b *Reader, opts *DiffOptions) (*DiffReport, error) {
	o := orDefault(opts)
	pairs, err := pairTensors(ctx, a, b, o)
	if err != nil {
		return nil, nameError("diff", a.uri, err)
	}
	var compared []*Difference
	for i := range pairs {
		if d := &pairs[i]; d.classify(o.Absolute > 0 || o.Relative > 0) {
			compared = append(compared, d)
		}
	}
	if err := compareValues(ctx, a, b, compared, o); err != nil {
		return nil, err
	}
	all := len(pairs)
	pairs = slices.DeleteFunc(pairs, func(d Difference) bool { return d.Kind == "" })
	return &DiffReport{Same: all - len(pairs), Differences: pairs}, nil
}

// pairTensors returns an unclassified Difference for each name in either side.
func pairTensors(ctx context.Context, a, b *Reader, o DiffOptions) ([]Difference, error) {
	if !(o.Absolute >= 0 && o.Relative >= 0) {
		return nil, invalidf("a tolerance must be a number that is not negative")
	}
	picker, err := newPicker(o.Select)
	if err != nil {
		return nil, err
	}
	var sides [2]map[string]string
	// A pattern may match a tensor's role in only one side, and then counts for both.
	picked, excluded := map[string]bool{}, map[string]bool{}
	for i, r := range []*Reader{a, b} {
		var roles map[string]Role
		if o.RealNames || !picker.empty() {
			if roles, err = r.Roles(ctx); err != nil {
				return nil, err
			}
		}
		if sides[i], err = storedNames(r, roles, o.RealNames); err != nil {
			return nil, err
		}
		for name, stored := range sides[i] {
			picked[name] = picker.includes(stored, roles[stored]) || picked[name]
			excluded[name] = picker.excludes(stored, roles[stored]) || excluded[name]
		}
	}
	if o.RealNames || !picker.empty() || !a.Has(objectgraph.Key) || !b.Has(objectgraph.Key) {
		excluded[objectgraph.Key] = true
	}
	maps.DeleteFunc(picked, func(name string, included bool) bool { return !included || excluded[name] })
	var pairs []Difference
	for _, name := range slices.Sorted(maps.Keys(picked)) {
		d := Difference{Name: name}
		if stored, ok := sides[0][name]; ok {
			d.A, _ = a.Entry(stored)
		} else {
			d.Kind = Added
		}
		if stored, ok := sides[1][name]; ok {
			d.B, _ = b.Entry(stored)
		} else {
			d.Kind = Removed
		}
		pairs = append(pairs, d)
	}
	return pairs, picker.checkIncludesUsed()
}

// storedNames maps the name that each tensor goes by to the one it is stored under.
func storedNames(r *Reader, roles map[string]Role, realNames bool) (map[string]string, error) {
	names := make(map[string]string, len(r.records))
	for _, rec := range r.records {
		name := rec.name
		if realNames {
			name = roles[name].Name
		}
		if other, taken := names[name]; taken {
			return nil, invalidf("%q and %q in %s have the same real name", other, rec.name, r.uri)
		}
		names[name] = rec.name
	}
	return names, nil
}

// classify sets what the entries alone show, and reports whether the values can
// be compared.
func (d *Difference) classify(tolerant bool) bool {
	a, b := d.A.DType, d.B.DType
	switch {
	case d.Kind != "":
		return false
	case !d.A.Shape.Equal(d.B.Shape):
		d.Kind = Reshaped
		return false
	case a != b && (!tolerant || !a.IsFloat() || !b.IsFloat()):
		d.Kind = Retyped
	}
	return a == b || a.IsNumeric() && b.IsNumeric()
}

func compareValues(ctx context.Context, a, b *Reader, pairs []*Difference, o DiffOptions) error {
	budget := (cmp.Or(o.Budget, defaultBudget) + 1) / 2
	namesA, namesB := make([]string, len(pairs)), make([]string, len(pairs))
	progress := meter{report: o.Progress}
	for i, d := range pairs {
		namesA[i], namesB[i] = d.A.Name, d.B.Name
		progress.expect(a.find(d.A.Name))
	}
	nextB, stop := iter.Pull2(b.Chunks(ctx, &StreamOptions{Names: namesB, Budget: budget}))
	defer stop()
	values := numeric.Comparison{Absolute: o.Absolute, Relative: o.Relative}
	for chunkA, err := range a.Chunks(ctx, &StreamOptions{Names: namesA, Budget: budget}) {
		if err != nil {
			return err
		}
		chunkB, err, _ := nextB() // equal shapes and budgets give equal chunks
		if err != nil {
			return err
		}
		if err := values.Add(chunkA.Values, chunkB.Values); err != nil {
			return a.tensorError(chunkA.Name, err)
		}
		if progress.add(chunkA.Values); !chunkA.Last {
			continue
		}
		if d := pairs[0]; values.Differing > 0 {
			d.Kind, d.Count, d.First = Changed, values.Differing, values.First
			d.MaxAbsolute, d.MaxRelative = values.MaxAbsolute, values.MaxRelative
		}
		values.Reset()
		pairs = pairs[1:]
	}
	return nil
}
