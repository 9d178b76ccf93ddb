package gcs_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/fstest"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
)

func TestConformance(t *testing.T) {
	for name, test := range map[string]struct {
		server gcstest.Options
		opts   gcs.Options
	}{
		"caches on": {gcstest.Options{}, gcs.Options{StatMaxAge: time.Hour, PartSize: mib}},
		"caches off, directories checked": {
			gcstest.Options{NoMove: true, PageSize: 7, RaggedPages: true, FullRangeOK: true},
			gcs.Options{StatMaxAge: gcs.Off, BlockSize: gcs.Off, CheckDirs: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			test.opts.RetryPause = time.Millisecond
			fsys := connect(t, gcstest.New(t, &test.server), test.opts).fsys
			fstest.Run(t, func(*testing.T) (*filesystem.FS, string) { return fsys, root + "conformance" }, nil)
		})
	}
}

// TestRealBucket uses the caller's credentials, and writes below a new folder of
// the bucket or prefix that $TFFS_TEST_BUCKET names.
func TestRealBucket(t *testing.T) {
	where := os.Getenv("TFFS_TEST_BUCKET")
	if where == "" {
		t.Skip("set TFFS_TEST_BUCKET to run the conformance suite against a real bucket")
	}
	p, err := gcs.New(nil)
	if err != nil {
		t.Fatal(err)
	}
	fsys := filesystem.New()
	if err := fsys.Register("gs", p); err != nil {
		t.Fatal(err)
	}
	defer fsys.Close()
	fstest.Run(t, func(*testing.T) (*filesystem.FS, string) { return fsys, "gs://" + strings.TrimPrefix(where, "gs://") }, nil)
}
