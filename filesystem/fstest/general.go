package fstest

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"strings"

	"github.com/tffs/tffs/filesystem"
)

func generalChecks() []check {
	return []check{
		{"Names/Odd", namesOdd},
		{"Names/Refusable", namesRefusable},
		{"Names/Dots", namesDots},
		{"Context/Ended", contextEnded},
		{"Context/EndsDuringWrite", contextEndsDuringWrite},
		{"Context/EndsDuringList", contextEndsDuringList},
		{"Context/CoversOnlyOpen", contextCoversOnlyOpen},
		{"Settings/FlushCaches", settingsFlushCaches},
		{"Settings/Configure", settingsConfigure},
	}
}

// namesOdd has pairs that collide if a plugin decodes or forgets to encode.
func namesOdd(e *env) {
	names := []string{"a b", "a%20b", "a+b", "100%", "a%2Fb", "a#b", "a&b=c;d", "[a]", "-a", "..a", "~'$(a)'", "模型 😀", strings.Repeat("n", 250)}
	if runtime.GOOS != "windows" {
		names = append(names, "a?b", "a*", `a"b`, `a\b`, "a:b", " a ", "a.")
	}
	slices.Sort(names)
	e.populate(names...)
	e.wantFiles(names...)
	for _, name := range names {
		e.wantText(name, name)
	}
	const dir, moved = "d #%2F+é", "d #%2F+é/m &%20"
	transfer{"Copy", false}.succeeds(e, "a%2Fb", dir+"/c", "a%2Fb", filesystem.CopyOptions{})
	transfer{"Rename", true}.succeeds(e, "a#b", moved, "a#b", filesystem.CopyOptions{})
	e.wantList(dir, filesystem.ListOptions{Prefix: "m &%"}, "m &%20")
}

// namesRefusable are kept exactly or refused, and never turned into another name.
func namesRefusable(e *env) {
	kept := []string{"anchor"}
	e.populate(kept...)
	for _, name := range []string{"line\nbreak", "nul\x00byte", "tab\tbed", strings.Repeat("n", 2000)} {
		if _, err := e.fsys.WriteFile(e.ctx, e.uri(name), []byte(name), nil); err != nil {
			e.wantErr("write", name, err, fs.ErrInvalid)
			continue
		}
		e.wantText(name, name)
		kept = append(kept, name)
	}
	slices.Sort(kept)
	e.wantFiles(kept...)
}

// namesDots are folded as on a disk, or are other names as in an object store.
func namesDots(e *env) {
	e.populate("dir/f", "f")
	for name, folded := range map[string]string{"dir//f": "dir/f", "dir/./f": "dir/f", "dir/../f": "f"} {
		got, err := e.fsys.ReadFile(e.ctx, e.uri(name), nil)
		switch {
		case err == nil:
			e.wantBytes(name, got, []byte(folded))
		case !errors.Is(err, fs.ErrInvalid):
			e.wantErr("read", name, err, fs.ErrNotExist)
		}
	}
}

func contextEnded(e *env) {
	e.populate("f")
	f := e.open("f")
	defer f.Close()
	ctx, cancel := context.WithCancel(e.ctx)
	cancel()
	uri, other := e.uri("f"), e.uri("other")
	for op, err := range map[string]error{
		"stat":      second(e.fsys.Stat(ctx, uri, nil)),
		"open":      second(e.fsys.Open(ctx, uri, nil)),
		"map":       second(e.fsys.Map(ctx, uri, nil)),
		"read":      second(f.ReadAt(ctx, make([]byte, 1), 0)),
		"stream":    second(f.NewReader(ctx).WriteTo(io.Discard)),
		"write":     second(e.fsys.WriteFile(ctx, uri, nil, nil)),
		"append":    second(e.fsys.Append(ctx, uri, nil)),
		"list":      second(e.collect(e.fsys.List(ctx, uri, nil))),
		"copy":      second(e.fsys.Copy(ctx, uri, other, nil)),
		"rename":    second(e.fsys.Rename(ctx, uri, other, nil)),
		"mkdir":     e.fsys.Mkdir(ctx, uri, nil),
		"remove":    e.fsys.Remove(ctx, uri, nil),
		"RemoveAll": second(e.fsys.RemoveAll(ctx, uri, nil)),
	} {
		e.wantErr(op, "f", err, context.Canceled)
	}
	e.wantText("f", "f")
	e.wantFiles("f")
}

func second[T any](_ T, err error) error { return err }

func contextEndsDuringWrite(e *env) {
	e.populate("f")
	for _, size := range []int{10, spilled} {
		ctx, cancel := context.WithCancel(e.ctx)
		defer cancel()
		w, err := e.fsys.Create(ctx, e.uri("f"), nil)
		e.must(err)
		_, err = w.Write(noise(17, size))
		e.must(err)
		cancel()
		e.wantErr("commit", "f", second(w.Commit()), context.Canceled)
	}
	e.wantText("f", "f")
	e.wantFiles("f")
}

// contextEndsDuringList catches a listing that passes off its start as the whole.
func contextEndsDuringList(e *env) {
	e.populate("a", "b", "c/d")
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	var last error
	for _, last = range e.fsys.List(ctx, e.root, &filesystem.ListOptions{Recursive: true}) {
		cancel()
	}
	e.wantErr("list", "", last, context.Canceled)
}

func contextCoversOnlyOpen(e *env) {
	data := noise(18, spilled)
	e.write("f", string(data))
	ctx, cancel := context.WithCancel(e.ctx)
	f, err := e.fsys.Open(ctx, e.uri("f"), nil)
	cancel()
	e.must(err)
	defer f.Close()
	got := make([]byte, spilled)
	_, err = f.ReadAt(e.ctx, got, 0)
	e.must(err)
	e.wantBytes("f", got, data)
}

func settingsFlushCaches(e *env) {
	written := e.write("f", "text")
	f := e.open("f")
	defer f.Close()
	e.wantText("f", "text")
	e.fsys.FlushCaches()
	got, err := io.ReadAll(f.NewReader(e.ctx))
	e.must(err)
	e.wantBytes("the open file", got, []byte("text"))
	e.wantInfo("f", written)
}

// settingsConfigure changes nothing, as the FS may be shared.
func settingsConfigure(e *env) {
	scheme := filesystem.ParseURI(e.root).Scheme
	before, err := e.fsys.Settings(scheme)
	e.must(err)
	for _, s := range before {
		if s.Name == "" || s.Description == "" {
			e.Errorf("setting %+v lacks a name or a description", s)
		}
	}
	err = e.fsys.Configure(scheme, map[string]string{"no such setting": "1"})
	e.wantKinds("configuring an unknown name", err, []error{fs.ErrNotExist})
	if after, err := e.fsys.Settings(scheme); err != nil || !slices.Equal(before, after) {
		e.Errorf("a refused change turned %v into %v, %v", before, after, err)
	}
}
