package plugin_test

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

	"github.com/tffs/tffs/examples/plugin"
	"github.com/tffs/tffs/filesystem"
)

// fakeClient is an object store with one bucket.
type fakeClient struct {
	mu         sync.Mutex
	objects    map[string]fakeObject
	puts, gets int
}

type fakeObject struct {
	plugin.Object
	data []byte
}

func newFakeClient() *fakeClient { return &fakeClient{objects: map[string]fakeObject{}} }

// find gives the bare errors that a status code would.
func (f *fakeClient) find(key string, c filesystem.Condition) (fakeObject, error) {
	o, ok := f.objects[key]
	switch {
	case !ok:
		return o, fs.ErrNotExist
	case c.Check(o.Version, true) != nil:
		return o, filesystem.ErrPrecondition
	}
	return o, nil
}

func (f *fakeClient) Head(_ context.Context, _, key string) (plugin.Object, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	o, err := f.find(key, filesystem.Condition{})
	return o.Object, err
}

func (f *fakeClient) Get(_ context.Context, _, key string, c filesystem.Condition, off, n int64) (io.ReadCloser, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.gets++
	o, err := f.find(key, c)
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(o.data), off, n)), err
}

func (f *fakeClient) Put(_ context.Context, _, key string, c filesystem.Condition, data []byte) (plugin.Object, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if old, ok := f.objects[key]; c.Check(old.Version, ok) != nil {
		return plugin.Object{}, filesystem.ErrPrecondition
	}
	f.puts++
	o := plugin.Object{Key: key, Version: strconv.Itoa(f.puts), Size: int64(len(data))}
	f.objects[key] = fakeObject{o, data}
	return o, nil
}

func (f *fakeClient) Delete(_ context.Context, _, key string, c filesystem.Condition) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, err := f.find(key, c)
	if err == nil {
		delete(f.objects, key)
	}
	return err
}

func (f *fakeClient) List(_ context.Context, _, prefix string, shallow bool) iter.Seq2[plugin.Object, error] {
	f.mu.Lock()
	defer f.mu.Unlock()
	found := map[string]plugin.Object{}
	for key, o := range f.objects {
		rest, ok := strings.CutPrefix(key, prefix)
		if dir, _, deep := strings.Cut(rest, "/"); deep && shallow {
			o.Object = plugin.Object{Key: prefix + dir + "/"}
		}
		if ok {
			found[o.Key] = o.Object
		}
	}
	return func(yield func(plugin.Object, error) bool) {
		for _, key := range slices.Sorted(maps.Keys(found)) {
			if !yield(found[key], nil) {
				return
			}
		}
	}
}
