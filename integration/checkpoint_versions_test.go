package integration

import (
	"errors"
	"maps"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/tensor"
)

// A gate lets a test act before each request of one client, and refuse it.
type gate struct {
	http.RoundTripper
	allow func(*http.Request) bool
}

func (g gate) RoundTrip(req *http.Request) (*http.Response, error) {
	if g.allow(req) {
		return g.RoundTripper.RoundTrip(req)
	}
	if req.Body != nil {
		req.Body.Close()
	}
	return &http.Response{StatusCode: http.StatusTeapot, Body: http.NoBody, Request: req}, nil // which nothing retries
}

func gatedFS(t *testing.T, srv *gcstest.Server, allow func(*http.Request) bool) *filesystem.FS {
	return readerFS(t, srv, &http.Client{Transport: gate{srv.HTTPClient().Transport, allow}})
}

// A save that dies after each number of changes comes before each request of a
// reader. The reader takes slices, whose versions no checksum tells apart.
func TestReaderNeverMixesVersions(t *testing.T) {
	for _, name := range []string{"m", "m.safetensors"} {
		t.Run(name, func(t *testing.T) {
			srv := gcstest.New(t, &gcstest.Options{InMemory: true})
			race := &overwriteRace{t: t, srv: srv, uri: readBucket + "/d/" + name, outcomes: map[string]int{}}
			// Earlier changes only stage the two shards and the index, and write the plan.
			for changes := int64(5); !race.saved.Load(); changes++ {
				for request := int64(0); race.run(changes, request); {
					request++
				}
			}
			if len(race.outcomes) != 3 {
				t.Errorf("outcomes: %v", race.outcomes)
			}
		})
	}
}

type overwriteRace struct {
	t        *testing.T
	srv      *gcstest.Server
	uri      string
	saved    atomic.Bool // some save lived to the end
	outcomes map[string]int
}

// run overwrites before the reader's nth request, or before Open if n is 0. It
// reports whether the reader made that many.
func (r *overwriteRace) run(changes, n int64) bool {
	r.srv.Reset()
	var left, sent atomic.Int64
	writer := gatedFS(r.t, r.srv, func(req *http.Request) bool { return req.Method == http.MethodGet || left.Add(-1) >= 0 })
	save := func(value float32, changes int64) error {
		left.Store(changes)
		return checkpoint.Save(r.t.Context(), writer, r.uri, filledWith(value, 8, 8), &checkpoint.SaveOptions{MaxShardSize: 32})
	}
	if err := save(1, 1000); err != nil {
		r.t.Fatal(err)
	}
	overwritten := make(chan struct{})
	overwrite := func() {
		defer close(overwritten)
		if save(2, changes) == nil && left.Load() >= 0 {
			r.saved.Store(true)
		}
	}
	if n == 0 {
		overwrite()
	}
	got, err := readHalves(r.t, r.uri, gatedFS(r.t, r.srv, func(req *http.Request) bool {
		if req.Method != http.MethodGet {
			r.t.Errorf("the reader sent %s %s", req.Method, req.URL)
		}
		if sent.Add(1) == n {
			overwrite()
		}
		return true
	}))
	if sent.Load() < n {
		return false
	}
	<-overwritten
	switch {
	case err == nil && maps.EqualFunc(got, filledWith(1, 4, 4), (*tensor.Tensor).Equal):
		r.outcomes["old"]++
	case err == nil && maps.EqualFunc(got, filledWith(2, 4, 4), (*tensor.Tensor).Equal):
		r.outcomes["new"]++
	case errors.Is(err, filesystem.ErrChanged) && n > 0:
		r.outcomes["changed"]++
	default:
		r.t.Fatalf("%d changes before request %d: %v, %v\n%v", changes, n, got, err, r.srv.Log())
	}
	return true
}

func readHalves(t *testing.T, uri string, fsys *filesystem.FS) (map[string]*tensor.Tensor, error) {
	r, err := checkpoint.Open(t.Context(), fsys, uri, nil)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	half := tensor.Slice{{Length: 4}}
	return r.ReadAll(t.Context(), &checkpoint.ReadAllOptions{Slices: map[string]tensor.Slice{"a": half, "b": half}})
}
