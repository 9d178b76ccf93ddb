package gcstest

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"
)

func (s *Server) bucket(name string) (*bucket, error) {
	if b := s.buckets[name]; b != nil {
		return b, nil
	}
	return nil, refuse(http.StatusNotFound, "The specified bucket does not exist.")
}

// find returns a live object, which must have the generation if one is named.
func (s *Server) find(bucket, name, generation string) (*object, error) {
	b, err := s.bucket(bucket)
	if err != nil {
		return nil, err
	}
	if o := b.objects[name]; o != nil && (generation == "" || generation == fmt.Sprint(o.Generation)) {
		return o, nil
	}
	// Only those who may list may learn that a name is free.
	if err := s.need(PermList); err != nil {
		return nil, err
	}
	return nil, refuse(http.StatusNotFound, "No such object: %s/%s", bucket, name)
}

// target returns the existing object that a call names, if the caller has the
// rights and the call's conditions hold.
func (s *Server) target(c *call, rights Permission) (*object, error) {
	if err := s.need(rights); err != nil {
		return nil, err
	}
	o, err := s.find(c.Bucket, c.Object, c.Query.Get("generation"))
	if err != nil {
		return nil, err
	}
	if c.Kind.Mutates() {
		if err := s.checkRate(c.Bucket, c.Object); err != nil {
			return nil, err
		}
	}
	conditions := c.Query
	if c.xml {
		conditions = url.Values{
			"ifGenerationMatch":     c.Header.Values("X-Goog-If-Generation-Match"),
			"ifMetagenerationMatch": c.Header.Values("X-Goog-If-Metageneration-Match"),
		}
	}
	return o, checkConditions(conditions, "if", o)
}

// source is like target, for the object that a copy or move starts from.
func (s *Server) source(c *call, rights Permission) (*object, error) {
	if err := s.need(rights); err != nil {
		return nil, err
	}
	o, err := s.find(c.sourceBucket, c.Source, c.Query.Get("sourceGeneration"))
	if err != nil {
		return nil, err
	}
	return o, checkConditions(c.Query, "ifSource", o)
}

// checkConditions tests the conditions whose names start with prefix against o,
// which is nil if there is no live object.
func checkConditions(q url.Values, prefix string, o *object) error {
	var generation, metageneration int64
	if o != nil {
		generation, metageneration = o.Generation, o.Metageneration
	}
	for _, cond := range []struct {
		name  string
		have  int64
		equal bool
	}{
		{"GenerationMatch", generation, true},
		{"MetagenerationMatch", metageneration, true},
		{"GenerationNotMatch", generation, false},
		{"MetagenerationNotMatch", metageneration, false},
	} {
		text := q.Get(prefix + cond.name)
		if text == "" {
			continue
		}
		want, err := strconv.ParseInt(text, 10, 64)
		switch {
		case err != nil:
			return fmt.Errorf("%s%s: %w", prefix, cond.name, err)
		case cond.equal && want != cond.have:
			return preconditionFailed()
		case !cond.equal && (want == cond.have || o == nil):
			return refuse(http.StatusNotModified, "Not modified.")
		}
	}
	return nil
}

func preconditionFailed() error {
	return refuse(http.StatusPreconditionFailed, "At least one of the pre-conditions you specified did not hold.")
}

func checkName(name string) error {
	if name == "" || len(name) > 1024 || !utf8.ValidString(name) || strings.ContainsAny(name, "\r\n") ||
		name == "." || name == ".." || strings.HasPrefix(name, ".well-known/acme-challenge/") {
		return fmt.Errorf("the specified object name is not valid: %q", name)
	}
	return nil
}

func (s *Server) checkRate(bucket, name string) error {
	last, ok := s.buckets[bucket].changed[name]
	if ok && s.opts.now().Sub(last) < s.opts.WriteInterval {
		return refuse(http.StatusTooManyRequests,
			"The object %s/%s exceeded the rate limit for object mutation operations (create, update, and delete).", bucket, name)
	}
	return nil
}

func (s *Server) noteChange(o *object) {
	if s.opts.WriteInterval > 0 {
		s.buckets[o.Bucket].changed[o.Name] = s.opts.now()
	}
}

// checkWrite reports whether a new generation may be written now.
func (s *Server) checkWrite(bucket, name string, conditions url.Values) error {
	if err := s.need(PermCreate); err != nil {
		return err
	}
	b, err := s.bucket(bucket)
	if err != nil {
		return err
	}
	if err := checkName(name); err != nil {
		return err
	}
	// The rate comes first: a racer may see 429 where it expects 412.
	if err := s.checkRate(bucket, name); err != nil {
		return err
	}
	old := b.objects[name]
	if err := checkConditions(conditions, "if", old); err != nil || old == nil {
		return err
	}
	return s.need(PermDelete)
}

// write stores a new generation for a client, if every rule allows it.
func (s *Server) write(attrs resource, data []byte, conditions url.Values) (*object, error) {
	if err := s.checkWrite(attrs.Bucket, attrs.Name, conditions); err != nil {
		return nil, err
	}
	o := s.store(attrs, data)
	s.noteChange(o)
	return o, nil
}
