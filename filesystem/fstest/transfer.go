package fstest

import (
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/tffs/tffs/filesystem"
)

// A transfer is Copy or Rename, which share most of their contract.
type transfer struct {
	name  string
	moves bool
}

func transferChecks() []check {
	all := []check{{"Rename/Atomic", renameAtomic}, {"Rename/Racers", renameRacers}}
	for _, t := range []transfer{{"Copy", false}, {"Rename", true}} {
		all = append(all,
			check{t.name + "/Contents", t.contents},
			check{t.name + "/Replaces", t.replaces},
			check{t.name + "/OntoItself", t.ontoItself},
			check{t.name + "/NoSource", t.noSource},
			check{t.name + "/WrongTarget", t.wrongTarget},
			check{t.name + "/Conditions", t.conditions},
		)
	}
	return all
}

func (t transfer) do(e *env, src, dst string, opts filesystem.CopyOptions) (filesystem.Info, error) {
	if t.moves {
		return e.fsys.Rename(e.ctx, e.uri(src), e.uri(dst), &filesystem.RenameOptions{If: opts.If, IfSource: opts.IfSource, Progress: opts.Progress})
	}
	return e.fsys.Copy(e.ctx, e.uri(src), e.uri(dst), &opts)
}

func (t transfer) succeeds(e *env, src, dst, text string, opts filesystem.CopyOptions) {
	e.Helper()
	info, err := t.do(e, src, dst, opts)
	e.must(err)
	e.wantInfo(dst, info)
	e.wantText(dst, text)
	if t.moves && src != dst {
		e.wantMissing(src)
	} else {
		e.wantText(src, text)
	}
}

func (t transfer) fails(e *env, src, dst string, opts filesystem.CopyOptions, kinds ...error) {
	e.Helper()
	what := fmt.Sprintf("%s of %s (%v) to %s (%v)", t.name, src, opts.IfSource, dst, opts.If)
	_, err := t.do(e, src, dst, opts)
	if e.wantKinds(what, err, kinds) && pathOf(err) != e.uri(src) && pathOf(err) != e.uri(dst) {
		e.Errorf("%s: got %#v, want an *fs.PathError for either", what, err)
	}
}

func (t transfer) contents(e *env) {
	for _, size := range []int{0, 10, spilled} {
		src, text := fmt.Sprint("f", size), string(noise(12, size))
		e.write(src, text)
		var progress atomic.Int64
		t.succeeds(e, src, "new/dir/"+src, text, filesystem.CopyOptions{Progress: func(n int64) { progress.Add(n) }})
		if progress.Load() != int64(size) {
			e.Errorf("progress adds up to %d, want %d", progress.Load(), size)
		}
	}
}

func (t transfer) replaces(e *env) {
	e.write("src", "new")
	e.write("dst", "old and longer")
	e.wantText("src", "new")
	e.wantText("dst", "old and longer")
	t.succeeds(e, "src", "dst", "new", filesystem.CopyOptions{})
	e.write("src", "later")
	e.wantText("dst", "new")
	e.wantFiles("dst", "src")
}

func (t transfer) ontoItself(e *env) {
	before := e.write("f", "kept")
	t.succeeds(e, "f", "f", "kept", filesystem.CopyOptions{})
	e.wantInfo("f", before)
	t.fails(e, "missing", "missing", filesystem.CopyOptions{}, fs.ErrNotExist)

	// Where "./f" is another spelling of "f", taking it for another file would lose it.
	if alias, _ := e.fsys.Exists(e.ctx, e.uri("./f"), nil); alias {
		if _, err := t.do(e, "f", "./f", filesystem.CopyOptions{}); !errors.Is(err, filesystem.ErrChanged) {
			e.must(err)
		}
		e.wantText("f", "kept")
	}
}

func (t transfer) noSource(e *env) {
	e.populate("dir/f", "file", "target")
	for src, want := range e.noFileCases() {
		t.fails(e, src, "target", filesystem.CopyOptions{}, want...)
		t.fails(e, src, "new/target", filesystem.CopyOptions{}, want...)
	}
	e.wantText("target", "target")
	e.wantMissing("new")
	e.wantFiles("dir/f", "file", "target")
}

func (t transfer) wrongTarget(e *env) {
	e.populate("dir/f", "file", "src")
	t.fails(e, "src", "dir/", filesystem.CopyOptions{}, filesystem.ErrIsDir)
	e.needsKinds()
	t.fails(e, "src", "dir", filesystem.CopyOptions{}, filesystem.ErrIsDir)
	t.fails(e, "src", "file/f", filesystem.CopyOptions{}, filesystem.ErrNotDir)
	t.fails(e, "src", "src/f", filesystem.CopyOptions{}, filesystem.ErrNotDir)
	e.wantFiles("dir/f", "file", "src")
}

func (t transfer) conditions(e *env) {
	e.needsConditions()
	staleSrc, src := e.twoVersions("src")
	staleDst, dst := e.twoVersions("dst")
	t.fails(e, "src", "dst", filesystem.CopyOptions{If: filesystem.IfAbsent()}, filesystem.ErrPrecondition, fs.ErrExist)
	t.fails(e, "src", "dst", filesystem.CopyOptions{If: staleDst, IfSource: src}, filesystem.ErrPrecondition)
	t.fails(e, "src", "dst", filesystem.CopyOptions{If: dst, IfSource: staleSrc}, filesystem.ErrPrecondition)
	t.fails(e, "src", "src", filesystem.CopyOptions{IfSource: staleSrc}, filesystem.ErrPrecondition)
	t.fails(e, "src", "new/f", filesystem.CopyOptions{If: dst}, filesystem.ErrPrecondition)
	t.fails(e, "missing", "dst", filesystem.CopyOptions{If: filesystem.IfAbsent(), IfSource: src}, fs.ErrNotExist)
	e.wantText("dst", "dst")
	e.wantMissing("new")
	e.wantFiles("dst", "src")

	t.succeeds(e, "src", "dst", "src", filesystem.CopyOptions{If: dst, IfSource: src})
	t.succeeds(e, "dst", "new/f", "src", filesystem.CopyOptions{If: filesystem.IfAbsent()})
}

func renameAtomic(e *env) {
	e.populate("src")
	can, err := e.fsys.CanMove(e.ctx, e.root)
	e.must(err)
	e.wantFiles("src")
	_, err = e.fsys.Rename(e.ctx, e.uri("src"), e.uri("dst"), &filesystem.RenameOptions{Atomic: true})
	if can {
		e.must(err)
		e.wantFiles("dst")
		return
	}
	e.wantErr("atomic rename of", "src", err, errors.ErrUnsupported)
	e.wantFiles("src")
}

// renameRacers moves one file to several names at once, of which one may get it.
func renameRacers(e *env) {
	if can, err := e.fsys.CanMove(e.ctx, e.root); err == nil && !can {
		e.Skip("the plugin cannot move")
	}
	e.populate("src")
	winner := e.oneWinner("rename", fs.ErrNotExist, race(func(i int) error {
		_, err := e.fsys.Rename(e.ctx, e.uri("src"), e.uri(fmt.Sprint("dir", i%2, "/f", i)), nil)
		return err
	}))
	e.wantFiles(fmt.Sprint("dir", winner%2, "/f", winner))
}
