package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/checkpoint"
)

func (a *app) ckptPruneCommand() *cobra.Command {
	var policy checkpoint.ManagerOptions
	var opts checkpoint.PruneOptions
	cmd := &cobra.Command{
		Use:   "prune DIR --keep N",
		Short: "Remove all but the newest checkpoints of a folder",
		Long: `Remove all but the newest N complete checkpoints of each series, such as ckpt-N and
best-N, and bring the state file up to date, in one transaction. Only files that
are directly in the folder, and whose content shows them to be a checkpoint's, are
removed.

Checkpoints that the state file does not list stay, unless --unlisted is given:
that is how TensorFlow keeps one for good.`,
		Example: `  tffs ckpt prune --keep 3 --dry-run gs://my-bucket/run
  tffs ckpt prune --keep 1 --keep-every 24h run`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if policy.KeepEvery < 0 {
				return usagef("--keep-every cannot be negative")
			}
			if policy.Keep < 1 {
				return usagef("say how many checkpoints to keep, at least 1, with --keep")
			}
			return a.ckptPrune(cmd.Context(), args[0], policy, opts)
		},
	}
	cmd.Flags().IntVar(&policy.Keep, "keep", 0, "keep the newest `N` checkpoints")
	cmd.Flags().DurationVar(&policy.KeepEvery, "keep-every", 0, "also keep one for good in each such `time`")
	cmd.Flags().BoolVar(&opts.Unlisted, "unlisted", false, "also prune older checkpoints of the same series that the state file does not list")
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "say what would be removed, and change nothing")
	return cmd
}

type prunedJSON struct {
	savedJSON
	Action string `json:"action"`
	DryRun bool   `json:"dry_run"`
}

func (a *app) ckptPrune(ctx context.Context, dir string, policy checkpoint.ManagerOptions, opts checkpoint.PruneOptions) error {
	m, err := a.manager(ctx, dir, policy)
	if err != nil {
		return err
	}
	report, err := m.Prune(ctx, &opts)
	if err != nil {
		return err
	}
	verb, spared := "removed", "kept"
	if opts.DryRun {
		verb, spared = "would remove", "would keep"
	}
	list := func(action, words string, checkpoints []checkpoint.Saved) {
		for _, s := range checkpoints {
			if a.json {
				a.out.json(prunedJSON{savedJSONOf(s), action, opts.DryRun})
			} else {
				a.out.printf("%s %s\n", words, s.URI)
			}
		}
	}
	list("remove", verb, report.Removed)
	list("unlisted", "unlisted", report.Unlisted)
	list("keep", spared, report.Kept)
	a.notef("%s %s: %s, %s", verb, count(int64(len(report.Removed)), "checkpoint"), count(int64(len(report.Files)), "file"), byteSize(report.Bytes))
	if len(report.Unlisted) > 0 && !opts.Unlisted {
		a.notef("the state file does not list %s; --unlisted prunes those too", count(int64(len(report.Unlisted)), "checkpoint"))
	}
	return nil
}
