package gcstest

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

const (
	chunkUnit       = 256 << 10
	statusCancelled = 499
)

// An upload is a resumable session.
type upload struct {
	attrs      resource
	conditions url.Values
	data       []byte
	result     *object // once finished, for a client that missed the reply
}

func (s *Server) upload(c *call) (*reply, error) {
	var description []byte
	data := c.body
	if c.Query.Get("uploadType") == "multipart" {
		var err error
		if description, data, err = splitMultipart(c.Header.Get("Content-Type"), c.body); err != nil {
			return nil, err
		}
	}
	attrs, err := c.describedObject(description)
	if err != nil {
		return nil, err
	}
	if err := checkHashes(attrs, c.Header, data); err != nil {
		return nil, err
	}
	o, err := s.write(attrs, data, c.Query)
	if err != nil {
		return nil, err
	}
	return c.objectReply(o), nil
}

func splitMultipart(contentType string, body []byte) (description, data []byte, err error) {
	_, params, err := mime.ParseMediaType(contentType)
	if err != nil {
		return nil, nil, err
	}
	r := multipart.NewReader(bytes.NewReader(body), params["boundary"])
	var parts [2][]byte
	for i := range parts {
		part, err := r.NextRawPart()
		if err != nil {
			return nil, nil, err
		}
		if parts[i], err = io.ReadAll(part); err != nil {
			return nil, nil, err
		}
	}
	return parts[0], parts[1], nil
}

// describedObject returns the attributes that a call asks its object to have.
func (c *call) describedObject(description []byte) (attrs resource, err error) {
	if len(description) > 0 {
		err = json.Unmarshal(description, &attrs)
	}
	attrs.Bucket, attrs.Name, attrs.ComponentCount = c.Bucket, cmp.Or(c.Object, attrs.Name), 0
	attrs.ContentEncoding = cmp.Or(attrs.ContentEncoding, c.Query.Get("contentEncoding"))
	return attrs, err
}

// checkHashes compares data with every checksum that the client gave.
func checkHashes(attrs resource, h http.Header, data []byte) error {
	claims := strings.Split(strings.Join(h.Values("X-Goog-Hash"), ","), ",")
	for _, claim := range append(claims, "crc32c="+attrs.CRC32C, "md5="+attrs.MD5Hash) {
		kind, given, _ := strings.Cut(strings.TrimSpace(claim), "=")
		if given == "" {
			continue
		}
		actual := encodeCRC(data)
		if kind == "md5" {
			sum := md5.Sum(data)
			actual = base64.StdEncoding.EncodeToString(sum[:])
		}
		if kind = strings.ToUpper(kind); given != actual {
			return refuse(http.StatusBadRequest, "Provided %s %q doesn't match calculated %s %q.", kind, given, kind, actual)
		}
	}
	return nil
}

func (s *Server) startUpload(c *call) (*reply, error) {
	attrs, err := c.describedObject(c.body)
	if err != nil {
		return nil, err
	}
	if err := s.checkWrite(attrs.Bucket, attrs.Name, c.Query); err != nil {
		return nil, err
	}
	attrs.ContentType = cmp.Or(attrs.ContentType, c.Header.Get("X-Upload-Content-Type"))
	s.generation++
	id := fmt.Sprint(s.generation)
	s.uploads[id] = &upload{attrs: attrs, conditions: c.Query}
	session := url.Values{"uploadType": {"resumable"}, "name": {attrs.Name}, "upload_id": {id}}
	rep := emptyReply(http.StatusOK)
	rep.header.Set("Location", "http://"+c.http.Host+c.http.URL.EscapedPath()+"?"+session.Encode())
	return rep, nil
}

func (s *Server) continueUpload(c *call) (*reply, error) {
	id := c.Query.Get("upload_id")
	u := s.uploads[id]
	switch {
	case u == nil:
		return nil, refuse(http.StatusNotFound, "No such upload.")
	case u.result != nil:
		return c.objectReply(u.result), nil
	case c.Kind == KindUploadCancel:
		delete(s.uploads, id)
		return emptyReply(statusCancelled), nil
	}
	complete, err := u.add(c.Header.Get("Content-Range"), c.body)
	if err != nil {
		return nil, err
	}
	if !complete {
		return u.progress(c), nil
	}
	if err := checkHashes(u.attrs, c.Header, u.data); err != nil {
		delete(s.uploads, id)
		return nil, err
	}
	if u.result, err = s.write(u.attrs, u.data, u.conditions); err != nil {
		return nil, err
	}
	u.data = nil
	return c.objectReply(u.result), nil
}

// add takes the bytes of a chunk that are new, and reports whether all are in.
func (u *upload) add(contentRange string, chunk []byte) (complete bool, err error) {
	start, total, err := parseContentRange(contentRange, len(chunk))
	if err != nil {
		return false, fmt.Errorf("invalid Content-Range %q: %w", contentRange, err)
	}
	end := start + len(chunk)
	switch {
	case start > len(u.data):
		return false, fmt.Errorf("the chunk starts at %d, but only %d bytes were uploaded", start, len(u.data))
	case total >= 0 && total < max(end, len(u.data)):
		return false, fmt.Errorf("more than the total of %d bytes were uploaded", total)
	case end != total && len(chunk)%chunkUnit != 0:
		return false, fmt.Errorf("a chunk other than the last must be a multiple of %d bytes", chunkUnit)
	}
	if end > len(u.data) {
		u.data = append(u.data, chunk[len(u.data)-start:]...)
	}
	return len(u.data) == total, nil
}

// parseContentRange returns a total of -1 if the header leaves it open.
func parseContentRange(header string, length int) (start, total int, err error) {
	if header == "" {
		return 0, length, nil
	}
	span, size, _ := strings.Cut(strings.TrimPrefix(header, "bytes "), "/")
	last := -1
	if span != "*" {
		if _, err := fmt.Sscanf(span, "%d-%d", &start, &last); err != nil {
			return 0, 0, err
		}
	}
	if start < 0 || last-start+1 != length {
		return 0, 0, errors.New("it does not match the body")
	}
	if size == "*" {
		return start, -1, nil
	}
	total, err = strconv.Atoi(size)
	return start, total, err
}

func (u *upload) progress(c *call) *reply {
	rep := emptyReply(http.StatusPermanentRedirect)
	if c.Header.Get("X-Guploader-No-308") == "yes" {
		rep.status = http.StatusOK
		rep.header.Set("X-Http-Status-Code-Override", "308")
	}
	if len(u.data) > 0 {
		rep.header.Set("Range", fmt.Sprint("bytes=0-", len(u.data)-1))
	}
	return rep
}
