package transfer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tffs/tffs/filesystem"
)

const src, dst = "mem://src", "mem://dst"

// The names sort in the opposite order to their ranks.
func checkpointFiles() []string { return []string{"a.state", "b.index", "sub/c.data"} }

func TestMovePublishesUpwardsAndRemovesDownwards(t *testing.T) {
	w := newWorld(t)
	w.write(src, checkpointFiles()...)
	sum, err := Move(t.Context(), w.fsys, paths(src), dst, w.options())
	if want := (Summary{Moved: 3, Bytes: 24}); err != nil || sum != want {
		t.Fatalf("got %+v, %v; want %+v", sum, err, want)
	}
	want := []string{"create c.data", "create b.index", "create a.state", "remove a.state", "remove b.index", "remove c.data"}
	if diff := cmp.Diff(want, w.log); diff != "" {
		t.Errorf("steps (-want +got):\n%s", diff)
	}
}

func TestFailureHoldsBackWhatMayReferToIt(t *testing.T) {
	w := newWorld(t)
	w.write(src, "a/m.index", "a/bad.data", "b/m.index", "b/good.data", "top.state")
	w.failAt("create bad.data")
	sum, err := Copy(t.Context(), w.fsys, paths(src), dst, w.options())
	if err != nil || sum.Failed != 3 {
		t.Errorf("got %+v, %v; want one failure and two files held back", sum, err)
	}
	w.wantFiles(dst, "b/m.index", "b/good.data")
	if w.expected != w.done {
		t.Errorf("progress ends at %v of %v", w.done, w.expected)
	}
}

// Whichever step fails, neither side has a file without those of lower rank, and
// one of them has all.
func TestMoveKeepsACheckpointWhole(t *testing.T) {
	all := checkpointFiles()
	for _, verb := range []string{"list ", "create ", "remove "} {
		for _, name := range all {
			if verb != "list " {
				name = filesystem.Base(name)
			}
			t.Run(verb+name, func(t *testing.T) {
				w := newWorld(t)
				w.write(src, all...)
				w.failAt(verb + name)
				if sum, _ := Move(t.Context(), w.fsys, paths(src), dst, w.options()); sum.Failed == 0 || !errors.Is(w.errs[0], errInjected) {
					t.Errorf("want the injected failure, got %v", w.errs)
				}
				from, to := w.files(src), w.files(dst)
				ordered := slices.Equal(from, all[len(all)-len(from):]) && slices.Equal(to, all[len(all)-len(to):])
				if !ordered || max(len(from), len(to)) < len(all) {
					t.Errorf("the source has %q and the destination %q", from, to)
				}
			})
		}
	}
}

func TestBrokenListingHoldsBackAnIndex(t *testing.T) {
	w := newWorld(t)
	w.write(src, "a/m.index", "a/z.data", "b/m.index", "b/z.data")
	w.failAt("list b/z.data")
	if sum, _ := Copy(t.Context(), w.fsys, paths(src), dst, w.options()); sum.Failed == 0 {
		t.Error("no failure was counted")
	}
	w.wantFiles(dst, "a/m.index", "a/z.data")
}

func TestStateFileNewerThanThePlanIsNotPublished(t *testing.T) {
	w := newWorld(t)
	w.write(src, checkpointFiles()...)
	w.before = func(step string) error {
		if step == "create c.data" {
			w.write(src, "next.data", "next.index", "a.state")
		}
		return nil
	}
	if _, err := Sync(t.Context(), w.fsys, src, dst, w.options()); err != nil || !errors.Is(errors.Join(w.errs...), filesystem.ErrPrecondition) {
		t.Errorf("got %v and %v, want a failed precondition", err, w.errs)
	}
	w.wantFiles(dst, "b.index", "sub/c.data")
}

func TestListingThatFailsLateStopsAllDeletion(t *testing.T) {
	for _, step := range []string{"list y-source", "list z-extra"} {
		t.Run(step, func(t *testing.T) {
			w := newWorld(t)
			w.write(src, "m", "y-source")
			w.write(dst, "a-extra", "m", "z-extra")
			w.failAt(step)
			opts := w.options()
			opts.Delete = true
			if _, err := Sync(t.Context(), w.fsys, src, dst, opts); !IsConsequence(err) {
				t.Errorf("Sync: %v", err)
			}
			if _, err := Remove(t.Context(), w.fsys, paths(src, dst), opts); !IsConsequence(err) {
				t.Errorf("Remove: %v", err)
			}
			if i := slices.IndexFunc(w.log, func(s string) bool { return strings.HasPrefix(s, "remove") }); i >= 0 {
				t.Error(w.log[i])
			}
		})
	}
}

func TestSyncSparesAnExtraFileThatChanged(t *testing.T) {
	w := newWorld(t)
	w.write(src, "new")
	w.write(dst, "extra")
	w.before = func(step string) error {
		if step == "create new" {
			w.write(dst, "extra")
		}
		return nil
	}
	opts := w.options()
	opts.Delete = true
	if sum, _ := Sync(t.Context(), w.fsys, src, dst, opts); sum.Failed != 1 {
		t.Errorf("got %+v, want one failure", sum)
	}
	w.wantFiles(dst, "extra", "new")
}

func TestRemoveReportsAFileNewerThanThePlan(t *testing.T) {
	w := newWorld(t)
	w.write(src, "sub/old")
	w.before = func(step string) error {
		if step == "remove old" {
			w.write(src, "sub/new")
		}
		return nil
	}
	if sum, _ := Remove(t.Context(), w.fsys, paths(src), w.options()); sum.Failed != 1 || !errors.Is(w.errs[0], filesystem.ErrNotEmpty) {
		t.Errorf("got %+v, %v", sum, w.errs)
	}
	w.wantFiles(src, "sub/new")
}

func TestOnlyNewCopiesShareAFlush(t *testing.T) {
	names := []string{"m.index", "old"}
	for i := range fewFiles {
		names = append(names, fmt.Sprint("new", i))
	}
	for _, moving := range []bool{false, true} {
		w, dir := newWorld(t), t.TempDir()
		w.write(src, names...)
		w.write(dir, "old")
		job := Copy
		if moving {
			job = Move
		}
		if sum, err := job(t.Context(), w.fsys, paths(src), dir, w.options()); err != nil || sum.Failed > 0 {
			t.Fatal(err, w.errs)
		}
		unflushed := strings.Count(strings.Join(w.log, " "), "unflushed")
		switch {
		case moving && unflushed > 0:
			t.Errorf("a move did not flush %d files", unflushed)
		case moving:
		case unflushed != fewFiles+1 || !slices.Contains(w.log, "create old"):
			t.Errorf("want all but the overwritten file unflushed: %q", w.log)
		case !slices.Equal(w.log[fewFiles+1:], []string{"flush", "create-unflushed m.index", "flush"}):
			t.Errorf("want a flush after each rank: %q", w.log)
		}
	}
}

func TestMoveKeepsWhatLinksPointTo(t *testing.T) {
	w, dir := newWorld(t), t.TempDir()
	t.Chdir(dir)
	for _, tree := range []string{"renamed", "merged"} {
		w.write(tree, "blobs/1")
		if err := os.Symlink(filepath.Join("blobs", "1"), filepath.Join(tree, "link")); err != nil {
			t.Skip(err)
		}
	}
	w.write("merged-to", "other")
	for _, tree := range []string{"renamed", "merged"} {
		if sum, err := Move(t.Context(), w.plain, paths(tree), tree+"-to", w.options()); err != nil || sum.Moved != 2 {
			t.Fatal(sum, err, w.errs)
		}
		if data, err := os.ReadFile(tree + "-to/link"); string(data) != "blobs/1" {
			t.Errorf("%s: the link gives %q, %v", tree, data, err)
		}
		w.wantFiles(tree)
	}
	if !isLink("renamed-to/link") {
		t.Error("renaming a directory did not keep its link")
	}
}

func TestSpoolKeepsOrderPastMemory(t *testing.T) {
	var s stages
	defer s.close()
	const n = 2*spoolMemory + 7
	for i := range n {
		s.add(0, item{Size: int64(i), Link: i%2 == 0, Source: "\xff"})
	}
	next := 0
	for stage := range s.inOrder {
		for it := range stage {
			if want := (item{Size: int64(next), Link: next%2 == 0, Source: "\xff"}); it != want {
				t.Fatalf("got %+v, want %+v", it, want)
			}
			next++
		}
	}
	if held := len(s.spools[0].recent); next != n || held != 7 || s.err() != nil {
		t.Errorf("%d of %d items, %d in memory, %v", next, n, held, s.err())
	}
}

func TestSpoolWithoutATemporaryFolderYieldsNothing(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	t.Setenv("TMPDIR", missing)
	t.Setenv("TMP", missing)
	var s stages
	for range spoolMemory + 1 {
		s.add(1, item{})
	}
	s.add(0, item{})
	for range s.inOrder {
		t.Error("a stage of a plan with holes was run")
	}
	if s.err() == nil {
		t.Error("no error")
	}
}

func TestOrderPastItsLimitHoldsBackEverything(t *testing.T) {
	var o order
	for i := range 2 * maxMarks {
		o.notPublished(fmt.Sprintf("top/%d/data", i), 0)
	}
	if len(o.missing[0]) > maxMarks || o.mayPublish(fmt.Sprintf("top/%d/index", 2*maxMarks-1), 1) {
		t.Errorf("%d marks, and the last failure is forgotten", len(o.missing[0]))
	}
}

func TestOwnName(t *testing.T) {
	j := newJob(newWorld(t).fsys, Options{})
	for uri, want := range map[string]string{
		"a/b": "b", "a/b//": "b", "file:///a": "a", "mem://a": "a",
		".": "", "a/./": "", "a/..": "", "/": "", "//": "", "file:///": "", "file://localhost/": "", "mem://": "",
	} {
		if got := j.ownName(uri); got != want {
			t.Errorf("%s: got %q, want %q", uri, got, want)
		}
	}
}

func TestFilter(t *testing.T) {
	for _, c := range []struct{ pattern, hits, misses string }{
		{"*.tmp", "a.tmp d/a.tmp a.tmp/x .tmp", "a.tmp2 tmp"},
		{"logs", "logs logs/ logs/x d/logs/x", "logs2 d/blogs/x"},
		{"logs/", "logs/ d/logs/x", "logs d/logs"},
		{"/logs", "logs logs/x", "d/logs"},
		{"./d/*.txt", "d/a.txt", "d/e/a.txt e/d/a.txt"},
		{"d/**/x", "d/x d/e/f/x d/e/x/y", "x e/d/x"},
	} {
		f, err := NewFilter([]string{c.pattern})
		if err != nil {
			t.Fatal(err)
		}
		for names, want := range map[string]bool{c.hits: true, c.misses: false} {
			for name := range strings.FieldsSeq(names) {
				if f.matches(name) != want {
					t.Errorf("%q matches %q: got %t", c.pattern, name, !want)
				}
			}
		}
	}
}
