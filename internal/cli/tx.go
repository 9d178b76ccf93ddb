package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction"
)

// A txJSON is a transaction as every tx command prints it.
type txJSON struct {
	Root       jsonText  `json:"root"`
	ID         string    `json:"id"`
	State      string    `json:"state"`
	Publishing bool      `json:"publishing,omitempty"`
	Token      string    `json:"token,omitempty"`
	Started    time.Time `json:"started,omitzero"`
	Updated    time.Time `json:"updated,omitzero"`
	Files      int       `json:"files,omitempty"`
	Size       int64     `json:"size,omitempty"`
	Action     string    `json:"action,omitempty"`
	DryRun     bool      `json:"dry_run,omitempty"`
}

func newTxJSON(info transaction.Info) txJSON {
	return txJSON{
		Root: jsonText(info.Root), ID: info.ID, State: info.State.String(), Publishing: info.Publishing, Token: info.Token,
		Started: info.Started.UTC(), Updated: info.Updated.UTC(), Files: info.Files, Size: info.Bytes,
	}
}

func (a *app) txCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:   "tx",
		Short: "Publish many files at once, from any number of processes",
		Long: `A transaction publishes a set of changes below one directory, its root, whole or
not at all. Begin prints a token. A command given --tx TOKEN, on any host, stages
its changes and sees what is staged. Any holder of the token commits or aborts.`,
		Example: `  token=$(tffs tx begin gs://my-bucket/run)
  tffs cp --tx "$token" a.bin b.bin gs://my-bucket/run/
  tffs rm --tx "$token" gs://my-bucket/run/old.bin
  tffs tx commit "$token"`,
	}, a.txBeginCommand(), a.txCommitCommand(), a.txAbortCommand(), a.txStatusCommand(), a.txRecoverCommand())
}

// txAction makes cmd run do on its one argument, outside any transaction.
func (a *app) txAction(cmd *cobra.Command, do func(context.Context, *filesystem.FS, string) error) *cobra.Command {
	cmd.Args = argCount(1, 1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		fsys, err := a.fsOutsideTx()
		if err != nil {
			return err
		}
		return do(cmd.Context(), fsys, args[0])
	}
	return cmd
}

func (a *app) txBeginCommand() *cobra.Command {
	return a.txAction(&cobra.Command{
		Use:     "begin ROOT",
		Short:   "Start a transaction on a directory, and print its token",
		Example: "  token=$(tffs tx begin gs://my-bucket/run)",
	}, func(ctx context.Context, fsys *filesystem.FS, root string) error {
		tx, err := transaction.Begin(ctx, fsys, root, nil)
		if err != nil {
			return err
		}
		token, err := tx.Share(ctx)
		if err != nil {
			_ = tx.Abort(ctx) // what stopped Share is the news
			return err
		}
		if a.json {
			a.out.json(newTxJSON(transaction.Info{Root: tx.Root(), ID: tx.ID(), Token: token}))
		} else {
			a.out.printf("%s\n", token)
		}
		return nil
	})
}

func (a *app) txCommitCommand() *cobra.Command {
	return a.txAction(&cobra.Command{
		Use:   "commit TOKEN",
		Short: "Publish all that a transaction has staged",
		Long: `Publish all that a transaction has staged. It does not wait for commands that are
still staging. If another writer changed one of its files first, or it was
aborted, nothing is published and the exit code is 5. It is safe to repeat.`,
		Example:           `  tffs tx commit "$token"`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(ctx context.Context, fsys *filesystem.FS, token string) error {
		return a.decide(ctx, fsys, token, transaction.Committed, (*transaction.Tx).Commit)
	})
}

func (a *app) txAbortCommand() *cobra.Command {
	return a.txAction(&cobra.Command{
		Use:               "abort TOKEN",
		Short:             "Discard all that a transaction has staged",
		Long:              "Discard all that a transaction has staged. If a commit came first, the exit code is 5.",
		Example:           `  tffs tx abort "$token"`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(ctx context.Context, fsys *filesystem.FS, token string) error {
		err := a.decide(ctx, fsys, token, transaction.Aborted, (*transaction.Tx).Abort)
		if errors.Is(err, transaction.ErrCommitted) {
			return conflictError{err}
		}
		return err
	})
}

func (a *app) decide(ctx context.Context, fsys *filesystem.FS, token string, outcome transaction.State, end func(*transaction.Tx, context.Context) error) error {
	tx, err := join(ctx, fsys, token)
	if err == nil {
		err = end(tx, ctx)
	}
	switch {
	case errors.Is(err, context.Canceled):
		a.warnf("the outcome is open; repeat the command to finish it, or ask tffs tx status")
	case err == nil && a.json:
		a.out.json(newTxJSON(transaction.Info{Root: tx.Root(), ID: tx.ID(), State: outcome}))
	case err == nil && a.msg.terminal:
		a.notef("Transaction %s on %s %s", tx.ID(), tx.Root(), outcome)
	}
	return err
}
