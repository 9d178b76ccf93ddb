package transaction_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/local"
	"github.com/tffs/tffs/transaction"
)

func (w *world) stageAtOnce(tx *transaction.Tx, contents files) {
	w.Helper()
	var g errgroup.Group
	for name, data := range contents {
		g.Go(func() error { return w.write(tx.FS(), files{name: data}) })
	}
	w.must(g.Wait())
}

// threeRanks returns data files, an index and a state file.
func threeRanks(shards int, data string) files {
	all := files{"index": data, "state": data}
	for i := range shards {
		all[fmt.Sprint("data-", i)] = data
	}
	return all
}

func TestRoundTripsOfASoloCommit(t *testing.T) {
	// By copy each rank checks both names, copies, and removes the staged files.
	for s, commitTrips := range map[storage]int{onGCS: 3 + 3, {"gs", true}: 3*3 + 3} {
		s.run(t, func(w *world) {
			w.commit(threeRanks(4, "old"))
			p, contents := w.spawn(), threeRanks(14, "new")
			w.srv.ResetLog()
			var tx *transaction.Tx
			equal(w, "Begin", w.srv.RoundTrips(func() { tx = p.begin() }), 2)
			equal(w, "staging", w.srv.RoundTrips(func() { w.stageAtOnce(tx, contents) }), 1)
			equal(w, "Commit", w.srv.RoundTrips(func() { w.must(tx.Commit(w.ctx)) }), commitTrips)
			if !s.copies {
				// One of the 7 lists the staged files, and one asks for objects.move.
				equal(w, "requests", w.srv.Count(), 4*len(contents)+7)
			}
			w.wantFiles(contents)
			w.wantClean()
		})
	}
}

func TestRoundTripsOfASharedCommit(t *testing.T) {
	on(t, bothWays[:2], func(w *world) {
		w.commit(threeRanks(1, "old"))
		p := w.spawn()
		tx := p.begin()
		var token string
		equal(w, "Share", w.srv.RoundTrips(func() { token, _ = tx.Share(w.ctx) }), 2)
		equal(w, "Join", w.srv.RoundTrips(func() { tx = p.join(token) }), 3)
		equal(w, "staging", w.srv.RoundTrips(func() { w.stageAtOnce(tx, threeRanks(4, "new")) }), 3)
		w.stage(w.plain.join(token), files{"data-other": "new"})
		// As when alone, and 3 to seal, list and read, and 2 to clear. A move first
		// looks up the file that the other staged.
		want := map[bool]int{false: 6 + 5 + 1, true: 12 + 5}[w.copies]
		equal(w, "Commit", w.srv.RoundTrips(func() { w.must(tx.Commit(w.ctx)) }), want)
	})
}

func TestReadThroughAddsNoRoundTrip(t *testing.T) {
	onGCS.run(t, func(w *world) {
		w.commit(files{"state": "index", "index": "new"})
		reader := w.spawn()
		trips := w.srv.RoundTrips(func() {
			w.must(transaction.ReadThrough(w.ctx, reader.fsys, []string{w.root, w.at("index")}, func(fsys *filesystem.FS) error {
				equal(w, "index", w.read(fsys, w.read(fsys, "state")), "new")
				return nil
			}))
		})
		equal(w, "round trips of two reads", trips, 2)
	})
}

func TestNoByteIsUploadedTwice(t *testing.T) {
	on(t, bothWays[:2], func(w *world) {
		data := strings.Repeat("x", 256<<10)
		w.put(files{"old": data})
		w.srv.ResetLog()
		tx := w.plain.begin()
		w.stage(tx, files{"temp": data})
		_, err := tx.FS().Rename(w.ctx, w.at("temp"), w.at("a"), nil)
		w.must(err)
		_, err = tx.FS().Copy(w.ctx, w.at("a"), w.at("b"), nil)
		w.must(err)
		w.appendTo(tx.FS(), "old", "!")
		w.must(tx.Commit(w.ctx))
		if log := w.srv.Log(); log.BytesIn() > int64(len(data))+32<<10 || log.Of(gcstest.KindRead).BytesOut() > 4<<10 {
			w.Errorf("%d bytes went up and %d came down for %d", log.BytesIn(), log.BytesOut(), len(data))
		}
		w.wantFiles(files{"a": data, "b": data, "old": data + "!"})
		w.wantClean()
	})
}

// copyTree does to n files what a careful copy does, and commits.
func copyTree(tb testing.TB, fsys *filesystem.FS, root string, n int) {
	ctx := tb.Context()
	tx, err := transaction.Begin(ctx, fsys, root, nil)
	if err != nil {
		tb.Fatal(err)
	}
	var g errgroup.Group
	g.SetLimit(8)
	for i := range n {
		g.Go(func() error {
			uri := fmt.Sprintf("%s/dir-%d/file-%d", root, i/100, i)
			if _, err := tx.FS().Exists(ctx, uri, nil); err != nil {
				return err
			}
			_, err := tx.FS().WriteFile(ctx, uri, []byte("data"), &filesystem.CreateOptions{NoSync: true})
			return err
		})
	}
	if err = g.Wait(); err == nil {
		err = tx.Commit(ctx)
	}
	if err != nil {
		tb.Fatal(err)
	}
}

func TestWorkGrowsLinearly(t *testing.T) {
	perFile := func(n int) float64 {
		return testing.AllocsPerRun(1, func() { copyTree(t, memoryFS(), "mem://run", n) }) / float64(n)
	}
	if few, many := perFile(200), perFile(2000); many > 1.2*few {
		t.Errorf("a file takes %.0f allocations among 200, and %.0f among 2000", few, many)
	}
}

func BenchmarkCommit(b *testing.B) {
	for _, n := range []int{3, 1000, 10000} {
		b.Run(fmt.Sprint("memory/", n), func(b *testing.B) {
			for b.Loop() {
				copyTree(b, memoryFS(), "mem://run", n)
			}
		})
		b.Run(fmt.Sprint("disk/", n), func(b *testing.B) {
			fsys := filesystem.New()
			if err := fsys.Register("", local.New(nil)); err != nil {
				b.Fatal(err)
			}
			for b.Loop() {
				copyTree(b, fsys, b.TempDir(), n)
			}
		})
	}
}
