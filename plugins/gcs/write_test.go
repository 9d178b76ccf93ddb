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
	"time"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
)

var one, two, three = []byte("one\n"), []byte("two\n"), []byte("three\n")

// named matches the requests of one kind for exactly one name.
func named(kind gcstest.Kind, name string) gcstest.Match {
	return func(r gcstest.Request) bool { return r.Kind == kind && r.Object == name }
}

// loseReplyThen loses the reply to the first matching request, and calls f
// before the retry is carried out.
func (b *bed) loseReplyThen(m gcstest.Match, f func()) {
	b.srv.Inject(m, gcstest.LoseReply())
	b.srv.Inject(m, gcstest.Before(func(gcstest.Request) { f() }))
}

func TestSmallFileIsOneConditionalRequest(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{PartSize: 4 * kib}, func(b *bed) {
		for _, data := range [][]byte{nil, one, random(4 * kib)} {
			b.write("a", data)
			if !b.srv.Log()[0].Query.Has("ifGenerationMatch") {
				b.Errorf("the upload has no condition: %v", b.srv.Log()[0].Query)
			}
			b.wantRequests(gcstest.KindUpload)
		}
		b.srv.Put(bucket, "a", two)
		b.write("a", three)
		b.wantRequests(gcstest.KindUpload, gcstest.KindStat, gcstest.KindUpload)
		b.wantStored("a", three)
	})
}

func TestLateRequestCannotUndoALaterWrite(t *testing.T) {
	for kind, first := range map[gcstest.Kind]func(*bed) error{
		gcstest.KindUpload:  func(b *bed) error { return b.tryWrite("a", two, filesystem.Condition{}) },
		gcstest.KindCompose: func(b *bed) error { return b.append("a", two) },
		gcstest.KindDelete:  func(b *bed) error { return b.fsys.Remove(b.Context(), root+"a", nil) },
		gcstest.KindRewrite: func(b *bed) error { _, err := b.fsys.Copy(b.Context(), root+"b", root+"a", nil); return err },
		gcstest.KindMove:    func(b *bed) error { _, err := b.fsys.Rename(b.Context(), root+"b", root+"a", nil); return err },
	} {
		t.Run(string(kind), func(t *testing.T) {
			simulate(t, gcstest.Options{}, gcs.Options{}, func(b *bed) {
				b.write("a", one)
				b.write("b", one)
				late := b.srv.Inject(named(kind, "a"), gcstest.Late())
				b.must(first(b))
				b.write("a", three)
				b.write("b", two)
				<-late.Reached()
				late.Release()
				b.wantStored("a", three)
			})
		})
	}
}

func TestLostReplyThenAnotherWriter(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{}, func(b *bed) {
		peer, upload := b.peer(), named(gcstest.KindUpload, "a")

		// Our write came first, but no trace of it is left.
		version := b.write("a", one).Version
		b.loseReplyThen(upload, func() { b.srv.Put(bucket, "a", three) })
		err := b.tryWrite("a", two, filesystem.IfVersion(version))
		if b.wantError(err, filesystem.ErrOutcomeUnknown); errors.Is(err, filesystem.ErrPrecondition) {
			b.Errorf("%v promises that nothing changed", err)
		}

		// The other write names our base as its own, so ours cannot have happened.
		version = b.write("a", one).Version
		b.srv.Inject(upload, gcstest.Status(http.StatusServiceUnavailable))
		b.srv.Inject(upload, gcstest.Before(func(gcstest.Request) { peer.write("a", three) }))
		b.wantError(b.tryWrite("a", two, filesystem.IfVersion(version)), filesystem.ErrPrecondition)

		// An append keeps our mark, and must not be overwritten by a repeat.
		b.write("a", one)
		b.loseReplyThen(upload, func() { peer.must(peer.append("a", three)) })
		version = b.write("a", two).Version
		b.wantStored("a", slices.Concat(two, three))
		b.wantError(b.tryWrite("a", one, filesystem.IfVersion(version)), filesystem.ErrPrecondition)
	})
}

func TestAppendIsNotDoubledWhenOthersAppendBeforeItsRetry(t *testing.T) {
	for others, want := range map[int]error{3: nil, 40: filesystem.ErrOutcomeUnknown} {
		simulate(t, gcstest.Options{}, gcs.Options{}, func(b *bed) {
			b.write("a", one)
			peer := b.peer()
			b.loseReplyThen(named(gcstest.KindCompose, "a"), func() {
				for range others {
					peer.must(peer.append("a", three))
				}
			})
			b.wantError(b.append("a", two), want)
			b.wantStored("a", slices.Concat(one, two, slices.Repeat(three, others)))
		})
	}
}

func TestRacingAppendersLoseNothing(t *testing.T) {
	for name, server := range map[string]gcstest.Options{"free": {}, "one write a second": {WriteInterval: time.Second}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, server, gcs.Options{}, func(b *bed) {
				b.srv.InjectAll(func(r gcstest.Request) bool { return r.Index%7 == 3 }, gcstest.LoseReply())
				var want []string
				var wg sync.WaitGroup
				for i := range 6 {
					lines := []string{fmt.Sprint(i, "a\n"), fmt.Sprint(i, "b\n"), fmt.Sprint(i, "c\n"), fmt.Sprint(i, "d\n")}
					want = append(want, lines...)
					peer := b.peer()
					wg.Go(func() {
						for _, line := range lines {
							if err := peer.append("log", []byte(line)); err != nil {
								b.Error(err)
							}
						}
					})
				}
				wg.Wait()
				data, _ := b.srv.Get(bucket, "log")
				if got := slices.Sorted(strings.Lines(string(data))); !slices.Equal(got, want) {
					b.Errorf("the log holds %q", data)
				}
				b.wantNames("log")
			})
		})
	}
}

func TestAppendSendsOnlyNewBytesAndKeepsAttributes(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{}, func(b *bed) {
		old := random(100 * kib)
		b.srv.PutObject(gcstest.Object{
			Bucket: bucket, Name: "a", Data: old, ContentType: "text/plain", StorageClass: "NEARLINE", Metadata: map[string]string{"k": "v"},
		})
		b.must(b.append("a", one))
		b.srv.ResetLog()
		if trips := b.srv.RoundTrips(func() { b.must(b.append("a", two)) }); trips != 2 {
			b.Errorf("%d round trips, want 2\n%v", trips, b.srv.Log())
		}
		if log := b.srv.Log(); log.BytesIn()+log.BytesOut() > 10*kib {
			b.Errorf("too many bytes travelled\n%v", log)
		}
		b.wantStored("a", slices.Concat(old, one, two))
		if o, _ := b.srv.Object(bucket, "a"); o.ContentType != "text/plain" || o.StorageClass != "NEARLINE" || o.Metadata["k"] != "v" {
			b.Errorf("type %q, class %q, metadata %v", o.ContentType, o.StorageClass, o.Metadata)
		}
	})
}

func TestAppendByRewriting(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{Getenv: environment("GCS_APPEND_MODE", "rewrite")}, func(b *bed) {
		b.must(b.append("a", one))
		b.must(b.append("a", two))
		b.wantStored("a", slices.Concat(one, two))
		if n := b.srv.Count(gcstest.KindCompose); n != 0 {
			b.Errorf("%d composes", n)
		}
		b.srv.PutGzip(bucket, "packed", one)
		b.wantError(b.append("packed", two), fs.ErrInvalid)
	})
}

func TestHotNameIsPaced(t *testing.T) {
	simulate(t, gcstest.Options{WriteInterval: time.Second}, gcs.Options{}, func(b *bed) {
		for range 20 {
			b.write("state", one)
		}
		if n := b.srv.Count(); n > 25 {
			b.Errorf("20 writes took %d requests\n%v", n, b.srv.Log())
		}
	})
}

func TestFrequentFlushesAreMerged(t *testing.T) {
	simulate(t, gcstest.Options{WriteInterval: time.Second}, gcs.Options{}, func(b *bed) {
		w, err := b.fsys.Append(b.Context(), root+"log", nil)
		b.must(err)
		for range 100 {
			_, err := w.Write(one)
			b.must(errors.Join(err, w.Flush()))
			time.Sleep(100 * time.Millisecond)
		}
		b.must(w.Close())
		b.wantStored("log", slices.Repeat(one, 100))
		if n := b.srv.Count(gcstest.KindCompose); n > 15 {
			b.Errorf("100 flushes took %d composes", n)
		}
	})
}

func TestCopyKeepsAttributesAndCrossesBuckets(t *testing.T) {
	simulate(t, gcstest.Options{RewriteBytes: 100}, gcs.Options{MaxRetries: 1}, func(b *bed) {
		data := random(2000)
		b.srv.PutObject(gcstest.Object{
			Bucket: bucket, Name: "a", Data: data, ContentType: "text/plain", ContentEncoding: "gzip", Metadata: map[string]string{"k": "v"},
		})
		_, err := b.fsys.Copy(b.Context(), root+"a", "gs://other/a", nil)
		b.wantError(err, fs.ErrNotExist)

		// A copy that advances between failures outlasts the limit on retries.
		b.srv.CreateBucket("other")
		b.srv.InjectAll(func(r gcstest.Request) bool { return r.Index%3 == 0 }, gcstest.Status(http.StatusServiceUnavailable))
		_, err = b.fsys.Rename(b.Context(), root+"a", "gs://other/a", nil)
		b.must(err)
		o, _ := b.srv.Object("other", "a")
		if b.wantBytes("the copy", o.Data, data); o.ContentType != "text/plain" || o.ContentEncoding != "gzip" || o.Metadata["k"] != "v" {
			b.Errorf("type %q, encoding %q, metadata %v", o.ContentType, o.ContentEncoding, o.Metadata)
		}
		b.wantNames()
	})
}

func TestSourceReplacedDuringRename(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{}, func(b *bed) {
		replace := gcstest.Before(func(gcstest.Request) { b.srv.Put(bucket, "a", two) })
		pinned := &filesystem.RenameOptions{IfSource: filesystem.IfVersion(b.write("a", one).Version)}
		b.srv.Inject(named(gcstest.KindMove, "b"), replace)
		_, err := b.fsys.Rename(b.Context(), root+"a", root+"b", pinned)
		b.wantError(err, filesystem.ErrPrecondition)

		b.write("a", one)
		b.srv.Inject(named(gcstest.KindMove, "b"), replace)
		_, err = b.fsys.Rename(b.Context(), root+"a", root+"b", nil)
		b.must(err)
		b.wantStored("b", two)
		b.wantNames("b")
	})
}

func TestMovingOurOwnFileIsOneRequest(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{StatMaxAge: gcs.Off}, func(b *bed) {
		opts := &filesystem.RenameOptions{IfSource: filesystem.IfVersion(b.write("a", one).Version), If: filesystem.IfAbsent()}
		_, err := b.fsys.Rename(b.Context(), root+"a", root+"b", opts)
		b.must(err)
		b.wantRequests(gcstest.KindUpload, gcstest.KindMove)
	})
}

func TestMoveIsProbedOnce(t *testing.T) {
	for _, server := range []gcstest.Options{{}, {NoMove: true}, {Deny: gcstest.PermList}, {Bare: true}} {
		simulate(t, server, gcs.Options{}, func(b *bed) {
			for _, dir := range []string{root, root + "some/dir"} {
				can, err := b.fsys.CanMove(b.Context(), dir)
				if b.must(err); can == (server.NoMove || server.Bare) {
					b.Errorf("CanMove = %v on %+v", can, server)
				}
			}
			b.wantRequests(gcstest.KindMove)
		})
	}
}
