package main

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// Limits of the real service.
const (
	maxPage           = 1000
	maxComposeSources = 32
)

func (a *api) stat(w http.ResponseWriter, r *http.Request, args []string) error {
	o, err := a.store.get(args[0], args[1], conditionsOf(r.URL.Query()))
	if err == nil {
		writeJSON(w, describe(r, o))
	}
	return err
}

func (a *api) remove(w http.ResponseWriter, r *http.Request, args []string) error {
	err := a.store.remove(args[0], args[1], conditionsOf(r.URL.Query()))
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (a *api) read(w http.ResponseWriter, r *http.Request, args []string) error {
	c := conditionsOf(r.URL.Query())
	c.ifMatch = cmp.Or(c.ifMatch, r.Header.Get("X-Goog-If-Generation-Match"))
	o, err := a.store.get(args[0], args[1], c)
	if err != nil {
		return err
	}
	h := w.Header()
	from, to, ranged := parseRange(r.Header.Get("Range"), o.size)
	if ranged && from >= to {
		h.Set("Content-Range", fmt.Sprintf("bytes */%d", o.size))
		return statusError{http.StatusRequestedRangeNotSatisfiable, "range not satisfiable"}
	}
	h.Set("Content-Type", o.mediaType())
	h.Set("Content-Length", fmt.Sprint(to-from))
	h.Set("Last-Modified", o.updated().Format(http.TimeFormat))
	h.Set("X-Goog-Generation", fmt.Sprint(o.generation))
	h.Set("X-Goog-Metageneration", "1")
	h.Set("X-Goog-Stored-Content-Length", fmt.Sprint(o.size))
	h.Set("X-Goog-Hash", "crc32c="+o.crcText())
	for key, value := range o.metadata {
		h.Set("X-Goog-Meta-"+key, value)
	}
	if o.md5 != nil {
		h.Add("X-Goog-Hash", "md5="+o.md5Text())
	}
	if ranged {
		h.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, to-1, o.size))
		w.WriteHeader(http.StatusPartialContent)
	}
	if r.Method != http.MethodHead {
		_ = o.writeRange(w, from, to) // fails only when the client has gone
	}
	return nil
}

// parseRange turns a Range header into the interval [from, to). A header that
// is not a single byte range means the whole object.
func parseRange(header string, size int64) (from, to int64, ranged bool) {
	spec, ok := strings.CutPrefix(header, "bytes=")
	a, b, _ := strings.Cut(spec, "-")
	first, errFirst := strconv.ParseUint(a, 10, 63)
	last, errLast := strconv.ParseUint(b, 10, 63)
	switch {
	case ok && a == "" && errLast == nil:
		return max(size-int64(last), 0), size, true
	case ok && errFirst == nil && b == "":
		return int64(first), size, true
	case ok && errFirst == nil && errLast == nil && first <= last:
		return int64(first), min(int64(last), size-1) + 1, true
	}
	return 0, size, false
}

func (a *api) list(w http.ResponseWriter, r *http.Request, args []string) error {
	if err := checkBucket(args[0]); err != nil {
		return err
	}
	q := r.URL.Query()
	if q.Get("matchGlob") != "" {
		return errors.New("gcslink does not serve matchGlob")
	}
	limit, _ := strconv.Atoi(q.Get("maxResults"))
	if limit <= 0 || limit > maxPage {
		limit = maxPage
	}
	from := max(q.Get("startOffset"), decodeToken(q.Get("pageToken")))
	objects, prefixes, next := a.store.page(args[0], q.Get("prefix"), q.Get("delimiter"), from, q.Get("endOffset"), limit)

	fields := itemFields(q.Get("fields"))
	items := make([]resource, len(objects))
	for i, o := range objects {
		items[i] = describe(r, o, fields...)
	}
	writeJSON(w, struct {
		Kind     string     `json:"kind"`
		Next     string     `json:"nextPageToken,omitempty"`
		Prefixes []string   `json:"prefixes,omitempty"`
		Items    []resource `json:"items,omitempty"`
	}{"storage#objects", hex.EncodeToString([]byte(next)), prefixes, items})
	return nil
}

// decodeToken undoes the hex encoding that keeps page tokens safe in a URL.
func decodeToken(token string) string {
	name, _ := hex.DecodeString(token)
	return string(name)
}

func (a *api) compose(w http.ResponseWriter, r *http.Request, args []string) error {
	var req struct {
		Destination   resource
		SourceObjects []struct {
			Name                string
			Generation          json.Number
			ObjectPreconditions struct{ IfGenerationMatch json.Number }
		}
		DeleteSourceObjects bool
	}
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		return err
	}
	if n := len(req.SourceObjects); n == 0 || n > maxComposeSources {
		return fmt.Errorf("compose takes 1 to %d sources, not %d", maxComposeSources, n)
	}
	o := &object{bucket: args[0], name: args[1], contentType: req.Destination.ContentType, metadata: req.Destination.Metadata}
	var sources []*object
	var parts []content
	for _, s := range req.SourceObjects {
		src, err := a.store.get(o.bucket, s.Name, conditions{string(s.Generation), string(s.ObjectPreconditions.IfGenerationMatch)})
		if err != nil {
			return err
		}
		sources, parts = append(sources, src), append(parts, src.content)
		o.components += max(src.components, 1)
	}
	o.content = concat(parts)
	// Like the service, compose ignores a declared checksum.
	if err := a.commit(w, r, o, resource{}, r.URL.Query().Get("ifGenerationMatch")); err != nil {
		return err
	}
	if req.DeleteSourceObjects {
		for _, src := range sources {
			// A source that was named twice, or was the destination, is gone already.
			_ = a.store.remove(src.bucket, src.name, conditions{generation: fmt.Sprint(src.generation)})
		}
	}
	return nil
}

func (a *api) move(w http.ResponseWriter, r *http.Request, args []string) error {
	if args[1] == args[2] {
		return errors.New("the source and destination names must differ")
	}
	q := r.URL.Query()
	o, err := a.store.move(args[0], args[1], conditions{ifMatch: q.Get("ifSourceGenerationMatch")}, args[2], q.Get("ifGenerationMatch"))
	if err == nil {
		writeJSON(w, describe(r, o))
	}
	return err
}

func (a *api) rewrite(w http.ResponseWriter, r *http.Request, args []string) error {
	q := r.URL.Query()
	src, err := a.store.get(args[0], args[1], conditions{q.Get("sourceGeneration"), q.Get("ifSourceGenerationMatch")})
	if err = cmp.Or(err, checkBucket(args[3])); err != nil {
		return err
	}
	var want resource
	if err := json.NewDecoder(r.Body).Decode(&want); err != nil && err != io.EOF {
		return err
	}
	o := *src
	o.bucket, o.name, o.contentType = args[3], args[4], cmp.Or(want.ContentType, src.contentType)
	if want.Metadata != nil {
		o.metadata = want.Metadata
	}
	if err := a.store.put(&o, q.Get("ifGenerationMatch")); err != nil {
		return err
	}
	res := describe(r, &o)
	if args[2] == "copyTo" {
		writeJSON(w, res)
		return nil
	}
	writeJSON(w, map[string]any{
		"kind": "storage#rewriteResponse", "done": true, "resource": res,
		"objectSize": res.Size, "totalBytesRewritten": res.Size,
	})
	return nil
}
