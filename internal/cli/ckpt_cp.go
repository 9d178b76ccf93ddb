package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/checkpoint"
)

func (a *app) ckptCpCommand() *cobra.Command {
	var opts checkpoint.CopyOptions
	cmd := &cobra.Command{
		Use:   "cp SRC DST",
		Short: "Copy one checkpoint as a unit, atomically",
		Long: `Copy all the files of one checkpoint, or none. DST is the copy's name, or a
folder to put it in. A checkpoint that is already there is replaced atomically,
and an incomplete source is refused.

Of a run folder this copies the latest checkpoint, and of a SavedModel the
variables. For a whole folder, use "tffs cp -r --atomic".`,
		Example: `  tffs ckpt cp run gs://my-bucket/best/
  tffs ckpt cp --verify gs://my-bucket/run/ckpt-300 release/model`,
		Args: argCount(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error { return a.ckptCp(cmd.Context(), args[0], args[1], opts) },
	}
	cmd.Flags().BoolVar(&opts.Verify, "verify", false, "check every tensor of the source first")
	addSaveFlags(cmd, &opts.NoOverwrite, &opts.NoTransaction, &opts.DryRun)
	return cmd
}

func addSaveFlags(cmd *cobra.Command, noOverwrite, noTransaction, dryRun *bool) {
	cmd.Flags().BoolVarP(noOverwrite, "no-clobber", "n", false, "fail instead of replacing a checkpoint")
	cmd.Flags().BoolVar(noTransaction, "no-transaction", false, "write straight to the final names, for storage that cannot lock or delete; replacing is then not atomic")
	cmd.Flags().BoolVar(dryRun, "dry-run", false, "say what would be done, and write nothing")
}

type checkpointCopyJSON struct {
	Source jsonText   `json:"source"`
	URI    jsonText   `json:"uri"`
	Files  []jsonText `json:"files"`
	Bytes  int64      `json:"bytes"`
	DryRun bool       `json:"dry_run"`
}

func (a *app) ckptCp(ctx context.Context, src, dst string, opts checkpoint.CopyOptions) error {
	fsys, err := a.fs(ctx)
	if err != nil {
		return err
	}
	bar := a.startProgress("copy")
	opts.Progress = bar.set
	report, err := checkpoint.Copy(ctx, fsys, src, dst, &opts)
	bar.close()
	if err != nil {
		return err
	}
	a.warnAll(report.Notes)
	doc := checkpointCopyJSON{Source: jsonText(report.Source), URI: jsonText(report.URI), DryRun: opts.DryRun}
	for _, f := range report.Files {
		doc.Files, doc.Bytes = append(doc.Files, jsonText(f.To)), doc.Bytes+f.Size
		if opts.DryRun && !a.json {
			a.out.printf("would copy %s to %s\n", f.From, f.To)
		}
	}
	if a.json {
		a.out.json(doc)
	} else if !opts.DryRun {
		a.notef("copied %s to %s: %s, %s", report.Source, report.URI, count(int64(len(report.Files)), "file"), byteSize(doc.Bytes))
	}
	return nil
}
