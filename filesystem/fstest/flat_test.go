package fstest

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tffs/tffs/filesystem"
)

// flat is the least that an object store's plugin can be. It ignores every hint
// and has no optional interface but the one that says it is flat, so FS must fall
// back for all the rest.
type flat struct {
	caps filesystem.Capabilities
	flaw flaw

	mu       sync.Mutex
	objects  map[string]object
	versions int
}

// A flaw is a way to break the contract.
type flaw int

const (
	sound flaw = iota
	ignoresConditions
	checksConditionEarly
	repeatsVersions
	readsLatest
	listsBackwards
	keepsBuffer
	publishesOnAbort
	removesMissing
	decodesNames
	keepsOpenContext
)

type object struct {
	data []byte
	info filesystem.Info
}

func newFlat(caps filesystem.Capabilities, f flaw) *flat {
	return &flat{caps: caps, flaw: f, objects: map[string]object{}}
}

func (p *flat) Capabilities() filesystem.Capabilities { return p.caps }

func (p *flat) key(u filesystem.URI) string {
	if p.flaw == decodesNames {
		return strings.ReplaceAll(u.Key(), "%20", " ")
	}
	return u.Key()
}

func (p *flat) get(key string) (object, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	o, ok := p.objects[key]
	if !ok {
		return o, fs.ErrNotExist
	}
	return o, nil
}

func (p *flat) Stat(_ context.Context, u filesystem.URI, _ filesystem.StatOptions) (filesystem.Info, error) {
	o, err := p.get(p.key(u))
	return o.info, err
}

func (p *flat) Open(ctx context.Context, u filesystem.URI, _ filesystem.OpenOptions) (filesystem.Source, error) {
	o, err := p.get(p.key(u))
	return flatSource{ctx, p, p.key(u), o.info}, err
}

func (p *flat) Create(_ context.Context, u filesystem.URI, opts filesystem.CreateOptions) (filesystem.Sink, error) {
	s := &flatSink{plugin: p, key: p.key(u), cond: opts.If}
	if p.flaw == ignoresConditions || p.flaw == checksConditionEarly {
		s.cond = filesystem.Condition{}
	}
	if o, err := p.get(s.key); p.flaw == checksConditionEarly {
		return s, opts.If.Check(o.info.Version, err == nil)
	}
	return s, nil
}

func (p *flat) List(_ context.Context, u filesystem.URI, opts filesystem.ListOptions) iter.Seq2[filesystem.Info, error] {
	found := map[string]filesystem.Info{}
	p.mu.Lock()
	for key, o := range p.objects {
		name, ok := strings.CutPrefix(key, p.key(u))
		if dir, _, deep := strings.Cut(name, "/"); ok && deep && !opts.Recursive {
			found[dir+"/"] = filesystem.Info{IsDir: true}
		} else if ok {
			found[name] = o.info
		}
	}
	p.mu.Unlock()
	names := slices.Sorted(maps.Keys(found))
	if p.flaw == listsBackwards {
		slices.Reverse(names)
	}
	return func(yield func(filesystem.Info, error) bool) {
		for _, name := range names {
			info := found[name]
			if info.Name = name; !yield(info, nil) {
				return
			}
		}
	}
}

func (p *flat) Remove(_ context.Context, u filesystem.URI, opts filesystem.RemoveOptions) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	o, ok := p.objects[p.key(u)]
	if !ok && p.flaw != removesMissing {
		return fs.ErrNotExist
	}
	err := opts.If.Check(o.info.Version, ok)
	if err == nil {
		delete(p.objects, p.key(u))
	}
	return err
}

func (*flat) Close() error { return nil }

type flatSource struct {
	opened context.Context
	plugin *flat
	key    string
	info   filesystem.Info
}

func (s flatSource) Info() filesystem.Info { return s.info }
func (flatSource) Close() error            { return nil }

func (s flatSource) ReadRange(_ context.Context, off, n int64) (io.ReadCloser, error) {
	if s.plugin.flaw == keepsOpenContext && s.opened.Err() != nil {
		return nil, s.opened.Err()
	}
	o, err := s.plugin.get(s.key)
	if err != nil || o.info.Version != s.info.Version && s.plugin.flaw != readsLatest {
		return nil, filesystem.ErrChanged
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(o.data), off, n)), nil
}

type flatSink struct {
	plugin *flat
	key    string
	cond   filesystem.Condition
	writes [][]byte
}

func (s *flatSink) Write(p []byte) (int, error) {
	if s.plugin.flaw != keepsBuffer {
		p = bytes.Clone(p)
	}
	s.writes = append(s.writes, p)
	return len(p), nil
}

func (s *flatSink) Commit() (filesystem.Info, error) {
	p, data := s.plugin, slices.Concat(s.writes...)
	p.mu.Lock()
	defer p.mu.Unlock()
	old, exists := p.objects[s.key]
	if err := s.cond.Check(old.info.Version, exists); err != nil {
		return filesystem.Info{}, err
	}
	p.versions++
	info := filesystem.Info{IsDir: strings.HasSuffix(s.key, "/"), Size: int64(len(data)), Version: strconv.Itoa(p.versions)}
	if p.flaw == repeatsVersions {
		info.Version = old.info.Version + "+"
	}
	p.objects[s.key] = object{data, info}
	return info, nil
}

func (s *flatSink) Abort() (err error) {
	if s.plugin.flaw == publishesOnAbort {
		_, err = s.Commit()
	}
	return err
}
