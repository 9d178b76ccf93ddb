package integration

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins"
	"github.com/tffs/tffs/plugins/gcs"
	"github.com/tffs/tffs/tensor"
)

const readBucket = "gs://" + gcstest.Bucket

// readerFS returns an FS whose gs:// is srv, reached through client.
func readerFS(t *testing.T, srv *gcstest.Server, client *http.Client) *filesystem.FS {
	t.Helper()
	fsys, err := plugins.NewFS(&plugins.Options{GCS: &gcs.Options{Endpoint: srv.URL(), HTTPClient: client, NoHedge: true, Getenv: func(string) string { return "" }}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { fsys.Close() })
	return fsys
}

func uploadFolder(t *testing.T, fsys *filesystem.FS, dir, dst string) {
	t.Helper()
	for info, err := range fsys.List(t.Context(), dir, &filesystem.ListOptions{Recursive: true}) {
		var data []byte
		if err == nil {
			data, err = os.ReadFile(info.URI)
		}
		if err == nil {
			_, err = fsys.WriteFile(t.Context(), filesystem.Join(dst, info.Name), data, nil)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func openForTest(t *testing.T, fsys *filesystem.FS, uri string) *checkpoint.Reader {
	t.Helper()
	r, err := checkpoint.Open(t.Context(), fsys, uri, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	return r
}

func TestCheckpointsMatchTheRealReadersOnEveryStorage(t *testing.T) {
	srv := gcstest.New(t, nil)
	fsys := readerFS(t, srv, srv.HTTPClient())
	for i, c := range fixture.All(t) {
		t.Run(c.Name, func(t *testing.T) {
			dirs := []string{"file:///" + strings.TrimPrefix(filepath.ToSlash(c.Dir), "/"), fmt.Sprint("mem://cases/", i), fmt.Sprint(readBucket, "/cases/", i)}
			uploadFolder(t, fsys, c.Dir, dirs[1])
			uploadFolder(t, fsys, c.Dir, dirs[2])
			for _, uri := range dirs {
				if c.Open != "." {
					uri = filesystem.Join(uri, c.Open)
				}
				r := openForTest(t, fsys, uri)
				all, err := r.ReadAll(t.Context(), nil)
				if err != nil {
					t.Fatal(err)
				}
				got := fixture.Listing{Format: string(r.Format())}
				for _, e := range r.Entries() {
					got.Tensors = append(got.Tensors, fixture.Tensor{Name: e.Name, DType: e.DType.String(), Shape: e.Shape, SHA256: checkpoint.Digest(all[e.Name])})
				}
				if diff := cmp.Diff(c.Listing, got); diff != "" {
					t.Errorf("%s: %s", uri, diff)
				}
			}
		})
	}
}

// filledWith returns tensors of the given lengths, named "a", "b" and so on.
func filledWith(value float32, lengths ...int) map[string]*tensor.Tensor {
	all := map[string]*tensor.Tensor{}
	for i, n := range lengths {
		values := make([]float32, n)
		for j := range values {
			values[j] = value
		}
		all[string(rune('a'+i))] = tensor.Vector(values...)
	}
	return all
}

func TestRoundTripsOfListingAndOfOneTensor(t *testing.T) {
	for _, c := range []struct {
		saved, opened string
		opts          checkpoint.SaveOptions
		list, read    int
	}{
		{saved: "m", opened: "m", list: 2, read: 1},
		{saved: "m", opened: "m.index", list: 2, read: 1},
		{saved: "m", opened: "", list: 2, read: 1},
		{saved: "m", opened: "m", opts: checkpoint.SaveOptions{NoTransaction: true}, list: 1, read: 1},
		{saved: "m", opened: "m", opts: checkpoint.SaveOptions{MaxShardSize: 2 << 20}, list: 2, read: 1},
		{saved: "run/m", opened: "run", list: 2, read: 1},
		{saved: "variables/variables", opened: "", list: 2, read: 1},
		{saved: "m", opened: "m", opts: checkpoint.SaveOptions{Format: checkpoint.V1}, list: 2, read: 1},
		{saved: "m.safetensors", opened: "m.safetensors", list: 1, read: 1},
		// The first read also makes sure that the shards are of one version.
		{saved: "m.safetensors", opened: "m.safetensors", opts: checkpoint.SaveOptions{MaxShardSize: 2 << 20}, list: 2, read: 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			srv := gcstest.New(t, &gcstest.Options{InMemory: true})
			if err := checkpoint.Save(t.Context(), readerFS(t, srv, srv.HTTPClient()), readBucket+"/d/"+c.saved, filledWith(1, 1<<19, 1024, 1<<19), &c.opts); err != nil {
				t.Fatal(err)
			}
			if c.opened == "run" {
				srv.Put(gcstest.Bucket, "d/run/checkpoint", []byte(`model_checkpoint_path: "m"`))
			}
			srv.ResetLog()
			fsys := readerFS(t, srv, srv.HTTPClient())
			var r *checkpoint.Reader
			var err error
			list := srv.RoundTrips(func() { r = openForTest(t, fsys, readBucket+"/d/"+c.opened) })
			read := srv.RoundTrips(func() { _, err = r.Read(t.Context(), "b", nil) })
			log := srv.Log()
			if err != nil || list > c.list || read > c.read || log.BytesOut() >= 1<<20 || len(log.Of(gcstest.KindRead, gcstest.KindStat, gcstest.KindList)) < len(log) {
				t.Errorf("%+v: %d and %d round trips, %d bytes: %v\n%v", c, list, read, log.BytesOut(), err, log)
			}
		})
	}
}

func TestCheckpointOpensWithoutTheRightToList(t *testing.T) {
	srv := gcstest.New(t, nil)
	fsys := readerFS(t, srv, srv.HTTPClient())
	for _, name := range []string{"run", "saved-model", "v1-sharded", "v1-single", "safetensors-sharded"} {
		c := fixture.Get(t, name)
		srv.Configure(func(o *gcstest.Options) { o.Deny = 0 })
		uploadFolder(t, fsys, c.Dir, readBucket+"/"+name)
		srv.Configure(func(o *gcstest.Options) { o.Deny = gcstest.PermList | gcstest.PermWrite })
		if _, err := openForTest(t, fsys, readBucket+"/"+filepath.ToSlash(filepath.Join(name, c.Open))).Verify(t.Context(), nil); err != nil {
			t.Error(err)
		}
	}
	if _, err := checkpoint.Open(t.Context(), fsys, readBucket+"/run/absent", nil); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("a name that the service will not speak of: %v", err)
	}
}

func TestStateFileIsReadPastTheCaches(t *testing.T) {
	srv := gcstest.New(t, nil)
	fsys := readerFS(t, srv, srv.HTTPClient())
	uploadFolder(t, fsys, fixture.Get(t, "run").Dir, readBucket)
	for _, name := range []string{"ckpt-100", "ckpt-200"} {
		srv.Put(gcstest.Bucket, "checkpoint", fmt.Appendf(nil, "model_checkpoint_path: %q", name))
		if got := openForTest(t, fsys, readBucket).URI(); got != readBucket+"/"+name {
			t.Errorf("opened %s, want %s", got, name)
		}
	}
}

func TestDamageOnTheWayIsNotCorruption(t *testing.T) {
	srv := gcstest.New(t, nil)
	fsys := readerFS(t, srv, srv.HTTPClient())
	want := filledWith(1, 1<<19, 1<<19)
	if err := checkpoint.Save(t.Context(), fsys, readBucket+"/m", want, nil); err != nil {
		t.Fatal(err)
	}
	r := openForTest(t, fsys, readBucket+"/m")
	flip := srv.Inject(gcstest.On(gcstest.KindRead, ".data"), gcstest.FlipReply())
	if got, err := r.Read(t.Context(), "a", nil); err != nil || !got.Equal(want["a"]) || flip.Hits() != 1 {
		t.Errorf("Read: %v", err)
	}
	flip = srv.Inject(gcstest.On(gcstest.KindRead, ".data"), gcstest.FlipReply())
	if report, err := r.Verify(t.Context(), &checkpoint.VerifyOptions{Budget: 8 << 20}); err != nil || report.Verified != 2 || flip.Hits() != 1 {
		t.Errorf("Verify: %+v, %v", report, err)
	}
}
