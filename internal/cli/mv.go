package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/transfer"
)

func (a *app) mvCommand() *cobra.Command {
	c := &copyJob{job: job{app: a}}
	cmd := &cobra.Command{
		Use:   "mv SRC... DST",
		Short: "Move files and directories",
		Long: `Move files and directories, by the destination rules of cp.

A source is renamed, or removed once its copy is durable and verified. One that
changes meanwhile stays. If any listing fails, nothing is moved.`,
		Example: `  tffs mv run gs://my-bucket/archive/
  tffs mv gs://my-bucket/draft.txt gs://my-bucket/final.txt
  tffs mv --dry-run 'gs://my-bucket/logs/2025-*' gs://my-bucket/old/`,
		RunE: func(cmd *cobra.Command, args []string) error { return c.move(cmd.Context(), args) },
	}
	c.addCopyFlags(cmd)
	addHabit(cmd, "recursive", "r")
	return cmd
}

func (c *copyJob) move(ctx context.Context, args []string) error {
	if slices.Contains(args, pipeName) {
		return usagef("a pipe cannot be moved; use cp, or write ./- for a file of that name")
	}
	sources, dst, err := c.split(args)
	if err != nil {
		return err
	}
	if scheme := filesystem.ParseURI(dst).Scheme; scheme == "mem" || scheme == "ram" {
		return usagef("%s ends with this command, so what is moved there would be lost", dst)
	}
	c.recursive = true
	return c.run(ctx, "Moving", func(fsys *filesystem.FS) (transfer.Summary, error) {
		return transfer.Move(ctx, fsys, c.each(ctx, fsys, c.operands, sources), dst, c.opts)
	})
}
