package gcs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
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

// onBadDays runs test against servers that delay or fail about a quarter of the
// requests, so that hedges and retries meet.
func onBadDays(t *testing.T, test func(*bed, *rand.Rand)) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			server := distant
			server.NoMove = seed%4 == 0
			simulate(t, server, gcs.Options{PartSize: 8 * kib}, func(b *bed) {
				defer time.Sleep(time.Minute) // for the server's sleepers
				dice := func(r gcstest.Request) *rand.Rand { return rand.New(rand.NewPCG(seed, uint64(r.Index))) }
				nap := func(r gcstest.Request) { time.Sleep(time.Duration(60+dice(r).Int()%333) * time.Millisecond) }
				for i, fault := range []gcstest.Fault{
					gcstest.Before(nap), gcstest.Before(nap), gcstest.After(nap), gcstest.After(nap),
					gcstest.LoseReply(), gcstest.ResetReply(),
					gcstest.Status(http.StatusServiceUnavailable), gcstest.StatusAfter(http.StatusServiceUnavailable),
				} {
					b.srv.InjectAll(func(r gcstest.Request) bool { return dice(r).IntN(32) == i }, fault)
				}
				test(b, rand.New(rand.NewPCG(0, seed)))
			})
		})
	}
}

func TestHedgesAmongFaultsChangeEachFileOnce(t *testing.T) {
	onBadDays(t, func(b *bed, rng *rand.Rand) {
		files := map[string][]byte{}
		for range 25 {
			name, other := fmt.Sprint(rng.IntN(2)), fmt.Sprint(rng.IntN(3))
			data := random([]int{0, 50, 50, 9 * kib}[rng.IntN(4)] * (1 + rng.IntN(2)))
			old, exists := files[name]
			var err error
			switch op := rng.IntN(5); {
			case op == 0:
				err, files[name] = b.tryWrite(name, data, filesystem.Condition{}), data
			case op == 1:
				err, files[name] = b.append(name, data), slices.Concat(old, data)
			case !exists:
				_, missing := b.fsys.ReadFile(b.Context(), root+name, nil)
				b.wantError(missing, fs.ErrNotExist)
			case op == 2:
				err = b.fsys.Remove(b.Context(), root+name, nil)
				delete(files, name)
			case op == 3:
				_, err = b.fsys.Rename(b.Context(), root+name, root+other, nil)
				delete(files, name)
				files[other] = old
			default:
				b.wantRead(name, old)
			}
			b.must(err)
		}
		time.Sleep(time.Minute)
		if got, want := b.list("", nil), slices.Sorted(maps.Keys(files)); !slices.Equal(got, want) {
			b.Errorf("the bucket lists %q, want %q\n%v", got, want, b.srv.Log())
		}
		for name, data := range files {
			b.wantStored(name, data)
		}
	})
}

func TestHedgesAmongFaultsAppendEachLineOnce(t *testing.T) {
	onBadDays(t, func(b *bed, _ *rand.Rand) {
		const writers, lines = 3, 5
		line := func(writer, i int) []byte { return fmt.Appendf(nil, "<%d %d>", writer, i) }
		var errs [writers][lines]error
		var wg sync.WaitGroup
		for writer := range writers {
			peer := b.peer()
			wg.Go(func() {
				for i := range lines {
					errs[writer][i] = peer.append("log", line(writer, i))
				}
			})
		}
		wg.Wait()
		time.Sleep(time.Minute)
		stored, _ := b.srv.Get(bucket, "log")
		for writer := range writers {
			for i, err := range errs[writer] {
				n := bytes.Count(stored, line(writer, i))
				if known := !errors.Is(err, filesystem.ErrOutcomeUnknown); n > 1 || known && (err != nil || n == 0) {
					b.Errorf("%s is there %d times, after error %v\n%v", line(writer, i), n, err, b.srv.Log())
				}
			}
		}
	})
}

// lateHeaders delivers the headers of the first download just as it is cancelled.
type lateHeaders struct {
	http.RoundTripper
	first sync.Once
}

func (l *lateHeaders) RoundTrip(r *http.Request) (*http.Response, error) {
	late := false
	if !strings.HasPrefix(r.URL.Path, "/storage/") {
		l.first.Do(func() { late = true })
	}
	reply, err := l.RoundTripper.RoundTrip(r)
	if late {
		<-r.Context().Done()
	}
	return reply, err
}

func TestCancelledDownloadDoesNotWinItsRace(t *testing.T) {
	simulate(t, distant, gcs.Options{}, func(b *bed) {
		b.srv.Put(bucket, "a", random(mib))
		b.srv.Inject(gcstest.On(gcstest.KindRead, "a"), gcstest.After(func(gcstest.Request) { b.srv.Delete(bucket, "a") }))
		client := &http.Client{Transport: &lateHeaders{RoundTripper: b.srv.HTTPClient().Transport}}
		_, err := connect(b.T, b.srv, gcs.Options{HTTPClient: client}).fsys.ReadFile(b.Context(), root+"a", nil)
		b.wantError(err, fs.ErrNotExist)
	})
}
