package gcstest

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/fsouza/fake-gcs-server/fakestorage"
)

// firstGeneration is as large as real generations, which overflow 32 bits.
const firstGeneration = 1_700_000_000_000_000

// A bucket is the front's index of what the fake stores, with the attributes
// that the fake gets wrong.
type bucket struct {
	objects map[string]*object
	names   []string             // sorted
	changed map[string]time.Time // by a client, for Options.WriteInterval
}

// An object is one generation's attributes. It is never changed once stored.
type object struct {
	resource
	invented bool // not in the fake; its content is its name
}

func (s *Server) ensureBucket(name string) *bucket {
	if s.buckets[name] == nil {
		s.buckets[name] = &bucket{objects: map[string]*object{}, changed: map[string]time.Time{}}
		if _, err := s.fake.Backend().GetBucket(name); err != nil {
			s.fake.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: name})
		}
	}
	return s.buckets[name]
}

// shelf returns the bucket of the fake that holds an object's bytes. The fake
// scans a whole bucket on every call, so each of ours is spread over many.
func shelf(bucket, name string) string {
	return fmt.Sprintf("%s-%03x", bucket, crc32.ChecksumIEEE([]byte(name))%4096)
}

// newObject completes attrs as a new generation that holds data.
func (s *Server) newObject(attrs resource, data []byte) *object {
	s.generation++
	now := s.opts.now().UTC().Truncate(time.Millisecond)
	attrs.Kind = "storage#object"
	attrs.Generation, attrs.Metageneration = s.generation, 1
	attrs.TimeCreated, attrs.Updated = now, now
	attrs.Size, attrs.CRC32C = fmt.Sprint(len(data)), encodeCRC(data)
	attrs.StorageClass = cmp.Or(attrs.StorageClass, "STANDARD")
	attrs.MD5Hash = ""
	return &object{resource: attrs}
}

// store makes data the live generation of the object that attrs names.
func (s *Server) store(attrs resource, data []byte) *object {
	o := s.newObject(attrs, data)
	s.shelve(o, data)
	b := s.ensureBucket(o.Bucket)
	if i, found := slices.BinarySearch(b.names, o.Name); !found {
		b.names = slices.Insert(b.names, i, o.Name)
	}
	b.objects[o.Name] = o
	return o
}

func (s *Server) shelve(o *object, data []byte) {
	place := shelf(o.Bucket, o.Name)
	s.fake.CreateObject(fakestorage.Object{
		ObjectAttrs: fakestorage.ObjectAttrs{BucketName: place, Name: o.Name, Generation: o.Generation},
		Content:     data,
	})
	if o.ComponentCount == 0 { // composites have no MD5
		stored, err := s.fake.GetObjectStreaming(place, o.Name)
		must(err)
		o.MD5Hash = stored.Md5Hash
	}
}

// content returns a copy of a live object's bytes.
func (s *Server) content(o *object) []byte {
	if o.invented {
		return []byte(o.Name)
	}
	stored, err := s.fake.GetObject(shelf(o.Bucket, o.Name), o.Name)
	must(err)
	return stored.Content
}

// discard removes an object, if it is still live.
func (s *Server) discard(o *object) {
	b := s.buckets[o.Bucket]
	if b.objects[o.Name] != o {
		return
	}
	if !o.invented {
		must(s.fake.Backend().DeleteObject(shelf(o.Bucket, o.Name), o.Name))
	}
	delete(b.objects, o.Name)
	i, _ := slices.BinarySearch(b.names, o.Name)
	b.names = slices.Delete(b.names, i, i+1)
}

func encodeCRC(data []byte) string {
	sum := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, sum))
}
