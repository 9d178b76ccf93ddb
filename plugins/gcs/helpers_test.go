package gcs_test

import (
	"bytes"
	"cmp"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
)

const (
	bucket = gcstest.Bucket
	root   = "gs://" + bucket + "/"
	kib    = 1 << 10
	mib    = 1 << 20
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

// A bed is a plugin and the server that it talks to.
type bed struct {
	*testing.T
	srv    *gcstest.Server
	plugin *gcs.Plugin
	fsys   *filesystem.FS
}

// environment returns a Getenv that knows only the given names and values.
func environment(pairs ...string) func(string) string {
	return func(name string) string {
		for pair := range slices.Chunk(pairs, 2) {
			if pair[0] == name {
				return pair[1]
			}
		}
		return ""
	}
}

// connect returns a new plugin for srv, as another process would have.
func connect(t *testing.T, srv *gcstest.Server, opts gcs.Options) *bed {
	t.Helper()
	opts.Endpoint = srv.URL()
	if opts.Getenv == nil {
		opts.Getenv = environment()
	}
	// On the real clock, a busy machine would decide which requests are sent twice.
	opts.NoHedge = opts.NoHedge || opts.HTTPClient == nil
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	b := &bed{T: t, srv: srv, fsys: filesystem.New()}
	var err error
	b.plugin, err = gcs.New(&opts)
	b.must(err)
	b.must(b.fsys.Register("gs", b.plugin))
	t.Cleanup(func() { b.fsys.Close() })
	return b
}

// simulate runs test on a simulated clock, where pauses and timeouts take no
// time, and a hang or a leaked goroutine is a failure.
func simulate(t *testing.T, server gcstest.Options, opts gcs.Options, test func(*bed)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server.InMemory = true
		srv := gcstest.New(t, &server)
		opts.HTTPClient = srv.HTTPClient()
		test(connect(t, srv, opts))
	})
}

// peer returns another plugin in the same simulation.
func (b *bed) peer() *bed {
	return connect(b.T, b.srv, gcs.Options{HTTPClient: b.srv.HTTPClient()})
}

func random(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)}).Read(data)
	return data
}

func (b *bed) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatalf("%v\n%v", err, b.srv.Log())
	}
}

func (b *bed) wantError(err, want error) {
	b.Helper()
	if !errors.Is(err, want) {
		b.Fatalf("got error %v, want %v\n%v", err, want, b.srv.Log())
	}
}

func (b *bed) tryWrite(name string, data []byte, cond filesystem.Condition) error {
	_, err := b.fsys.WriteFile(b.Context(), root+name, data, &filesystem.CreateOptions{If: cond})
	return err
}

func (b *bed) write(name string, data []byte) filesystem.Info {
	b.Helper()
	info, err := b.fsys.WriteFile(b.Context(), root+name, data, nil)
	b.must(err)
	return info
}

// create starts a file of unknown size and writes data to it.
func (b *bed) create(name string, data []byte) *filesystem.Writer {
	b.Helper()
	w, err := b.fsys.Create(b.Context(), root+name, nil)
	b.must(err)
	_, err = w.Write(data)
	b.must(err)
	return w
}

func (b *bed) append(name string, data []byte) error {
	w, err := b.fsys.Append(b.Context(), root+name, nil)
	if err != nil {
		return err
	}
	_, err = w.Write(data)
	return errors.Join(err, w.Close())
}

func (b *bed) open(name string, opts *filesystem.OpenOptions) *filesystem.File {
	b.Helper()
	f, err := b.fsys.Open(b.Context(), root+name, opts)
	b.must(err)
	b.Cleanup(func() { f.Close() })
	return f
}

func (b *bed) wantBytes(what string, got, want []byte) {
	b.Helper()
	if !bytes.Equal(got, want) {
		b.Fatalf("%s: got %d bytes %.20q, want %d bytes %.20q\n%v", what, len(got), got, len(want), want, b.srv.Log())
	}
}

func (b *bed) wantRead(name string, want []byte) {
	b.Helper()
	got, err := b.fsys.ReadFile(b.Context(), root+name, nil)
	b.must(err)
	b.wantBytes("reading "+name, got, want)
}

func (b *bed) wantStored(name string, want []byte) {
	b.Helper()
	got, ok := b.srv.Get(bucket, name)
	if !ok {
		b.Fatalf("%s is not stored\n%v", name, b.srv.Log())
	}
	b.wantBytes("stored "+name, got, want)
}

// wantNames checks everything that the bucket holds.
func (b *bed) wantNames(want ...string) {
	b.Helper()
	if got := b.srv.List(bucket, ""); !slices.Equal(got, want) {
		b.Fatalf("the bucket holds %q, want %q\n%v", got, want, b.srv.Log())
	}
}

// wantRequests checks the kinds of the logged requests, and empties the log.
func (b *bed) wantRequests(want ...gcstest.Kind) {
	b.Helper()
	if !slices.EqualFunc(b.srv.Log(), want, func(r gcstest.Request, k gcstest.Kind) bool { return r.Kind == k }) {
		b.Fatalf("want requests %v, got\n%v", want, b.srv.Log())
	}
	b.srv.ResetLog()
}

func (b *bed) list(dir string, opts *filesystem.ListOptions) (names []string) {
	b.Helper()
	for info, err := range b.fsys.List(b.Context(), root+dir, opts) {
		b.must(err)
		names = append(names, info.Name)
	}
	return names
}
