package gcstest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
)

// apply checks a request and carries it out, as one atomic step.
func (s *Server) apply(c *call) *reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	rep, err := s.dispatch(c)
	if err != nil {
		rep = c.errorReply(err)
	}
	if c.http.Method == http.MethodHead {
		rep.body = nil
	}
	c.record(rep)
	return rep
}

func (s *Server) dispatch(c *call) (*reply, error) {
	// An upload's URI is its own credential, and names its billing project.
	inSession := c.Kind == KindUploadChunk || c.Kind == KindUploadCancel
	if !inSession {
		if err := s.admit(c); err != nil {
			return nil, err
		}
	}
	if s.opts.Bare {
		return s.forwardCall(c), nil
	}
	switch c.Kind {
	case KindStat:
		return s.stat(c)
	case KindRead:
		return s.read(c)
	case KindList:
		return s.list(c)
	case KindUpload:
		return s.upload(c)
	case KindUploadStart:
		return s.startUpload(c)
	case KindUploadChunk, KindUploadCancel:
		return s.continueUpload(c)
	case KindCompose:
		return s.compose(c)
	case KindRewrite, KindCopy:
		return s.rewrite(c)
	case KindMove:
		return s.move(c)
	case KindPatch:
		return s.patch(c)
	case KindDelete:
		return s.delete(c)
	case KindBucket:
		return s.bucketCall(c)
	}
	return nil, fmt.Errorf("the stand-in does not serve %s %s", c.http.Method, c.http.URL.Path)
}

// admit checks who is calling and who pays.
func (s *Server) admit(c *call) error {
	if s.opts.Token != "" && c.Header.Get("Authorization") != "Bearer "+s.opts.Token {
		code := http.StatusUnauthorized
		if c.xml && c.Header.Get("Authorization") == "" {
			code = http.StatusForbidden
		}
		return refuse(code, "Anonymous caller or invalid credentials.")
	}
	if s.opts.Bare || s.opts.BillingProject == "" {
		return nil
	}
	switch project := cmp.Or(c.Query.Get("userProject"), c.Header.Get("X-Goog-User-Project")); project {
	case s.opts.BillingProject:
		return nil
	case "":
		return refuse(http.StatusBadRequest, "Bucket is a requester pays bucket but no user project provided.")
	default:
		return refuse(http.StatusForbidden, "Caller does not have serviceusage.services.use access to project %s.", project)
	}
}

// need refuses the call unless the caller has every right in p.
func (s *Server) need(p Permission) error {
	names := [...]string{"objects.get", "objects.list", "objects.create", "objects.delete", "objects.update", "buckets.get"}
	for i, name := range names {
		if p&s.opts.Deny&(1<<i) != 0 {
			return refuse(http.StatusForbidden, "Caller does not have storage.%s access to the resource (or it may not exist).", name)
		}
	}
	return nil
}

// bucketCall lets the fake get, list and create buckets.
func (s *Server) bucketCall(c *call) (*reply, error) {
	if err := s.need(PermBucketGet); err != nil {
		return nil, err
	}
	if c.http.Method == http.MethodGet && c.Bucket != "" {
		return s.forwardCall(c), nil
	}
	if c.http.Method != http.MethodPost || c.Bucket != "" {
		return nil, errors.New("the stand-in only gets and creates buckets")
	}
	var created struct{ Name string }
	if err := json.Unmarshal(c.body, &created); err != nil {
		return nil, err
	}
	rep := s.forwardCall(c)
	if rep.status == http.StatusOK {
		s.ensureBucket(created.Name)
	}
	return rep, nil
}

func (s *Server) forwardCall(c *call) *reply {
	r := c.http.Clone(context.Background()) // a late request outlives its connection
	r.Body = io.NopCloser(bytes.NewReader(c.body))
	return s.forward(r)
}

func (s *Server) forward(r *http.Request) *reply {
	w := httptest.NewRecorder()
	s.fake.HTTPHandler().ServeHTTP(w, r)
	return &reply{status: w.Code, header: w.Header(), body: w.Body.Bytes()}
}
