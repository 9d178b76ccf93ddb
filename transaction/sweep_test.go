package transaction_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/transaction"
)

// A save overwrites, creates and deletes, in four ranks.
var (
	beforeSave = files{"a/0": "old", "index": "old", "z": "old"}
	afterSave  = files{"a/0": "new", "a1/1": "new", "index": "new"}
)

func (w *world) save(fsys *filesystem.FS, shared bool) error {
	tx, err := transaction.Begin(w.ctx, fsys, w.root, nil)
	if err != nil {
		return err
	}
	if shared {
		if _, err := tx.Share(w.ctx); err != nil {
			return err
		}
	}
	if err := w.write(tx.FS(), afterSave); err != nil {
		return err
	}
	if err := w.remove(tx.FS(), "z"); err != nil {
		return err
	}
	return tx.Commit(w.ctx)
}

// wantRankOrder checks what a reader without tffs may find during a save.
func (w *world) wantRankOrder(got files) {
	w.Helper()
	hasData := got["a/0"] == "new" && got["a1/1"] == "new"
	if got["index"] == "new" && !hasData || got["z"] == "" && got["index"] != "new" || got["index"] == "" || got["a/0"] == "" {
		w.Errorf("a plain reader sees %v", got)
	}
}

// wantAllOrNothing recovers from a save that ended with err.
func (w *world) wantAllOrNothing(err error) (saved bool) {
	w.Helper()
	plain := w.seenBy(w.plain.fsys)
	w.wantRankOrder(plain)
	viewed := w.plain.view(&transaction.ViewOptions{ReadOnly: true})
	w.recoverAll()
	w.wantFiles(viewed)
	w.wantClean()
	saved = w.wantOneOf(viewed, beforeSave, afterSave) == 1
	switch {
	case err == nil:
		equal(w, "files when Commit returned", plain, afterSave)
	case !saved:
		equal(w, "files before the commit point", plain, beforeSave)
	}
	if (err == nil || errors.Is(err, transaction.ErrCommitted)) && !saved {
		w.Errorf("Commit gave %v, but the files are old", err)
	}
	if (errors.Is(err, transaction.ErrConflict) || errors.Is(err, transaction.ErrAborted)) && saved {
		w.Errorf("Commit gave %v, but the files are new", err)
	}
	return saved
}

func forPrivateAndShared(t *testing.T, storages []storage, test func(w *world, shared bool)) {
	for _, shared := range []bool{false, true} {
		t.Run(fmt.Sprintf("shared=%v", shared), func(t *testing.T) {
			on(t, storages, func(w *world) { test(w, shared) })
		})
	}
}

func TestKilledAtEveryChange(t *testing.T) {
	sweep := func(w *world, shared bool) {
		outcomes := map[bool]int{}
		w.atEachStep(func(step int) bool {
			w.commit(beforeSave)
			p := w.spawn()
			// Only a change has an effect to die before or after.
			picked := nth(step / 2)
			death := p.add(&hook{match: func(c call) bool { return c.changes() && picked(c) }, after: step%2 == 1, do: p.die})
			outcomes[w.wantAllOrNothing(w.save(p.fsys, shared))]++
			return death.fired
		})
		if outcomes[false] < 8 || outcomes[true] < 8 {
			w.Errorf("%d kills left the old files and %d the new", outcomes[false], outcomes[true])
		}
	}
	forPrivateAndShared(t, []storage{onDisk, {"file", true}, inMemory}, sweep)
	t.Run("shared on GCS", func(t *testing.T) { onGCS.run(t, func(w *world) { sweep(w, true) }) })
}

func TestKilledAtEveryRequest(t *testing.T) {
	on(t, bothWays[:2], func(w *world) {
		w.atEachStep(func(step int) bool {
			w.commit(beforeSave)
			w.srv.ResetLog()
			index := step / 2
			if step%2 == 1 {
				w.srv.Inject(gcstest.At(index), gcstest.StatusAfter(http.StatusTeapot)) // which no client retries
			}
			kill := w.srv.KillFrom(index)
			err := w.save(w.spawn().fsys, false)
			reached := w.srv.Count() > index
			kill.Remove()
			w.wantAllOrNothing(err)
			return reached
		})
	})
}

func TestSaveSurvivesAFaultAtEveryChange(t *testing.T) {
	for _, fault := range []gcstest.Fault{gcstest.LoseReply(), gcstest.Late()} {
		t.Run(fault.String(), func(t *testing.T) {
			on(t, bothWays[:2], func(w *world) {
				w.atEachStep(func(step int) bool {
					w.commit(beforeSave)
					picked := nth(step)
					in := w.srv.Inject(func(r gcstest.Request) bool { return r.Kind.Mutates() && picked(call{}) }, fault)
					w.must(w.save(w.spawn().fsys, false))
					in.Remove()
					in.Release()
					w.wantAllOrNothing(nil)
					return in.Hits() > 0
				})
			})
		})
	}
}

func TestCommitOrAbortAfterAFailureTellsTheTruth(t *testing.T) {
	forPrivateAndShared(t, []storage{inMemory, {"mem", true}}, func(w *world, shared bool) {
		w.atEachStep(func(step int) bool {
			w.commit(files{"a": "old"})
			p := w.spawn()
			tx := p.begin()
			if w.stage(tx, files{"a": "new", "b": "new"}); shared {
				_, err := tx.Share(w.ctx)
				w.must(err)
			}
			death := p.add(&hook{match: nth(step / 4), after: step&1 != 0, do: p.die})
			_ = tx.Commit(w.ctx)
			p.revive()
			want := files{"a": "new", "b": "new"}
			if step&2 == 0 {
				w.must(tx.Commit(w.ctx))
			} else if err := tx.Abort(w.ctx); err == nil {
				want = files{"a": "old"}
			} else {
				w.wantErr(err, transaction.ErrCommitted)
			}
			w.wantFiles(want)
			w.wantClean()
			return death.fired
		})
	})
}

func TestRecoveryKilledAtEveryCall(t *testing.T) {
	on(t, []storage{inMemory, {"mem", true}}, func(w *world) {
		w.atEachStep(func(step int) bool {
			w.put(beforeSave)
			w.plain.share(files{"other": "never"})
			w.halfPublish(afterSave, "a/0", "z")
			p := w.spawn()
			death := p.after(nth(step), p.die)
			_, _ = transaction.Recover(w.ctx, p.fsys, w.root, &transaction.RecoverOptions{OlderThan: -1})
			w.wantAllOrNothing(transaction.ErrCommitted)
			return death.fired
		})
	})
}
