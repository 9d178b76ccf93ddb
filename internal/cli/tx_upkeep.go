package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/txname"
	"github.com/tffs/tffs/transaction"
)

func (a *app) txStatusCommand() *cobra.Command {
	return a.txAction(&cobra.Command{
		Use:   "status TOKEN|ROOT",
		Short: "Describe a transaction, or those of a root",
		Long: `Print whether a transaction is open, committed, aborted or expired, and what it
has staged. Given a root, describe each transaction that keeps anything there,
with its token. Nothing is written.`,
		Example: `  tffs tx status "$token"
  tffs tx status --json gs://my-bucket/run`,
	}, a.txStatus)
}

func (a *app) txStatus(ctx context.Context, fsys *filesystem.FS, arg string) error {
	if txname.LooksLikeToken(arg) {
		if _, err := transaction.DecodeToken(arg); err != nil {
			return usageError{err}
		}
		info, err := transaction.Status(ctx, fsys, arg, nil)
		if err == nil {
			a.printTx(newTxJSON(info))
		}
		return err
	}
	root, err := transaction.Inspect(ctx, fsys, arg, nil)
	if err != nil {
		return err
	}
	for _, info := range root.Transactions {
		a.printTx(newTxJSON(info))
	}
	if len(root.Transactions) > 0 {
		return nil
	}
	// A mistyped root must not pass for an idle one.
	if _, err := fsys.Stat(ctx, arg, nil); err != nil {
		return err
	}
	a.notef("No transaction is open on %s", root.Root)
	return nil
}

func (a *app) printTx(tx txJSON) {
	if a.json {
		a.out.json(tx)
		return
	}
	staged := ""
	if tx.Files > 0 {
		staged = count(int64(tx.Files), "file") + ", " + byteSize(tx.Size)
	}
	if tx.Publishing {
		tx.State += " (tffs tx recover finishes publishing it)"
	}
	a.printFields(tx.ID, []field{
		{"Root", string(tx.Root)}, {"State", tx.State}, {"Staged", staged},
		{"Started", timestamp(tx.Started)}, {"Updated", timestamp(tx.Updated)}, {"Token", tx.Token},
	})
}

func (a *app) txRecoverCommand() *cobra.Command {
	olderThan := age(24 * time.Hour)
	var dryRun bool
	cmd := a.txAction(&cobra.Command{
		Use:   "recover ROOT",
		Short: "Finish or clear away what dead processes left on a root",
		Long: `Finish a commit that was cut short, abort the transactions that have been idle for
too long, and remove what finished ones left behind. It is safe while others
run: too low an age can abort a live transaction, but never tears one.`,
		Example: `  tffs tx recover gs://my-bucket/run
  tffs tx recover --older-than 0 --dry-run gs://my-bucket/run`,
	}, func(ctx context.Context, fsys *filesystem.FS, root string) error {
		return a.txRecover(ctx, fsys, root, &transaction.RecoverOptions{OlderThan: olderThan.option(), DryRun: dryRun})
	})
	cmd.Flags().Var(&olderThan, "older-than", "abort what has been idle this long, such as 30m, 12h or 7d; 0 aborts all")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print what would be done, and change nothing")
	return cmd
}

func (a *app) txRecover(ctx context.Context, fsys *filesystem.FS, root string, opts *transaction.RecoverOptions) error {
	if _, err := fsys.Stat(ctx, root, nil); err != nil {
		return err
	}
	report, err := transaction.Recover(ctx, fsys, root, opts)
	show := func(action string, infos []transaction.Info) {
		for _, info := range infos {
			tx := newTxJSON(info)
			if tx.Action, tx.DryRun = action, opts.DryRun; a.json {
				a.out.json(tx)
			} else {
				a.out.printf("%s %s (%s, %s)\n", action, tx.ID, count(int64(tx.Files), "file"), byteSize(tx.Size))
			}
		}
	}
	show("publish", report.Published)
	show("abort", report.Aborted)
	show("clear", report.Cleared)
	show("keep", report.Kept)
	if len(report.Kept) > 0 {
		a.notef("Spared %s in recent use; --older-than 0 aborts all", count(int64(len(report.Kept)), "transaction"))
	}
	return err
}
