package transfer

import (
	"context"
	"errors"
	"iter"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/local"
	"github.com/tffs/tffs/plugins/memory"
)

var errInjected = errors.New("injected failure")

// A spy is a plugin that logs changes, as "create NAME" and so on, and fails
// those that it is told to. It has no Rename or Copy.
type spy struct {
	filesystem.Plugin
	*journal
}

type journal struct {
	mu  sync.Mutex
	log []string
	// before may fail a step. Listing an entry is the step "list NAME".
	before func(step string) error
}

func (j *journal) step(what string) error {
	j.mu.Lock()
	if !strings.HasPrefix(what, "list ") {
		j.log = append(j.log, what)
	}
	j.mu.Unlock()
	if j.before == nil {
		return nil
	}
	return j.before(what)
}

func (s spy) Capabilities() filesystem.Capabilities {
	return s.Plugin.(filesystem.Capable).Capabilities()
}

func (s spy) Create(ctx context.Context, u filesystem.URI, opts filesystem.CreateOptions) (filesystem.Sink, error) {
	verb := "create "
	if opts.NoSync {
		verb = "create-unflushed "
	}
	if err := s.step(verb + path.Base(u.Path)); err != nil {
		return nil, err
	}
	return s.Plugin.Create(ctx, u, opts)
}

func (s spy) Remove(ctx context.Context, u filesystem.URI, opts filesystem.RemoveOptions) error {
	if !opts.Dir {
		if err := s.step("remove " + path.Base(u.Path)); err != nil {
			return err
		}
	}
	return s.Plugin.Remove(ctx, u, opts)
}

func (s spy) SyncDir(context.Context, filesystem.URI, filesystem.SyncOptions) error {
	return s.step("flush")
}

func (s spy) List(ctx context.Context, u filesystem.URI, opts filesystem.ListOptions) iter.Seq2[filesystem.Info, error] {
	return func(yield func(filesystem.Info, error) bool) {
		for info, err := range s.Plugin.List(ctx, u, opts) {
			if err == nil {
				err = s.step("list " + info.Name)
			}
			if !yield(info, err) || err != nil {
				return
			}
		}
	}
}

// A world has the disk and mem://, both spied on, and is its jobs' Observer.
type world struct {
	*journal
	t    *testing.T
	fsys *filesystem.FS
	// plain reaches the same files unseen.
	plain *filesystem.FS

	errs           []error
	expected, done [2]int64
}

func newWorld(t *testing.T) *world {
	w := &world{journal: &journal{}, t: t, fsys: filesystem.New(), plain: filesystem.New()}
	for scheme, p := range map[string]filesystem.Plugin{"": local.New(nil), "mem": memory.New(nil)} {
		if err := errors.Join(w.fsys.Register(scheme, spy{p, w.journal}), w.plain.Register(scheme, p)); err != nil {
			t.Fatal(err)
		}
	}
	return w
}

func (w *world) options() Options {
	return Options{Observer: w, Recursive: true, Placement: Exactly, Rank: func(name string) filesystem.Rank {
		return map[string]filesystem.Rank{".index": 1, ".state": 2}[path.Ext(name)]
	}}
}

func (w *world) failAt(step string) {
	w.before = func(s string) error {
		if s == step {
			return errInjected
		}
		return nil
	}
}

func (w *world) write(dir string, names ...string) {
	w.t.Helper()
	for _, name := range names {
		if _, err := w.plain.WriteFile(w.t.Context(), dir+"/"+name, []byte(name), &filesystem.CreateOptions{NoSync: true}); err != nil {
			w.t.Fatal(err)
		}
	}
}

func (w *world) files(dir string) (names []string) {
	for info, err := range w.plain.List(w.t.Context(), dir, &filesystem.ListOptions{Recursive: true}) {
		if err == nil {
			names = append(names, info.Name)
		}
	}
	return names
}

func (w *world) wantFiles(dir string, want ...string) {
	w.t.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), w.files(dir), cmpopts.EquateEmpty()); diff != "" {
		w.t.Errorf("files of %s (-want +got):\n%s\nerrors: %v", dir, diff, w.errs)
	}
}

func (w *world) count(into *[2]int64, files, bytes int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	into[0] += files
	into[1] += bytes
}

func (w *world) Expect(files, bytes int64)  { w.count(&w.expected, files, bytes) }
func (w *world) Advance(files, bytes int64) { w.count(&w.done, files, bytes) }
func (w *world) Planned()                   {}
func (w *world) Did(Event)                  {}

func (w *world) Failed(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.errs = append(w.errs, err)
}

func paths(uris ...string) Paths {
	return func(yield func(Path, error) bool) {
		for _, uri := range uris {
			if !yield(Path{URI: uri}, nil) {
				return
			}
		}
	}
}
