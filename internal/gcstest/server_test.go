package gcstest_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/storage"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/tffs/tffs/internal/gcstest"
)

const (
	bucket = gcstest.Bucket
	chunk  = 256 << 10
)

// The fake links OpenCensus, which starts a goroutine when imported.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

// A bed is a server and Google's client for it, with retries off.
type bed struct {
	*gcstest.Server
	t      *testing.T
	bucket *storage.BucketHandle
}

func newBed(t *testing.T, opts *gcstest.Options, extra ...option.ClientOption) *bed {
	t.Helper()
	srv := gcstest.New(t, opts)
	client, err := storage.NewClient(t.Context(), append(extra,
		option.WithEndpoint(srv.Endpoint()), option.WithHTTPClient(srv.HTTPClient()), option.WithoutAuthentication())...)
	if err != nil {
		t.Fatal(err)
	}
	client.SetRetry(storage.WithPolicy(storage.RetryNever))
	return &bed{srv, t, client.Bucket(bucket)}
}

// inBubble runs f on fake time.
func inBubble(t *testing.T, opts gcstest.Options, f func(*testing.T, *bed)) {
	t.Helper()
	opts.InMemory = true
	synctest.Test(t, func(t *testing.T) { f(t, newBed(t, &opts)) })
}

func (b *bed) object(name string) *storage.ObjectHandle { return b.bucket.Object(name) }

func (b *bed) write(o *storage.ObjectHandle, data []byte) error {
	w := o.NewWriter(b.t.Context())
	w.ChunkSize = chunk
	_, err := w.Write(data)
	return errors.Join(err, w.Close())
}

func (b *bed) read(o *storage.ObjectHandle, offset, length int64) ([]byte, error) {
	r, err := o.NewRangeReader(b.t.Context(), offset, length)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func (b *bed) stat(o *storage.ObjectHandle) error {
	_, err := o.Attrs(b.t.Context())
	return err
}

// holds checks an object's bytes; nil means that it must not exist.
func (b *bed) holds(name string, want []byte) {
	b.t.Helper()
	got, ok := b.Get(bucket, name)
	if ok != (want != nil) || !bytes.Equal(got, want) {
		b.t.Errorf("%s holds %d bytes %.20q (exists: %v), want %d bytes %.20q\n%v", name, len(got), got, ok, len(want), want, b.Log())
	}
}

func (b *bed) wantStatus(err error, want int) {
	b.t.Helper()
	if got := status(err); got != want {
		b.t.Errorf("status %d (%v), want %d", got, err, want)
	}
}

func status(err error) int {
	if err == nil {
		return http.StatusOK
	}
	if e, ok := errors.AsType[*googleapi.Error](err); ok {
		return e.Code
	}
	if errors.Is(err, storage.ErrObjectNotExist) {
		return http.StatusNotFound
	}
	return 0
}

func random(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestWriteThenRead(t *testing.T) {
	for name, opts := range map[string]gcstest.Options{"strict": {}, "bare": {Bare: true}, "in memory": {InMemory: true}} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t, &opts)
			for _, size := range []int{0, 5, chunk, 2*chunk + 1} {
				data, o := random(size), b.object("a b/c+%?#é")
				b.wantStatus(b.write(o, data), 200)
				b.holds(o.ObjectName(), data)
				if got, err := b.read(o, 0, -1); err != nil || !bytes.Equal(got, data) {
					t.Errorf("read %d of %d bytes: %v", len(got), size, err)
				}
			}
			if got := b.Count(gcstest.KindUpload, gcstest.KindUploadStart); got != 4 {
				t.Errorf("%d uploads in the log, want 4:\n%v", got, b.Log())
			}
		})
	}
}

func TestRoundTripsCountsTheLongestChain(t *testing.T) {
	inBubble(t, gcstest.Options{}, func(t *testing.T, b *bed) {
		b.Put(bucket, "a", nil)
		got := b.RoundTrips(func() {
			var g errgroup.Group
			g.SetLimit(8)
			for range 20 {
				g.Go(func() error { return b.stat(b.object("a")) })
			}
			b.wantStatus(g.Wait(), 200)
			b.wantStatus(b.stat(b.object("a")), 200)
		})
		if got != 4 || b.PeakInFlight() != 8 {
			t.Errorf("%d round trips, %d at once; want 4 and 8", got, b.PeakInFlight())
		}
	})
}

func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		srv, err := gcstest.Start(nil)
		if err != nil {
			b.Fatal(err)
		}
		srv.Close()
	}
}

// Without serializeTimers this crashes the race detector.
func TestDueTimersCanFireTogetherBesideAServerInABubble(t *testing.T) {
	const goroutines, timers = 8, 5000
	synctest.Test(t, func(t *testing.T) {
		gcstest.New(t, &gcstest.Options{InMemory: true})
		var fired atomic.Int64
		var all sync.WaitGroup
		for range goroutines {
			all.Go(func() {
				for range timers {
					<-time.After(0)
					fired.Add(1)
				}
			})
		}
		all.Wait()
		if got := fired.Load(); got != goroutines*timers {
			t.Errorf("%d timers fired, want %d", got, goroutines*timers)
		}
	})
}
