package cli

import (
	"context"
	"errors"
	"io/fs"
	"iter"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/transfer"
)

type lister struct {
	*app
	operands
	long, all bool
	sizes     sizeStyle

	files, bytes int64
}

func (a *app) lsCommand() *cobra.Command {
	l := &lister{app: a}
	cmd := &cobra.Command{
		Use:   "ls [PATH...]",
		Short: "List files",
		Long: `List what is in directories, in byte order, one full path a line. Directories
end in a slash. A pattern lists its matches: * ? [a-z] match within a name, and
** across directories.`,
		Example: `  tffs ls gs://my-bucket
  tffs ls -lh gs://my-bucket/run
  tffs ls -r --json gs://my-bucket/run
  tffs ls 'gs://my-bucket/**/*.index'`,
		RunE: func(cmd *cobra.Command, args []string) error { return l.run(cmd.Context(), args) },
	}
	cmd.Flags().BoolVarP(&l.long, "long", "l", false, "print sizes and times too")
	l.addRecursiveFlag(cmd, "list the files at every depth")
	cmd.Flags().BoolVarP(&l.all, "all", "a", false, "include tffs's own "+filesystem.HiddenPrefix+"* names")
	l.sizes.addFlag(cmd)
	l.addRawFlag(cmd)
	return cmd
}

func (l *lister) run(ctx context.Context, args []string) error {
	fsys, err := l.fs(ctx)
	if err != nil {
		return err
	}
	if len(args) == 0 {
		args = []string{"."}
	}
	opts := filesystem.ListOptions{Recursive: l.recursive, Hidden: l.all, NamesOnly: !l.long && !l.json}
	for path, err := range l.each(ctx, fsys, l.operands, args) {
		switch {
		case err != nil:
			l.report(err)
		case path.Info != nil && !l.recursive:
			l.print(*path.Info)
		default:
			for info, err := range contents(ctx, fsys, path, opts) {
				if l.report(err); err == nil {
					l.print(info)
				}
			}
		}
	}
	if l.long && !l.json && l.files > 1 {
		l.notef("Total: %s, %s", count(l.files, "file"), byteSize(l.bytes))
	}
	return ctx.Err()
}

// contents lists a directory, or yields a file. It lists before it asks which
// path is, as that is usually the only request needed.
func contents(ctx context.Context, fsys *filesystem.FS, path transfer.Path, opts filesystem.ListOptions) iter.Seq2[filesystem.Info, error] {
	return func(yield func(filesystem.Info, error) bool) {
		if path.Info != nil && !path.Info.IsDir {
			yield(*path.Info, nil)
			return
		}
		for info, err := range fsys.List(ctx, path.URI, &opts) {
			if errors.Is(err, filesystem.ErrNotDir) || errors.Is(err, fs.ErrPermission) {
				if file, statErr := fsys.Stat(ctx, path.URI, &filesystem.StatOptions{FileOnly: true}); statErr == nil && !file.IsDir {
					info, err = file, nil
				}
			}
			if !yield(info, err) {
				return
			}
		}
	}
}

func (l *lister) print(info filesystem.Info) {
	size := ""
	if !info.IsDir {
		l.files++
		l.bytes += info.Size
		size = l.sizes.format(info.Size)
	}
	switch {
	case l.json:
		l.out.json(newEntryJSON(info))
	case l.long:
		l.out.printf("%12s  %-20s  %s\n", size, timestamp(info.ModTime), info.URI)
	default:
		l.out.printf("%s\n", info.URI)
	}
}
