package gcstest

import (
	"bytes"
	"compress/gzip"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fsouza/fake-gcs-server/fakestorage"
)

// The methods in this file work behind the client's back: they are not logged,
// and no rule, switch or fault applies to them.

// An Object is a stored object with the attributes that tests care about.
type Object struct {
	Bucket, Name string
	// Data is the bytes as stored, so packed if ContentEncoding is "gzip".
	Data            []byte
	ContentType     string
	ContentEncoding string
	CacheControl    string
	StorageClass    string
	Metadata        map[string]string
	// Updated may be set to store an object that looks old.
	Updated time.Time

	// Generation and ComponentCount are ignored by PutObject.
	Generation     int64
	ComponentCount int64
}

// CreateBucket adds an empty bucket, unless it exists.
func (s *Server) CreateBucket(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ensureBucket(name)
}

// Put stores a copy of data, making the bucket if need be, and returns the new
// generation.
func (s *Server) Put(bucket, name string, data []byte) int64 {
	return s.PutObject(Object{Bucket: bucket, Name: name, Data: data})
}

// PutGzip is like Put, but packs data and stores it with Content-Encoding: gzip.
func (s *Server) PutGzip(bucket, name string, data []byte) int64 {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(data)
	must(err)
	must(w.Close())
	return s.PutObject(Object{Bucket: bucket, Name: name, Data: packed.Bytes(), ContentEncoding: "gzip"})
}

// PutObject is like Put, with attributes.
func (s *Server) PutObject(o Object) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opts.Bare {
		s.generation++
		s.fake.CreateObject(fakestorage.Object{Content: o.Data, ObjectAttrs: fakestorage.ObjectAttrs{
			BucketName: o.Bucket, Name: o.Name, ContentType: o.ContentType, ContentEncoding: o.ContentEncoding,
			CacheControl: o.CacheControl, StorageClass: o.StorageClass, Metadata: maps.Clone(o.Metadata),
			Created: o.Updated, Updated: o.Updated, Generation: s.generation,
		}})
		return s.generation
	}
	stored := s.store(resource{
		Bucket: o.Bucket, Name: o.Name, ContentType: o.ContentType, ContentEncoding: o.ContentEncoding,
		CacheControl: o.CacheControl, StorageClass: o.StorageClass, Metadata: maps.Clone(o.Metadata),
	}, o.Data)
	if !o.Updated.IsZero() {
		stored.TimeCreated, stored.Updated = o.Updated.UTC(), o.Updated.UTC()
	}
	return stored.Generation
}

// Get returns a copy of an object's stored bytes, and whether it exists.
func (s *Server) Get(bucket, name string) ([]byte, bool) {
	o, ok := s.Object(bucket, name)
	return o.Data, ok
}

// Object is like Get, with attributes.
func (s *Server) Object(bucket, name string) (Object, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opts.Bare {
		o, err := s.fake.GetObject(bucket, name)
		return Object{
			Bucket: bucket, Name: name, Data: o.Content, ContentType: o.ContentType, ContentEncoding: o.ContentEncoding,
			CacheControl: o.CacheControl, StorageClass: o.StorageClass, Metadata: maps.Clone(o.Metadata),
			Updated: o.Updated, Generation: o.Generation,
		}, err == nil
	}
	o, err := s.find(bucket, name, "")
	if err != nil {
		return Object{}, false
	}
	return Object{
		Bucket: bucket, Name: name, Data: s.content(o), ContentType: o.ContentType, ContentEncoding: o.ContentEncoding,
		CacheControl: o.CacheControl, StorageClass: o.StorageClass, Metadata: maps.Clone(o.Metadata),
		Updated: o.Updated, Generation: o.Generation, ComponentCount: o.ComponentCount,
	}, true
}

// List returns the sorted names of a bucket's objects that start with prefix.
func (s *Server) List(bucket, prefix string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var names []string
	if s.opts.Bare {
		objects, _ := s.fake.Backend().ListObjects(bucket, prefix, false) // a missing bucket holds nothing
		for _, o := range objects {
			names = append(names, o.Name)
		}
		slices.Sort(names)
	} else if b := s.buckets[bucket]; b != nil {
		for _, name := range b.names {
			if strings.HasPrefix(name, prefix) {
				names = append(names, name)
			}
		}
	}
	return names
}

// Delete removes an object and reports whether it existed.
func (s *Server) Delete(bucket, name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opts.Bare {
		return s.fake.Backend().DeleteObject(bucket, name) == nil
	}
	o, err := s.find(bucket, name, "")
	if err == nil {
		s.discard(o)
	}
	return err == nil
}

// Invent adds n objects, named name(0) to name(n-1), each holding its own name.
// They behave like any other but cost so little that n may be several hundred
// thousand. A bare server cannot list them, so Invent panics on one.
func (s *Server) Invent(bucket string, n int, name func(i int) string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opts.Bare {
		panic("gcstest: Invent needs the strict front")
	}
	b := s.ensureBucket(bucket)
	for i := range n {
		name := name(i)
		if b.objects[name] == nil {
			b.names = append(b.names, name)
		}
		o := s.newObject(resource{Bucket: bucket, Name: name}, []byte(name))
		o.invented = true
		b.objects[name] = o
	}
	slices.Sort(b.names)
}
