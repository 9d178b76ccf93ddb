package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/transfer"
)

type measurer struct {
	*app
	operands
	summarize, total, all bool
	sizes                 sizeStyle
}

// A usageJSON is the size of a file, a directory, or with no URI all of them.
type usageJSON struct {
	URI   jsonText `json:"uri,omitempty"`
	Type  string   `json:"type"`
	Size  int64    `json:"size"`
	Files int64    `json:"files"`
}

func (u *usageJSON) add(other usageJSON) {
	u.Size += other.Size
	u.Files += other.Files
}

func (a *app) duCommand() *cobra.Command {
	m := &measurer{app: a, operands: operands{recursive: true}}
	cmd := &cobra.Command{
		Use:   "du [PATH...]",
		Short: "Add up the sizes of files",
		Long:  "Print the size in bytes of each file below the paths, and of each directory after\nits contents.",
		Example: `  tffs du -sh gs://my-bucket
  tffs du -sch 'gs://my-bucket/runs/*'`,
		RunE: func(cmd *cobra.Command, args []string) error { return m.run(cmd.Context(), args) },
	}
	cmd.Flags().BoolVarP(&m.summarize, "summarize", "s", false, "print one line for each path")
	cmd.Flags().BoolVarP(&m.total, "total", "c", false, "end with the total of all paths")
	cmd.Flags().BoolVarP(&m.all, "all", "a", false, "count tffs's own "+filesystem.HiddenPrefix+"* names too")
	m.sizes.addFlag(cmd)
	m.addRawFlag(cmd)
	return cmd
}

func (m *measurer) run(ctx context.Context, args []string) error {
	fsys, err := m.fs(ctx)
	if err != nil {
		return err
	}
	if len(args) == 0 {
		args = []string{"."}
	}
	total := usageJSON{Type: "total"}
	for path, err := range m.each(ctx, fsys, m.operands, args) {
		var usage usageJSON
		if err == nil {
			usage, err = m.measure(ctx, fsys, path)
		}
		if m.report(err); err == nil {
			m.print(usage)
			total.add(usage)
		}
	}
	if m.total && ctx.Err() == nil {
		m.print(total)
	}
	return ctx.Err()
}

// measure prints what is below path and returns its own size. A listing that
// fails gives no size, which would be too small.
func (m *measurer) measure(ctx context.Context, fsys *filesystem.FS, path transfer.Path) (usageJSON, error) {
	top := filesystem.ParseURI(path.URI).String()
	open := []usageJSON{{URI: jsonText(top), Type: "directory"}}
	leaveFor := func(uri string) {
		for n := len(open) - 1; n > 0 && !strings.HasPrefix(uri, string(open[n].URI)); n-- {
			m.print(open[n])
			open[n-1].add(open[n])
			open = open[:n]
		}
	}
	opts := filesystem.ListOptions{Recursive: true, Dirs: !m.summarize, Hidden: m.all}
	for info, err := range contents(ctx, fsys, path, opts) {
		if err != nil {
			return usageJSON{}, err
		}
		leaveFor(info.URI)
		if info.IsDir {
			open = append(open, usageJSON{URI: jsonText(info.URI), Type: "directory"})
			continue
		}
		file := usageJSON{URI: jsonText(info.URI), Type: "file", Size: info.Size, Files: 1}
		if info.URI == top {
			return file, nil
		}
		if open[len(open)-1].add(file); !m.summarize {
			m.print(file)
		}
	}
	leaveFor("")
	return open[0], nil
}

func (m *measurer) print(u usageJSON) {
	switch {
	case m.json:
		m.out.json(u)
	case u.URI == "":
		m.out.printf("%-12s %s\n", m.sizes.format(u.Size), u.Type)
	default:
		m.out.printf("%-12s %s\n", m.sizes.format(u.Size), string(u.URI))
	}
}
