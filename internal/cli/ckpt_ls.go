package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/tensor"
)

type ckptLsFlags struct {
	selection    checkpoint.Selection
	sha256, tree bool
	depth        int
}

func (a *app) ckptLsCommand() *cobra.Command {
	var flags ckptLsFlags
	cmd := &cobra.Command{
		Use:   "ls CHECKPOINT",
		Short: "List the tensors of a checkpoint",
		Long: `List each tensor's dtype, shape and size, with its real name from the object
graph, and totals for the model and the optimizer. No values are read, except
for --sha256. --json prints one document.`,
		Example: `  tffs ckpt ls gs://my-bucket/run
  tffs ckpt ls --tree --depth 2 model.safetensors
  tffs ckpt ls --include '*kernel' --json --sha256 run/ckpt-300`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			flags.tree = flags.tree || flags.depth != 0
			if flags.depth < 0 || flags.tree && (a.json || flags.sha256) {
				return usagef("--tree takes a --depth that is not negative, and neither --json nor --sha256")
			}
			ctx := cmd.Context()
			return a.withCheckpoint(ctx, args[0], func(r *checkpoint.Reader) error { return a.ckptLs(ctx, r, flags) })
		},
	}
	addSelectionFlags(cmd, &flags.selection)
	cmd.Flags().BoolVar(&flags.sha256, "sha256", false, "read every tensor and print the SHA-256 of its elements")
	cmd.Flags().BoolVar(&flags.tree, "tree", false, "show the names as a tree, with sizes")
	cmd.Flags().IntVar(&flags.depth, "depth", 0, "show only this many `levels` of the tree")
	return cmd
}

// A listedTensor is all that ls knows of a tensor.
type listedTensor struct {
	checkpoint.Entry
	role   checkpoint.Role
	digest string
}

func (a *app) ckptLs(ctx context.Context, r *checkpoint.Reader, flags ckptLsFlags) error {
	names, err := r.Select(ctx, flags.selection)
	if err != nil {
		return err
	}
	var digests map[string]string
	if flags.sha256 {
		if digests, err = r.Digests(ctx, &checkpoint.StreamOptions{Names: names, Budget: streamBudget}); err != nil {
			return err
		}
	} else if err := r.CheckComplete(); err != nil {
		a.warnf("the checkpoint is incomplete: %s", err)
	}
	roles := a.roles(ctx, r)
	tensors := make([]listedTensor, len(names))
	for i, name := range names {
		tensors[i] = listedTensor{role: checkpoint.Role{Name: name, Path: name}, digest: digests[name]}
		tensors[i].Entry, _ = r.Entry(name)
		if role, ok := roles[name]; ok {
			tensors[i].role = role
		}
	}
	switch {
	case a.json:
		a.out.json(listingJSONOf(r, tensors, flags.sha256))
		return ctx.Err()
	case flags.tree:
		a.printTensorTree(tensors, flags.depth)
	default:
		a.printTensorTable(tensors)
	}
	a.printTotals(r, totalsOf(tensors))
	return ctx.Err()
}

func (a *app) printTensorTable(tensors []listedTensor) {
	rows := make([][]string, len(tensors))
	for i, t := range tensors {
		var part, slices string
		if t.role.Optimizer {
			part = "optimizer"
		}
		if len(t.Pieces) > 1 {
			slices = count(int64(len(t.Pieces)), "slice")
		}
		rows[i] = []string{a.out.tensorName(t.Name), t.DType.String(), t.Shape.String(), byteSize(t.Bytes), slices, part, realName(t.Name, t.role), t.digest}
	}
	a.out.table([]column{
		{title: "NAME"}, {title: "DTYPE"}, {title: "SHAPE"}, {title: "SIZE", right: true},
		{title: "STORED AS"}, {title: "PART OF"}, {title: "REAL NAME"}, {title: "SHA-256"},
	}, rows)
}

type totalJSON struct {
	Tensors    int64 `json:"tensors"`
	Parameters int64 `json:"parameters"`
	Bytes      int64 `json:"bytes"`
}

func (t *totalJSON) add(e checkpoint.Entry) {
	t.Tensors++
	t.Bytes += e.Bytes
	if e.DType.IsNumeric() {
		t.Parameters += elements(e.Shape)
	}
}

// totalsJSON has strings and variants, such as the object graph, under Other.
type totalsJSON struct {
	Model     totalJSON `json:"model"`
	Optimizer totalJSON `json:"optimizer"`
	Other     totalJSON `json:"other"`
}

func totalsOf(tensors []listedTensor) (totals totalsJSON) {
	for _, t := range tensors {
		switch {
		case t.role.Optimizer:
			totals.Optimizer.add(t.Entry)
		case t.DType.IsNumeric():
			totals.Model.add(t.Entry)
		default:
			totals.Other.add(t.Entry)
		}
	}
	return totals
}

func (a *app) printTotals(r *checkpoint.Reader, totals totalsJSON) {
	a.out.printf("\n%s (%s, %s)\n", r.URI(), string(r.Format()), count(int64(len(r.Files())), "file"))
	line := func(label string, t totalJSON) {
		a.out.printf("%-10s %s, %s, %s\n", label, count(t.Tensors, "tensor"), count(t.Parameters, "parameter"), byteSize(t.Bytes))
	}
	if line("model:", totals.Model); totals.Optimizer.Tensors > 0 {
		line("optimizer:", totals.Optimizer)
	}
	if t := totals.Other; t.Tensors > 0 {
		a.out.printf("%-10s %s, %s\n", "other:", count(t.Tensors, "tensor"), byteSize(t.Bytes))
	}
}

type listingJSON struct {
	URI      jsonText          `json:"uri"`
	Format   checkpoint.Format `json:"format"`
	Tensors  []tensorJSON      `json:"tensors"`
	Totals   totalsJSON        `json:"totals"`
	Files    []jsonText        `json:"files"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

type tensorJSON struct {
	Name jsonText `json:"name"`
	typeJSON
	// SHA256 is absent unless asked for, and null for a variant.
	SHA256    **string    `json:"sha256,omitempty"`
	Bytes     int64       `json:"bytes"`
	RealName  jsonText    `json:"real_name"`
	Path      jsonText    `json:"path"`
	Optimizer bool        `json:"optimizer"`
	Pieces    []pieceJSON `json:"pieces"`
}

type typeJSON struct {
	DType string  `json:"dtype"`
	Shape []int64 `json:"shape"`
}

func typeJSONOf(dtype tensor.DType, shape tensor.Shape) typeJSON {
	return typeJSON{dtype.String(), append([]int64{}, shape...)}
}

type pieceJSON struct {
	File   jsonText `json:"file"`
	Offset int64    `json:"offset"`
	Size   int64    `json:"size"`
	Slice  string   `json:"slice,omitempty"`
}

func listingJSONOf(r *checkpoint.Reader, tensors []listedTensor, digests bool) listingJSON {
	doc := listingJSON{URI: jsonText(r.URI()), Format: r.Format(), Tensors: []tensorJSON{}, Totals: totalsOf(tensors), Metadata: r.Metadata()}
	for _, f := range r.Files() {
		doc.Files = append(doc.Files, jsonText(f.URI))
	}
	for _, t := range tensors {
		row := tensorJSON{
			Name: jsonText(t.Name), typeJSON: typeJSONOf(t.DType, t.Shape), Bytes: t.Bytes,
			RealName: jsonText(t.role.Name), Path: jsonText(t.role.Path), Optimizer: t.role.Optimizer, Pieces: []pieceJSON{},
		}
		if digests {
			row.SHA256 = new(*string)
		}
		if t.digest != "" {
			*row.SHA256 = &t.digest
		}
		for _, p := range t.Pieces {
			piece := pieceJSON{File: jsonText(p.File), Offset: p.Offset, Size: p.Size}
			if p.Slice != nil {
				piece.Slice = p.Slice.String()
			}
			row.Pieces = append(row.Pieces, piece)
		}
		doc.Tensors = append(doc.Tensors, row)
	}
	return doc
}
