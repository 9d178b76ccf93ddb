package checkpoint_test

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
	"github.com/tffs/tffs/tensor"
)

type tensorMap = map[string]*tensor.Tensor

const bucketRun = "gs://" + gcstest.Bucket + "/run"

// inBucket runs test on fake time, with a server that connectTo reaches.
func inBucket(t *testing.T, opts gcstest.Options, test func(*testing.T, *gcstest.Server)) {
	synctest.Test(t, func(t *testing.T) {
		opts.InMemory = true
		test(t, gcstest.New(t, &opts))
	})
}

// connectTo returns the store of a new process, which has no caches yet.
func connectTo(t *testing.T, srv *gcstest.Server) *store {
	s := newStore(t)
	plugin, err := gcs.New(&gcs.Options{HTTPClient: srv.HTTPClient(), Endpoint: srv.URL(), NoHedge: true, Getenv: func(string) string { return "" }})
	s.check(err)
	s.check(s.Register("gs", plugin))
	t.Cleanup(func() { s.check(s.Close()) })
	return s
}

// weightsOf returns a model of three tensors, of 16 bytes each, that differ by version.
func (s *store) weightsOf(version int64) tensorMap {
	seed := 3 * uint64(version)
	return tensorMap{
		"a": s.noise(seed, tensor.Float32, 4),
		"b": s.noise(seed+1, tensor.Float32, 2, 2),
		"c": s.noise(seed+2, tensor.Int64, 2),
	}
}

func sameTensors(a, b tensorMap) bool { return maps.EqualFunc(a, b, (*tensor.Tensor).Equal) }

func (s *store) save(uri string, tensors tensorMap, opts *checkpoint.SaveOptions) {
	s.t.Helper()
	s.check(checkpoint.Save(s.t.Context(), s.FS, uri, tensors, opts))
}

func (s *store) load(uri string) tensorMap {
	s.t.Helper()
	all, err := loadAll(s, uri)
	s.check(err)
	return all
}

func (s *store) holds(uri string, want tensorMap) {
	s.t.Helper()
	if got := s.load(uri); !sameTensors(got, want) {
		s.t.Fatalf("%s holds %v, want %v", uri, got, want)
	}
}

// filesIn names the files below dir, hidden ones too, but for a transaction root's HEAD.
func (s *store) filesIn(dir string) (names []string) {
	s.t.Helper()
	for info, err := range s.List(s.t.Context(), dir, &filesystem.ListOptions{Recursive: true, Hidden: true}) {
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if s.check(err); !strings.HasSuffix(info.Name, "/HEAD") {
			names = append(names, info.Name)
		}
	}
	return names
}

func (s *store) hasFiles(dir string, want ...string) {
	s.t.Helper()
	if got := s.filesIn(dir); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		s.t.Fatalf("%s has %q, want %q", dir, got, want)
	}
}

func (s *store) create(uri string, opts *checkpoint.SaveOptions) *checkpoint.Writer {
	s.t.Helper()
	w, err := checkpoint.Create(s.t.Context(), s.FS, uri, opts)
	s.check(err)
	s.t.Cleanup(func() { s.check(w.Abort()) })
	return w
}

func (s *store) commit(w *checkpoint.Writer) string {
	s.t.Helper()
	uri, err := w.Commit()
	s.check(err)
	return uri
}

func (s *store) cut(t *tensor.Tensor, slice tensor.Slice) *tensor.Tensor {
	s.t.Helper()
	part, err := t.Slice(slice)
	s.check(err)
	return part
}

func (s *store) manager(dir string, opts *checkpoint.ManagerOptions) *checkpoint.Manager {
	s.t.Helper()
	m, err := checkpoint.NewManager(s.FS, dir, opts)
	s.check(err)
	s.t.Cleanup(func() { s.check(m.Close(context.Background())) })
	return m
}

// train saves each step's weights, and waits for retention.
func (s *store) train(m *checkpoint.Manager, steps ...int64) {
	s.t.Helper()
	for _, step := range steps {
		s.check(m.Save(s.t.Context(), step, s.weightsOf(step)))
	}
	s.check(m.Flush(s.t.Context()))
}

func rowsOf(start, length int64) tensor.Slice { return tensor.Slice{{Start: start, Length: length}} }
