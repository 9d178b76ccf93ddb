package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/transfer"
)

func (a *app) syncCommand() *cobra.Command {
	j := &job{app: a}
	cmd := &cobra.Command{
		Use:     "sync SRC DST",
		Aliases: []string{"rsync"},
		Short:   "Make one directory hold what another does",
		Long: `Copy the files below SRC that DST lacks or that differ in size or CRC32C, so an
interrupted run resumes. Times are not trusted: local files of equal size are
read. A checkpoint's data is published before its index, and the state file last.

--delete then removes what SRC lacks, but only if nothing has failed and SRC has
some file. What is excluded is neither copied nor deleted.`,
		Example: `  tffs sync run gs://my-bucket/run
  tffs sync --delete --dry-run gs://my-bucket/run run
  tffs sync --exclude '*.tmp' --exclude logs/ run gs://my-bucket/run`,
		Args: argCount(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error { return j.sync(cmd.Context(), args) },
	}
	cmd.Flags().BoolVar(&j.opts.Delete, "delete", false, "remove the files of DST that SRC lacks")
	cmd.Flags().BoolVar(&j.opts.SizeOnly, "size-only", false, "take files of one size to be equal, without reading them")
	j.addExcludeFlag(cmd)
	j.addAtomicFlag(cmd)
	j.addFlags(cmd)
	addHabit(cmd, "recursive", "r")
	return cmd
}

func (j *job) sync(ctx context.Context, args []string) error {
	switch src := args[0]; {
	case slices.Contains(args, pipeName):
		return usagef("sync takes two directories, not a pipe")
	case j.isPattern(src) && strings.Trim(filesystem.Base(src), "*") == "":
		// If it held just one directory, that would pass for the source.
		return usagef("%s names what is in a directory; give sync the directory itself, without the *", src)
	}
	if err := j.checkTarget(args[1]); err != nil {
		return err
	}
	return j.run(ctx, "Syncing", func(fsys *filesystem.FS) (transfer.Summary, error) {
		src, err := j.onlyMatch(ctx, fsys, args[0])
		if err != nil {
			return transfer.Summary{}, err
		}
		return transfer.Sync(ctx, fsys, src, args[1], j.opts)
	})
}

// onlyMatch expands a pattern that must name one thing.
func (j *job) onlyMatch(ctx context.Context, fsys *filesystem.FS, arg string) (uri string, err error) {
	for path, err := range j.each(ctx, fsys, j.operands, []string{arg}) {
		if err != nil {
			return "", err
		}
		if uri != "" {
			return "", usagef("%s matches both %s and %s, and sync takes one directory", arg, uri, path.URI)
		}
		uri = path.URI
	}
	return uri, ctx.Err()
}
