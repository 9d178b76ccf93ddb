package fstest

import (
	"errors"
	"io/fs"

	"github.com/tffs/tffs/filesystem"
)

func dirChecks() []check {
	return []check{
		{"Mkdir/One", mkdirOne},
		{"Mkdir/Parents", mkdirParents},
		{"Mkdir/Racers", mkdirRacers},
		{"Remove/File", removeFile},
		{"Remove/NoFile", removeNoFile},
		{"Remove/Directory", removeDirectory},
		{"Remove/NoEmptyDirectory", removeNoEmptyDirectory},
		{"RemoveAll/Tree", removeAllTree},
		{"RemoveAll/EmptyDirectories", removeAllEmptyDirectories},
		{"RemoveAll/FileOrMissing", removeAllFileOrMissing},
	}
}

func mkdirOne(e *env) {
	e.needsMkdir()
	e.populate("file", "implied/f")
	e.wantMissing("dir")
	e.must(e.fsys.Mkdir(e.ctx, e.uri("dir"), nil))
	e.must(e.fsys.Mkdir(e.ctx, e.uri("implied/sub/"), nil))
	e.wantDir("dir")
	e.wantList("dir", filesystem.ListOptions{})
	for name, want := range map[string]error{
		"dir": fs.ErrExist, "implied": fs.ErrExist, "file": fs.ErrExist, "missing/dir": fs.ErrNotExist, "file/dir": filesystem.ErrNotDir,
	} {
		e.wantErr("mkdir", name, e.fsys.Mkdir(e.ctx, e.uri(name), nil), want)
	}
	e.wantList("", filesystem.ListOptions{Recursive: true, Dirs: true}, "dir/", "file", "implied/", "implied/f", "implied/sub/")
}

func mkdirParents(e *env) {
	e.needsMkdir()
	e.populate("file")
	for _, name := range []string{"a/b", "a/b", "a", "a/b/c/d"} {
		e.mkdir(name)
	}
	for _, name := range []string{"file", "file/a", "file/a/b"} {
		err := e.fsys.Mkdir(e.ctx, e.uri(name), &filesystem.MkdirOptions{Parents: true})
		e.wantErr("mkdir", name, err, filesystem.ErrNotDir)
	}
	e.wantList("", filesystem.ListOptions{Recursive: true, Dirs: true}, "a/", "a/b/", "a/b/c/", "a/b/c/d/", "file")
}

func mkdirRacers(e *env) {
	e.needsMkdir()
	e.must(errors.Join(race(func(int) error {
		return e.fsys.Mkdir(e.ctx, e.uri("a/b"), &filesystem.MkdirOptions{Parents: true})
	})...))
	e.wantDir("a/b")
}

func removeFile(e *env) {
	e.populate("f", "f2")
	e.wantText("f", "f")
	e.stat("f") // like the read, this fills any cache
	e.must(e.fsys.Remove(e.ctx, e.uri("f"), nil))
	e.wantMissing("f")
	_, err := e.fsys.Open(e.ctx, e.uri("f"), nil)
	e.wantErr("open", "f", err, fs.ErrNotExist)
	e.wantFiles("f2")
}

func removeNoFile(e *env) {
	e.populate("dir/f", "file")
	for name, want := range e.noFileCases() {
		e.wantErr("remove", name, e.fsys.Remove(e.ctx, e.uri(name), nil), want...)
	}
	e.wantFiles("dir/f", "file")
}

func removeDirectory(e *env) {
	e.needsMkdir()
	e.mkdir("a/b")
	e.populate("a/b/f")
	asDir := &filesystem.RemoveOptions{Dir: true}
	e.must(e.fsys.Remove(e.ctx, e.uri("a/b/f"), nil))
	e.wantErr("remove", "a/b", e.fsys.Remove(e.ctx, e.uri("a/b"), nil), filesystem.ErrIsDir)
	e.wantErr("remove directory", "a", e.fsys.Remove(e.ctx, e.uri("a"), asDir), filesystem.ErrNotEmpty)
	e.must(e.fsys.Remove(e.ctx, e.uri("a/b"), asDir))
	e.wantMissing("a/b")
	e.wantDir("a")
	e.must(e.fsys.Remove(e.ctx, e.uri("a/"), asDir))
	e.wantMissing("a")
}

func removeNoEmptyDirectory(e *env) {
	e.populate("dir/f", "file")
	for name, want := range map[string]error{
		"dir": filesystem.ErrNotEmpty, "file": filesystem.ErrNotDir, "missing": fs.ErrNotExist, "missing/dir": fs.ErrNotExist,
	} {
		e.wantErr("remove directory", name, e.fsys.Remove(e.ctx, e.uri(name), &filesystem.RemoveOptions{Dir: true}), want)
	}
	e.wantFiles("dir/f", "file")
}

func (e *env) removeAll(name string) {
	e.Helper()
	if left, err := e.fsys.RemoveAll(e.ctx, e.uri(name), nil); err != nil || left != (filesystem.Leftover{}) {
		e.Errorf("RemoveAll of %s: got %+v, %v", name, left, err)
	}
	e.wantMissing(name)
}

func removeAllTree(e *env) {
	e.populate("p/tree/a", "p/tree/b/c", "p/tree/b/d/e", "p/tree/"+filesystem.HiddenPrefix+"x/f", "p/tree2/f", "p/tree.txt")
	e.removeAll("p/tree")
	e.wantFiles("p/tree.txt", "p/tree2/f")
}

func removeAllEmptyDirectories(e *env) {
	e.needsMkdir()
	e.mkdir("p/tree/a/b")
	e.mkdir("p/tree/c")
	e.removeAll("p/tree/")
	e.wantList("", filesystem.ListOptions{Recursive: true, Dirs: true}, "p/")
}

func removeAllFileOrMissing(e *env) {
	e.populate("file", "file2")
	for _, name := range []string{"missing", "file/", "file/f"} {
		left, err := e.fsys.RemoveAll(e.ctx, e.uri(name), nil)
		e.wantErr("RemoveAll of", name, err, fs.ErrNotExist)
		if left != (filesystem.Leftover{Dirs: 1}) {
			e.Errorf("RemoveAll of %s left %+v, want one directory", name, left)
		}
	}
	e.wantFiles("file", "file2")
	e.removeAll("file")
	e.wantFiles("file2")
}
