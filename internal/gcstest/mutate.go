package gcstest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"strconv"
	"time"
)

const maxComposeSources = 32

type composeRequest struct {
	Destination         json.RawMessage
	DeleteSourceObjects bool
	SourceObjects       []struct {
		Name                string
		Generation          json.Number
		ObjectPreconditions struct{ IfGenerationMatch json.Number }
	}
}

func (s *Server) compose(c *call) (*reply, error) {
	var req composeRequest
	if err := json.Unmarshal(c.body, &req); err != nil {
		return nil, err
	}
	attrs, err := c.describedObject(req.Destination) // a CRC32C in it is ignored, as by the service
	if err != nil {
		return nil, err
	}
	sources, err := s.composeSources(c.Bucket, &req)
	if err != nil {
		return nil, err
	}
	var data []byte
	for _, src := range sources {
		data = append(data, s.content(src)...)
		attrs.ComponentCount = min(attrs.ComponentCount+max(src.ComponentCount, 1), math.MaxInt32)
	}
	attrs.StorageClass = sources[0].StorageClass
	o, err := s.write(attrs, data, c.Query)
	if err != nil {
		return nil, err
	}
	if req.DeleteSourceObjects {
		for _, src := range sources {
			s.discard(src)
		}
	}
	return c.objectReply(o), nil
}

func (s *Server) composeSources(bucket string, req *composeRequest) ([]*object, error) {
	if n := len(req.SourceObjects); n < 1 || n > maxComposeSources {
		return nil, fmt.Errorf("the number of source components (%d) must be from 1 to %d", n, maxComposeSources)
	}
	rights := PermGet
	if req.DeleteSourceObjects {
		rights |= PermDelete
	}
	if err := s.need(rights); err != nil {
		return nil, err
	}
	var sources []*object
	for _, src := range req.SourceObjects {
		o, err := s.find(bucket, src.Name, src.Generation.String())
		if err != nil {
			return nil, err
		}
		if want := src.ObjectPreconditions.IfGenerationMatch.String(); want != "" && want != fmt.Sprint(o.Generation) {
			return nil, preconditionFailed()
		}
		if sources = append(sources, o); o.StorageClass != sources[0].StorageClass {
			return nil, errors.New("the source components must have one storage class")
		}
	}
	return sources, nil
}

// rewriteState is what a rewrite token holds.
type rewriteState struct {
	Path       string
	Generation string
	Copied     int64
}

type rewriteResponse struct {
	Kind                string    `json:"kind"`
	TotalBytesRewritten int64     `json:"totalBytesRewritten,string"`
	ObjectSize          string    `json:"objectSize"`
	Done                bool      `json:"done"`
	RewriteToken        string    `json:"rewriteToken,omitzero"`
	Resource            *resource `json:"resource,omitzero"`
}

// rewrite also serves objects.copy, which always ends in one call.
func (s *Server) rewrite(c *call) (*reply, error) {
	src, err := s.source(c, PermGet)
	if err != nil {
		return nil, err
	}
	if c.Kind == KindRewrite {
		if rep, err := s.rewriteProgress(c, src); rep != nil || err != nil {
			return rep, err
		}
	}
	attrs, err := c.describedObject(c.body)
	if err != nil {
		return nil, err
	}
	if class := attrs.StorageClass; !attrs.describes() {
		attrs = src.resource
		attrs.Bucket, attrs.Name, attrs.StorageClass = c.Bucket, c.Object, class
	}
	attrs.ComponentCount = src.ComponentCount
	data := s.content(src)
	o, err := s.write(attrs, data, c.Query)
	if err != nil {
		return nil, err
	}
	if c.Kind == KindCopy {
		return c.objectReply(o), nil
	}
	return jsonReply(http.StatusOK, rewriteResponse{
		Kind: "storage#rewriteResponse", TotalBytesRewritten: int64(len(data)), ObjectSize: o.Size, Done: true, Resource: &o.resource,
	}), nil
}

// rewriteProgress returns a reply with a token, or none if this call is the last.
func (s *Server) rewriteProgress(c *call, src *object) (*reply, error) {
	state, err := decodeToken[rewriteState](c.Query.Get("rewriteToken"))
	if err != nil {
		return nil, err
	}
	path := c.http.URL.EscapedPath()
	if cmp.Or(state.Path, path) != path {
		return nil, errors.New("the rewrite token belongs to another request")
	}
	if _, err := s.find(src.Bucket, src.Name, state.Generation); err != nil {
		return nil, err
	}
	size, err := strconv.ParseInt(src.Size, 10, 64)
	state = rewriteState{path, fmt.Sprint(src.Generation), state.Copied + s.opts.RewriteBytes}
	if err != nil || s.opts.RewriteBytes == 0 || state.Copied >= size {
		return nil, err
	}
	return jsonReply(http.StatusOK, rewriteResponse{
		Kind: "storage#rewriteResponse", TotalBytesRewritten: state.Copied, ObjectSize: src.Size, RewriteToken: encodeToken(state),
	}), s.checkWrite(c.Bucket, c.Object, c.Query)
}

func (s *Server) move(c *call) (*reply, error) {
	if s.opts.NoMove {
		return nil, errors.New("this bucket does not support moving objects")
	}
	if c.Source == c.Object {
		return nil, errors.New("the source and destination object names must be different")
	}
	src, err := s.source(c, PermGet|PermDelete)
	if err != nil {
		return nil, err
	}
	if err := s.checkRate(src.Bucket, src.Name); err != nil {
		return nil, err
	}
	attrs := src.resource
	attrs.Name = c.Object
	o, err := s.write(attrs, s.content(src), c.Query)
	if err != nil {
		return nil, err
	}
	s.discard(src)
	s.noteChange(src)
	return c.objectReply(o), nil
}

func (s *Server) patch(c *call) (*reply, error) {
	old, err := s.target(c, PermUpdate)
	if err != nil {
		return nil, err
	}
	changed := old.resource
	changed.Metadata = maps.Clone(old.Metadata)
	if err := json.Unmarshal(c.body, &changed); err != nil {
		return nil, err
	}
	maps.DeleteFunc(changed.Metadata, func(_, value string) bool { return value == "" }) // sent as null
	o := *old
	o.Metadata, o.CustomTime, o.CacheControl = changed.Metadata, changed.CustomTime, changed.CacheControl
	o.ContentType, o.ContentEncoding = changed.ContentType, changed.ContentEncoding
	o.ContentDisposition, o.ContentLanguage = changed.ContentDisposition, changed.ContentLanguage
	o.Metageneration++
	o.Updated = s.opts.now().UTC().Truncate(time.Millisecond)
	s.buckets[o.Bucket].objects[o.Name] = &o
	s.noteChange(&o)
	return c.objectReply(&o), nil
}

func (s *Server) delete(c *call) (*reply, error) {
	o, err := s.target(c, PermDelete)
	if err != nil {
		return nil, err
	}
	s.discard(o)
	s.noteChange(o)
	return emptyReply(http.StatusNoContent), nil
}
