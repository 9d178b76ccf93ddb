package gcs_test

import (
	"bufio"
	"bytes"
	"io/fs"
	"net/http"
	"net/http/httputil"
	"strings"
	"testing"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
)

// An edge gives downloads a Cache-Control, and repeats those that are public.
type edge struct {
	control string
	replies map[string][]byte // by URL
}

func (e *edge) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodGet || !strings.HasPrefix(r.URL.Path, "/"+bucket+"/") {
		return http.DefaultTransport.RoundTrip(r)
	}
	if kept, ok := e.replies[r.URL.String()]; ok {
		return http.ReadResponse(bufio.NewReader(bytes.NewReader(kept)), r)
	}
	reply, err := http.DefaultTransport.RoundTrip(r)
	if err != nil || reply.StatusCode >= http.StatusMultipleChoices {
		return reply, err
	}
	if reply.Header.Set("Cache-Control", e.control); strings.HasPrefix(e.control, "public") {
		e.replies[r.URL.String()], err = httputil.DumpResponse(reply, true)
	}
	return reply, err
}

func behindEdge(t *testing.T, control string) *bed {
	client := &http.Client{Transport: &edge{control, map[string][]byte{}}}
	return connect(t, gcstest.New(t, nil), gcs.Options{HTTPClient: client, NoHedge: true})
}

func TestPublicObjectIsNotReadStale(t *testing.T) {
	b := behindEdge(t, "public, max-age=3600")
	for _, text := range []string{"first", "the second"} {
		b.write("a", []byte(text))
		got, err := b.fsys.ReadFile(b.Context(), root+"a", nil)
		b.must(err)
		b.wantBytes("after a write", got, []byte(text))
	}
	b.must(b.fsys.Remove(b.Context(), root+"a", nil))
	_, err := b.fsys.ReadFile(b.Context(), root+"a", &filesystem.OpenOptions{Fresh: true})
	b.wantError(err, fs.ErrNotExist)
}

func TestPrivateObjectOpensWithOneRequest(t *testing.T) {
	b := behindEdge(t, "private, max-age=0")
	b.srv.Put(bucket, "a", one)
	b.wantBytes("reading", b.readSlowly("a", nil), one)
	b.wantRequests(gcstest.KindRead)
}
