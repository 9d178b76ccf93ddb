package cli

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/transfer"
)

func (a *app) cleanCommand() *cobra.Command {
	paths := operands{recursive: true}
	olderThan := age(24 * time.Hour)
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "clean DIR...",
		Short: "Remove what killed writes left behind",
		Long: `Remove and print the temporary files and upload parts that killed processes left
below the directories. Only tffs's own names are touched. A write that is still
running fails if its files are removed, so recent ones are spared.

For transactions that were left open, see tffs tx recover.`,
		Example: `  tffs clean --dry-run gs://my-bucket
  tffs clean --older-than 1h gs://my-bucket/run`,
		Args: argCount(1, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.clean(cmd.Context(), paths, args, &filesystem.SweepOptions{OlderThan: olderThan.option(), DryRun: dryRun})
		},
	}
	cmd.Flags().Var(&olderThan, "older-than", "spare files younger than this, such as 30m, 12h or 7d; 0 spares none")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print what would be removed, and change nothing")
	paths.addRawFlag(cmd)
	return cmd
}

func (a *app) clean(ctx context.Context, paths operands, args []string, opts *filesystem.SweepOptions) error {
	fsys, err := a.fsOutsideTx()
	if err != nil {
		return err
	}
	var files, bytes int64
	for path, err := range a.each(ctx, fsys, paths, args) {
		if a.report(err); err != nil || path.Info != nil && !path.Info.IsDir {
			continue
		}
		for info, err := range fsys.Sweep(ctx, path.URI, opts) {
			if a.report(err); err == nil {
				files, bytes = files+1, bytes+info.Size
				a.printEvent(transfer.Event{Action: transfer.Removed, Target: info.URI, Size: info.Size}, opts.DryRun)
			}
		}
	}
	if a.msg.terminal && ctx.Err() == nil {
		a.notef("%s left behind, %s", count(files, "file"), byteSize(bytes))
	}
	return ctx.Err()
}

// An age is the value of --older-than: a duration, or a number of days.
type age time.Duration

func (a *age) String() string {
	if d := time.Duration(*a); d%time.Hour == 0 {
		return strconv.Itoa(int(d.Hours())) + "h"
	}
	return time.Duration(*a).String()
}

func (a *age) Type() string { return "age" }

func (a *age) Set(text string) error {
	d, err := time.ParseDuration(text)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		d = time.Duration(n) * 24 * time.Hour
	}
	if err != nil || d < 0 {
		return errors.New("want an age such as 30m, 12h or 7d")
	}
	*a = age(d)
	return nil
}

// option is the age as the library takes it, where 0 would mean the default.
func (a *age) option() time.Duration {
	if *a == 0 {
		return -1
	}
	return time.Duration(*a)
}
