package cli

import (
	"cmp"
	"context"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/tensor"
)

// ckptConvertFlags are those that must be parsed before they are options.
type ckptConvertFlags struct {
	format, cast, maxShardSize string
	renames, metadata          []string
}

func (a *app) ckptConvertCommand() *cobra.Command {
	opts := checkpoint.ConvertOptions{Budget: streamBudget}
	var flags ckptConvertFlags
	cmd := &cobra.Command{
		Use:   "convert SRC DST",
		Short: "Change a checkpoint's format, and select, rename or cast its tensors",
		Long: `Write a checkpoint again, atomically and in bounded memory, and list what was
dropped or changed. A DST that ends in .safetensors chooses that format, and any
other is a TensorFlow prefix. DST may be SRC.

Edits keep the object graph true, so that TensorFlow restores the result. Rename
rules apply one after another; $1 is a group. A rule that matches nothing is an
error, as are two tensors with one name. --cast changes only floats, and not an
optimizer's scalars.`,
		Example: `  tffs ckpt convert --strip-optimizer gs://my-bucket/run serving/model
  tffs ckpt convert --real-names --cast bfloat16 --max-shard-size 5GB run model.safetensors
  tffs ckpt convert --rename 'weights$=kernel' --rename '^model/=net/' --dry-run old new`,
		Args: argCount(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flags.parse(&opts); err != nil {
				return err
			}
			return a.ckptConvert(cmd.Context(), args[0], args[1], opts)
		},
	}
	addSelectionFlags(cmd, &opts.Select)
	f := cmd.Flags()
	f.BoolVar(&opts.StripOptimizer, "strip-optimizer", false, "drop what only an optimizer uses")
	f.BoolVar(&opts.RealNames, "real-names", false, "store tensors under their real names, without the object graph")
	f.StringArrayVar(&flags.renames, "rename", nil, "replace a regular expression in names, as `OLD=NEW` (repeatable)")
	f.StringVar(&flags.cast, "cast", "", "convert floats to this `dtype`, such as bfloat16")
	f.StringVar(&flags.format, "format", "", "write this `format`: tf-v2, tf-v1 or safetensors (default: by DST)")
	f.StringVar(&flags.maxShardSize, "max-shard-size", "", "put at most this `size` in a file, such as 5GB or 512MiB")
	f.StringArrayVar(&flags.metadata, "metadata", nil, "add `KEY=VALUE` to a safetensors header (repeatable)")
	f.BoolVar(&opts.NoChecksums, "no-checksums", false, "write safetensors without checksums, so that a cast reads the source only once")
	addSaveFlags(cmd, &opts.NoOverwrite, &opts.NoTransaction, &opts.DryRun)
	for name, values := range map[string][]string{"cast": {"float16", "bfloat16", "float32", "float64"}, "format": {"tf-v2", "tf-v1", "safetensors"}} {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)) // both exist
	}
	return cmd
}

func (f ckptConvertFlags) parse(opts *checkpoint.ConvertOptions) (err error) {
	formats := map[string]checkpoint.Format{"": "", "v1": checkpoint.V1, "v2": checkpoint.V2, "safetensors": checkpoint.Safetensors}
	var known bool
	if opts.Format, known = formats[strings.TrimPrefix(strings.ToLower(f.format), "tf-")]; !known {
		return usagef("--format %s: want tf-v2, tf-v1 or safetensors", f.format)
	}
	if f.cast != "" {
		if opts.Cast, err = tensor.ParseDType(f.cast); err != nil || !opts.Cast.IsFloat() {
			return usagef("--cast %s: want a float type, such as float16, bfloat16 or float32", f.cast)
		}
	}
	if f.maxShardSize != "" {
		size, err := humanize.ParseBytes(f.maxShardSize)
		if err != nil || size == 0 || size > math.MaxInt64 || strings.Contains(f.maxShardSize, ",") { // 1,5GB would pass as 15GB
			return usagef("--max-shard-size %s: want a size such as 1.5GB or 512MiB", f.maxShardSize)
		}
		opts.MaxShardSize = int64(size)
	}
	for _, rule := range f.renames {
		at := strings.LastIndexByte(rule, '=')
		if at <= 0 {
			return usagef("--rename %s: want OLD=NEW", rule)
		}
		opts.Rename = append(opts.Rename, checkpoint.Rename{Pattern: rule[:at], Replacement: rule[at+1:]})
	}
	opts.Metadata = map[string]string{}
	for _, pair := range f.metadata {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return usagef("--metadata %s: want KEY=VALUE", pair)
		}
		opts.Metadata[key] = value
	}
	return nil
}

func (a *app) ckptConvert(ctx context.Context, src, dst string, opts checkpoint.ConvertOptions) error {
	fsys, err := a.fs(ctx)
	if err != nil {
		return err
	}
	bar := a.startProgress("convert")
	opts.Progress = bar.set
	report, err := checkpoint.Convert(ctx, fsys, src, dst, &opts)
	bar.close()
	if err != nil {
		return err
	}
	doc := conversionJSONOf(report, cmp.Or(report.URI, dst), opts.DryRun)
	for _, t := range report.Tensors {
		if t.Overflows > 0 {
			a.warnf("%s of %s did not fit %s, and are no longer finite", count(t.Overflows, "value"), t.From.Name, t.DType.String())
		}
	}
	if a.json {
		a.out.json(doc)
		return nil
	}
	a.printConversion(report)
	a.warnAll(report.Notes)
	verb := "wrote"
	if opts.DryRun {
		verb = "would write"
	}
	a.notef("%s %s (%s): %d of %s, %s of %s", verb, string(doc.URI), string(report.Format),
		doc.Kept, count(int64(len(report.Tensors)), "tensor"), byteSize(doc.Bytes), byteSize(doc.SourceBytes))
	return nil
}

func (a *app) printConversion(report *checkpoint.ConvertReport) {
	for _, m := range report.Moves {
		a.out.printf("move    %s -> %s\n", m.From, cmp.Or(m.To, "(the root)"))
	}
	for _, t := range report.Tensors {
		from := a.out.tensorName(t.From.Name)
		if t.Dropped != "" {
			a.out.printf("drop    %s (%s)\n", from, string(t.Dropped))
			continue
		}
		if to := a.out.tensorName(t.Name); to != from {
			a.out.printf("rename  %s -> %s\n", from, to)
		}
		if t.DType != t.From.DType {
			a.out.printf("cast    %s (%s -> %s)\n", from, t.From.DType.String(), t.DType.String())
		}
	}
}

type conversionJSON struct {
	Source      jsonText          `json:"source"`
	URI         jsonText          `json:"uri"`
	Format      checkpoint.Format `json:"format"`
	DryRun      bool              `json:"dry_run"`
	Kept        int               `json:"kept"`
	Bytes       int64             `json:"bytes"`
	SourceBytes int64             `json:"source_bytes"`
	Tensors     []convertedJSON   `json:"tensors"`
	Notes       []jsonText        `json:"notes"`
}

type convertedJSON struct {
	Name      jsonText              `json:"name"`
	DType     string                `json:"dtype"`
	Dropped   checkpoint.DropReason `json:"dropped,omitempty"`
	NewName   jsonText              `json:"new_name,omitempty"`
	NewDType  string                `json:"new_dtype,omitempty"`
	Overflows int64                 `json:"overflows,omitempty"`
}

func conversionJSONOf(report *checkpoint.ConvertReport, uri string, dryRun bool) conversionJSON {
	doc := conversionJSON{
		Source: jsonText(report.Source), URI: jsonText(uri), Format: report.Format, DryRun: dryRun,
		Tensors: []convertedJSON{}, Notes: jsonTexts(report.Notes),
	}
	for _, t := range report.Tensors {
		row := convertedJSON{Name: jsonText(t.From.Name), DType: t.From.DType.String(), Dropped: t.Dropped, Overflows: t.Overflows}
		if doc.SourceBytes += t.From.Bytes; t.Dropped == "" {
			row.NewName, row.NewDType = jsonText(t.Name), t.DType.String()
			doc.Kept++
			doc.Bytes += cmp.Or(elements(t.From.Shape)*int64(t.DType.Size()), t.From.Bytes)
		}
		doc.Tensors = append(doc.Tensors, row)
	}
	return doc
}
