package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/transfer"
)

// A job is what cp, mv, sync and rm share: their common flags, and the showing of
// what package transfer does.
type job struct {
	*app
	operands
	opts    transfer.Options
	verbose bool
	exclude []string

	bar *progress
}

type eventJSON struct {
	Action transfer.Action `json:"action"`
	Source jsonText        `json:"source,omitempty"`
	URI    jsonText        `json:"uri"`
	Size   int64           `json:"size"`
	Reason transfer.Reason `json:"reason,omitempty"`
	DryRun bool            `json:"dry_run,omitempty"`
}

func (j *job) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&j.opts.DryRun, "dry-run", false, "print what would be done, and change nothing")
	cmd.Flags().BoolVarP(&j.verbose, "verbose", "v", false, "print each file as it is done")
	j.addRawFlag(cmd)
	addHabit(cmd, "continue-on-error", "c")
}

func (j *job) addExcludeFlag(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&j.exclude, "exclude", "x", nil, "leave alone what matches this `glob`: a name at any depth, or with a slash a path from the top (repeatable)")
}

func (j *job) addAtomicFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&j.opts.Atomic, "atomic", false, "publish all of the files or none, in one transaction")
}

// addHabit accepts a flag that other tools need for what this command does anyway.
func addHabit(cmd *cobra.Command, name, short string) {
	cmd.Flags().BoolP(name, short, false, "")
	cmd.Flags().Lookup(name).Hidden = true
}

// run shows a job from start to end.
func (j *job) run(ctx context.Context, label string, do func(*filesystem.FS) (transfer.Summary, error)) error {
	var err error
	if j.opts.Exclude, err = transfer.NewFilter(j.exclude); err != nil {
		return usageError{err}
	}
	if j.opts.Atomic && j.storage.inTransaction() {
		return usagef("--atomic begins a transaction of its own, and cannot go with --tx")
	}
	fsys, err := j.fs(ctx)
	if err != nil {
		return err
	}
	j.opts.Observer, j.opts.Recursive, j.opts.Rank = j, j.recursive, checkpoint.PublishRank
	j.bar = j.startProgress(label)
	j.bar.growing.Store(true)
	sum, err := do(fsys)
	j.bar.close()
	if err != nil {
		j.Failed(err)
	}
	// A script hears only of trouble.
	if text := j.summary(sum); text != "" && (j.msg.terminal || sum.Failed > 1) {
		j.notef("%s", text)
	}
	return nil
}

func (j *job) summary(sum transfer.Summary) string {
	var parts []string
	add := func(n int64, what string) {
		if n > 0 {
			parts = append(parts, count(n, "file")+" "+what)
		}
	}
	add(sum.Copied, "copied")
	add(sum.Moved, "moved")
	add(sum.Skipped, "skipped")
	add(sum.Removed, "removed")
	if sum.Failed > 0 && (len(parts) > 0 || sum.Failed > 1) {
		parts = append(parts, count(sum.Failed, "error"))
	}
	text, took := strings.Join(parts, ", "), time.Since(j.bar.start)
	switch {
	case text != "" && j.opts.DryRun:
		return "Dry run: " + text
	case sum.Bytes > 0:
		return fmt.Sprintf("%s: %s in %.1f s (%s/s)", text, byteSize(sum.Bytes), took.Seconds(), byteSize(int64(float64(sum.Bytes)/took.Seconds())))
	}
	return text
}

// Expect implements [transfer.Observer], as the methods below do.
func (j *job) Expect(files, bytes int64) {
	j.bar.totalFiles.Add(files)
	j.bar.expect(bytes)
}

func (j *job) Planned() { j.bar.growing.Store(false) }

func (j *job) Advance(files, bytes int64) {
	j.bar.files.Add(files)
	j.bar.add(bytes)
}

func (j *job) Did(e transfer.Event) {
	if e.Reason == transfer.LinkedDir {
		j.warnf("%s is a link to a directory, and was skipped", e.Source)
	}
	if j.json || j.verbose || j.opts.DryRun && e.Action != transfer.Skipped {
		j.printEvent(e, j.opts.DryRun)
	}
}

func (a *app) printEvent(e transfer.Event, dryRun bool) {
	switch {
	case a.json:
		a.out.json(eventJSON{e.Action, jsonText(e.Source), jsonText(e.Target), e.Size, e.Reason, dryRun})
	case e.Action == transfer.Skipped:
		a.out.printf("%s %s (%s)\n", e.Action, e.Target, e.Reason)
	case e.Source == "":
		a.out.printf("%s %s\n", e.Action, e.Target)
	default:
		a.out.printf("%s %s -> %s\n", e.Action, e.Source, e.Target)
	}
}

func (j *job) Failed(err error) {
	switch {
	case transfer.IsConsequence(err):
		j.messagef("tffs: %s", err) // its cause decides the exit code
		return
	case errors.Is(err, transfer.ErrNeedsRecursive):
		err = withRemedy(err, "add -r to take it with its contents")
	case errors.Is(err, transfer.ErrNeedsDirectory) && j.opts.Placement == transfer.Exactly:
		err = usagef("-T takes one source, and there are several")
	case errors.Is(err, transfer.ErrNeedsDirectory):
		err = withRemedy(err, "to have one made, end its name with /")
	case errors.Is(err, transfer.ErrLink):
		err = withRemedy(err, "remove the link, or give it as the destination itself")
	case errors.Is(err, transfer.ErrEmptySource):
		err = withRemedy(err, "to empty the destination, use tffs rm -r")
	case errors.Is(err, transfer.ErrBusy):
		err = withRemedy(err, "commit it, or end it with tffs tx abort or tffs tx recover")
	}
	j.report(err)
}
