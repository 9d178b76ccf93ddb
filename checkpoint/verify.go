package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strings"
)

const mismatchedPair = "most tensors fail their checksums, so the index and the data may come from different saves"

// VerifyOptions adjust [Reader.Verify].
type VerifyOptions struct {
	// Budget is as in [StreamOptions].
	Budget int64
	// Progress, if set, is told how many bytes have been read.
	Progress func(done, total int64)
}

// A VerifyReport is what [Reader.Verify] found.
type VerifyReport struct {
	// Verified is how many tensors match their checksums.
	Verified int
	// Unverified names the tensors that have no checksums, or are of a type that
	// cannot be read, in byte order. Damage to them would go unnoticed.
	Unverified []string
	// Problems has the first fault of each bad tensor, in byte order of names.
	Problems []*TensorError
	// Notes explain the findings to a person.
	Notes []string
}

// Verify reads every tensor, in bounded memory, and reports on each. If any is
// bad it returns the report together with an error that wraps the first problem.
// If it could not finish, the report is nil.
func (r *Reader) Verify(ctx context.Context, opts *VerifyOptions) (*VerifyReport, error) {
	if opts == nil {
		opts = &VerifyOptions{}
	}
	report := &VerifyReport{}
	if err := report.check(ctx, r, nil, *opts); err != nil {
		return nil, err
	}
	if len(report.Problems) > 0 && !r.looksMismatched(report.Problems, len(r.records)) {
		// The damage may have happened on the way, and people delete what we call bad.
		var suspects []string
		for _, p := range report.Problems {
			suspects = append(suspects, p.Tensor)
		}
		report.Problems = nil
		if err := report.check(ctx, r, suspects, VerifyOptions{Budget: opts.Budget}); err != nil {
			return nil, err
		}
	}
	slices.Sort(report.Unverified)
	slices.SortFunc(report.Problems, func(a, b *TensorError) int { return strings.Compare(a.Tensor, b.Tensor) })
	report.addNotes(r)
	if len(report.Problems) > 0 {
		return report, fmt.Errorf("%d of %d tensors are bad: %w", len(report.Problems), len(r.records), report.Problems[0])
	}
	return report, r.CheckComplete()
}

func (report *VerifyReport) check(ctx context.Context, r *Reader, names []string, opts VerifyOptions) error {
	progress := meter{report: opts.Progress}
	for i := range r.records {
		progress.expect(&r.records[i])
	}
	targets, budget, err := r.streamTargets(&StreamOptions{Names: names, Budget: opts.Budget})
	if err != nil {
		return err
	}
	var checked int64 // elements of the current tensor
	p := pipeline{r: r, budget: budget, reuse: true}
	return p.run(ctx, cutAlongPieces(targets, chunkLength(budget)), func(t *target) bool {
		if t.err == nil {
			progress.add(t.dst)
		}
		if checked += t.end - t.start; t.err != nil || checked == t.rec.count {
			report.add(t.rec, t.err)
			checked = 0
		}
		return true
	})
}

// cutAlongPieces is cutTargets for a caller to whom order does not matter. It
// finishes each piece before the next, where rows would return to every piece of
// a tensor that is partitioned by columns.
func cutAlongPieces(targets []*target, length int64) iter.Seq[*target] {
	return func(yield func(*target) bool) {
		for _, whole := range targets {
			if whole.err != nil || whole.end == 0 {
				if !yield(whole) {
					return
				}
				continue
			}
			for i := range whole.rec.pieces {
				p := &whole.rec.pieces[i]
				t := *whole
				if p.box != nil {
					t.box, t.end = p.box, p.box.Count()
				}
				step := length
				if p.layout != layoutRaw {
					step = t.end
				}
				if t.end > 0 && !t.cut(step, yield) {
					return
				}
			}
		}
	}
}

// add records the outcome for a tensor. failure is nil if all of it was read.
func (report *VerifyReport) add(rec *record, failure *TensorError) {
	switch {
	case failure != nil && !errors.Is(failure, errors.ErrUnsupported):
		report.Problems = append(report.Problems, failure)
	case failure != nil || slices.ContainsFunc(rec.pieces, func(p piece) bool { return !p.checksummed }):
		report.Unverified = append(report.Unverified, rec.name)
	default:
		report.Verified++
	}
}

func (report *VerifyReport) addNotes(r *Reader) {
	if r.looksMismatched(report.Problems, len(r.records)) {
		report.Notes = append(report.Notes, mismatchedPair)
	}
	noted := map[*member]bool{}
	for _, name := range report.Unverified {
		rec := r.find(name)
		if rec.fault != nil {
			report.Notes = append(report.Notes, fmt.Sprintf("tensor %q was not checked: %v", name, rec.fault))
		} else if p := rec.pieces[0]; !p.checksummed && !noted[p.member] {
			noted[p.member] = true
			report.Notes = append(report.Notes, p.member.uri+" has no checksums: its layout is sound, but damaged values would go unnoticed")
		}
	}
}

// looksMismatched reports whether so many of n tensors failed that damage is the
// less likely cause. Some stay the same between two saves, so not all need fail.
func (r *Reader) looksMismatched(failures []*TensorError, n int) bool {
	mismatches := 0
	for _, f := range failures {
		if errors.Is(f, errChecksum) {
			mismatches++
		}
	}
	return r.format == V2 && mismatches > 1 && 2*mismatches >= n
}

// CheckComplete reports whether every file was there at Open, long enough for its
// tensors, and every tensor has all its slices. It does no I/O and looks at no
// values: it tells a finished save from one that was cut off. The error is
// [fs.ErrNotExist] or [filesystem.ErrCorrupt], unless a file could not be opened.
func (r *Reader) CheckComplete() error {
	for i := range r.records {
		if err := r.check(&target{rec: &r.records[i]}); err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	for _, m := range r.data {
		if m.err != nil {
			return &fs.PathError{Op: "read", Path: m.uri, Err: withoutPath(m.err)}
		}
	}
	return nil
}
