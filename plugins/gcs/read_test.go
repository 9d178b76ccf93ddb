package gcs_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/crc"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
)

var anyRead = gcstest.On(gcstest.KindRead, "")

// readSlowly reads a whole file through the block cache.
func (b *bed) readSlowly(name string, opts *filesystem.OpenOptions) []byte {
	b.Helper()
	data, err := io.ReadAll(b.open(name, opts).NewReader(b.Context()))
	b.must(err)
	return data
}

func (b *bed) size(name string) int {
	b.Helper()
	info, err := b.fsys.Stat(b.Context(), root+name, nil)
	b.must(err)
	return int(info.Size)
}

func TestFirstRequestDescribesAndFetches(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{}, func(b *bed) {
		b.srv.Put(bucket, "a", one)
		opened := b.open("a", nil)
		got, err := io.ReadAll(opened.NewReader(b.Context()))
		b.must(err)
		b.wantBytes("reading", got, one)
		b.wantRequests(gcstest.KindRead)

		info, err := b.fsys.Stat(b.Context(), root+"a", &filesystem.StatOptions{Fresh: true})
		if b.must(err); info != opened.Info() {
			b.Errorf("Stat says %+v, Open %+v", info, opened.Info())
		}
	})
}

func TestReadNeverMixesGenerations(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{}, func(b *bed) {
		data := random(2 * kib)
		b.srv.Put(bucket, "a", data)
		f := b.open("a", &filesystem.OpenOptions{Prefetch: -1})
		b.srv.Inject(anyRead, gcstest.ResetReply())
		b.srv.Inject(anyRead, gcstest.Before(func(gcstest.Request) { b.srv.Put(bucket, "a", make([]byte, len(data))) }))
		_, err := f.ReadAt(b.Context(), make([]byte, len(data)), 0)
		b.wantError(err, filesystem.ErrChanged)
	})
}

func TestBrokenDownloadResumesWhileItAdvances(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{MaxRetries: 2}, func(b *bed) {
		data := random(64 * kib)
		b.srv.Put(bucket, "a", data)
		b.srv.InjectN(10, anyRead, gcstest.ResetReply())
		b.wantRead("a", data)
		if got := b.plugin.Stats().BytesRead; got != int64(len(data)) {
			b.Errorf("read %d bytes of a file of %d", got, len(data))
		}

		// Each reply brings half of what is left, so the last byte never comes.
		b.srv.ResetLog()
		b.srv.InjectAll(anyRead, gcstest.ResetReply())
		_, err := b.fsys.ReadFile(b.Context(), root+"a", nil)
		if n := b.srv.Count(); err == nil || !strings.Contains(err.Error(), "gave up") || n > 2*(16+3) {
			b.Errorf("error %v after %d requests", err, n)
		}
	})
}

func TestRetriesAreBounded(t *testing.T) {
	for name, test := range map[string]struct {
		fault    gcstest.Fault
		opts     gcs.Options
		requests int
	}{
		"by count":  {gcstest.Status(http.StatusServiceUnavailable), gcs.Options{}, 11},
		"by time":   {gcstest.PauseBefore(), gcs.Options{StallTimeout: 50 * time.Second, NoHedge: true}, 3},
		"off":       {gcstest.Status(http.StatusTooManyRequests), gcs.Options{MaxRetries: gcs.Off}, 1},
		"permanent": {gcstest.Status(http.StatusForbidden), gcs.Options{}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, gcstest.Options{}, test.opts, func(b *bed) {
				b.srv.InjectAll(anyRead, test.fault)
				_, err := b.fsys.ReadFile(b.Context(), root+"a", &filesystem.OpenOptions{FileOnly: true})
				stats := b.plugin.Stats()
				if err == nil || b.srv.Count() != test.requests || stats.Requests != int64(test.requests) || stats.Retries != stats.Requests-1 {
					b.Errorf("error %v, %+v\n%v", err, stats, b.srv.Log())
				}
			})
		})
	}
}

func TestOwnChangesShowAtOnceAndOthersWithinTheAge(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{}, func(b *bed) {
		ctx, want := b.Context(), func(data []byte) {
			b.Helper()
			b.wantBytes("reading", b.readSlowly("a", nil), data)
			if got := b.size("a"); got != len(data) {
				b.Errorf("size %d, want %d", got, len(data))
			}
		}
		b.write("a", one)
		want(one)
		b.must(b.append("a", two))
		want([]byte("one\ntwo\n"))
		b.write("b", three)
		_, err := b.fsys.Copy(ctx, root+"b", root+"a", nil)
		b.must(err)
		want(three)

		b.srv.Put(bucket, "a", one)
		b.srv.ResetLog()
		want(three)
		b.wantRequests()
		time.Sleep(5*time.Second + 1)
		want(one)

		b.srv.Put(bucket, "a", three)
		b.wantBytes("reading afresh", b.readSlowly("a", &filesystem.OpenOptions{Fresh: true}), three)
		b.srv.Put(bucket, "a", one)
		b.fsys.FlushCaches()
		want(one)

		_, err = b.fsys.Rename(ctx, root+"a", root+"b", nil)
		b.must(err)
		_, err = b.fsys.Stat(ctx, root+"a", nil)
		b.wantError(err, fs.ErrNotExist)
	})
}

func TestStaleStatDoesNotFailALaterRead(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{}, func(b *bed) {
		b.srv.Put(bucket, "a", one)
		b.size("a")
		b.srv.Put(bucket, "a", three)
		b.wantBytes("reading", b.readSlowly("a", nil), three)
	})
}

func TestSlowStatCannotHideOurWrite(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{}, func(b *bed) {
		b.write("a", one)
		slow := b.srv.Inject(named(gcstest.KindStat, "a"), gcstest.PauseAfter())
		go b.size("a")
		<-slow.Reached()
		b.write("a", three)
		slow.Release()
		synctest.Wait()
		if got := b.size("a"); got != len(three) {
			b.Errorf("size %d, want %d", got, len(three))
		}
	})
}

func TestRepeatedReadsCostNothing(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{BlockSize: 64 * kib}, func(b *bed) {
		b.srv.Put(bucket, "a", random(mib))
		f, p := b.open("a", nil), make([]byte, 100)
		read := func() {
			if _, err := f.ReadAt(b.Context(), p, 500*kib); err != nil {
				b.Error(err)
			}
		}
		read()
		synctest.Wait()
		b.srv.ResetLog()
		if allocs := testing.AllocsPerRun(100, read); allocs != 0 {
			b.Errorf("%v allocations a read", allocs)
		}
		b.wantRequests()
		if s := b.plugin.Stats(); s.BlockHits != 101 || s.BlockMisses != 1 {
			b.Errorf("%+v", s)
		}
	})
}

func TestZeroSizesMeanWhatTheyDoInTensorFlow(t *testing.T) {
	for variable, reads := range map[string]int{"GCS_READ_CACHE_MAX_SIZE_MB": 2, "GCS_READ_CACHE_BLOCK_SIZE_MB": 6} {
		simulate(t, gcstest.Options{}, gcs.Options{Getenv: environment(variable, "0")}, func(b *bed) {
			b.srv.Put(bucket, "a", three)
			for range 2 {
				f := b.open("a", &filesystem.OpenOptions{Prefetch: -1})
				for off := range int64(3) {
					_, err := f.ReadAt(b.Context(), make([]byte, 1), off)
					b.must(err)
				}
			}
			if got := b.srv.Count(gcstest.KindRead); got != reads {
				b.Errorf("%s=0: %d requests for bytes, want %d", variable, got, reads)
			}
		})
	}
}

func TestDamagedBlockDoesNotStayInTheCache(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{BlockSize: kib}, func(b *bed) {
		data, bare := random(4*kib), &filesystem.OpenOptions{Prefetch: -1}
		b.srv.Put(bucket, "a", data)
		b.srv.Inject(anyRead, gcstest.FlipReply())
		_, err := b.open("a", bare).ReadAt(b.Context(), make([]byte, 1), 0)
		b.must(err)
		_, err = io.ReadAll(b.open("a", bare).NewReader(b.Context()))
		b.wantError(err, filesystem.ErrCorrupt)
		b.wantBytes("the next reading", b.readSlowly("a", bare), data)
	})
}

func TestGzipSizeRangesAndChecksumAgree(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{BlockSize: 64}, func(b *bed) {
		b.srv.PutGzip(bucket, "a", slices.Repeat(random(500), 100))
		stored, _ := b.srv.Get(bucket, "a")
		for _, prefetch := range []int64{-1, 100, 0} {
			b.fsys.FlushCaches()
			opts := &filesystem.OpenOptions{Prefetch: prefetch}
			b.wantBytes("reading", b.readSlowly("a", opts), stored)
			if info := b.open("a", opts).Info(); info.Size != int64(len(stored)) || info.CRC32C.Value != crc.Checksum(stored) {
				b.Errorf("%+v does not describe the %d stored bytes", info, len(stored))
			}
		}
	})
}

func TestTailingFetchesAboutWhatWasAdded(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{}, func(b *bed) {
		const step, polls = 2 * kib, 15
		data := random(step * polls)
		for end := step; end <= len(data); end += step {
			for i := range 3 {
				name := fmt.Sprint("events", i)
				b.srv.Put(bucket, name, data[:end])
				got, err := io.ReadAll(b.open(name, &filesystem.OpenOptions{Fresh: true}).NewRangeReader(b.Context(), int64(end-step), mib))
				b.must(err)
				b.wantBytes("the tail", got, data[end-step:end])
			}
		}
		if got := b.plugin.Stats().BytesRead; got != int64(3*len(data)) {
			b.Errorf("fetched %d bytes for %d added", got, 3*len(data))
		}
	})
}

func TestEmptyObjectIsAPlainEndOfFile(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{}, func(b *bed) {
		b.srv.Put(bucket, "empty", nil)
		b.srv.Put(bucket, "short", one)
		for _, name := range []string{"empty", "short"} {
			f := b.open(name, &filesystem.OpenOptions{Prefetch: 10, PrefetchOffset: 4})
			if n, err := f.ReadAt(b.Context(), make([]byte, 10), 4); n != 0 || !errors.Is(err, io.EOF) {
				b.Errorf("%s: ReadAt = %d, %v", name, n, err)
			}
		}
	})
}

func TestOddNames(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{PartSize: 3}, func(b *bed) {
		for _, name := range []string{"a b+c%2Fd", "q?x=1&y#z", `*[\;`, "é/日本", "a//b", "/lead", "a/../b", "./x", "o/compose", strings.Repeat("n", 1024)} {
			b.write(name, three)
			b.wantNames(name)
			b.wantRead(name, three)
			b.must(b.fsys.Remove(b.Context(), root+name, nil))
		}
		b.srv.ResetLog()
		for _, uri := range []string{root + "a\nb", root + "\xff", root + "..", root + strings.Repeat("n", 1025), "gs:///a", "gs://b?x=/a", "gs://../a"} {
			_, err := b.fsys.WriteFile(b.Context(), uri, one, nil)
			b.wantError(err, fs.ErrInvalid)
		}
		b.wantRequests()
	})
}
