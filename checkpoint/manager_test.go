package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/tensor"
)

const memRun = "mem://b/run"

// runFiles names the state file and the files of each step.
func runFiles(steps ...int64) []string {
	names := []string{"checkpoint"}
	for _, step := range steps {
		names = append(names, fmt.Sprintf("ckpt-%d.index", step), fmt.Sprintf("ckpt-%d.data-00000-of-00001", step))
	}
	return names
}

func stepsOf(all []checkpoint.Saved) (steps []int64) {
	for _, saved := range all {
		steps = append(steps, saved.Step)
	}
	return steps
}

// putState writes a state file with no times, as the Saver of TensorFlow 1 does.
func (s *store) putState(dir string, paths ...string) {
	text := fmt.Sprintf("model_checkpoint_path: %q\n", paths[len(paths)-1])
	for _, path := range paths {
		text += fmt.Sprintf("all_model_checkpoint_paths: %q\n", path)
	}
	s.put(dir+"/checkpoint", []byte(text))
}

func (s *store) latestIs(dir, want string, skipped ...string) checkpoint.Saved {
	s.t.Helper()
	saved, err := s.manager(dir, nil).Latest(s.t.Context())
	s.check(err)
	named := func(got checkpoint.Skipped, want string) bool { return got.URI == dir+"/"+want && got.Err != nil }
	if saved.URI != dir+"/"+want || !slices.EqualFunc(saved.Skipped, skipped, named) {
		s.t.Fatalf("the latest is %+v, want %s after skipping %q", saved, want, skipped)
	}
	return saved
}

func (s *store) prune(dir string, keep int, opts checkpoint.PruneOptions, removed ...int64) *checkpoint.PruneReport {
	s.t.Helper()
	report, err := s.manager(dir, &checkpoint.ManagerOptions{Keep: keep}).Prune(s.t.Context(), &opts)
	if s.check(err); !slices.Equal(stepsOf(report.Removed), removed) {
		s.t.Fatalf("pruned %+v, want steps %d", report, removed)
	}
	return report
}

func TestManagerKeepsTheNewest(t *testing.T) {
	for _, dir := range []string{memRun, t.TempDir() + "/br[1]"} {
		s := newStore(t)
		m := s.manager(dir, &checkpoint.ManagerOptions{Keep: 2})
		s.train(m, 9, 10, 11, 12)
		s.hasFiles(dir, runFiles(11, 12)...)
		s.train(m, 10, 12, 10) // the run goes back, and the order of saves is what counts
		s.hasFiles(dir, runFiles(10, 12)...)
		s.holds(s.latestIs(dir, "ckpt-10").URI, s.weightsOf(10))
		if all, err := m.List(t.Context()); err != nil || !slices.Equal(stepsOf(all), []int64{12, 10}) {
			t.Errorf("listed %v, %v", all, err)
		}
	}
}

func TestManagerKeepsOneEachPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		for step := range int64(10) {
			s.train(s.manager(memRun, &checkpoint.ManagerOptions{Keep: 2, KeepEvery: 3 * time.Hour}), step)
			time.Sleep(time.Hour)
		}
		s.hasFiles(memRun, runFiles(3, 6, 8, 9)...)
		if report := s.prune(memRun, 1, checkpoint.PruneOptions{}, 8); !slices.Equal(stepsOf(report.Unlisted), []int64{3, 6}) {
			t.Errorf("unlisted: %v", report.Unlisted)
		}
	})
}

func TestRetentionCatchesUpWithALoweredLimit(t *testing.T) {
	s := newStore(t)
	s.train(s.manager(memRun, nil), 1, 2, 3, 4, 5, 6, 7, 8, 9, 10)
	all := s.filesIn(memRun)
	report := s.prune(memRun, 6, checkpoint.PruneOptions{DryRun: true}, 1, 2, 3, 4)
	s.hasFiles(memRun, all...)
	if done := s.prune(memRun, 6, checkpoint.PruneOptions{}, 1, 2, 3, 4); len(done.Files) != 8 || done.Bytes != report.Bytes || len(done.Kept) != 6 {
		t.Errorf("the dry run said %+v, and the real one %+v", report, done)
	}
	s.hasFiles(memRun, runFiles(5, 6, 7, 8, 9, 10)...)
	s.train(s.manager(memRun, &checkpoint.ManagerOptions{Keep: 3}), 11)
	s.hasFiles(memRun, runFiles(9, 10, 11)...)
}

func TestBrokenCheckpointsNeverPushOutTheLastGoodOne(t *testing.T) {
	s := newStore(t)
	s.train(s.manager(memRun, nil), 1, 2, 3, 4, 5)
	s.drop(memRun + "/ckpt-5.index")
	s.put(memRun+"/ckpt-4.data-00000-of-00001", []byte("cut"))
	s.flip(memRun+"/ckpt-3.index", 10)
	s.latestIs(memRun, "ckpt-2", "ckpt-5", "ckpt-4", "ckpt-3")
	s.prune(memRun, 1, checkpoint.PruneOptions{}, 1)

	s.drop(memRun + "/ckpt-2.data-00000-of-00001")
	_, _, err := s.manager(memRun, nil).Restore(t.Context(), treeOf(s.weightsOf(0)), nil)
	if s.fails(err, filesystem.ErrCorrupt, "ckpt-5"); strings.Contains(err.Error(), "has been saved") {
		t.Errorf("%v reads as a fresh start", err)
	}
}

func TestLatestWarnsOfAnUnfinishedSave(t *testing.T) {
	s := newStore(t)
	s.put(memRun+"/ckpt-30_temp/part-00000-of-00001.data-00000-of-00001", nil)
	s.put(memRun+"/ckpt-20.data-00000-of-00001", nil)
	_, err := s.manager(memRun, nil).Latest(t.Context())
	s.fails(err, fs.ErrNotExist)
	s.train(s.manager(memRun, nil), 10)
	s.latestIs(memRun, "ckpt-10", "ckpt-30", "ckpt-20")
}

func TestFolderWithoutAUsableStateFile(t *testing.T) {
	s := newStore(t)
	for _, suffix := range []string{"", ".safetensors"} {
		dir := memRun + suffix
		for _, step := range []int64{100, 9, 20} {
			s.save(fmt.Sprintf("%s/model_%d%s", dir, step, suffix), s.weightsOf(step), nil)
		}
		s.put(dir+"/events.out.1", nil)
		s.latestIs(dir, "model_100"+suffix)
		s.prune(dir, 1, checkpoint.PruneOptions{})
		s.prune(dir, 2, checkpoint.PruneOptions{Unlisted: true}, 9)

		s.put(dir+"/checkpoint", nil)
		s.latestIs(dir, "model_100"+suffix, "checkpoint")
		m := s.manager(dir, &checkpoint.ManagerOptions{Keep: 1})
		_, err := m.Prune(t.Context(), nil)
		s.fails(err, filesystem.ErrCorrupt, "model_checkpoint_path")
		s.train(m, 1)
		s.latestIs(dir, "ckpt-1")
		s.holds(dir+"/model_20"+suffix, s.weightsOf(20))

		s.drop(dir + "/checkpoint")
		_, err = m.Prune(t.Context(), &checkpoint.PruneOptions{Unlisted: true})
		s.fails(err, checkpoint.ErrAmbiguous, "model_")
	}
}

func TestPruneUnlistedLeavesLaterStepsAndOtherSeries(t *testing.T) {
	s := newStore(t)
	for _, name := range []string{"ckpt-1", "ckpt-2", "ckpt-3", "ckpt-4", "best-1"} {
		s.save(memRun+"/"+name, s.weightsOf(0), nil)
	}
	s.putState(memRun, "ckpt-3")
	s.prune(memRun, 2, checkpoint.PruneOptions{Unlisted: true}, 1)
	s.hasFiles(memRun, append(runFiles(2, 3, 4), "best-1.index", "best-1.data-00000-of-00001")...)
}

func TestSeriesDoNotPushEachOtherOut(t *testing.T) {
	s := newStore(t)
	s.train(s.manager(memRun, &checkpoint.ManagerOptions{Name: "best", Keep: 2}), 1, 2, 3)
	s.train(s.manager(memRun, &checkpoint.ManagerOptions{Keep: 1}), 4, 5)
	s.holds(memRun+"/best-2", s.weightsOf(2))
	s.prune(memRun, 1, checkpoint.PruneOptions{}, 2)
	s.hasFiles(memRun, append(runFiles(5), "best-3.index", "best-3.data-00000-of-00001")...)

	for _, name := range []string{"cp-09.ckpt", "cp-10.ckpt"} {
		s.save("mem://b/epochs/"+name, s.weightsOf(0), nil)
	}
	s.putState("mem://b/epochs", "cp-09.ckpt", "cp-10.ckpt")
	s.prune("mem://b/epochs", 1, checkpoint.PruneOptions{}, -1)
}

func TestPruneUnlistedAfterARestartLeavesLaterSteps(t *testing.T) {
	s := newStore(t)
	s.train(s.manager(memRun, nil), 1, 2, 5, 9)
	s.putState(memRun, "ckpt-9", "ckpt-2")
	s.prune(memRun, 1, checkpoint.PruneOptions{Unlisted: true}, 1, 9)
	s.hasFiles(memRun, runFiles(2, 5)...)
}

func TestRetentionRemovesOnlyWhatItCanProve(t *testing.T) {
	s, root := newStore(t), t.TempDir()
	dir := root + "/run"
	for _, name := range []string{"outside/a-1", "outside/a-2", "run/sub/a-3", "run/a-1", "run/copied-4", "run/a-7"} {
		s.save(root+"/"+name, s.weightsOf(0), nil)
	}
	s.save(dir+"/a-5", s.weightsOf(5), &checkpoint.SaveOptions{Format: checkpoint.V1})
	s.save(dir+"/a-6", s.weightsOf(6), &checkpoint.SaveOptions{Format: checkpoint.V1, MaxShardSize: 32})
	for _, name := range []string{"notes.txt", "book.index", "book.meta", "a-5.meta", "a-5.json", "a-50"} {
		s.put(dir+"/"+name, []byte("precious"))
	}
	s.putState(dir, "../outside/a-1", root+"/outside/a-2", "sub/a-3", "notes.txt", "book", "*", `D:\old\a-7`, "a-5", "a-6-?????-of-00002", "./a-7")
	want := slices.DeleteFunc(s.filesIn(root), func(name string) bool {
		return name == "run/a-5" || name == "run/a-5.meta" || strings.HasPrefix(name, "run/a-6")
	})
	s.prune(dir, 1, checkpoint.PruneOptions{}, 5, 6)
	s.hasFiles(root, want...)
}

func TestSavesLeaveUntimedCheckpointsAsTensorFlowDoes(t *testing.T) {
	s := newStore(t)
	s.train(s.manager(memRun, nil), 1, 2)
	s.putState(memRun, "/home/user/run/ckpt-1", "/home/user/run/ckpt-2")
	s.latestIs(memRun, "ckpt-2")
	s.train(s.manager(memRun, &checkpoint.ManagerOptions{Keep: 1}), 3, 4)
	s.hasFiles(memRun, runFiles(1, 2, 4)...)
	if state := string(s.get(memRun + "/checkpoint")); strings.Contains(state, "/home") {
		t.Errorf("the state file still has absolute paths:\n%s", state)
	}
}

func TestManagerTakesOverFromTensorFlow(t *testing.T) {
	s, dir := newStore(t), fixture.Copy(t, "run").Dir
	m, tree := s.manager(dir, &checkpoint.ManagerOptions{Keep: 2}), treeOf(tensorMap{"step": nil})
	saved, _, err := m.Restore(t.Context(), tree, nil)
	if s.check(err); saved.Step != 300 || !s.valuesOf(tree)["step"].Equal(tensor.Scalar[int64](300)) {
		t.Errorf("restored %v from %+v", s.valuesOf(tree), saved)
	}
	s.train(m, 400)
	s.hasFiles(dir, append(runFiles(300, 400), "expected.json")...)
}

func TestADeniedRequestDoesNotGetACheckpointSkipped(t *testing.T) {
	inBucket(t, gcstest.Options{}, func(t *testing.T, srv *gcstest.Server) {
		s := connectTo(t, srv)
		s.train(s.manager(bucketRun, nil), 1, 2)
		srv.Configure(func(o *gcstest.Options) { o.Deny = gcstest.PermList | gcstest.PermWrite })
		connectTo(t, srv).latestIs(bucketRun, "ckpt-2")

		srv.InjectAll(func(r gcstest.Request) bool { return strings.Contains(r.Object, "ckpt-2") }, gcstest.Status(http.StatusForbidden))
		_, err := connectTo(t, srv).manager(bucketRun, nil).Latest(t.Context())
		s.fails(err, fs.ErrPermission)
	})
}

func TestRemovalDoesNotHoldUpSaves(t *testing.T) {
	inBucket(t, gcstest.Options{}, func(t *testing.T, srv *gcstest.Server) {
		s, start := connectTo(t, srv), time.Now()
		m := s.manager(bucketRun, &checkpoint.ManagerOptions{Keep: 1})
		held := srv.InjectAll(gcstest.On(gcstest.KindDelete, ".data-"), gcstest.PauseBefore())
		for step := range int64(3) {
			s.check(m.Save(t.Context(), step, s.weightsOf(step)))
		}
		s.hasFiles(bucketRun, append(runFiles(2), "ckpt-0.data-00000-of-00001", "ckpt-1.data-00000-of-00001")...)
		if took := time.Since(start); took > 10*time.Second {
			t.Errorf("the saves took %v of fake time", took)
		}
		held.Release()
		s.train(m, 0)
		s.hasFiles(bucketRun, runFiles(0)...)
	})
}

func TestDataThatWasNotRemovedGoesWithTheNextSave(t *testing.T) {
	inBucket(t, gcstest.Options{}, func(t *testing.T, srv *gcstest.Server) {
		s := connectTo(t, srv)
		m := s.manager(bucketRun, &checkpoint.ManagerOptions{Keep: 1})
		denied := srv.InjectAll(gcstest.On(gcstest.KindDelete, ".data-"), gcstest.Status(http.StatusForbidden))
		s.train(m, 1)
		s.check(m.Save(t.Context(), 2, s.weightsOf(2)))
		s.fails(m.Flush(t.Context()), fs.ErrPermission, "old files remain")
		denied.Remove()
		s.train(s.manager(bucketRun, nil), 3)
		s.hasFiles(bucketRun, runFiles(2, 3)...)
	})
}

func TestBackgroundSaves(t *testing.T) {
	inBucket(t, gcstest.Options{}, func(t *testing.T, srv *gcstest.Server) {
		s := connectTo(t, srv)
		m := s.manager(bucketRun, &checkpoint.ManagerOptions{Background: true})
		held := srv.Inject(gcstest.From(0), gcstest.PauseBefore())
		ctx, cancel := context.WithCancel(t.Context())
		weights := s.weightsOf(1)
		s.check(m.Save(ctx, 1, weights))
		cancel()
		clear(weights["a"].Bytes())
		held.Release()
		s.check(m.Flush(t.Context()))
		s.holds(bucketRun, s.weightsOf(1))

		srv.Inject(gcstest.On(gcstest.KindUpload, ""), gcstest.Status(http.StatusForbidden))
		s.check(m.Save(t.Context(), 2, s.weightsOf(2)))
		s.fails(m.Save(t.Context(), 3, s.weightsOf(3)), fs.ErrPermission, "ckpt-2")
		s.check(m.Flush(t.Context()))
		s.hasFiles(bucketRun, runFiles(1, 3)...)

		s.check(m.SaveFunc(t.Context(), 4, func(ctx context.Context, _ *filesystem.FS, _ string) error {
			<-ctx.Done()
			return ctx.Err()
		}))
		s.fails(m.Close(ctx), context.Canceled, "ckpt-4")
		s.fails(m.Save(t.Context(), 5, nil), fs.ErrClosed)
	})
}

func TestASaveThatLosesToAPrunerRunsAgain(t *testing.T) {
	inBucket(t, gcstest.Options{}, func(t *testing.T, srv *gcstest.Server) {
		s := connectTo(t, srv)
		m := s.manager(bucketRun, nil)
		s.train(m, 1, 2)
		held := srv.Inject(gcstest.On(gcstest.KindUpload, "HEAD"), gcstest.PauseBefore())
		done := make(chan error)
		go func() { done <- m.Save(t.Context(), 3, s.weightsOf(3)) }()
		<-held.Reached()
		connectTo(t, srv).prune(bucketRun, 1, checkpoint.PruneOptions{}, 1)
		held.Release()
		s.check(<-done)
		s.hasFiles(bucketRun, runFiles(2, 3)...)
	})
}

func TestSaveFuncMustSaveSomething(t *testing.T) {
	s := newStore(t)
	m := s.manager(memRun, &checkpoint.ManagerOptions{Keep: 1})
	s.train(m, 1)
	s.fails(m.SaveFunc(t.Context(), 2, func(context.Context, *filesystem.FS, string) error { return nil }), fs.ErrInvalid, "no complete checkpoint")
	s.hasFiles(memRun, runFiles(1)...)
}

func TestWait(t *testing.T) {
	inBucket(t, gcstest.Options{}, func(t *testing.T, srv *gcstest.Server) {
		trainer, s := connectTo(t, srv), connectTo(t, srv)
		saver, watcher := trainer.manager(bucketRun, nil), s.manager(bucketRun, nil)
		var seen *checkpoint.Saved
		for _, step := range []int64{1, 2, 2} {
			time.AfterFunc(time.Minute, func() { trainer.train(saver, step) })
			start := time.Now()
			saved, err := watcher.Wait(t.Context(), seen)
			if s.check(err); saved.Step != step || time.Since(start) < time.Minute {
				t.Fatalf("after %v got %+v, want step %d", time.Since(start), saved, step)
			}
			seen = &saved
		}
		time.Sleep(time.Minute)
		srv.ResetLog()
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Second)
		defer cancel()
		_, err := watcher.Wait(ctx, seen)
		if s.fails(err, context.DeadlineExceeded); srv.Count() > 120 {
			t.Errorf("100 looks took %d requests", srv.Count())
		}

		trainer.drop(bucketRun + "/ckpt-2.index")
		ctx, cancel = context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		_, err = watcher.Wait(ctx, seen)
		s.fails(err, context.DeadlineExceeded)
	})
}

func TestWaitAfterNothingTakesStepZero(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		m := s.manager(memRun, nil)
		s.train(m, 0)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		first, err := m.Wait(ctx, &checkpoint.Saved{})
		s.check(err)
		_, err = m.Wait(ctx, &first)
		s.fails(err, context.DeadlineExceeded)
	})
}

func TestWaitAfterAnySpellingOfAStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		m := s.manager(memRun, nil)
		s.train(m, 7)
		for name, isNews := range map[string]bool{
			"0": true, "6": true, "best": true, "run/ckpt-6.data-00000-of-00009": true,
			"7": false, "ckpt-7.index": false, "ckpt-7-?????-of-00002": false,
		} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			if _, err := m.Wait(ctx, &checkpoint.Saved{URI: name}); (err == nil) != isNews {
				t.Errorf("after %s: %v", name, err)
			}
			cancel()
		}
	})
}

func TestADamagedHeadStopsReadsOnlyIfACommitMayBeUnfinished(t *testing.T) {
	for _, dir := range []string{memRun, t.TempDir()} {
		s := newStore(t)
		m := s.manager(dir, nil)
		s.train(m, 1)
		s.put(dir+"/.tffs-tx/HEAD", []byte("damaged"))
		s.holds(s.latestIs(dir, "ckpt-1").URI, s.weightsOf(1))
		s.fails(m.Save(t.Context(), 2, s.weightsOf(2)), filesystem.ErrCorrupt, "HEAD")

		s.put(dir+"/.tffs-tx/1-00/plan-00", nil)
		s.fails(s.openError(dir), filesystem.ErrCorrupt, "HEAD", "partly published")
	}
}

func TestWeightsUnderTheStateFilesNameAreNotReplaced(t *testing.T) {
	s := newStore(t)
	s.save("mem://b/v1", s.weightsOf(1), &checkpoint.SaveOptions{Format: checkpoint.V1})
	s.save("mem://b/m.safetensors", s.weightsOf(1), nil)
	for _, file := range []string{string(s.get("mem://b/v1")), string(s.get("mem://b/m.safetensors")), "PK\x03\x04archive/data.pkl"} {
		s.put(memRun+"/checkpoint", []byte(file))
		s.fails(s.manager(memRun, nil).Save(t.Context(), 2, s.weightsOf(2)), errors.ErrUnsupported, "move it away")
		if string(s.get(memRun+"/checkpoint")) != file {
			t.Errorf("%.20q was replaced", file)
		}
	}
}

func TestManagerRefuses(t *testing.T) {
	s := newStore(t)
	for _, opts := range []checkpoint.ManagerOptions{{Keep: -1}, {Name: "../x"}, {Name: ".tffs-x"}} {
		_, err := checkpoint.NewManager(s.FS, memRun, &opts)
		s.fails(err, fs.ErrInvalid)
	}
	m := s.manager(memRun, nil)
	s.fails(m.Save(t.Context(), -1, nil), fs.ErrInvalid, "negative")
	_, err := m.Prune(t.Context(), nil)
	s.fails(err, fs.ErrInvalid, "at least 1")
	_, err = s.manager(memRun, &checkpoint.ManagerOptions{Keep: 1}).Prune(t.Context(), nil)
	s.fails(err, fs.ErrNotExist)
}

func TestPruneSparesShardsThatAnotherIndexNames(t *testing.T) {
	s := newStore(t)
	uri := func(step int64) string { return fmt.Sprintf("%s/step-%d.safetensors", memRun, step) }
	for step := range int64(5) {
		s.save(uri(step), s.weightsOf(step), &checkpoint.SaveOptions{MaxShardSize: 32})
	}
	// An index is copied to mark the best step, and that step shares a shard with an earlier one.
	index := strings.ReplaceAll(string(s.get(uri(2)+".index.json")), "step-2-00001", "step-1-00001")
	s.put(uri(2)+".index.json", []byte(index))
	s.put(memRun+"/best.safetensors.index.json", []byte(strings.ReplaceAll(index, "step-1-", "step-2-")))
	s.put(memRun+"/broken.safetensors.index.json", []byte("{"))
	shared := s.load(uri(2))

	s.prune(memRun, 1, checkpoint.PruneOptions{Unlisted: true}, 0, 3)
	s.holds(memRun+"/best.safetensors", s.weightsOf(2))
	s.holds(uri(2), shared)
}

func TestRetentionSparesWhatALinkPointsTo(t *testing.T) {
	s, dir := newStore(t), t.TempDir()
	m := s.manager(dir, &checkpoint.ManagerOptions{Keep: 1})
	s.train(m, 1)
	links := []string{"best.data-00000-of-00001", "best.index"}
	for _, link := range links {
		symlink(t, strings.Replace(link, "best", "ckpt-1", 1), dir+"/"+link)
	}
	s.train(m, 2, 3)
	s.hasFiles(dir, append(links, runFiles(1, 3)...)...)
	s.prune(dir, 1, checkpoint.PruneOptions{Unlisted: true})
	s.holds(dir+"/best", s.weightsOf(1))

	for _, link := range links {
		s.check(os.Remove(dir + "/" + link))
	}
	s.prune(dir, 1, checkpoint.PruneOptions{Unlisted: true}, 1)
}
