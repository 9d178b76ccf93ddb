package transaction

import (
	"cmp"
	"context"
	"time"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// RecoverOptions adjust [Recover].
type RecoverOptions struct {
	// OlderThan spares the open transactions that have written anything more
	// recently. 0 means 24 hours, and a negative value spares none.
	OlderThan time.Duration
	// DryRun reports what would be done, and writes nothing.
	DryRun bool
}

// A RecoverReport says what [Recover] did. Each Info describes a transaction as it was found.
type RecoverReport struct {
	// Published had committed and was not wholly published. There is at most one.
	Published []Info
	// Aborted were open and old.
	Aborted []Info
	// Cleared were already decided or expired, and had left objects behind.
	Cleared []Info
	// Kept are open and were spared.
	Kept []Info
}

// Recover finishes a commit on root that was cut short, aborts the transactions
// that have been idle for too long, and removes what finished ones left behind.
// It is safe while others run: a wrong age can abort a live transaction, whose
// Commit then fails, but never tears one. With an error it reports what it had done.
func Recover(ctx context.Context, fsys *filesystem.FS, root string, opts *RecoverOptions) (RecoverReport, error) {
	r, err := openRoot(fsys, root)
	if err != nil {
		return RecoverReport{}, opError("recover", root, err)
	}
	job := recovery{root: r, opts: *cmp.Or(opts, &RecoverOptions{})}
	err = job.run(ctx)
	return job.report, opError("recover", root, err)
}

type recovery struct {
	root   *root
	opts   RecoverOptions
	head   head
	report RecoverReport
}

func (j *recovery) isOld(t time.Time) bool {
	age := cmp.Or(j.opts.OlderThan, 24*time.Hour)
	return age < 0 || time.Since(t) >= age
}

func (j *recovery) run(ctx context.Context) error {
	s, err := j.root.survey(ctx)
	if err != nil {
		return err
	}
	if j.head = s.head; s.plan != nil && !j.opts.DryRun {
		if err := j.root.finish(ctx, s.plan); err != nil {
			return err
		}
	}
	for _, info := range s.describe(j.root) {
		if err := j.recoverOne(ctx, info); err != nil {
			return err
		}
	}
	return each(ctx, j.root, s.scratch, func(info filesystem.Info) error {
		if j.opts.DryRun || !j.isOld(info.ModTime) {
			return nil
		}
		return j.root.remove(ctx, record.ControlDir+"/"+info.Name, info.Version)
	})
}

func (j *recovery) recoverOne(ctx context.Context, info Info) error {
	if info.State == Open && !j.isOld(info.Updated) {
		j.report.Kept = append(j.report.Kept, info)
		return nil
	}
	outcome := cmp.Or(info.State, Aborted)
	if !j.opts.DryRun {
		d := decider{root: j.root, id: record.ID(info.ID), head: j.head}
		v, err := d.decide(ctx, nil)
		if err == nil {
			err = j.root.clear(ctx, d.id)
		}
		if err != nil {
			return err
		}
		j.head, outcome = d.head, v.state
	}
	switch {
	case info.Publishing:
		j.report.Published = append(j.report.Published, info)
	case info.State == Open && outcome == Aborted:
		j.report.Aborted = append(j.report.Aborted, info)
	default:
		j.report.Cleared = append(j.report.Cleared, info)
	}
	return nil
}
