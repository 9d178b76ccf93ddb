package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tffs/tffs/internal/gcstest"
)

// asProgram, in the environment, makes the test binary run as the example.
const asProgram = "MULTIHOST_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

func runProgram(t *testing.T, srv *gcstest.Server, args ...string) (lines []string, err error) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Env = append(os.Environ(), asProgram+"=1", "TFFS_GCS_ENDPOINT="+srv.URL(), "STORAGE_EMULATOR_HOST="+srv.URL())
	out, err := cmd.CombinedOutput()
	return slices.Sorted(slices.Values(strings.Split(strings.TrimSpace(string(out)), "\n"))), err
}

func TestThreeProcessesSaveAndTwoRestore(t *testing.T) {
	srv := gcstest.New(t, nil)
	want := []string{
		"host 0 of 2 restored rows [0:500]", "host 0 of 3 saved rows [0:333]",
		"host 1 of 2 restored rows [500:1000]", "host 1 of 3 saved rows [333:666]",
		"host 2 of 3 saved rows [666:1000]",
	}
	for _, dir := range []string{t.TempDir(), "gs://my-bucket/run"} {
		if got, err := runProgram(t, srv, dir); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%s: %v, output %q", dir, err, got)
		}
	}
	files := []string{
		"run/.tffs-tx/HEAD", "run/checkpoint", "run/ckpt-100.data-00000-of-00003",
		"run/ckpt-100.data-00001-of-00003", "run/ckpt-100.data-00002-of-00003", "run/ckpt-100.index",
	}
	if got := srv.List(gcstest.Bucket, ""); !slices.Equal(got, files) {
		t.Errorf("the bucket has %q", got)
	}

	srv.ResetLog()
	if out, err := runProgram(t, srv, "-host", "9", "-hosts", "10", "gs://my-bucket/run"); err != nil {
		t.Fatal(out, err)
	}
	if fetched, table := srv.Log().BytesOut(), int64(rows*columns*4); fetched > table/5 {
		t.Errorf("a tenth of %d bytes was restored by fetching %d", table, fetched)
	}
}

func TestOneFailedHostPublishesNothing(t *testing.T) {
	srv := gcstest.New(t, nil)
	srv.Inject(gcstest.On(gcstest.KindUpload, "/data-"), gcstest.Status(403))
	out, err := runProgram(t, srv, "gs://my-bucket/run")
	published := slices.DeleteFunc(srv.List(gcstest.Bucket, ""), func(name string) bool { return strings.Contains(name, "/.tffs-") })
	if err == nil || len(published) > 0 {
		t.Errorf("error %v, output %q, published %q", err, out, published)
	}
}
