package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/checkpoint"
)

type ckptLatestFlags struct {
	wait              bool
	after             string
	timeout, interval time.Duration
}

func (a *app) ckptLatestCommand() *cobra.Command {
	var flags ckptLatestFlags
	cmd := &cobra.Command{
		Use:   "latest DIR",
		Short: "Print the newest complete checkpoint of a folder",
		Long: `Print the newest checkpoint whose files are all there, with a warning for each
newer one that is broken. The exit code is 3 if nothing has been saved, and 4 if
all that was is broken.`,
		Example: `  tffs ckpt latest gs://my-bucket/run
  while last=$(tffs ckpt latest --wait --after "$last" gs://my-bucket/run); do evaluate "$last"; done`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !flags.wait && (flags.after != "" || flags.timeout != 0) || flags.timeout < 0 || flags.interval <= 0 {
				return usagef("--after and --timeout go with --wait, and times must be positive")
			}
			return a.ckptLatest(cmd.Context(), args[0], flags)
		},
	}
	cmd.Flags().BoolVar(&flags.wait, "wait", false, "wait until there is one")
	cmd.Flags().StringVar(&flags.after, "after", "", "wait for one newer than this `checkpoint` or step")
	cmd.Flags().DurationVar(&flags.timeout, "timeout", 0, "stop waiting after this `time`, with exit code 3")
	cmd.Flags().DurationVar(&flags.interval, "interval", time.Second, "the `time` between looks")
	return cmd
}

type savedJSON struct {
	URI  jsonText  `json:"uri"`
	Step *int64    `json:"step"`
	Time time.Time `json:"time"`
}

func savedJSONOf(s checkpoint.Saved) savedJSON {
	doc := savedJSON{URI: jsonText(s.URI), Time: s.Time.UTC()}
	if s.Step >= 0 {
		doc.Step = &s.Step
	}
	return doc
}

func (a *app) manager(ctx context.Context, dir string, opts checkpoint.ManagerOptions) (*checkpoint.Manager, error) {
	fsys, err := a.fs(ctx)
	if err != nil {
		return nil, err
	}
	return checkpoint.NewManager(fsys, dir, &opts)
}

func (a *app) ckptLatest(ctx context.Context, dir string, flags ckptLatestFlags) error {
	m, err := a.manager(ctx, dir, checkpoint.ManagerOptions{PollInterval: flags.interval})
	if err != nil {
		return err
	}
	var latest checkpoint.Saved
	if flags.wait {
		latest, err = waitForCheckpoint(ctx, m, dir, flags)
	} else {
		latest, err = m.Latest(ctx)
	}
	if err != nil {
		return err
	}
	for _, s := range latest.Skipped {
		a.warnf("skipped %s: %s", s.URI, s.Err)
	}
	if a.json {
		a.out.json(savedJSONOf(latest))
	} else {
		a.out.printf("%s\n", latest.URI)
	}
	return nil
}

func waitForCheckpoint(ctx context.Context, m *checkpoint.Manager, dir string, flags ckptLatestFlags) (checkpoint.Saved, error) {
	if flags.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, flags.timeout)
		defer cancel()
	}
	latest, err := m.Wait(ctx, &checkpoint.Saved{URI: flags.after})
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = &fs.PathError{Op: "wait", Path: dir, Err: timeoutError(flags.timeout)}
	}
	return latest, err
}

// A timeoutError is a wait that ended with nothing found.
type timeoutError time.Duration

func (e timeoutError) Error() string {
	return fmt.Sprint("no new checkpoint within ", time.Duration(e))
}

func (timeoutError) Is(target error) bool { return target == fs.ErrNotExist }
