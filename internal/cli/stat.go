package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"
)

func (a *app) statCommand() *cobra.Command {
	var paths operands
	cmd := &cobra.Command{
		Use:   "stat PATH...",
		Short: "Describe files and directories",
		Long:  "Print the type, size, time, version and checksum of each path. A missing one is\nexit code 3.",
		Example: `  tffs stat gs://my-bucket/run/checkpoint
  tffs stat --json 'gs://my-bucket/run/*.index'`,
		Args: argCount(1, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error { return a.stat(cmd.Context(), paths, args) },
	}
	paths.addRawFlag(cmd)
	return cmd
}

func (a *app) stat(ctx context.Context, paths operands, args []string) error {
	fsys, err := a.fs(ctx)
	if err != nil {
		return err
	}
	for path, err := range a.each(ctx, fsys, paths, args) {
		if err != nil {
			a.report(err)
		} else if info, err := path.Stat(ctx, fsys); err != nil {
			a.report(err)
		} else {
			a.printEntry(newEntryJSON(info))
		}
	}
	return ctx.Err()
}

func (a *app) printEntry(e entryJSON) {
	if a.json {
		a.out.json(e)
		return
	}
	size := ""
	if e.Type == "file" {
		if size = strconv.FormatInt(e.Size, 10); e.Size >= 1024 {
			size += " (" + byteSize(e.Size) + ")"
		}
	}
	if e.Link {
		e.Type = "link to a " + e.Type
	}
	a.printFields(string(e.URI), []field{
		{"Type", e.Type}, {"Size", size}, {"Modified", timestamp(e.Modified)}, {"Version", e.Version}, {"CRC32C", e.CRC32C},
	})
}

type field struct{ name, value string }

// printFields prints a title, and below it the fields that have a value.
func (a *app) printFields(title string, fields []field) {
	a.out.printf("%s\n", title)
	for _, f := range fields {
		if f.value != "" {
			a.out.printf("  %-10s%s\n", f.name+":", f.value)
		}
	}
}
