package transfer

import (
	"errors"
	"io/fs"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
)

// The simulation fails if a listing is left running.
func TestEarlyListingServesOnlyItsOwnDirectory(t *testing.T) {
	refused := gcstest.Status(http.StatusForbidden)
	secondPage := func(r gcstest.Request) bool { return r.Query.Get("pageToken") != "" }
	for name, test := range map[string]struct {
		sources, want []string
		match         gcstest.Match
		fault         gcstest.Fault
		err           error
	}{
		"two directories":     {sources: []string{"d", "e"}, want: []string{"d/1", "d/2", "d/3", "e/4"}},
		"one given twice":     {sources: []string{"d", "d"}, want: []string{"d/1", "d/2", "d/3"}},
		"a file first":        {sources: []string{"f", "e"}, want: []string{"e/4", "f"}},
		"a missing one first": {sources: []string{"g", "e"}, want: []string{"e/4"}, err: fs.ErrNotExist},
		"a file, stalled":     {sources: []string{"f"}, want: []string{"f"}, match: gcstest.On(gcstest.KindList, "f/"), fault: gcstest.StallReply()},
		"a file, refused":     {sources: []string{"f"}, want: []string{"f"}, match: gcstest.On(gcstest.KindList, "f/"), fault: refused},
		"first page refused":  {sources: []string{"d"}, match: gcstest.On(gcstest.KindList, "d/"), fault: refused, err: fs.ErrPermission},
		"second page refused": {sources: []string{"d"}, want: []string{"d/1", "d/2"}, match: secondPage, fault: refused, err: fs.ErrPermission},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				srv := gcstest.New(t, &gcstest.Options{InMemory: true, PageSize: 2})
				for _, name := range []string{"d/1", "d/2", "d/3", "e/4", "f"} {
					srv.Put(gcstest.Bucket, name, []byte(name))
				}
				if test.match != nil {
					srv.InjectAll(test.match, test.fault)
				}
				w := newWorld(t)
				defer w.fsys.Close()
				p, err := gcs.New(&gcs.Options{Endpoint: srv.URL(), HTTPClient: srv.HTTPClient(), Getenv: func(string) string { return "" }})
				if err := errors.Join(err, w.fsys.Register("gs", p)); err != nil {
					t.Fatal(err)
				}
				var sources []string
				for _, name := range test.sources {
					sources = append(sources, "gs://"+gcstest.Bucket+"/"+name)
				}
				opts := w.options()
				opts.Placement = Inside
				_, err = Copy(t.Context(), w.fsys, paths(sources...), dst+"/", opts)
				if err = errors.Join(append(w.errs, err)...); !errors.Is(err, test.err) {
					t.Errorf("got error %v, want %v", err, test.err)
				}
				w.wantFiles(dst, test.want...)
			})
		})
	}
}
