package checkpoint

import (
	"context"
	"slices"

	"github.com/tffs/tffs/checkpoint/internal/numeric"
	"github.com/tffs/tffs/checkpoint/internal/objectgraph"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/crc"
	"github.com/tffs/tffs/tensor"
)

// A converter streams the tensors of a conversion.
type converter struct {
	*conversion
	byName   map[string]*ConvertedTensor // by new name
	progress meter
	caster   numeric.Caster
}

func (c *conversion) write(ctx context.Context, fsys *filesystem.FS, dst string, save SaveOptions) error {
	v := &converter{conversion: c, byName: map[string]*ConvertedTensor{}, progress: meter{report: c.opts.Progress}}
	save.Plan = v.plan()
	if _, err := checkPlan(save.Plan, save.Format, false); err != nil {
		return saveError(dst, err)
	}
	if err := save.check(save.Format, inTransaction(fsys)); err != nil || c.opts.DryRun {
		return saveError(dst, err)
	}
	if save.Format == Safetensors && !c.opts.NoChecksums {
		if err := v.addChecksums(ctx, save.Plan); err != nil {
			return err
		}
	}
	w, err := Create(ctx, fsys, dst, &save)
	if err != nil {
		return err
	}
	defer w.Abort()
	if err := v.writeAll(ctx, w, save.Plan); err != nil {
		return err
	}
	c.report.URI, err = w.Commit()
	return err
}

func (v *converter) plan() []Spec {
	plan := []Spec{}
	for _, t := range v.kept() {
		plan, v.byName[t.Name] = append(plan, Spec{Name: t.Name, DType: t.DType, Shape: t.From.Shape}), t
		v.progress.expect(v.src.find(t.From.Name))
	}
	if v.graph != nil {
		plan = append(plan, Spec{Name: objectgraph.Key, DType: tensor.String})
	}
	SortPlan(plan, v.report.Format)
	return plan
}

// addChecksums takes the source's own where the bytes stay the same, and reads the rest.
func (v *converter) addChecksums(ctx context.Context, plan []Spec) error {
	var unknown []Spec
	sums := map[string]uint32{}
	for _, s := range plan {
		t := v.byName[s.Name]
		if sum, ok := v.src.storedChecksum(t.From.Name); ok && t.DType == t.From.DType {
			sums[s.Name] = sum
		} else {
			unknown = append(unknown, s)
			v.progress.expect(v.src.find(t.From.Name))
		}
	}
	err := v.each(ctx, unknown, func(t *ConvertedTensor, c Chunk) error {
		sums[t.Name] = crc.Update(sums[t.Name], c.Values.Bytes())
		return nil
	})
	for i := range plan {
		plan[i].CRC32C = filesystem.Checksum{Value: sums[plan[i].Name], Known: true}
	}
	return err
}

// storedChecksum returns the CRC32C of a tensor's bytes in memory, if it is on record.
func (r *Reader) storedChecksum(name string) (uint32, bool) {
	rec := r.find(name)
	if !r.storedAsInMemory(rec) {
		return 0, false
	}
	return rec.pieces[0].sum, rec.pieces[0].checksummed
}

func (v *converter) writeAll(ctx context.Context, w *Writer, plan []Spec) error {
	// Only V1 has tensors after the graph.
	at := slices.IndexFunc(plan, func(s Spec) bool { return s.Name == objectgraph.Key })
	if at >= 0 {
		if err := v.writeAll(ctx, w, plan[:at]); err != nil {
			return err
		}
		if err := v.writeGraph(ctx, w); err != nil {
			return err
		}
	}
	var whole *tensor.Tensor // strings and variants are stored in one piece
	return v.each(ctx, plan[at+1:], func(t *ConvertedTensor, c Chunk) (err error) {
		if t.DType.IsNumeric() {
			return writeChunk(w, t, c)
		}
		if whole, err = gather(whole, c); err != nil || !c.Last {
			return err
		}
		return w.Add(t.Name, whole)
	})
}

// writeGraph keeps the stored bytes where it can, as not every program that
// writes a graph orders its fields as we do.
func (v *converter) writeGraph(ctx context.Context, w *Writer) error {
	if v.graphEdited {
		return w.Add(objectgraph.Key, tensor.Scalar(string(v.graph.Encode())))
	}
	stored, err := v.src.Read(ctx, objectgraph.Key, nil)
	if err != nil {
		return err
	}
	return w.Add(objectgraph.Key, stored)
}

func writeChunk(w *Writer, t *ConvertedTensor, c Chunk) error {
	if c.Start == 0 {
		if err := w.Begin(Spec{Name: t.Name, DType: t.DType, Shape: c.Shape}); err != nil {
			return err
		}
	}
	_, err := w.Write(c.Values.Bytes())
	return err
}

// gather copies a chunk into the tensor that its first chunk makes.
func gather(whole *tensor.Tensor, c Chunk) (_ *tensor.Tensor, err error) {
	if c.Start == 0 {
		if whole, err = tensor.New(c.Values.DType(), c.Shape); err != nil {
			return nil, err
		}
	}
	flat, err := whole.Reshape(tensor.Shape{int64(whole.Len())})
	if err != nil {
		return nil, err
	}
	return whole, tensor.Copy(flat, tensor.Slice{{Start: c.Start, Length: int64(c.Values.Len())}}, c.Values, nil)
}

// each calls f with the chunks of the planned tensors, in order and cast.
func (v *converter) each(ctx context.Context, plan []Spec, f func(*ConvertedTensor, Chunk) error) error {
	names := make([]string, len(plan))
	for i, s := range plan {
		names[i] = v.byName[s.Name].From.Name
	}
	for c, err := range v.src.Chunks(ctx, &StreamOptions{Names: names, Budget: v.opts.Budget}) {
		if err != nil {
			return err
		}
		t := v.byName[plan[0].Name]
		if v.progress.add(c.Values); c.Start == 0 {
			t.Overflows = 0
		}
		var overflows int64
		if c.Values, overflows, err = v.caster.Cast(c.Values, t.DType); err != nil {
			return v.src.tensorError(c.Name, err)
		}
		if t.Overflows += overflows; overflows > 0 && v.inPlace {
			return v.src.tensorError(c.Name, invalidf("it has values that do not fit %v, and the result would replace them: save elsewhere", t.DType))
		}
		if err := f(t, c); err != nil {
			return err
		}
		if c.Last {
			plan = plan[1:]
		}
	}
	return nil
}
