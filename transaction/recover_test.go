package transaction_test

import (
	"io/fs"
	"testing"
	"time"

	"github.com/tffs/tffs/transaction"
)

func ids(infos []transaction.Info) (ids []string) {
	for _, info := range infos {
		ids = append(ids, info.ID)
	}
	return ids
}

func TestRecoverGoesByIdleTime(t *testing.T) {
	onGCS.run(t, func(w *world) {
		idle, _ := w.plain.share(files{"idle": "new"})
		time.Sleep(time.Hour)
		busy, _ := w.plain.share(files{"busy": "1"})
		time.Sleep(30 * time.Hour)
		w.stage(busy, files{"busy": "2"})
		dead := w.halfPublish(files{"a": "new", "b": "new"}, "b")
		time.Sleep(2 * time.Hour)
		w.put(files{".tffs-tx/notes.txt": "not ours"})

		for _, dryRun := range []bool{true, false} {
			equal(w, "b before", w.read(w.plain.fsys, "b"), "absent")
			report, err := transaction.Recover(w.ctx, w.plain.fsys, w.root, &transaction.RecoverOptions{DryRun: dryRun})
			w.must(err)
			got := [][]string{ids(report.Published), ids(report.Aborted), ids(report.Cleared), ids(report.Kept)}
			equal(w, "report", got, [][]string{{dead.ID()}, {idle.ID()}, nil, {busy.ID()}})
		}
		w.wantFiles(files{"a": "new", "b": "new"})
		w.wantErr(idle.Commit(w.ctx), transaction.ErrAborted)

		report, err := transaction.Recover(w.ctx, w.plain.fsys, w.root, &transaction.RecoverOptions{OlderThan: time.Hour})
		w.must(err)
		equal(w, "aborted", ids(report.Aborted), []string{busy.ID()})
		equal(w, "a stranger's file", w.read(w.plain.fsys, ".tffs-tx/notes.txt"), "not ours")
	})
}

func TestRecoverClearsDecidedTransactionsAtAnyAge(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		p := w.spawn()
		tx, _ := p.share(files{"a": "new"})
		p.dieBefore(calling("remove", tx.ID()))
		w.wantText(tx.Abort(w.ctx), "staged files remain")
		report, err := transaction.Recover(w.ctx, w.plain.fsys, w.root, nil)
		w.must(err)
		equal(w, "cleared", ids(report.Cleared), []string{tx.ID()})
		w.wantClean()
	})
}

func TestInspectAndStatus(t *testing.T) {
	onGCS.run(t, func(w *world) {
		w.commit(files{"old": "old"})
		start := time.Now()
		shared, token := w.plain.share(files{"a": "123"})
		time.Sleep(time.Minute)
		private := w.plain.begin()
		w.stage(private, files{"p": "1"})
		time.Sleep(time.Minute)
		w.stage(shared, files{"b": "45"})
		dead := w.halfPublish(files{"c": "678"}, "c")

		p := w.spawn()
		writes := p.before(call.changes, p.die)
		root, err := transaction.Inspect(w.ctx, p.fsys, w.root, nil)
		w.must(err)
		second, third := start.Add(time.Minute), start.Add(2*time.Minute)
		want := []transaction.Info{
			{Root: w.root, ID: shared.ID(), Token: token, Started: start, Updated: third, Files: 2, Bytes: 5},
			{Root: w.root, ID: private.ID(), Started: second, Updated: second, Files: 1, Bytes: 1},
			{Root: w.root, ID: dead.ID(), State: transaction.Committed, Publishing: true, Started: third, Updated: third, Files: 1, Bytes: 3},
		}
		equal(w, "root", root, transaction.RootInfo{Root: w.root, Decisions: 2, Transactions: want})
		info, err := transaction.Status(w.ctx, p.fsys, token, nil)
		w.must(err)
		equal(w, "token", info, want[0])

		w.must(shared.Commit(w.ctx))
		info, err = transaction.Status(w.ctx, p.fsys, token, nil)
		w.must(err)
		equal(w, "token afterwards", info, transaction.Info{Root: w.root, ID: shared.ID(), State: transaction.Committed})
		equal(w, "wrote", writes.fired, false)
	})
}

func TestMistypedRootIsNotAnIdleOne(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		_, err := transaction.Recover(w.ctx, w.plain.fsys, w.root, nil)
		w.wantErr(err, fs.ErrNotExist)
		w.put(files{"a": "plain"})
		equal(w, "report", w.recoverAll(), transaction.RecoverReport{})
		equal(w, "objects", w.names(w.plain.fsys, "", everything), []string{"a"})
	})
}
