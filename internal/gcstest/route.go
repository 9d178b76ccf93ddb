package gcstest

import (
	"net/http"
	"net/url"
	"strings"
)

// A call is a request on its way through the server.
type call struct {
	*Request     // its log entry, guarded by Server.mu
	http         *http.Request
	body         []byte
	sourceBucket string
	xml          bool
	depth        int
}

// route works out from the method and URL alone what a request asks for.
func route(r *http.Request) *call {
	c := &call{http: r, Request: &Request{Kind: KindOther, Query: r.URL.Query(), Header: r.Header.Clone()}}
	path := r.URL.EscapedPath()
	if rest, ok := strings.CutPrefix(path, "/upload/storage/v1/b/"); ok {
		c.routeUpload(segments(rest)[0])
	} else if rest, ok := strings.CutPrefix(strings.TrimPrefix(path, "/download"), "/storage/v1/b"); ok {
		c.routeJSON(segments(strings.TrimPrefix(rest, "/")))
	} else if r.Method == http.MethodGet || r.Method == http.MethodHead {
		c.xml = true
		c.Bucket, c.Object, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		if c.Object != "" {
			c.Kind = KindRead
		}
	}
	return c
}

func segments(escapedPath string) []string {
	parts := strings.Split(escapedPath, "/")
	for i, p := range parts {
		parts[i], _ = url.PathUnescape(p) // EscapedPath is always well formed
	}
	return parts
}

func (c *call) routeUpload(bucket string) {
	c.Bucket, c.Object = bucket, c.Query.Get("name")
	switch {
	case c.http.Method == http.MethodDelete:
		c.Kind = KindUploadCancel
	case c.Query.Has("upload_id"):
		c.Kind = KindUploadChunk
	case c.Query.Get("uploadType") == "resumable":
		c.Kind = KindUploadStart
	default:
		c.Kind = KindUpload
	}
}

// routeJSON takes the segments of BUCKET/o/OBJECT/VERB/....
func (c *call) routeJSON(p []string) {
	c.Bucket = p[0]
	post := c.http.Method == http.MethodPost
	switch {
	case len(p) == 1 || p[1] != "o":
		c.Kind = KindBucket
	case len(p) == 2:
		c.Kind, c.Object = KindList, c.Query.Get("prefix")
	case len(p) == 3:
		c.Kind, c.Object = c.objectKind(), p[2]
	case post && len(p) == 4 && p[3] == "compose":
		c.Kind, c.Object = KindCompose, p[2]
	case post && len(p) == 6 && p[3] == "moveTo":
		c.Kind, c.sourceBucket, c.Source, c.Object = KindMove, p[0], p[2], p[5]
	case post && len(p) == 8 && p[3] == "rewriteTo":
		c.Kind, c.sourceBucket, c.Source, c.Bucket, c.Object = KindRewrite, p[0], p[2], p[5], p[7]
	case post && len(p) == 8 && p[3] == "copyTo":
		c.Kind, c.sourceBucket, c.Source, c.Bucket, c.Object = KindCopy, p[0], p[2], p[5], p[7]
	}
}

func (c *call) objectKind() Kind {
	switch c.http.Method {
	case http.MethodGet:
		if c.Query.Get("alt") == "media" {
			return KindRead
		}
		return KindStat
	case http.MethodPatch:
		return KindPatch
	case http.MethodDelete:
		return KindDelete
	}
	return KindOther
}
