package main

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// upload is an object on its way in.
type upload struct {
	mu              sync.Mutex
	bucket, ifMatch string
	want            resource // what the client said about the object
	data            *builder
}

func newUpload(r *http.Request, bucket string) *upload {
	q := r.URL.Query()
	return &upload{bucket: bucket, ifMatch: q.Get("ifGenerationMatch"), want: resource{Name: q.Get("name")}, data: newBuilder()}
}

// uploadWhole serves uploadType=media and uploadType=multipart.
func (a *api) uploadWhole(w http.ResponseWriter, r *http.Request, args []string) error {
	if err := checkBucket(args[0]); err != nil {
		return err
	}
	u := newUpload(r, args[0])
	body, contentType := io.Reader(r.Body), r.Header.Get("Content-Type")
	if r.URL.Query().Get("uploadType") == "multipart" {
		// gcloud puts the boundary in single quotes.
		_, params, err := mime.ParseMediaType(strings.ReplaceAll(contentType, "'", `"`))
		if err != nil {
			return err
		}
		parts := multipart.NewReader(bufio.NewReaderSize(r.Body, 32<<10), params["boundary"])
		part, err := parts.NextRawPart()
		if err != nil {
			return err
		}
		if err := json.NewDecoder(part).Decode(&u.want); err != nil {
			return err
		}
		if part, err = parts.NextRawPart(); err != nil {
			return err
		}
		body, contentType = part, part.Header.Get("Content-Type")
	}
	u.want.ContentType = cmp.Or(u.want.ContentType, contentType)
	if err := u.data.fill(body); err != nil {
		return err
	}
	return a.finish(w, r, u)
}

func (a *api) uploadStart(w http.ResponseWriter, r *http.Request, args []string) error {
	if err := checkBucket(args[0]); err != nil {
		return err
	}
	u := newUpload(r, args[0])
	u.want.ContentType = r.Header.Get("X-Upload-Content-Type")
	if err := json.NewDecoder(r.Body).Decode(&u.want); err != nil && err != io.EOF {
		return err
	}
	id := rand.Text()
	a.uploads.Store(id, u)
	w.Header().Set("Location", baseURL(r)+r.URL.EscapedPath()+"?uploadType=resumable&upload_id="+id)
	return nil
}

// contentRange matches "bytes FIRST-LAST/TOTAL", where a * stands for unknown.
var contentRange = regexp.MustCompile(`^bytes (?:\*|(\d{1,18})-(?:-?\d+|\*))/(?:\*|(\d{1,18}))$`)

func (a *api) uploadChunk(w http.ResponseWriter, r *http.Request, args []string) error {
	v, ok := a.uploads.Load(args[1])
	if !ok {
		return errNotFound
	}
	u := v.(*upload)
	u.mu.Lock()
	defer u.mu.Unlock()

	header := r.Header.Get("Content-Range") // absent when the body is the whole object
	m := contentRange.FindStringSubmatch(cmp.Or(header, "bytes 0-*/*"))
	if m == nil {
		return fmt.Errorf("bad Content-Range %q", header)
	}
	if first, err := strconv.ParseInt(m[1], 10, 64); err == nil {
		if first > u.data.size {
			return fmt.Errorf("chunk starts at %d, but only %d bytes have arrived", first, u.data.size)
		}
		_, _ = io.CopyN(io.Discard, r.Body, u.data.size-first) // what a retry sends again; fill meets any error
		if err := u.data.fill(r.Body); err != nil {
			return err
		}
	}
	if header == "" || m[2] == fmt.Sprint(u.data.size) {
		a.uploads.Delete(args[1])
		return a.finish(w, r, u)
	}
	if u.data.size > 0 {
		w.Header().Set("Range", fmt.Sprintf("bytes=0-%d", u.data.size-1))
	}
	if r.Header.Get("X-GUploader-No-308") != "" {
		w.Header().Set("X-HTTP-Status-Code-Override", "308")
	} else {
		w.WriteHeader(http.StatusPermanentRedirect)
	}
	return nil
}

func (a *api) uploadCancel(_ http.ResponseWriter, _ *http.Request, args []string) error {
	a.uploads.Delete(args[1])
	return statusError{499, "Client Closed Request"} // what GCS answers
}

func (a *api) finish(w http.ResponseWriter, r *http.Request, u *upload) error {
	o := &object{content: u.data.finish(), bucket: u.bucket, name: u.want.Name, contentType: u.want.ContentType, metadata: u.want.Metadata}
	return a.commit(w, r, o, u.want, u.ifMatch)
}

// commit checks o against the checksums the client declared, stores it and
// answers with its resource.
func (a *api) commit(w http.ResponseWriter, r *http.Request, o *object, want resource, ifMatch string) error {
	for hash := range strings.SplitSeq(strings.Join(r.Header.Values("X-Goog-Hash"), ","), ",") {
		switch kind, value, _ := strings.Cut(strings.TrimSpace(hash), "="); kind {
		case "crc32c":
			want.CRC32C = value
		case "md5":
			want.MD5Hash = value
		}
	}
	if want.CRC32C != "" && want.CRC32C != o.crcText() || want.MD5Hash != "" && o.md5 != nil && want.MD5Hash != o.md5Text() {
		return errors.New("the declared checksum does not match the data")
	}
	if err := a.store.put(o, ifMatch); err != nil {
		return err
	}
	writeJSON(w, describe(r, o))
	return nil
}
