package main

import (
	"net/http"
	"net/url"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"
	"time"
)

// object is one generation of an object. It does not change once stored.
type object struct {
	content
	bucket, name string
	contentType  string
	metadata     map[string]string
	components   int // 0 unless composite
	generation   int64
}

// store keeps the live objects of every bucket, sorted by name.
type store struct {
	mu         sync.RWMutex
	buckets    map[string][]*object
	generation int64 // the latest one handed out
}

func search(objects []*object, name string) (int, bool) {
	return slices.BinarySearchFunc(objects, name, func(o *object, name string) int {
		return strings.Compare(o.name, name)
	})
}

// conditions are the generation a request names and its ifGenerationMatch.
// Empty strings ask for nothing.
type conditions struct{ generation, ifMatch string }

func conditionsOf(q url.Values) conditions {
	return conditions{q.Get("generation"), q.Get("ifGenerationMatch")}
}

// find returns the position of an existing object that meets c.
func (s *store) find(bucket, name string, c conditions) (int, error) {
	i, ok := search(s.buckets[bucket], name)
	if !ok {
		return 0, errNotFound
	}
	live := strconv.FormatInt(s.buckets[bucket][i].generation, 10)
	if c.generation != "" && c.generation != live {
		return 0, errNotFound
	}
	if c.ifMatch != "" && c.ifMatch != live {
		return 0, errPrecondition
	}
	return i, nil
}

func (s *store) get(bucket, name string, c conditions) (*object, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	i, err := s.find(bucket, name, c)
	if err != nil {
		return nil, err
	}
	return s.buckets[bucket][i], nil
}

func (s *store) remove(bucket, name string, c conditions) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, err := s.find(bucket, name, c)
	if err == nil {
		s.buckets[bucket] = slices.Delete(s.buckets[bucket], i, i+1)
	}
	return err
}

func (s *store) clear(bucket string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.buckets, bucket)
}

// move renames an object in one step.
func (s *store) move(bucket, from string, c conditions, to, ifMatch string) (*object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, err := s.find(bucket, from, c)
	if err != nil {
		return nil, err
	}
	o := *s.buckets[bucket][i]
	o.name = to
	if err := s.putLocked(&o, ifMatch); err != nil {
		return nil, err
	}
	i, _ = search(s.buckets[bucket], from)
	s.buckets[bucket] = slices.Delete(s.buckets[bucket], i, i+1)
	return &o, nil
}

// put stores o under a new generation. An ifMatch of "0" means "must not exist".
func (s *store) put(o *object, ifMatch string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.putLocked(o, ifMatch)
}

func (s *store) putLocked(o *object, ifMatch string) error {
	if o.name == "" {
		return statusError{http.StatusBadRequest, "object name is required"}
	}
	objects := s.buckets[o.bucket]
	i, exists := search(objects, o.name)
	var live int64
	if exists {
		live = objects[i].generation
	}
	if ifMatch != "" && ifMatch != strconv.FormatInt(live, 10) {
		return errPrecondition
	}
	s.generation = max(s.generation+1, time.Now().UnixMicro())
	o.generation = s.generation
	if exists {
		objects[i] = o
	} else {
		s.buckets[o.bucket] = slices.Insert(objects, i, o)
	}
	return nil
}

// page lists up to limit entries whose names lie in [from, to) and start with
// prefix. next is the name the following page starts at, or empty.
func (s *store) page(bucket, prefix, delimiter, from, to string, limit int) (items []*object, prefixes []string, next string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	i, _ := search(s.buckets[bucket], max(prefix, from))
	for rest := s.buckets[bucket][i:]; len(rest) > 0; {
		name := rest[0].name
		if !strings.HasPrefix(name, prefix) || to != "" && name >= to {
			break
		}
		if len(items)+len(prefixes) == limit {
			return items, prefixes, name
		}
		folder, _, nested := strings.Cut(name[len(prefix):], delimiter)
		if delimiter == "" || !nested {
			items, rest = append(items, rest[0]), rest[1:]
			continue
		}
		folder = prefix + folder + delimiter
		prefixes = append(prefixes, folder)
		rest = rest[sort.Search(len(rest), func(i int) bool { return !strings.HasPrefix(rest[i].name, folder) }):]
	}
	return items, prefixes, ""
}
