package fstest

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tffs/tffs/filesystem"
)

// racers is how many goroutines contend at once.
const racers = 6

// An env is one check's directory. Its methods take names relative to that.
type env struct {
	testing.TB
	ctx  context.Context
	fsys *filesystem.FS
	root string
	caps filesystem.Capabilities
}

func (e *env) uri(name string) string { return filesystem.Join(e.root, name) }

func (e *env) must(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

// needsConditions, needsKinds and needsMkdir skip a check that does not apply.
func (e *env) needsConditions() {
	if !e.caps.Conditions {
		e.Skip("the plugin has no conditions")
	}
}

func (e *env) needsKinds() {
	if e.caps.Layout == filesystem.Flat {
		e.Skip("flat storage lets a file and a directory share a name")
	}
}

func (e *env) needsMkdir() {
	if errors.Is(e.fsys.Mkdir(e.ctx, e.root, &filesystem.MkdirOptions{Parents: true}), errors.ErrUnsupported) {
		e.Skip("the plugin makes no directories")
	}
}

// belowFile is what looking for a name below a file gives.
func (e *env) belowFile() []error {
	if e.caps.Layout == filesystem.Flat {
		return []error{fs.ErrNotExist}
	}
	return []error{fs.ErrNotExist, filesystem.ErrNotDir}
}

func (e *env) write(name, text string) filesystem.Info {
	e.Helper()
	info, err := e.fsys.WriteFile(e.ctx, e.uri(name), []byte(text), nil)
	e.must(err)
	return info
}

// populate writes files that hold their own names.
func (e *env) populate(names ...string) {
	e.Helper()
	for _, name := range names {
		e.write(name, name)
	}
}

func (e *env) mkdir(name string) {
	e.Helper()
	e.must(e.fsys.Mkdir(e.ctx, e.uri(name), &filesystem.MkdirOptions{Parents: true}))
}

func (e *env) create(name string, opts *filesystem.CreateOptions, text string) *filesystem.Writer {
	e.Helper()
	w, err := e.fsys.Create(e.ctx, e.uri(name), opts)
	e.must(err)
	if _, err := w.Write([]byte(text)); err != nil {
		w.Abort()
		e.Fatal(err)
	}
	return w
}

func (e *env) open(name string) *filesystem.File {
	e.Helper()
	f, err := e.fsys.Open(e.ctx, e.uri(name), nil)
	e.must(err)
	return f
}

func (e *env) stat(name string) filesystem.Info {
	e.Helper()
	info, err := e.fsys.Stat(e.ctx, e.uri(name), nil)
	e.must(err)
	return info
}

func (e *env) wantText(name, want string) {
	e.Helper()
	got, err := e.fsys.ReadFile(e.ctx, e.uri(name), nil)
	if err != nil {
		e.Error(err)
		return
	}
	e.wantBytes(name, got, []byte(want))
}

func (e *env) wantBytes(what string, got, want []byte) {
	e.Helper()
	if !bytes.Equal(got, want) {
		e.Errorf("%s: got %d bytes starting %.40q, want %d starting %.40q", what, len(got), got, len(want), want)
	}
}

func (e *env) wantMissing(name string) {
	e.Helper()
	_, err := e.fsys.Stat(e.ctx, e.uri(name), nil)
	e.wantErr("stat", name, err, fs.ErrNotExist)
}

func (e *env) wantDir(name string) {
	e.Helper()
	if info := e.stat(name); !info.IsDir || info.Size != 0 {
		e.Errorf("stat %s: got %+v, want a directory of size 0", name, info)
	}
}

// wantErr checks that err is of every kind, and an *fs.PathError with the URI of name.
func (e *env) wantErr(op, name string, err error, kinds ...error) {
	e.Helper()
	if e.wantKinds(op+" "+name, err, kinds) && pathOf(err) != e.uri(name) {
		e.Errorf("%s %s: got %#v, want an *fs.PathError for %s", op, name, err, e.uri(name))
	}
}

func (e *env) wantKinds(what string, err error, kinds []error) bool {
	e.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			e.Errorf("%s: got error %v, want %v", what, err, kind)
			return false
		}
	}
	return true
}

func pathOf(err error) string {
	if named, ok := err.(*fs.PathError); ok { //nolint:errorlint // it must be the outermost
		return named.Path
	}
	return ""
}

// wantInfo checks that a change described the file as a later Stat does.
func (e *env) wantInfo(name string, got filesystem.Info) {
	e.Helper()
	want := e.stat(name)
	if got.URI != e.uri(name) || got.IsDir || got.Size != want.Size || got.Version != want.Version {
		e.Errorf("%s: described as %+v, but Stat says %+v", name, got, want)
	}
}

func (e *env) collect(entries iter.Seq2[filesystem.Info, error]) ([]filesystem.Info, error) {
	var all []filesystem.Info
	for info, err := range entries {
		if err != nil {
			return all, err
		}
		all = append(all, info)
	}
	return all, nil
}

func (e *env) list(dir string, opts filesystem.ListOptions) ([]filesystem.Info, error) {
	return e.collect(e.fsys.List(e.ctx, e.uri(dir), &opts))
}

func (e *env) wantList(dir string, opts filesystem.ListOptions, want ...string) {
	e.Helper()
	infos, err := e.list(dir, opts)
	e.must(err)
	var got []string
	for _, info := range infos {
		got = append(got, info.Name)
		if info.URI != filesystem.Join(e.uri(dir), info.Name) || info.IsDir != strings.HasSuffix(info.Name, "/") {
			e.Errorf("list %q: URI, Name and IsDir disagree in %+v", dir, info)
		}
	}
	if !slices.Equal(got, want) {
		e.Errorf("list %q with %+v:\n got %q\nwant %q", dir, opts, got, want)
	}
}

// wantFiles checks all the files there are, and so that no scratch file is left.
func (e *env) wantFiles(want ...string) {
	e.Helper()
	e.wantList("", filesystem.ListOptions{Recursive: true, Hidden: true}, want...)
}

// race runs do from several goroutines that start together.
func race(do func(racer int) error) []error {
	errs := make([]error, racers)
	start := make(chan struct{})
	var wg sync.WaitGroup
	for i := range racers {
		wg.Go(func() {
			<-start
			errs[i] = do(i)
		})
	}
	close(start)
	wg.Wait()
	return errs
}

// noise returns n bytes that depend on the seed and do not repeat.
func noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // it cannot fail
	return data
}
