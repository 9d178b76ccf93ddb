package cli

import (
	"errors"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
)

func (a *app) mkdirCommand() *cobra.Command {
	var opts filesystem.MkdirOptions
	cmd := &cobra.Command{
		Use:   "mkdir DIR...",
		Short: "Make directories",
		Long: `Make directories. In a bucket each is an empty object whose name ends in a slash;
no bucket is made. Writing a file makes its directories, so this is only needed
for empty ones.`,
		Example: "  tffs mkdir -p gs://my-bucket/runs/first",
		Args:    argCount(1, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			fsys, err := a.fs(cmd.Context())
			if err != nil {
				return err
			}
			for _, dir := range args {
				err := fsys.Mkdir(cmd.Context(), dir, &opts)
				if errors.Is(err, fs.ErrNotExist) && !opts.Parents && filesystem.Base(dir) != "" {
					err = withRemedy(err, "add -p to make missing parents")
				}
				a.report(err)
			}
			return nil
		},
	}
	cmd.Flags().BoolVarP(&opts.Parents, "parents", "p", false, "make missing parents, and accept a directory that exists")
	return cmd
}
