package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/transfer"
)

func (a *app) rmCommand() *cobra.Command {
	j := &job{app: a}
	cmd := &cobra.Command{
		Use:   "rm PATH...",
		Short: "Remove files and directories",
		Long: `Remove files, and with -r directories. A link is removed, never followed, and a
bucket is emptied but kept.

Everything is listed first. If a listing fails, or finds a transaction that has
not ended, nothing is removed. A checkpoint's index goes before its data.`,
		Example: `  tffs rm gs://my-bucket/notes.txt
  tffs rm -r --dry-run gs://my-bucket/old-run
  tffs rm -f 'gs://my-bucket/logs/**.tmp'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if j.fromStdin || j.opts.IgnoreMissing {
				return nil
			}
			return argCount(1, unlimited)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error { return j.remove(cmd.Context(), args) },
	}
	j.addRecursiveFlag(cmd, "remove directories, with all below them")
	cmd.Flags().BoolVarP(&j.opts.IgnoreMissing, "force", "f", false, "accept paths and patterns that match nothing")
	j.addStdinFlag(cmd)
	j.addFlags(cmd)
	return cmd
}

func (j *job) remove(ctx context.Context, args []string) error {
	return j.run(ctx, "Removing", func(fsys *filesystem.FS) (transfer.Summary, error) {
		return transfer.Remove(ctx, fsys, j.each(ctx, fsys, j.operands, args), j.opts)
	})
}
