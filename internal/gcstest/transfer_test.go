package gcstest_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"cloud.google.com/go/storage"
	"google.golang.org/api/iterator"

	"github.com/tffs/tffs/internal/gcstest"
)

// do sends a request that Google's client would not. header is names and values.
func (b *bed) do(method, url string, body []byte, header ...string) *httptest.ResponseRecorder {
	b.t.Helper()
	req, err := http.NewRequestWithContext(b.t.Context(), method, url, bytes.NewReader(body))
	if err != nil {
		b.t.Fatal(err)
	}
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := b.HTTPClient().Do(req)
	if err != nil {
		b.t.Fatal(err)
	}
	defer resp.Body.Close()
	got := httptest.NewRecorder()
	for name := range resp.Header {
		got.Header().Set(name, resp.Header.Get(name))
	}
	got.WriteHeader(resp.StatusCode)
	if _, err := io.Copy(got.Body, resp.Body); err != nil {
		b.t.Fatal(err)
	}
	return got
}

func (b *bed) startUpload(query string) string {
	url := b.URL() + "/upload/storage/v1/b/" + bucket + "/o?uploadType=resumable&" + query
	return b.do(http.MethodPost, url, nil).Header().Get("Location")
}

func TestResumableOffsets(t *testing.T) {
	b := newBed(t, nil)
	data, session := random(2*chunk+3), b.startUpload("name=a")
	for _, step := range []struct {
		from, to int
		span     string
		status   int
		have     string
	}{
		{0, 0, "*/*", 308, ""},
		{0, 100, "0-99/*", 400, ""},
		{chunk, 2 * chunk, "262144-524287/*", 400, ""},
		{0, chunk, "0-262143/*", 308, "bytes=0-262143"},
		{0, chunk, "0-262143/*", 308, "bytes=0-262143"},
		{0, 2 * chunk, "0-524287/*", 308, "bytes=0-524287"},
		{0, 0, "*/524291", 308, "bytes=0-524287"},
		{2 * chunk, len(data), "524288-524290/524291", 200, ""},
	} {
		b.holds("a", nil)
		got := b.do(http.MethodPut, session, data[step.from:step.to], "Content-Range", "bytes "+step.span)
		if got.Code != step.status || got.Header().Get("Range") != step.have {
			t.Fatalf("%+v: got %d, %v, %s", step, got.Code, got.Header(), got.Body)
		}
	}
	before, _ := b.Object(bucket, "a")
	got := b.do(http.MethodPut, session, data[2*chunk:], "Content-Range", "bytes 524288-524290/524291")
	if after, _ := b.Object(bucket, "a"); got.Code != 200 || after.Generation != before.Generation {
		t.Errorf("the last chunk again: status %d, generation %d after %d", got.Code, after.Generation, before.Generation)
	}
	b.holds("a", data)
}

func TestResumableEndsBadly(t *testing.T) {
	b := newBed(t, nil)
	cancelled, beaten := b.startUpload("name=a"), b.startUpload("name=a&ifGenerationMatch=0")
	b.Put(bucket, "a", []byte("first"))
	got := []int{
		b.do(http.MethodDelete, cancelled, nil).Code,
		b.do(http.MethodPut, cancelled, []byte("x")).Code,
		b.do(http.MethodPut, beaten, []byte("x")).Code,
	}
	if want := []int{499, 404, 412}; !slices.Equal(got, want) {
		t.Errorf("statuses %v, want %v", got, want)
	}
	b.holds("a", []byte("first"))
}

func TestRanges(t *testing.T) {
	for name, b := range map[string]*bed{"xml": newBed(t, nil), "json": newBed(t, nil, storage.WithJSONReads())} {
		b.Put(bucket, "a", []byte("0123456789"))
		b.Put(bucket, "empty", nil)
		for span, want := range map[[2]int64]string{{2, 3}: "234", {8, 100}: "89", {-3, -1}: "789", {-30, -1}: "0123456789", {0, 10}: "0123456789", {0, 0}: ""} {
			if got, err := b.read(b.object("a"), span[0], span[1]); err != nil || string(got) != want {
				t.Errorf("%s: range %v is %q, %v", name, span, got, err)
			}
		}
		_, err := b.read(b.object("a"), 10, 1)
		b.wantStatus(err, 416)
		_, err = b.read(b.object("empty"), 0, 1)
		b.wantStatus(err, 416)
	}
}

func TestFullRangeOK(t *testing.T) {
	b := newBed(t, nil)
	b.Put(bucket, "a", []byte("012"))
	code := func(span string) int { return b.do(http.MethodGet, b.URL()+"/"+bucket+"/a", nil, "Range", span).Code }
	before := code("bytes=0-9")
	b.Configure(func(o *gcstest.Options) { o.FullRangeOK = true })
	if got := fmt.Sprint(before, code("bytes=0-9"), code("bytes=0-1")); got != "206 200 206" {
		t.Errorf("statuses %s", got)
	}
}

func TestGzip(t *testing.T) {
	b := newBed(t, nil)
	b.PutGzip(bucket, "a", []byte("hello, world"))
	packed, _ := b.Object(bucket, "a")
	got := b.do(http.MethodGet, b.URL()+"/"+bucket+"/a", nil, "Range", "bytes=2-4")
	if got.Body.String() != "hello, world" || got.Header().Get("Content-Length") != "" {
		t.Errorf("transcoded to %q with %v", got.Body, got.Header())
	}
	if got, err := b.read(b.object("a").ReadCompressed(true), 2, 3); err != nil || !bytes.Equal(got, packed.Data[2:5]) {
		t.Errorf("stored range %q, %v", got, err)
	}
	packed.CacheControl = "no-transform"
	b.PutObject(packed)
	if got := b.do(http.MethodGet, b.URL()+"/"+bucket+"/a", nil, "Accept-Encoding", "identity"); !bytes.Equal(got.Body.Bytes(), packed.Data) {
		t.Errorf("no-transform gave %q", got.Body)
	}
}

// list returns names and prefixes, sorted.
func (b *bed) list(q *storage.Query) (names []string, err error) {
	for it := b.bucket.Objects(b.t.Context(), q); ; {
		attrs, err := it.Next()
		if errors.Is(err, iterator.Done) {
			slices.Sort(names)
			return names, nil
		} else if err != nil {
			return nil, err
		}
		names = append(names, attrs.Name+attrs.Prefix)
	}
}

func TestListingIsTheSameInAnyPaging(t *testing.T) {
	for _, opts := range []gcstest.Options{{}, {PageSize: 1}, {PageSize: 2, RaggedPages: true}} {
		b := newBed(t, &opts)
		for _, name := range []string{"a", "a/", "a/1", "a/2", "a/é/3", "a0", "b/1", "c"} {
			b.Put(bucket, name, nil)
		}
		for want, q := range map[string]storage.Query{
			"[a a/ a/1 a/2 a/é/3 a0 b/1 c]": {},
			"[a a/ a0 b/ c]":                {Delimiter: "/"},
			"[a a/ a/ a0 b/ c]":             {Delimiter: "/", IncludeTrailingDelimiter: true},
			"[a/ a/1 a/2 a/é/]":             {Delimiter: "/", Prefix: "a/"},
			"[a/ a0]":                       {Delimiter: "/", StartOffset: "a/2", EndOffset: "b/1"},
			"[]":                            {Prefix: "z"},
		} {
			if got, err := b.list(&q); err != nil || fmt.Sprint(got) != want {
				t.Errorf("%+v, %+v: listed %v, %v; want %s", opts, q, got, err, want)
			}
		}
		_, err := b.list(&storage.Query{MatchGlob: "*"})
		b.wantStatus(err, 400)
	}
}

func TestRaggedPages(t *testing.T) {
	b := newBed(t, &gcstest.Options{PageSize: 4, RaggedPages: true})
	b.Invent(bucket, 7, func(i int) string { return fmt.Sprint(i) })
	if _, err := b.list(nil); err != nil {
		t.Fatal(err)
	}
	var sizes []int
	for _, r := range b.Log() {
		page := b.do(http.MethodGet, b.Endpoint()+"b/"+bucket+"/o?"+r.Query.Encode(), nil)
		sizes = append(sizes, bytes.Count(page.Body.Bytes(), []byte(`"name"`)))
	}
	if want := []int{0, 2, 4, 0, 1}; !slices.Equal(sizes, want) {
		t.Errorf("pages of %v, want %v", sizes, want)
	}
}

func TestFields(t *testing.T) {
	b := newBed(t, &gcstest.Options{PageSize: 1})
	b.Put(bucket, "a", []byte("x"))
	b.Put(bucket, "b", nil)
	for path, want := range map[string]string{
		"/o?fields=items(name,size)":      `{"items":[{"name":"a","size":"1"}]}`,
		"/o?fields=items/name,items/size": `{"items":[{"name":"a","size":"1"}]}`,
		"/o/b?fields=size":                `{"size":"0"}`,
	} {
		if got := b.do(http.MethodGet, b.Endpoint()+"b/"+bucket+path, nil).Body.String(); got != want {
			t.Errorf("%s gave %s, want %s", path, got, want)
		}
	}
}

func TestInventedObjects(t *testing.T) {
	b := newBed(t, nil)
	b.Invent(bucket, 100_000, func(i int) string { return fmt.Sprintf("d%02d/f%05d", i%100, i) })
	if got, err := b.list(&storage.Query{Delimiter: "/"}); err != nil || len(got) != 100 {
		t.Errorf("%d folders, %v", len(got), err)
	}
	if got, err := b.list(&storage.Query{EndOffset: "d03"}); err != nil || len(got) != 3000 || b.Count() != 4 {
		t.Errorf("%d objects in %d requests, %v", len(got), b.Count(), err)
	}
	if got, err := b.read(b.object("d07/f00107"), 0, -1); string(got) != "d07/f00107" {
		t.Errorf("read %q, %v", got, err)
	}
	b.wantStatus(b.object("d07/f00107").Delete(t.Context()), 200)
	b.wantStatus(b.object("d07/f00207").Delete(t.Context()), 200)
	if got := len(b.List(bucket, "d07/")); got != 998 {
		t.Errorf("%d objects left, want 998", got)
	}
}
