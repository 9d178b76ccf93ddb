package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"
)

func (a *app) appendCommand() *cobra.Command {
	var paths operands
	cmd := &cobra.Command{
		Use:   "append SRC... DST",
		Short: "Add to the end of a file",
		Long: `Add the sources to the end of DST, which is created if it is missing; - is
standard input. The bytes arrive together or not at all, and commands that append
at the same time lose nothing.`,
		Example: `  tffs append today.log gs://my-bucket/all.log
  echo 'step 100 done' | tffs append - gs://my-bucket/status.txt`,
		Args: argCount(2, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.append(cmd.Context(), paths, args[:len(args)-1], args[len(args)-1])
		},
	}
	paths.addRawFlag(cmd)
	return cmd
}

func (a *app) append(ctx context.Context, paths operands, sources []string, dst string) error {
	if dst == pipeName {
		return a.cat(ctx, paths, sources, wholeFile())
	}
	if err := paths.checkTarget(dst); err != nil {
		return err
	}
	fsys, err := a.fs(ctx)
	if err != nil {
		return err
	}
	w, err := fsys.Append(ctx, dst, nil)
	if err != nil {
		return err
	}
	defer w.Abort() //nolint:errcheck // Close reports what matters
	bar := a.startProgress("Appending")
	defer bar.close()
	for path, err := range a.each(ctx, fsys, paths, sources) {
		if err == nil {
			err = a.stream(ctx, fsys, io.MultiWriter(w, bar), path.URI, wholeFile())
		}
		if err != nil {
			return err
		}
	}
	return w.Close()
}
