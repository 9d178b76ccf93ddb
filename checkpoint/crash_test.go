package checkpoint_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/transaction"
)

// killAtEachRequest runs work in a process that dies before its first request,
// then before its second, and so on until it lives to the end. Each time, prepare
// has filled the bucket, and check looks at it from a new process.
func killAtEachRequest(t *testing.T, opts gcstest.Options, prepare func(*store), work func(*store) error, check func(s *store, finished bool)) {
	inBucket(t, opts, func(t *testing.T, srv *gcstest.Server) {
		prepare(connectTo(t, srv))
		before := map[string][]byte{}
		for _, name := range srv.List(gcstest.Bucket, "") {
			before[name], _ = srv.Get(gcstest.Bucket, name)
		}
		for n, killed := 0, true; killed; n++ {
			srv.Reset()
			for name, data := range before {
				srv.Put(gcstest.Bucket, name, data)
			}
			kill := srv.KillFrom(n)
			err := work(connectTo(t, srv))
			time.Sleep(time.Minute) // whatever is still on its way arrives, and is refused
			kill.Remove()
			if killed = kill.Hits() > 0; !killed && err != nil {
				t.Fatal(err)
			}
			t.Logf("killed before request %d: %v", n, err)
			check(connectTo(t, srv), err == nil)
		}
	})
}

func (s *store) recoverRun() {
	s.t.Helper()
	_, err := transaction.Recover(s.t.Context(), s.FS, bucketRun, &transaction.RecoverOptions{OlderThan: -1})
	s.check(err)
}

func TestAKilledOverwriteLeavesTheOldOrTheNew(t *testing.T) {
	type options = checkpoint.SaveOptions
	for name, c := range map[string]struct {
		file      string
		old, next options
		noMove    bool
	}{
		"V2":                      {"m", options{}, options{}, false},
		"V2 without move":         {"m", options{}, options{}, true},
		"V2 with fewer shards":    {"m", options{MaxShardSize: 32}, options{}, false},
		"V2 to sharded V1":        {"m", options{}, options{Format: checkpoint.V1, MaxShardSize: 32}, false},
		"safetensors":             {"m.safetensors", options{}, options{}, false},
		"safetensors into shards": {"m.safetensors", options{}, options{MaxShardSize: 32}, false},
		"sharded safetensors":     {"m.safetensors", options{MaxShardSize: 32}, options{MaxShardSize: 32}, false},
	} {
		t.Run(name, func(t *testing.T) {
			uri := bucketRun + "/" + c.file
			killAtEachRequest(t, gcstest.Options{NoMove: c.noMove},
				func(s *store) { s.save(uri, s.weightsOf(1), &c.old) },
				func(s *store) error { return checkpoint.Save(s.t.Context(), s.FS, uri, s.weightsOf(2), &c.next) },
				func(s *store, finished bool) {
					got := s.load(uri)
					if !sameTensors(got, s.weightsOf(2)) && (finished || !sameTensors(got, s.weightsOf(1))) {
						s.t.Fatalf("loaded %v", got)
					}
					s.recoverRun()
					s.holds(uri, got)
					var own []string
					for _, file := range s.open(uri).Files() {
						own = append(own, filesystem.Base(file.URI))
					}
					s.hasFiles(bucketRun, own...)
				})
		})
	}
}

// publishedInOrder checks the folder as TensorFlow sees it, knowing nothing of
// transactions: each listed checkpoint has its index, and each index its data.
func (s *store) publishedInOrder() {
	s.t.Helper()
	files := s.filesIn(bucketRun)
	for line := range strings.Lines(string(s.get(bucketRun + "/checkpoint"))) {
		if parts := strings.Split(line, `"`); len(parts) == 3 && line[0] != '#' && !slices.Contains(files, parts[1]+".index") {
			s.t.Fatalf("%s is listed, and the files are %q", parts[1], files)
		}
	}
	for _, name := range files {
		if prefix, ok := strings.CutSuffix(name, ".index"); ok && !slices.Contains(files, prefix+".data-00000-of-00001") {
			s.t.Fatalf("%s has no data among %q", name, files)
		}
	}
}

func TestAKilledManagerLosesAndLeaksNothing(t *testing.T) {
	save := func(s *store, m *checkpoint.Manager) error { return m.Save(s.t.Context(), 3, s.weightsOf(3)) }
	prune := func(s *store, m *checkpoint.Manager) error {
		_, err := m.Prune(s.t.Context(), nil)
		return err
	}
	for name, c := range map[string]struct {
		work   func(*store, *checkpoint.Manager) error
		direct bool
		last   int64
	}{"save": {save, false, 3}, "direct save": {save, true, 3}, "prune": {prune, false, 2}} {
		t.Run(name, func(t *testing.T) {
			opts := &checkpoint.ManagerOptions{Keep: 1, NoTransaction: c.direct}
			killAtEachRequest(t, gcstest.Options{},
				func(s *store) { s.train(s.manager(bucketRun, nil), 1, 2) },
				func(s *store) error {
					m := s.manager(bucketRun, opts)
					return errors.Join(c.work(s, m), m.Close(s.t.Context()))
				},
				func(s *store, finished bool) {
					s.publishedInOrder()
					m := s.manager(bucketRun, opts)
					saved, err := m.Latest(s.t.Context())
					if s.check(err); saved.Step != c.last && (finished || saved.Step != 2) {
						s.t.Fatalf("the latest is %+v", saved)
					}
					s.holds(saved.URI, s.weightsOf(saved.Step))
					if !c.direct {
						s.train(m, 4)
						s.recoverRun()
						s.hasFiles(bucketRun, runFiles(4)...)
					}
				})
		})
	}
}

func TestANewManagerClearsWhatADeadOneStaged(t *testing.T) {
	inBucket(t, gcstest.Options{}, func(t *testing.T, srv *gcstest.Server) {
		s := connectTo(t, srv)
		tx, err := transaction.Begin(t.Context(), s.FS, bucketRun, nil)
		s.check(err)
		s.check(checkpoint.Save(t.Context(), tx.FS(), bucketRun+"/ckpt-1", s.weightsOf(1), nil))
		time.Sleep(25 * time.Hour)
		s.train(s.manager(bucketRun, nil), 1)
		s.hasFiles(bucketRun, runFiles(1)...)
	})
}

func TestAReaderRacingASaverAndAPruner(t *testing.T) {
	for _, dir := range []string{memRun, t.TempDir()} {
		const steps = 8
		s := newStore(t)
		saver, pruner := s.manager(dir, &checkpoint.ManagerOptions{Keep: 2, MaxShardSize: 32}), s.manager(dir, &checkpoint.ManagerOptions{Keep: 1})
		version := func(step int64) tensorMap {
			weights := s.weightsOf(step)
			return tensorMap{"a": weights["a"], "again": weights["a"], "c": weights["c"], "z": weights["a"]}
		}
		whole := func(got tensorMap, err error) error {
			for step := int64(0); err == nil && step <= steps; step++ {
				if sameTensors(got, version(step)) {
					return nil
				}
			}
			if errors.Is(err, filesystem.ErrChanged) {
				return nil
			}
			return errors.Join(err, fmt.Errorf("read %v", got))
		}
		save := func(step int64) error {
			sharded := &checkpoint.SaveOptions{MaxShardSize: 32}
			return errors.Join(saver.Save(t.Context(), step, version(step)),
				checkpoint.Save(t.Context(), s.FS, dir+"/best", version(step), sharded),
				checkpoint.Save(t.Context(), s.FS, dir+"/best.safetensors", version(step), sharded))
		}
		s.check(save(0))

		var rivals sync.WaitGroup
		done := make(chan struct{})
		for _, round := range []func() error{
			func() error { return whole(loadAll(s, dir)) },
			func() error { return whole(loadAll(s, dir+"/best")) },
			func() error { return whole(loadAll(s, dir+"/best.safetensors")) },
			func() error {
				tree := treeOf(version(0))
				saved, _, err := pruner.Restore(t.Context(), tree, nil)
				if len(saved.Skipped) > 0 {
					return fmt.Errorf("skipped %v for %s", saved.Skipped, saved.URI)
				}
				return whole(s.valuesOf(tree), err)
			},
			func() error {
				_, err := pruner.Prune(t.Context(), nil)
				if errors.Is(err, transaction.ErrConflict) || errors.Is(err, filesystem.ErrChanged) {
					return nil
				}
				return err
			},
		} {
			rivals.Go(func() {
				for {
					select {
					case <-done:
						return
					case <-time.After(time.Millisecond):
					}
					if err := round(); err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
		for step := int64(1); step <= steps && !t.Failed(); step++ {
			if err := save(step); err != nil {
				t.Error(err)
			}
		}
		close(done)
		rivals.Wait()
		s.holds(dir, version(steps))
	}
}

func TestRoundTripsOfASave(t *testing.T) {
	inBucket(t, gcstest.Options{}, func(t *testing.T, srv *gcstest.Server) {
		s := connectTo(t, srv)
		m := s.manager(bucketRun, &checkpoint.ManagerOptions{Keep: 1})
		s.train(m, 1)
		for _, c := range []struct {
			name string
			most int
			save func()
		}{
			{"safetensors", 1, func() { s.save(bucketRun+"/m.safetensors", s.weightsOf(1), nil) }},
			{"V2", 9, func() { s.save(bucketRun+"/m", s.weightsOf(1), nil) }},
			{"sharded V2", 9, func() { s.save(bucketRun+"/n", s.weightsOf(1), &checkpoint.SaveOptions{MaxShardSize: 1}) }},
			{"Manager", 14, func() { s.check(m.Save(t.Context(), 2, s.weightsOf(2))) }},
		} {
			time.Sleep(time.Minute)
			srv.ResetLog()
			if got := srv.RoundTrips(c.save); got > c.most {
				t.Errorf("%s took %d round trips, want at most %d:\n%v", c.name, got, c.most, srv.Log())
			}
		}
	})
}
