package cli

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/transfer"
)

// A copyJob is cp or mv.
type copyJob struct {
	job
	exactly bool
}

func (a *app) cpCommand() *cobra.Command {
	c := &copyJob{job: job{app: a}}
	cmd := &cobra.Command{
		Use:   "cp SRC... DST",
		Short: "Copy files and directories",
		Long: `Copy files, many at once and checked by CRC32C. Each appears whole or not at all.

If DST is a directory or ends in a slash, the sources go inside it. Otherwise
DST is the new name of the one source. With -T it always is, so that repeating
the command gives the same result. As SRC, - is standard input; as DST,
standard output.

A checkpoint's data is published before its index, and the state file last.`,
		Example: `  tffs cp model.safetensors gs://my-bucket/models/
  tffs cp -r gs://my-bucket/run .               # makes ./run
  tffs cp -rT run gs://my-bucket/backup         # run/x becomes backup/x
  tffs cp 'gs://my-bucket/logs/*.txt' logs/
  tffs cp -r --atomic run gs://my-bucket/       # all of it or none
  tar c run | tffs cp - gs://my-bucket/run.tar
  find . -name '*.json' | tffs cp -I gs://my-bucket/configs/`,
		RunE: func(cmd *cobra.Command, args []string) error { return c.copy(cmd.Context(), args) },
	}
	c.addRecursiveFlag(cmd, "copy directories, with all below them")
	c.addCopyFlags(cmd)
	c.addExcludeFlag(cmd)
	c.addAtomicFlag(cmd)
	return cmd
}

func (c *copyJob) addCopyFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&c.opts.NoClobber, "no-clobber", "n", false, "skip files that exist at the destination")
	cmd.Flags().BoolVarP(&c.exactly, "no-target-directory", "T", false, "take DST as the new name, even if it is a directory")
	c.addStdinFlag(cmd)
	c.addFlags(cmd)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if c.fromStdin {
			return argCount(1, unlimited)(cmd, args)
		}
		return argCount(2, unlimited)(cmd, args)
	}
}

// split checks the arguments, and parts the sources from the destination.
func (c *copyJob) split(args []string) (sources []string, dst string, err error) {
	sources, dst = args[:len(args)-1], args[len(args)-1]
	switch {
	case c.exactly && (c.fromStdin || len(sources) > 1):
		return nil, "", usagef("-T takes one source")
	case slices.Contains(sources, pipeName) && (c.fromStdin || len(sources) > 1):
		return nil, "", usagef("standard input must be the only source")
	case c.exactly:
		c.opts.Placement = transfer.Exactly
	case c.fromStdin:
		c.opts.Placement = transfer.Inside
	}
	return sources, dst, c.checkTarget(dst)
}

func (c *copyJob) copy(ctx context.Context, args []string) error {
	sources, dst, err := c.split(args)
	switch {
	case err != nil:
		return err
	case dst == pipeName && (c.opts.DryRun || c.recursive || c.json || c.verbose || len(c.exclude) > 0):
		return usagef("a copy to standard output takes none of -r, -v, --exclude, --dry-run and --json")
	case dst == pipeName:
		return c.cat(ctx, c.operands, sources, wholeFile())
	}
	return c.run(ctx, "Copying", func(fsys *filesystem.FS) (transfer.Summary, error) {
		if len(sources) == 1 && !c.fromStdin && isStream(sources[0]) {
			return c.copyInput(ctx, fsys, sources[0], dst)
		}
		return transfer.Copy(ctx, fsys, c.each(ctx, fsys, c.operands, sources), dst, c.opts)
	})
}

func (c *copyJob) copyInput(ctx context.Context, fsys *filesystem.FS, src, dst string) (transfer.Summary, error) {
	sum, err := transfer.CopyStream(ctx, fsys, src, func() io.Reader { return c.input(ctx, src) }, dst, c.opts)
	if errors.Is(err, filesystem.ErrIsDir) {
		err = withRemedy(err, "a pipe has no name to keep, so give the file one")
	}
	return sum, err
}
