package local_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/filesystem"
)

func TestSpellingsOfOnePath(t *testing.T) {
	dir, fsys := t.TempDir(), newFS(t, nil)
	put(t, filepath.Join(dir, "sub", "a%20b"), "text")
	t.Chdir(filepath.Join(dir, "sub"))
	rooted := "/" + strings.TrimPrefix(filepath.ToSlash(dir), "/")
	for _, uri := range []string{
		"a%20b", "./a%20b", "../sub/a%20b", "missing/../a%20b", filepath.Join(dir, "sub", "a%20b"), dir + "//sub/./a%20b",
		"file://" + rooted + "/sub/a%20b", "FILE://LocalHost" + rooted + "/sub/a%20b",
	} {
		if got, err := fsys.ReadFile(t.Context(), uri, nil); string(got) != "text" || err != nil {
			t.Errorf("%s: got %q, %v", uri, got, err)
		}
	}
	must(t, errOf(fsys.WriteFile(t.Context(), "../new/f", []byte("up"), nil)))
	must(t, errOf(fsys.Rename(t.Context(), "../new/f", "here", nil)))
	wantText(t, "here", "up")
}

func TestAHostIsNotDropped(t *testing.T) {
	dir, fsys := t.TempDir(), newFS(t, nil)
	_, err := fsys.WriteFile(t.Context(), "file://data/"+filepath.ToSlash(dir)+"/f", nil, nil)
	if !errors.Is(err, fs.ErrInvalid) || !strings.Contains(err.Error(), "three slashes") {
		t.Errorf("got %v", err)
	}
	wantErr(t, "no path", errOf(fsys.Stat(t.Context(), "file://", nil)), fs.ErrInvalid)
	wantErr(t, "the file", errOf(os.Stat(filepath.Join(dir, "f"))), fs.ErrNotExist)
}

func TestChangeInPlaceUnderAReader(t *testing.T) {
	ctx, fsys, path := t.Context(), newFS(t, nil), filepath.Join(t.TempDir(), "f")
	old := strings.Repeat("o", 100_000)
	for name, change := range map[string]func(){
		"rewritten": func() { put(t, path, strings.Repeat("n", len(old))) },
		"cut":       func() { must(t, os.Truncate(path, 10)) },
		"appended":  func() { must(t, add(ctx, fsys, path, []byte("n"))) },
	} {
		put(t, path, old)
		// Older than any tick of the kernel's clock.
		must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Minute)))
		f, err := fsys.Open(ctx, path, nil)
		must(t, err)
		change()
		wantErr(t, name+", small read", errOf(f.ReadAt(ctx, make([]byte, 10), 5000)), filesystem.ErrChanged)
		wantErr(t, name+", stream", errOf(f.NewReader(ctx).WriteTo(io.Discard)), filesystem.ErrChanged)
		ranges := []filesystem.Range{{Data: make([]byte, 5)}, {Offset: 50, Data: make([]byte, 5)}}
		wantErr(t, name+", ranges", errOf(f.ReadRanges(ctx, ranges)), filesystem.ErrChanged)
		must(t, f.Close())
	}
}

func TestASourceChangedDuringACopyIsNotPublished(t *testing.T) {
	l, fsys := newLayer(t)
	put(t, l.path("src"), strings.Repeat("o", 100_000))
	l.hook = func(step string) error {
		if step == "write TEMP" {
			put(t, l.path("src"), strings.Repeat("n", 100_001))
		}
		return nil
	}
	wantErr(t, "copy", errOf(fsys.Copy(t.Context(), l.path("src"), l.path("dst"), nil)), filesystem.ErrChanged)
	wantErr(t, "the target", errOf(os.Stat(l.path("dst"))), fs.ErrNotExist)
}

func TestCopyOfSeveralSteps(t *testing.T) {
	dir, fsys := t.TempDir(), newFS(t, nil)
	text := strings.Repeat("0123456789", 1<<20)
	put(t, dir+"/src", text)
	must(t, errOf(fsys.Copy(t.Context(), dir+"/src", dir+"/dst", &filesystem.CopyOptions{NoSync: true})))
	wantText(t, dir+"/dst", text)
}

func TestListOfMoreThanOneBatch(t *testing.T) {
	dir, fsys := t.TempDir(), newFS(t, nil)
	put(t, dir+"/0", "")
	want := []string{"0"}
	for i := 1; i < 2100; i++ {
		want = append(want, strconv.Itoa(i))
		if os.Link(filepath.Join(dir, strconv.Itoa(i/500*500)), filepath.Join(dir, want[i])) != nil {
			put(t, filepath.Join(dir, want[i]), "")
		}
	}
	slices.Sort(want)
	if got := names(t, fsys, dir, nil); !slices.Equal(got, want) {
		t.Errorf("got %d names, want %d in order", len(got), len(want))
	}
}

func names(t *testing.T, fsys *filesystem.FS, dir string, opts *filesystem.ListOptions) (all []string) {
	t.Helper()
	for info, err := range fsys.List(t.Context(), dir, opts) {
		must(t, err)
		if all = append(all, info.Name); info.IsLink {
			all[len(all)-1] += "@"
		}
	}
	return all
}

func TestOppositeRenamesDoNotDeadlock(t *testing.T) {
	dir := t.TempDir()
	var g errgroup.Group
	for i, ends := range [][2]string{{"a", "b"}, {"b", "a"}, {"a", "b/../a"}} {
		fsys := newFS(t, nil)
		from, to := fmt.Sprint(dir, "/", ends[0], "/from", i), fmt.Sprint(dir, "/", ends[1], "/to", i)
		put(t, from, "text")
		g.Go(func() error {
			for range 30 {
				if _, err := fsys.Rename(t.Context(), from, to, nil); err != nil {
					return err
				}
				from, to = to, from
			}
			return nil
		})
	}
	must(t, g.Wait())
}

const increments = 100

// TestConditionsHoldAcrossProcesses runs itself as the racers.
func TestConditionsHoldAcrossProcesses(t *testing.T) {
	const pathVariable, racers = "TFFS_TEST_COUNTER", 3
	if path := os.Getenv(pathVariable); path != "" {
		must(t, count(t.Context(), newFS(t, nil), path))
		return
	}
	dir := t.TempDir()
	put(t, dir+"/0", "")
	var g errgroup.Group
	for range racers {
		g.Go(func() error {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
			cmd.Env = append(os.Environ(), pathVariable+"="+dir+"/0")
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			return nil
		})
	}
	must(t, g.Wait())
	if got, err := os.ReadFile(dir + "/0"); len(got) != racers*increments {
		t.Errorf("counted to %d, %v; want %d", len(got), err, racers*increments)
	}
}

// count makes a file longer, a byte at a time.
func count(ctx context.Context, fsys *filesystem.FS, path string) error {
	for done := 0; done < increments; {
		info, err := fsys.Stat(ctx, path, nil)
		if err == nil {
			opts := &filesystem.CreateOptions{If: filesystem.IfVersion(info.Version), NoSync: true}
			_, err = fsys.WriteFile(ctx, path, bytes.Repeat([]byte("+"), int(info.Size)+1), opts)
		}
		if err == nil {
			done++
		} else if !errors.Is(err, filesystem.ErrPrecondition) {
			return err
		}
	}
	return nil
}
