package filesystem_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// remote is memory without its optional interfaces, and with the hints of a far
// away store. It records what it is asked, and can damage what it sends.
type remote struct {
	filesystem.Plugin
	writeInterval time.Duration

	mu       sync.Mutex
	reads    int
	fetched  int64
	listings []string
	tamper   func(off int64, body []byte) []byte
	failOnce error
}

func newRemote(t testing.TB) (*filesystem.FS, *remote) {
	fsys, r := filesystem.New(), &remote{Plugin: memory.New(nil)}
	check(t, fsys.Register("far", r))
	return fsys, r
}

func (r *remote) Capabilities() filesystem.Capabilities {
	return filesystem.Capabilities{Conditions: true, Concurrency: 8, PieceSize: 1 << 20, Gap: 1 << 10, WriteInterval: r.writeInterval}
}

func (r *remote) Open(ctx context.Context, u filesystem.URI, opts filesystem.OpenOptions) (filesystem.Source, error) {
	s, err := r.Plugin.Open(ctx, u, opts)
	return remoteSource{s, r}, err
}

func (r *remote) List(ctx context.Context, u filesystem.URI, opts filesystem.ListOptions) iter.Seq2[filesystem.Info, error] {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listings = append(r.listings, filesystem.Join(u.String(), opts.Prefix))
	return r.Plugin.List(ctx, u, opts)
}

type remoteSource struct {
	filesystem.Source
	r *remote
}

func (s remoteSource) ReadRange(ctx context.Context, off, n int64) (io.ReadCloser, error) {
	stream, err := s.Source.ReadRange(ctx, off, n)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(stream)
	s.r.mu.Lock()
	defer s.r.mu.Unlock()
	s.r.reads++
	s.r.fetched += n
	if s.r.failOnce != nil {
		err, s.r.failOnce = s.r.failOnce, nil
	}
	if s.r.tamper != nil {
		body = s.r.tamper(off, body)
	}
	return io.NopCloser(bytes.NewReader(body)), err
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	return data
}

func put(t testing.TB, fsys *filesystem.FS, uri string, data []byte) {
	t.Helper()
	_, err := fsys.WriteFile(t.Context(), uri, data, nil)
	check(t, err)
}

func openNew(t testing.TB, fsys *filesystem.FS, data []byte) *filesystem.File {
	t.Helper()
	put(t, fsys, "far://b/f", data)
	f, err := fsys.Open(t.Context(), "far://b/f", nil)
	check(t, err)
	return f
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got error %v, want %v", got, want)
	}
}
