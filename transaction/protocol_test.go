package transaction_test

// These are the races that decide a transaction and publish it. Each runs with
// move and with copy, on the GCS stand-in and on a local disk.

import (
	"errors"
	"testing"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction"
	"github.com/tffs/tffs/transaction/internal/record"
)

var writingHead = calling("create", headFile)

// fillLog logs as many aborts as HEAD remembers, in one write.
func (w *world) fillLog() {
	w.Helper()
	var h record.Head
	if data := w.read(w.plain.fsys, headFile); data != "absent" {
		w.must(record.Decode([]byte(data), &h))
	}
	h.Log, h.Plan = nil, ""
	for range record.LogLength {
		h.Log = append(h.Log, record.Decision{ID: record.NewID(h.Count)})
		h.Count++
	}
	data, err := record.Encode(&h)
	w.must(err)
	w.put(files{headFile: string(data)})
}

func TestReplyToHeadIsLost(t *testing.T) {
	on(t, bothWays, func(w *world) {
		w.put(files{"a": "old"})
		p := w.spawn()
		tx := p.begin()
		w.stage(tx, files{"a": "new", "b": "new"})
		p.loseReply("create", headFile)
		// Another process publishes them, so its own files would now fail validation.
		p.after(writingHead, func() error { w.plain.begin(); return nil })
		w.must(tx.Commit(w.ctx))
		w.wantFiles(files{"a": "new", "b": "new"})
		equal(w, "decisions", w.decisions(), 1)
		w.wantClean()
	})
}

func TestReplyToHeadIsLostAndOvertaken(t *testing.T) {
	on(t, bothWays, func(w *world) {
		p := w.spawn()
		tx := p.begin()
		w.stage(tx, files{"a": "first"})
		p.after(writingHead, func() error {
			w.commit(files{"a": "second"})
			return filesystem.ErrPrecondition // as a retry would be answered
		})
		w.must(tx.Commit(w.ctx))
		w.wantFiles(files{"a": "second"})
		equal(w, "decisions", w.decisions(), 2)
	})
}

func TestTwoProcessesCommitOneToken(t *testing.T) {
	on(t, bothWays, func(w *world) {
		w.atEachStep(func(step int) bool {
			w.put(files{"a": "old"})
			_, token := w.plain.share(files{"a": "new", "b": "new"})
			slow := w.spawn()
			tx, rival := slow.join(token), w.plain.join(token)
			pause := slow.pauseBefore(nth(step), func() { w.must(rival.Commit(w.ctx)) })
			w.must(tx.Commit(w.ctx))
			w.wantFiles(files{"a": "new", "b": "new"})
			equal(w, "decisions", w.decisions(), 1)
			w.wantClean()
			return pause.fired
		})
	})
}

func TestAbortOvertakesCommit(t *testing.T) {
	rivals := map[string]func(w *world, token string){
		"Recover": func(w *world, _ string) { w.recoverAll() },
		"Abort":   func(w *world, token string) { w.must(w.plain.join(token).Abort(w.ctx)) },
	}
	for name, rival := range rivals {
		for how, failure := range map[string]error{"paused": nil, "timed out": filesystem.ErrOutcomeUnknown} {
			t.Run(name+"/"+how, func(t *testing.T) {
				on(t, bothWays, func(w *world) {
					p := w.spawn()
					tx, token := p.share(files{"a": "new"})
					p.before(writingHead, func() error { rival(w, token); return failure })
					w.wantErr(tx.Commit(w.ctx), transaction.ErrAborted)
					w.wantErr(w.plain.join(token).Commit(w.ctx), transaction.ErrAborted)
					w.wantFiles(nil)
					w.wantClean()
				})
			})
		}
	}
}

func TestRecoverOvertakesPrivateCommit(t *testing.T) {
	on(t, bothWays, func(w *world) {
		w.atEachStep(func(step int) bool {
			p := w.spawn()
			tx := p.begin()
			w.stage(tx, files{"a": "new", "b": "new"})
			pause := p.pauseBefore(nth(step), func() { w.recoverAll() })
			if err := tx.Commit(w.ctx); err == nil {
				w.wantFiles(files{"a": "new", "b": "new"})
			} else {
				w.wantErr(err, transaction.ErrAborted)
				w.wantFiles(nil)
			}
			w.wantClean()
			return pause.fired
		})
	})
}

func TestOutcomeDropsOutOfTheLog(t *testing.T) {
	t.Run("abort", func(t *testing.T) {
		on(t, bothWays, func(w *world) {
			p := w.spawn()
			tx := p.begin()
			w.stage(tx, files{"a": "new"})
			p.pauseBefore(writingHead, func() { w.recoverAll(); w.fillLog() })
			w.wantErr(tx.Commit(w.ctx), transaction.ErrExpired)
			w.wantFiles(nil)
			w.wantClean()
		})
	})
	t.Run("commit", func(t *testing.T) {
		on(t, bothWays, func(w *world) {
			tx, token := w.plain.share(files{"a": "new"})
			early := w.spawn().join(token)
			w.must(tx.Commit(w.ctx))
			w.fillLog()
			w.wantErr(early.Commit(w.ctx), transaction.ErrExpired)
			w.wantErr(w.plain.join(token).Commit(w.ctx), transaction.ErrExpired)
			w.wantState(early, transaction.Expired)
			w.must(tx.Commit(w.ctx)) // it remembers
			w.wantFiles(files{"a": "new"})
			w.wantClean()
		})
	})
}

func TestDeadCommitIsFinishedFirst(t *testing.T) {
	// Each gets a shared transaction that began before the dead one committed.
	successors := map[string]func(*world, *transaction.Tx){
		"Begin":   func(w *world, _ *transaction.Tx) { w.plain.begin() },
		"Abort":   func(w *world, tx *transaction.Tx) { w.must(tx.Abort(w.ctx)) },
		"Commit":  func(w *world, tx *transaction.Tx) { w.must(tx.Commit(w.ctx)) },
		"Recover": func(w *world, _ *transaction.Tx) { equal(w, "published", len(w.recoverAll().Published), 1) },
		"View": func(w *world, _ *transaction.Tx) {
			w.must(transaction.View(w.ctx, w.plain.fsys, w.root, nil, func(*filesystem.FS) error { return nil }))
		},
	}
	for name, successor := range successors {
		t.Run(name, func(t *testing.T) {
			on(t, bothWays, func(w *world) {
				for _, stop := range []string{"a", "b", "c"} {
					w.reset()
					w.put(files{"a": "old", "c": "old"})
					rival, _ := w.plain.share(nil)
					w.halfPublish(files{"a": "new", "b": "new"}, stop, "c")
					successor(w, rival)
					w.wantFiles(files{"a": "new", "b": "new"})
				}
			})
		})
	}
}

func TestPausedSettlerChangesNothing(t *testing.T) {
	// A is created, deleted and created again. The settler is paused in the first
	// or the second of these, and resumes after one of the later ones.
	history := []func(*world){
		func(w *world) { w.commit(files{"a": "first"}) },
		func(w *world) { w.commit(nil, "a") },
		func(w *world) { w.commit(files{"a": "third"}) },
	}
	after := []files{{"a": "first"}, nil, {"a": "third"}}
	on(t, bothWays, func(w *world) {
		for _, span := range [][2]int{{0, 1}, {0, 2}, {1, 2}} {
			w.reset()
			w.atEachStep(func(step int) bool {
				if span[0] == 0 {
					w.halfPublish(files{"a": "first"}, "a")
				} else {
					history[0](w)
					w.halfPublish(nil, "a", "a")
				}
				settler := w.spawn()
				pause := settler.pauseBefore(nth(step), func() {
					for _, next := range history[span[0]+1 : span[1]+1] {
						next(w)
					}
				})
				if settler.begin(); pause.fired {
					w.wantFiles(after[span[1]])
				}
				return pause.fired
			})
		}
	})
}

func TestLateUploadDoesNotBringAFileBack(t *testing.T) {
	on(t, bothWays, func(w *world) {
		p := w.spawn()
		tx := p.begin()
		land := p.delayCreate(record.DataPrefix)
		w.stage(tx, files{"a": "first"})
		pause := p.pauseBefore(publishing("a"), func() {
			w.commit(nil, "a")
			land()
			staged := w.names(w.plain.fsys, ".tffs-tx", filesystem.ListOptions{Recursive: true, Prefix: tx.ID()})
			equal(w, "files staged again", len(staged), 1)
		})
		w.must(tx.Commit(w.ctx))
		equal(w, "paused", pause.fired, true)
		w.wantFiles(nil)
		w.recoverAll()
		w.wantClean()
	})
}

func TestNoWriteSkew(t *testing.T) {
	on(t, bothWays, func(w *world) {
		for _, start := range []files{{"a": "old", "b": "old"}, nil} {
			w.reset()
			w.atEachStep(func(step int) bool {
				w.put(start)
				p := w.spawn()
				first, second := p.begin(), w.plain.begin()
				w.read(first.FS(), "a")
				w.read(second.FS(), "b")
				w.stage(first, files{"b": "first"})
				w.stage(second, files{"a": "second"})
				pause := p.pauseBefore(nth(step), func() { _ = second.Commit(w.ctx) })
				firstErr, secondErr := first.Commit(w.ctx), second.Commit(w.ctx)
				if (firstErr == nil) == (secondErr == nil) {
					w.Errorf("the two commits gave %v and %v", firstErr, secondErr)
				}
				w.wantErr(errors.Join(firstErr, secondErr), transaction.ErrConflict)
				equal(w, "decisions, of which the loser makes none", w.decisions(), 1)
				w.wantClean()
				return pause.fired
			})
		}
	})
}

func TestPlainWriteAfterValidationStands(t *testing.T) {
	on(t, bothWays, func(w *world) {
		w.put(files{"a": "old", "b": "old", "d": "old"})
		p := w.spawn()
		tx := p.begin()
		w.stage(tx, files{"a": "new", "c": "new", "d": "new", "z": "new"})
		w.must(w.remove(tx.FS(), "b"))
		p.pauseBefore(writingHead, func() {
			w.put(files{"a": "plain", "b": "plain", "c": "plain"})
			w.must(w.remove(w.plain.fsys, "d"))
		})
		w.must(tx.Commit(w.ctx))
		w.wantFiles(files{"a": "plain", "b": "plain", "c": "plain", "z": "new"})
		w.wantClean()
	})
}

func TestDisplacedPutIsNeverPublished(t *testing.T) {
	on(t, bothWays, func(w *world) {
		w.halfPublish(files{"a": "data", "index": "index", "z": "state"}, "a")
		settler := w.spawn()
		settler.pauseBefore(publishing("a"), func() {
			w.put(files{"a": "plain"})
			other := w.spawn()
			other.dieBefore(publishing("z"))
			_, err := transaction.Begin(w.ctx, other.fsys, w.root, nil)
			w.wantErr(err, errDead)
			w.wantFiles(files{"a": "plain", "index": "index"})
			w.must(w.remove(w.plain.fsys, "a"))
		})
		settler.begin()
		w.wantFiles(files{"index": "index", "z": "state"})
	})
}

func TestReplyToPublishIsLost(t *testing.T) {
	on(t, bothWays, func(w *world) {
		w.put(files{"a": "old"})
		p := w.spawn()
		tx := p.begin()
		w.stage(tx, files{"a": "new", "b": "new", "c": "new"})
		p.loseReply("publish", "/a")
		p.loseReply("publish", "/b")
		w.must(tx.Commit(w.ctx))
		w.wantFiles(files{"a": "new", "b": "new", "c": "new"})
		w.wantClean()
	})
}

// A private transaction that conflicts logs nothing, unless a write of HEAD that
// would commit it may still land.
func TestAbortIsLoggedWhileHeadIsInDoubt(t *testing.T) {
	on(t, bothWays, func(w *world) {
		p := w.spawn()
		tx := p.begin()
		w.stage(tx, files{"a": "new"})
		p.before(writingHead, func() error {
			w.put(files{"a": "plain"})
			return filesystem.ErrOutcomeUnknown
		})
		w.wantErr(tx.Commit(w.ctx), transaction.ErrConflict)
		equal(w, "decisions", w.decisions(), 1)
		w.wantClean()
	})
}

func TestHeadThatCannotBeWrittenEndsInDoubt(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		p := w.spawn()
		tx := p.begin()
		w.stage(tx, files{"a": "new"})
		for range 3 {
			p.before(writingHead, func() error { return filesystem.ErrOutcomeUnknown })
		}
		w.wantErr(tx.Commit(w.ctx), filesystem.ErrOutcomeUnknown)
		w.wantState(tx, transaction.Open)
		w.must(tx.Commit(w.ctx))
		w.wantFiles(files{"a": "new"})
		w.wantClean()
	})
}
