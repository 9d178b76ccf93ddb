package cli

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/tensor"
)

func (a *app) ckptDiffCommand() *cobra.Command {
	opts := checkpoint.DiffOptions{Budget: streamBudget}
	cmd := &cobra.Command{
		Use:   "diff A B",
		Short: "Compare two checkpoints, tensor by tensor",
		Long: `List the tensors that B has added, removed, reshaped, changed or retyped, in any
two formats. The exit code is 6 if there is one.

A float b stands for a if |b-a| <= atol + rtol*|a|, and a NaN equals a NaN. With
a tolerance, floats of different widths are judged by their values alone.
Integers and strings must be equal.`,
		Example: `  tffs ckpt diff run/ckpt-100 run/ckpt-300
  tffs ckpt diff --rtol 0.004 gs://my-bucket/run half.safetensors`,
		Args: argCount(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !(opts.Absolute >= 0 && opts.Relative >= 0) {
				return usagef("--atol and --rtol cannot be negative")
			}
			ctx := cmd.Context()
			return a.withCheckpoint(ctx, args[0], func(first *checkpoint.Reader) error {
				return a.withCheckpoint(ctx, args[1], func(second *checkpoint.Reader) error { return a.ckptDiff(ctx, first, second, opts) })
			})
		},
	}
	addSelectionFlags(cmd, &opts.Select)
	cmd.Flags().Float64Var(&opts.Absolute, "atol", 0, "the absolute `tolerance`")
	cmd.Flags().Float64Var(&opts.Relative, "rtol", 0, "the relative `tolerance`")
	cmd.Flags().BoolVar(&opts.RealNames, "real-names", false, "pair tensors by their real names instead of the stored ones")
	return cmd
}

func (a *app) ckptDiff(ctx context.Context, first, second *checkpoint.Reader, opts checkpoint.DiffOptions) error {
	bar := a.startProgress("diff")
	opts.Progress = bar.set
	report, err := checkpoint.Diff(ctx, first, second, &opts)
	bar.close()
	if err != nil {
		return err
	}
	var rows [][]string
	for _, d := range report.Differences {
		if a.json {
			a.out.json(differenceJSONOf(d))
		} else {
			rows = append(rows, []string{string(d.Kind), a.out.tensorName(d.Name), describeTypes(d), describeChange(d)})
		}
	}
	a.out.table(make([]column, 4), rows)
	a.notef("%s the same, %d different", count(int64(report.Same), "tensor"), len(report.Differences))
	if len(report.Differences) > 0 {
		return errFound
	}
	return nil
}

func describeTypes(d checkpoint.Difference) string {
	before, after := d.A.DType.String()+d.A.Shape.String(), d.B.DType.String()+d.B.Shape.String()
	switch {
	case d.Kind == checkpoint.Added:
		return after
	case d.Kind == checkpoint.Removed || before == after:
		return before
	}
	return before + " -> " + after
}

func describeChange(d checkpoint.Difference) string {
	if d.Kind != checkpoint.Changed {
		return ""
	}
	text := fmt.Sprintf("%s of %s", humanize.Comma(d.Count), count(elements(d.A.Shape), "element"))
	if len(d.A.Shape) > 0 {
		text += " from " + indexOf(d.First, d.A.Shape).String()
	}
	if d.A.DType.IsNumeric() {
		text += fmt.Sprintf(", by up to %s (relative %s)", shortFloat(d.MaxAbsolute), shortFloat(d.MaxRelative))
	}
	return text
}

// indexOf turns a row-major position into an index for each dimension.
func indexOf(position int64, shape tensor.Shape) tensor.Shape {
	index := make(tensor.Shape, len(shape))
	for i := len(shape) - 1; i >= 0; i-- {
		index[i], position = position%shape[i], position/shape[i]
	}
	return index
}

type differenceJSON struct {
	Name jsonText            `json:"name"`
	Kind checkpoint.DiffKind `json:"kind"`
	A    *typeJSON           `json:"a"`
	B    *typeJSON           `json:"b"`
	*changeJSON
}

type changeJSON struct {
	Count       int64     `json:"count"`
	First       []int64   `json:"first"`
	MaxAbsolute jsonFloat `json:"max_abs"`
	MaxRelative jsonFloat `json:"max_rel"`
}

func differenceJSONOf(d checkpoint.Difference) differenceJSON {
	doc := differenceJSON{Name: jsonText(d.Name), Kind: d.Kind}
	if d.Kind != checkpoint.Added {
		doc.A = new(typeJSONOf(d.A.DType, d.A.Shape))
	}
	if d.Kind != checkpoint.Removed {
		doc.B = new(typeJSONOf(d.B.DType, d.B.Shape))
	}
	if d.Kind == checkpoint.Changed {
		doc.changeJSON = &changeJSON{d.Count, indexOf(d.First, d.A.Shape), jsonFloat(d.MaxAbsolute), jsonFloat(d.MaxRelative)}
	}
	return doc
}
