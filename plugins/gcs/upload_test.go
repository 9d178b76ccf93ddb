package gcs_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
)

func TestComposeTreeOfAnySize(t *testing.T) {
	// With parts of one byte, the size is the number of parts.
	simulate(t, gcstest.Options{}, gcs.Options{PartSize: 1, MaxRequests: 8}, func(b *bed) {
		for _, size := range []int{2, 31, 32, 33, 63, 64, 65, 32*32 + 33} {
			data := random(size)
			_, err := b.create("d/a", data).Commit()
			b.must(err)
			b.wantStored("d/a", data)
			b.wantNames("d/a")
		}
		for _, r := range b.srv.Log() {
			if r.Object != "d/a" && !strings.HasPrefix(r.Object, "d/"+filesystem.PartPrefix) {
				b.Fatalf("a part is not beside its target: %v", r)
			}
		}
		if peak := b.srv.PeakInFlight(); peak > 8+1 { // the probe needs no slot
			b.Errorf("%d requests at once", peak)
		}
	})
}

func TestLittleIsLeftToDoAtTheCommit(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{PartSize: 1}, func(b *bed) {
		b.srv.Put(bucket, "a", one)
		w := b.create("a", random(100))
		synctest.Wait()
		if trips := b.srv.RoundTrips(func() { _, err := w.Commit(); b.must(err) }); trips != 2 {
			b.Errorf("%d round trips, want the last part and one compose\n%v", trips, b.srv.Log())
		}
	})
}

func TestPartsAreRemovedOnEveryPath(t *testing.T) {
	for name, finish := range map[string]func(*bed, *filesystem.Writer){
		"abort": func(b *bed, w *filesystem.Writer) { b.must(w.Abort()) },
		"refused compose": func(b *bed, w *filesystem.Writer) {
			b.srv.Inject(named(gcstest.KindCompose, "a"), gcstest.Status(http.StatusForbidden))
			_, err := w.Commit()
			b.wantError(err, fs.ErrPermission)
		},
		"part that keeps arriving damaged": func(b *bed, w *filesystem.Writer) {
			synctest.Wait()
			b.srv.InjectAll(gcstest.On(gcstest.KindUpload, ""), gcstest.FlipRequest())
			_, err := w.Commit()
			b.wantError(err, filesystem.ErrCorrupt)
		},
		"swept part": func(b *bed, w *filesystem.Writer) {
			synctest.Wait()
			b.srv.Delete(bucket, b.srv.List(bucket, "")[0])
			if _, err := w.Commit(); err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "sweep") {
				b.Errorf("Commit = %v", err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, gcstest.Options{}, gcs.Options{PartSize: kib}, func(b *bed) {
				finish(b, b.create("a", random(30*kib)))
				b.wantNames()
			})
		})
	}
}

func TestPartsOfAKilledUploadAreHiddenAndSwept(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{PartSize: kib}, func(b *bed) {
		w := b.create("d/a", random(5*kib))
		synctest.Wait()
		dead := b.srv.KillFrom(0)
		if err := w.Abort(); err == nil || !strings.Contains(err.Error(), "d/"+filesystem.PartPrefix) {
			b.Errorf("Abort = %v, want it to name the parts", err)
		}
		dead.Remove()
		if names := b.list("", &filesystem.ListOptions{Recursive: true}); len(names) > 0 || len(b.srv.List(bucket, "")) == 0 {
			b.Errorf("listed %q of %q", names, b.srv.List(bucket, ""))
		}
		for _, err := range b.fsys.Sweep(b.Context(), root, &filesystem.SweepOptions{OlderThan: -1}) {
			b.must(err)
		}
		b.wantNames()
	})
}

func TestFallbackToOneStream(t *testing.T) {
	refuse := func(m gcstest.Match, code int) func(*bed) {
		return func(b *bed) { b.srv.InjectAll(m, gcstest.Status(code)) }
	}
	deletes := 0
	retention := func(r gcstest.Request) bool {
		if r.Kind == gcstest.KindDelete {
			deletes++
		}
		return r.Kind == gcstest.KindDelete && deletes > 1 || r.Kind == gcstest.KindCompose
	}
	for name, test := range map[string]struct {
		set      func(*bed)
		target   string
		stranded int
	}{
		"no right to delete": {set: func(b *bed) { b.srv.Configure(func(o *gcstest.Options) { o.Deny = gcstest.PermDelete }) }},
		"no right to read":   {set: func(b *bed) { b.srv.Configure(func(o *gcstest.Options) { o.Deny = gcstest.PermGet }) }},
		"no compose":         {set: refuse(gcstest.On(gcstest.KindCompose, ""), http.StatusBadRequest)},
		"retention":          {set: refuse(retention, http.StatusForbidden), stranded: 1},
		"long name":          {set: func(*bed) {}, target: strings.Repeat("d", 1000) + "/"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, gcstest.Options{Latency: time.Millisecond}, gcs.Options{PartSize: 100 * kib}, func(b *bed) {
				test.set(b)
				for _, data := range [][]byte{random(600 * kib), random(150 * kib)} {
					name := fmt.Sprint(test.target, len(data))
					b.write(name, data)
					b.wantStored(name, data)
				}
				if names := b.srv.List(bucket, ""); len(names) != 2+test.stranded || b.srv.Count(gcstest.KindUploadStart) != 1 {
					b.Errorf("the bucket holds %q\n%v", names, b.srv.Log())
				}
			})
		})
	}
}

func TestStreamWaitsForASlowWriterAndPublishesNothingOnAbort(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{PartSize: 256 * kib, NoCompose: true}, func(b *bed) {
		data := random(600 * kib)
		kept, dropped := b.create("kept", data), b.create("dropped", data)
		time.Sleep(time.Hour)
		b.must(dropped.Abort())
		b.srv.Inject(gcstest.On(gcstest.KindUploadChunk, ""), gcstest.Status(http.StatusServiceUnavailable))
		_, err := kept.Commit()
		b.must(err)
		b.wantStored("kept", data)
		b.wantNames("kept")
	})
}

func TestDroppedStreamIsNotAMissingFile(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{PartSize: 256 * kib, NoCompose: true}, func(b *bed) {
		b.srv.Inject(gcstest.At(2), gcstest.Status(http.StatusNotFound))
		err := b.tryWrite("a", random(600*kib), filesystem.Condition{})
		if err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "write the file again") {
			b.Errorf("the error is %v", err)
		}
		b.wantNames()
	})
}

func TestWrongResultOfAComposeIsReported(t *testing.T) {
	// The bare fake composes whatever has a part's name, whichever generation was asked for.
	simulate(t, gcstest.Options{Bare: true}, gcs.Options{PartSize: kib}, func(b *bed) {
		w := b.create("a", random(5*kib))
		synctest.Wait()
		part := b.srv.List(bucket, "")[0]
		data, _ := b.srv.Get(bucket, part)
		b.srv.Put(bucket, part, make([]byte, len(data)))
		_, err := w.Commit()
		b.wantError(err, filesystem.ErrCorrupt)
		b.wantError(err, filesystem.ErrOutcomeUnknown)
	})
}

func TestBytesLeaveAsTheyAreWritten(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{UploadMemory: 64 * kib}, func(b *bed) {
		w := b.create("a", random(mib))
		if sent := b.srv.Log().BytesIn(); sent < mib-64*kib {
			b.Errorf("only %d bytes had been sent when Write returned", sent)
		}
		b.must(w.Abort())
		b.wantNames()
	})
}

func TestLostRepliesDoNotMisleadTheProbe(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{PartSize: kib}, func(b *bed) {
		seen := map[string]bool{}
		b.srv.InjectAll(func(r gcstest.Request) bool {
			id := fmt.Sprint(r.Kind, r.Object)
			defer func() { seen[id] = true }()
			return !seen[id] && (r.Kind == gcstest.KindStat || r.Kind == gcstest.KindDelete)
		}, gcstest.LoseReply())
		b.write("a", random(10*kib))
		b.srv.ResetLog()
		b.write("b", random(10*kib))
		if n := b.srv.Count(gcstest.KindDelete); n != 0 {
			b.Errorf("%d deletes of parts that the compose removes", n)
		}
	})
}

func TestWritersWaitForMemory(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{UploadMemory: 64 * kib}, func(b *bed) {
		held := b.srv.InjectAll(gcstest.On(gcstest.KindUpload, ""), gcstest.PauseBefore())
		data := random(8 * kib)
		var wg sync.WaitGroup
		for i := range 50 {
			wg.Go(func() {
				if err := b.tryWrite(fmt.Sprint(i), data, filesystem.IfAbsent()); err != nil {
					b.Error(err)
				}
			})
		}
		synctest.Wait()
		if n := b.srv.Count(); n != 8 {
			b.Errorf("%d files of 8 KiB are under way in 64 KiB", n)
		}
		held.Release()
		wg.Wait()
		if n := b.srv.Count(); n != 50 {
			b.Errorf("50 files took %d requests", n)
		}
	})
}

func TestManyTinyWritersFitInLittleMemory(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{UploadMemory: 300 * kib}, func(b *bed) {
		start := time.Now()
		for i := range 300 {
			defer b.create(fmt.Sprint(i), one).Abort()
		}
		if b.wantRequests(); time.Since(start) > 0 {
			b.Errorf("the writers waited %v for memory", time.Since(start))
		}
	})
}

func TestHalfFullWritersOnOneGoroutineDoNotDeadlock(t *testing.T) {
	for _, noCompose := range []bool{false, true} {
		simulate(t, gcstest.Options{}, gcs.Options{UploadMemory: 64 * kib, MaxRequests: 1, NoCompose: noCompose}, func(b *bed) {
			data := random(18 * kib)
			var writers []*filesystem.Writer
			for i := range 20 {
				writers = append(writers, b.create(fmt.Sprint(i), nil))
			}
			for chunk := range slices.Chunk(data, 6*kib) {
				for _, w := range writers {
					_, err := w.Write(chunk)
					b.must(err)
				}
			}
			for i, w := range writers {
				_, err := w.Commit()
				b.must(err)
				b.wantStored(fmt.Sprint(i), data)
			}
			b.wantNoParts()
		})
	}
}

func TestWritingToAMissingBucket(t *testing.T) {
	for _, opts := range []gcs.Options{{}, {PartSize: 100 * kib}, {PartSize: 100 * kib, NoCompose: true}} {
		simulate(t, gcstest.Options{}, opts, func(b *bed) {
			_, err := b.fsys.WriteFile(b.Context(), "gs://absent/a", random(400*kib), nil)
			if b.wantError(err, fs.ErrNotExist); !strings.Contains(err.Error(), "bucket absent does not exist") {
				b.Errorf("the error is %q", err)
			}
		})
	}
}
