package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// api serves the calls of the JSON and XML APIs that the benchmarked tools make.
type api struct {
	store   store
	routes  []route
	uploads sync.Map // upload ID to *upload
}

func newAPI() *api {
	return &api{store: store{buckets: map[string][]*object{}}, routes: routes()}
}

// A handler gets the unescaped parts of the path that its route captured.
type handler func(a *api, w http.ResponseWriter, r *http.Request, args []string) error

type route struct {
	kind    string // as counted by /_stats
	pattern *regexp.Regexp
	serve   handler
}

// on makes a route. The pattern is matched against "METHOD /escaped/path?query"
// up to its end or its query; {} captures one path segment and {+} several.
func on(kind, pattern string, h handler) route {
	pattern = strings.NewReplacer("{}", "([^/?]+)", "{+}", "([^?]+)").Replace(pattern)
	return route{kind, regexp.MustCompile("^" + pattern + `(?:\?|&|$)`), h}
}

func routes() []route {
	return []route{
		on("list", `GET /storage/v1/b/{}/o/?`, (*api).list),
		on("read", `GET /storage/v1/b/{}/o/{+}\?(?:.*&)?alt=media`, (*api).read),
		on("stat", `GET /storage/v1/b/{}/o/{+}`, (*api).stat),
		on("delete", `DELETE /storage/v1/b/{}/o/{+}`, (*api).remove),
		on("compose", `POST /storage/v1/b/{}/o/{+}/compose`, (*api).compose),
		on("rewrite", `POST /storage/v1/b/{}/o/{+}/(rewriteTo|copyTo)/b/{}/o/{+}`, (*api).rewrite),
		on("move", `POST /storage/v1/b/{}/o/{+}/moveTo/o/{+}`, (*api).move),
		on("bucket", `GET /storage/v1/b/{}(?:/storageLayout)?`, (*api).bucket),
		on("read", `(?:GET|HEAD) /download/storage/v1/b/{}/o/{+}`, (*api).read),
		on("upload_chunk", `(?:PUT|POST) (?:/resumable)?/upload/storage/v1/b/{}/o\?(?:.*&)?upload_id=([^&]+)`, (*api).uploadChunk),
		on("upload_cancel", `DELETE (?:/resumable)?/upload/storage/v1/b/{}/o\?(?:.*&)?upload_id=([^&]+)`, (*api).uploadCancel),
		on("upload_start", `POST (?:/resumable)?/upload/storage/v1/b/{}/o\?(?:.*&)?uploadType=resumable`, (*api).uploadStart),
		on("upload", `POST (?:/resumable)?/upload/storage/v1/b/{}/o`, (*api).uploadWhole),
		on("unsupported", `[A-Z]+ /storage/v1/{+}`, (*api).unsupported),
		on("read", `GET /{}/{+}`, (*api).read),
		on("stat", `HEAD /{}/{+}`, (*api).read),
		on("unsupported", `.*`, (*api).unsupported),
	}
}

// route returns the kind of r and the function that answers it.
func (a *api) route(r *http.Request) (string, http.HandlerFunc) {
	line := r.Method + " " + r.URL.RequestURI()
	for _, rt := range a.routes {
		match := rt.pattern.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		args := match[1:]
		for i := range args {
			args[i], _ = url.PathUnescape(args[i]) // net/http has rejected bad paths
		}
		return rt.kind, func(w http.ResponseWriter, r *http.Request) {
			if err := rt.serve(a, w, r, args); err != nil {
				writeError(w, err)
			}
		}
	}
	panic("unreachable: the last route matches everything")
}

func (a *api) bucket(w http.ResponseWriter, _ *http.Request, args []string) error {
	err := checkBucket(args[0])
	if err == nil {
		writeJSON(w, map[string]string{"kind": "storage#bucket", "name": args[0], "location": "US", "storageClass": "STANDARD"})
	}
	return err
}

// unsupported answers with a status that clients do not retry.
func (a *api) unsupported(_ http.ResponseWriter, r *http.Request, _ []string) error {
	return statusError{http.StatusBadRequest, "gcslink does not serve " + r.Method + " " + r.URL.Path}
}

func checkBucket(name string) error {
	if name != seedBucket && name != outBucket {
		return errNotFound
	}
	return nil
}

// seed loads the regular files under dir.
func (a *api) seed(dir string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		f, err := os.Open(filepath.Join(dir, path))
		if err != nil {
			return err
		}
		defer f.Close()
		b := newBuilder()
		if err := b.fill(f); err != nil {
			return err
		}
		return a.store.put(&object{content: b.finish(), bucket: seedBucket, name: filepath.Base(dir) + "/" + path}, "")
	})
}

type statusError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e statusError) Error() string { return e.Message }

var (
	errNotFound     = statusError{http.StatusNotFound, "Not Found"}
	errPrecondition = statusError{http.StatusPreconditionFailed, "Precondition Failed"}
	errNoMove       = statusError{http.StatusBadRequest, "This bucket does not support moving objects."}
)

// writeError reports err as GCS would. Errors without a status are bad input.
func writeError(w http.ResponseWriter, err error) {
	se := statusError{http.StatusBadRequest, err.Error()}
	errors.As(err, &se)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(se.Code)
	writeJSON(w, map[string]any{"error": se})
}

func writeJSON(w http.ResponseWriter, v any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v) // fails only when the client has gone
}
