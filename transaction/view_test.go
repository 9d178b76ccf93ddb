package transaction_test

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/transaction"
)

// The change that the readers meet: an overwrite, a new file and a delete.
var (
	older = files{"a": "old", "c/x": "old"}
	newer = files{"a": "new", "b/y": "new"}
)

// snapshot lists and reads the root, and fails where that is no longer possible.
func (w *world) snapshot(fsys *filesystem.FS) (files, error) {
	all := files{}
	for info, err := range fsys.List(w.ctx, w.root, &filesystem.ListOptions{Recursive: true}) {
		if err != nil {
			return nil, err
		}
		data, err := fsys.ReadFile(w.ctx, info.URI, nil)
		if err != nil {
			return nil, err
		}
		all[info.Name] = string(data)
	}
	return all, nil
}

func (p *process) view(opts *transaction.ViewOptions) (seen files) {
	p.Helper()
	p.must(transaction.View(p.ctx, p.fsys, p.root, opts, func(view *filesystem.FS) (err error) {
		seen, err = p.snapshot(view)
		return err
	}))
	return seen
}

func TestViewNeverSeesAMixture(t *testing.T) {
	type scenario struct{ before, during func(*world) }
	scenarios := map[string]scenario{
		"commit lands": {func(*world) {}, func(w *world) { w.commit(newer, "c/x") }},
		"commit dies":  {func(*world) {}, func(w *world) { w.halfPublish(newer, "b/y", "c/x") }},
		"commit is finished": {
			func(w *world) { w.halfPublish(newer, "b/y", "c/x") },
			func(w *world) { w.plain.begin() },
		},
	}
	for name, s := range scenarios {
		for _, readOnly := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/readOnly=%v", name, readOnly), func(t *testing.T) {
				on(t, bothWays, func(w *world) {
					w.atEachStep(func(step int) bool {
						w.put(older)
						s.before(w)
						reader := w.spawn()
						reader.readOnly = readOnly
						pause := reader.pauseBefore(nth(step), func() { s.during(w) })
						if seen := reader.view(nil); pause.fired || name == "commit is finished" {
							equal(w, "view", seen, newer)
						} else {
							equal(w, "view", seen, older)
						}
						return pause.fired
					})
				})
			})
		}
	}
}

func TestViewWithoutWritePermission(t *testing.T) {
	on(t, bothWays[:2], func(w *world) {
		w.put(older)
		w.halfPublish(newer, "b/y", "c/x")
		w.srv.Configure(func(o *gcstest.Options) { o.Deny = gcstest.PermWrite })
		equal(w, "view", w.spawn().view(nil), newer)
	})
}

func TestViewGoesPastTheCaches(t *testing.T) {
	onGCS.run(t, func(w *world) {
		w.put(older)
		reader := w.spawn()
		_, err := w.snapshot(reader.fsys)
		w.must(err)
		w.commit(newer, "c/x")
		equal(w, "view", reader.view(nil), newer)
	})
}

func TestViewShowsWhatPublishingWillLeave(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		w.put(files{"a": "old", "c": "old", "d": "old"})
		w.halfPublish(files{"a": "new", "b": "new", "d": "new", "e": "new"}, "a", "c")
		w.put(files{"a": "plain", "b": "plain", "c": "plain"})
		w.must(w.remove(w.plain.fsys, "d"))
		want := files{"a": "plain", "b": "plain", "c": "plain", "e": "new"}
		equal(w, "view", w.plain.view(&transaction.ViewOptions{ReadOnly: true}), want)
		equal(w, "after a read-only view", w.read(w.plain.fsys, "e"), "absent")
		w.recoverAll()
		w.wantFiles(want)
	})
}

func TestViewIsReadOnlyAndBounded(t *testing.T) {
	inMemory.run(t, func(w *world) {
		runs := 0
		err := transaction.View(w.ctx, w.plain.fsys, w.root, &transaction.ViewOptions{Attempts: 3}, func(view *filesystem.FS) error {
			runs++
			w.wantErr(w.write(view, files{"a": "x"}), fs.ErrPermission)
			w.commit(files{"a": "busy"})
			w.wantErr(w.remove(view, "a"), fs.ErrPermission)
			return nil
		})
		w.wantErr(err, filesystem.ErrChanged)
		equal(w, "runs", runs, 3)
		w.wantErr(transaction.View(w.ctx, w.plain.fsys, w.root, nil, func(*filesystem.FS) error { return errDead }), errDead)
	})
}

func TestViewInsideATransaction(t *testing.T) {
	inMemory.run(t, func(w *world) {
		tx := w.plain.begin()
		w.stage(tx, newer)
		equal(w, "view", (&process{world: w, fsys: tx.FS()}).view(nil), newer)
	})
}

func (p *process) readThrough(roots ...string) (seen files, runs int, err error) {
	err = transaction.ReadThrough(p.ctx, p.fsys, roots, func(fsys *filesystem.FS) (err error) {
		runs++
		seen, err = p.snapshot(fsys)
		return err
	})
	return seen, runs, err
}

func TestReadThroughShowsADeadCommitWhole(t *testing.T) {
	on(t, bothWays, func(w *world) {
		for _, stop := range []string{"a", "b/y", "c/x"} {
			w.reset()
			w.put(older)
			w.halfPublish(newer, stop, "c/x")
			reader := w.spawn()
			writes := reader.before(call.changes, reader.die)
			seen, runs, err := reader.readThrough(w.at("a"), w.at("missing"), w.root)
			w.must(err)
			equal(w, "files", seen, newer)
			equal(w, "runs", runs, 2)
			equal(w, "wrote", writes.fired, false)
		}
	})
}

func TestReadThroughFromATransactionOnAnotherRoot(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		w.put(older)
		w.halfPublish(newer, "b/y", "c/x")
		tx, err := transaction.Begin(w.ctx, w.spawn().fsys, w.root+"-other", nil)
		w.must(err)
		seen, _, err := (&process{world: w, fsys: tx.FS()}).readThrough(w.root)
		w.must(err)
		equal(w, "files", seen, newer)
	})
}

func TestReadThroughOutlivesThePlan(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		w.put(older)
		w.halfPublish(newer, "a", "c/x")
		var kept *filesystem.FS
		w.must(transaction.ReadThrough(w.ctx, w.spawn().fsys, []string{w.root}, func(fsys *filesystem.FS) error { kept = fsys; return nil }))
		w.recoverAll()
		equal(w, "files", w.seenBy(kept), newer)
	})
}

func TestReadThroughNeedsNoPermissionOnControlObjects(t *testing.T) {
	onGCS.run(t, func(w *world) {
		w.commit(newer)
		w.srv.InjectAll(gcstest.On(gcstest.KindRead, ".tffs-tx/"), gcstest.Status(403))
		seen, runs, err := w.spawn().readThrough(w.root)
		w.must(err)
		equal(w, "files", seen, newer)
		equal(w, "runs", runs, 1)
	})
}

func TestReadThroughDoesNotGuessWhenHeadFails(t *testing.T) {
	inMemory.run(t, func(w *world) {
		w.commit(newer)
		reader, failure := w.spawn(), errors.New("the link is down")
		reader.before(calling("open", headFile), func() error { return failure })
		_, _, err := reader.readThrough(w.root)
		w.wantErr(err, failure)
	})
}
