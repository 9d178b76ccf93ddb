package fstest

import (
	"io/fs"
	"slices"
	"strings"

	"github.com/tffs/tffs/filesystem"
)

func listChecks() []check {
	return []check{
		{"List/Order", listOrder},
		{"List/Prefix", listPrefix},
		{"List/Hidden", listHidden},
		{"List/Details", listDetails},
		{"List/NoDirectory", listNoDirectory},
		{"List/Stops", listStops},
		{"List/WhileRemoving", listWhileRemoving},
		{"List/Glob", listGlob},
	}
}

// listOrder has names on both sides of "/", which sorting by bare names gets wrong.
func listOrder(e *env) {
	e.populate("é", "a0", "a/z", "a/b/c", "a/b.c", "a.b", "a-b/c", "Z")
	e.wantList("", filesystem.ListOptions{}, "Z", "a-b/", "a.b", "a/", "a0", "é")
	e.wantList("a", filesystem.ListOptions{}, "b.c", "b/", "z")
	e.wantList("a/", filesystem.ListOptions{NamesOnly: true}, "b.c", "b/", "z")
	e.wantList("", filesystem.ListOptions{Recursive: true}, "Z", "a-b/c", "a.b", "a/b.c", "a/b/c", "a/z", "a0", "é")
	e.wantList("", filesystem.ListOptions{Recursive: true, Dirs: true, NamesOnly: true, Expect: 2},
		"Z", "a-b/", "a-b/c", "a.b", "a/", "a/b.c", "a/b/", "a/b/c", "a/z", "a0", "é")
}

func listPrefix(e *env) {
	e.populate("ckpt-1.index", "ckpt-10.index", "ckpt-1x/f", "ckpt-1x/g", "ckpt-2.index", "other/ckpt-1")
	e.wantList("", filesystem.ListOptions{Prefix: "ckpt-1"}, "ckpt-1.index", "ckpt-10.index", "ckpt-1x/")
	e.wantList("", filesystem.ListOptions{Prefix: "ckpt-1", Recursive: true}, "ckpt-1.index", "ckpt-10.index", "ckpt-1x/f", "ckpt-1x/g")
	e.wantList("", filesystem.ListOptions{Prefix: "ckpt-1x/g", Recursive: true, Dirs: true}, "ckpt-1x/g")
	e.wantList("", filesystem.ListOptions{Prefix: "ckpt-2.index"}, "ckpt-2.index")
	e.wantList("", filesystem.ListOptions{Prefix: "ckpt-1x/"}, "ckpt-1x/")
	e.wantList("", filesystem.ListOptions{Prefix: "ckpt-1x/g"})
	for _, dir := range []string{"", "missing", "ckpt-2.index"} {
		e.wantList(dir, filesystem.ListOptions{Prefix: "none"})
	}
}

func listHidden(e *env) {
	const dir, file = filesystem.HiddenPrefix + "dir", "sub/" + filesystem.HiddenPrefix + "file"
	e.populate(".dot", dir+"/f", file, "sub/f")
	e.wantList("", filesystem.ListOptions{}, ".dot", "sub/")
	e.wantList("", filesystem.ListOptions{Recursive: true, Dirs: true}, ".dot", "sub/", "sub/f")
	e.wantList("", filesystem.ListOptions{Hidden: true}, ".dot", dir+"/", "sub/")
	e.wantList(dir, filesystem.ListOptions{}, "f")
	e.wantFiles(".dot", dir+"/f", file, "sub/f")
	e.wantText(file, file)
}

func listDetails(e *env) {
	e.populate("a", "dir/longer")
	e.write("empty", "")
	infos, err := e.list("", filesystem.ListOptions{Recursive: true})
	e.must(err)
	if len(infos) != 3 {
		e.Errorf("got %+v, want three files", infos)
	}
	for _, info := range infos {
		e.wantInfo(info.Name, info)
	}
}

func listNoDirectory(e *env) {
	e.populate("dir/f", "file")
	for name, want := range map[string]error{"missing": fs.ErrNotExist, "di": fs.ErrNotExist, "file": filesystem.ErrNotDir} {
		for _, recursive := range []bool{false, true} {
			_, err := e.list(name, filesystem.ListOptions{Recursive: recursive})
			e.wantErr("list", name, err, want)
		}
	}
	e.needsKinds()
	_, err := e.list("file/dir", filesystem.ListOptions{})
	e.wantErr("list", "file/dir", err, e.belowFile()...)
}

// listStops relies on Go, which panics if an iterator yields after a break.
func listStops(e *env) {
	names := []string{"a/1", "a/b/2", "c"}
	e.populate(names...)
	for _, last := range names {
		var got []string
		for info, err := range e.fsys.List(e.ctx, e.root, &filesystem.ListOptions{Recursive: true}) {
			e.must(err)
			if got = append(got, info.Name); info.Name == last {
				break
			}
		}
		if want := names[:slices.Index(names, last)+1]; !slices.Equal(got, want) {
			e.Errorf("got %q, want %q", got, want)
		}
	}
}

// listWhileRemoving deadlocks a plugin that yields while holding a lock.
func listWhileRemoving(e *env) {
	e.populate("a/1", "a/2", "b")
	for info, err := range e.fsys.List(e.ctx, e.root, &filesystem.ListOptions{Recursive: true}) {
		e.must(err)
		e.must(e.fsys.Remove(e.ctx, info.URI, nil))
	}
	e.wantMissing("a/1")
	e.wantMissing("a/2")
	e.wantMissing("b")
}

func listGlob(e *env) {
	e.populate(".dot", "a.txt", "b.txt", "c.bin", "run1/ckpt/x.txt", "run1/log.txt", "run2/log.txt", filesystem.HiddenPrefix+"h.txt")
	root := filesystem.QuotePattern(e.root)
	for pattern, want := range map[string][]string{
		"*":            {".dot", "a.txt", "b.txt", "c.bin", "run1/", "run2/"},
		"*/":           {"run1/", "run2/"},
		"?.txt":        {"a.txt", "b.txt"},
		"[!a].*":       {"b.txt", "c.bin"},
		"run*/log.txt": {"run1/log.txt", "run2/log.txt"},
		"run1/**.txt":  {"run1/ckpt/x.txt", "run1/log.txt"},
		"*/*/*":        {"run1/ckpt/x.txt"},
		"c.bin":        {"c.bin"},
		"*.none":       nil,
		"missing/*":    nil,
		"c.bin/*":      nil,
	} {
		infos, err := e.collect(e.fsys.Glob(e.ctx, filesystem.Join(root, pattern), nil))
		e.must(err)
		var got []string
		for _, info := range infos {
			got = append(got, strings.TrimPrefix(info.URI, filesystem.ParseURI(e.root).String()+"/"))
		}
		if !slices.Equal(got, want) {
			e.Errorf("glob %s: got %q, want %q", pattern, got, want)
		}
	}
}
