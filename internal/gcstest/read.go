package gcstest

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

func (s *Server) stat(c *call) (*reply, error) {
	o, err := s.target(c, PermGet)
	if err != nil {
		return nil, err
	}
	return c.objectReply(o), nil
}

func (s *Server) read(c *call) (*reply, error) {
	o, err := s.target(c, PermGet)
	if err != nil {
		return nil, err
	}
	rep := &reply{status: http.StatusOK, header: mediaHeader(o)}
	span := c.Header.Get("Range")
	if o.ContentEncoding == "gzip" && !strings.Contains(c.Header.Get("Accept-Encoding"), "gzip") {
		if !strings.Contains(o.CacheControl, "no-transform") {
			return rep, s.unpack(o, rep)
		}
		span = ""
	}
	if err := s.cutRange(o, span, rep); err != nil {
		return nil, err
	}
	if rep.status == http.StatusPartialContent && !c.xml {
		rep.header.Del("X-Goog-Hash") // known to come with ranges only by the XML API
	}
	return rep, nil
}

// cutRange has the fake fill rep with the bytes that a Range header asks for.
func (s *Server) cutRange(o *object, span string, rep *reply) error {
	if o.invented {
		o = s.realise(o)
	}
	r, err := http.NewRequest(http.MethodGet,
		s.url+"/download/storage/v1/b/"+shelf(o.Bucket, o.Name)+"/o/"+url.PathEscape(o.Name), nil)
	if err != nil {
		return err
	}
	if span != "" {
		r.Header.Set("Range", span)
	}
	cut := s.forward(r)
	if cut.status >= http.StatusBadRequest {
		return refuse(cut.status, "%s", http.StatusText(cut.status))
	}
	rep.body = cut.body
	length := fmt.Sprint(len(cut.body))
	rep.header.Set("Content-Length", length)
	if cut.status == http.StatusPartialContent && (!s.opts.FullRangeOK || length != o.Size) {
		rep.status = cut.status
		rep.header.Set("Content-Range", cut.header.Get("Content-Range"))
	}
	return nil
}

// realise gives an invented object its place in the fake.
func (s *Server) realise(o *object) *object {
	stored := &object{resource: o.resource}
	s.shelve(stored, s.content(o))
	s.buckets[o.Bucket].objects[o.Name] = stored
	return stored
}

// unpack fills rep as decompressive transcoding does: whole and with no length.
func (s *Server) unpack(o *object, rep *reply) error {
	r, err := gzip.NewReader(bytes.NewReader(s.content(o)))
	if err != nil {
		return err
	}
	rep.header.Del("Content-Encoding")
	rep.header.Set("Warning", "214 UploadServer gunzipped")
	rep.unsized = true
	rep.body, err = io.ReadAll(r)
	return err
}

func mediaHeader(o *object) http.Header {
	h := http.Header{}
	for name, value := range map[string]string{
		"Accept-Ranges":                  "bytes",
		"Cache-Control":                  o.CacheControl,
		"Content-Encoding":               o.ContentEncoding,
		"Content-Type":                   cmp.Or(o.ContentType, "application/octet-stream"),
		"Last-Modified":                  o.Updated.Format(http.TimeFormat),
		"X-Goog-Generation":              fmt.Sprint(o.Generation),
		"X-Goog-Metageneration":          fmt.Sprint(o.Metageneration),
		"X-Goog-Hash":                    "crc32c=" + o.CRC32C,
		"X-Goog-Storage-Class":           o.StorageClass,
		"X-Goog-Stored-Content-Encoding": cmp.Or(o.ContentEncoding, "identity"),
		"X-Goog-Stored-Content-Length":   o.Size,
	} {
		if value != "" {
			h.Set(name, value)
		}
	}
	if o.MD5Hash != "" {
		h.Add("X-Goog-Hash", "md5="+o.MD5Hash)
	}
	for key, value := range o.Metadata {
		h.Set("X-Goog-Meta-"+key, value)
	}
	return h
}
