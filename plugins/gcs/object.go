package gcs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"cloud.google.com/go/storage"

	"github.com/tffs/tffs/filesystem"
)

// Limits of the service.
const (
	maxNameLength = 1024
	maxObjectSize = 5 << 40
)

type objectKey struct{ bucket, name string }

func (k objectKey) String() string { return k.bucket + "/" + k.name }

// check refuses what is neither an object's name nor a prefix of one. The
// bucket's name goes into URLs unescaped.
func (k objectKey) check() error {
	legal := func(r rune) bool {
		return 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '-' || r == '_' || r == '.'
	}
	var problem string
	switch {
	case strings.Trim(k.bucket, ".") == "":
		problem = "the URI names no bucket"
	case strings.TrimFunc(k.bucket, legal) != "":
		problem = "a bucket's name has only lower-case letters, digits, dashes, underscores and dots"
	case len(strings.TrimSuffix(k.name, "/")) > maxNameLength:
		problem = fmt.Sprintf("an object's name has at most %d bytes", maxNameLength)
	case !utf8.ValidString(k.name) || strings.ContainsAny(k.name, "\r\n"):
		problem = "an object's name is UTF-8 text with no line break"
	case k.name == "." || k.name == "..":
		problem = "an object cannot be named " + k.name
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", fs.ErrInvalid, problem)
}

// An object describes one generation, and never changes. A nil *object is a
// name with no live object, whose generation is 0 as in the service's conditions.
type object struct {
	gen, size int64
	crc       filesystem.Checksum
	modified  time.Time
	gzip      bool
	// attrs is nil if all that we know came from the headers of a download.
	attrs *storage.ObjectAttrs
}

func newObject(a *storage.ObjectAttrs) *object {
	return &object{
		gen: a.Generation, size: a.Size, crc: checksum(a.CRC32C, a.Size), modified: a.Updated,
		gzip: a.ContentEncoding == "gzip", attrs: a,
	}
}

// checksum takes 0, which the library gives for a missing CRC32C, as unknown.
func checksum(crc uint32, size int64) filesystem.Checksum {
	return filesystem.Checksum{Value: crc, Known: crc != 0 || size == 0}
}

func (o *object) generation() int64 {
	if o == nil {
		return 0
	}
	return o.gen
}

func (o *object) version() string { return strconv.FormatInt(o.generation(), 10) }

// check returns the error for a condition that o does not meet.
func (o *object) check(cond filesystem.Condition) error { return cond.Check(o.version(), o != nil) }

func (o *object) info(name string) filesystem.Info {
	// A download's headers have whole seconds, and every way of asking should agree.
	info := filesystem.Info{ModTime: o.modified.Truncate(time.Second).UTC(), Version: o.version()}
	if info.IsDir = strings.HasSuffix(name, "/"); !info.IsDir {
		info.Size, info.CRC32C = o.size, o.crc
	}
	return info
}

// inherited returns the attributes that a copy of o, or o with more bytes,
// should keep. The service keeps none once a request names any.
func (o *object) inherited() storage.ObjectAttrs {
	a := o.attrs
	return storage.ObjectAttrs{
		ContentType: a.ContentType, ContentEncoding: a.ContentEncoding, ContentLanguage: a.ContentLanguage,
		ContentDisposition: a.ContentDisposition, CacheControl: a.CacheControl, CustomTime: a.CustomTime,
		Metadata: maps.Clone(a.Metadata),
	}
}

// wantedGeneration returns the generation that a condition asks for.
func wantedGeneration(cond filesystem.Condition) int64 {
	version, ok := cond.Version()
	if !ok {
		return 0
	}
	gen, err := strconv.ParseInt(version, 10, 64)
	if err != nil || gen <= 0 || strconv.FormatInt(gen, 10) != version {
		return 1 // like the version, a generation that no object has
	}
	return gen
}

func atGeneration(gen int64) storage.Conditions {
	return storage.Conditions{GenerationMatch: gen, DoesNotExist: gen == 0}
}

// Stat implements [filesystem.Plugin].
func (p *Plugin) Stat(ctx context.Context, u filesystem.URI, opts filesystem.StatOptions) (filesystem.Info, error) {
	s, key, err := p.begin(ctx, u)
	if err != nil {
		return filesystem.Info{}, err
	}
	get := s.stats.Get
	if opts.Fresh {
		get = s.stats.Refresh
	}
	o, err := get(ctx, key, func(ctx context.Context) (*object, error) { return s.stat(ctx, key) })
	if err != nil {
		return filesystem.Info{}, err
	}
	return o.info(key.name), nil
}

// stat asks the service about an object.
func (s *session) stat(ctx context.Context, key objectKey) (*object, error) {
	return s.statWith(ctx, &request[*object]{kind: kindStat, key: key})
}

func (s *session) statWith(ctx context.Context, req *request[*object]) (*object, error) {
	req.send = func(a *attempt) (*object, error) { return described(s.handle(req.key).Attrs(a.ctx)) }
	o, err := req.do(ctx, s)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		s.plugin.names.remember(req.key, o)
	}
	return o, err
}

// current is like stat, but a missing object is nil and no error.
func (s *session) current(ctx context.Context, key objectKey) (*object, error) {
	return orAbsent(s.stat(ctx, key))
}

func orAbsent(o *object, err error) (*object, error) {
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return o, err
}

// described converts the result of a library call that returns an object.
func described(attrs *storage.ObjectAttrs, err error) (*object, error) {
	switch {
	case err != nil:
		return nil, err
	case attrs == nil || attrs.Generation <= 0:
		return nil, errors.New("the reply describes no object")
	}
	return newObject(attrs), nil
}
