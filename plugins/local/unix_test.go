//go:build unix

package local_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/tffs/tffs/filesystem"
)

// inTempDir lets a test use short relative paths.
func inTempDir(t *testing.T) (context.Context, *filesystem.FS) {
	t.Chdir(t.TempDir())
	return t.Context(), newFS(t, nil)
}

// writers are the ways to get the text "new" to a path.
func writers(t *testing.T, fsys *filesystem.FS) map[string]func(path string) error {
	const staged = filesystem.HiddenPrefix + "tx/data"
	return map[string]func(string) error{
		"write": func(path string) error { return errOf(fsys.WriteFile(t.Context(), path, []byte("new"), nil)) },
		"copy": func(path string) error {
			put(t, "src", "new")
			return errOf(fsys.Copy(t.Context(), "src", path, nil))
		},
		"publish": func(path string) error {
			put(t, staged, "new")
			return errOf(fsys.Rename(t.Context(), staged, path, nil))
		},
		"append": func(path string) error {
			_ = os.Truncate(path, 0) // where there is a file to empty
			return add(t.Context(), fsys, path, []byte("new"))
		},
	}
}

func wantMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	fi, err := os.Lstat(path)
	must(t, err)
	got := fi.Mode() &^ fs.ModeSetgid
	if want.Perm() == 0 {
		got = got.Type()
	}
	if got != want {
		t.Errorf("%s has mode %v, want %v", path, got, want)
	}
}

func TestModes(t *testing.T) {
	ctx, fsys := inTempDir(t)
	defer unix.Umask(unix.Umask(0o027))
	for how, write := range writers(t, fsys) {
		must(t, write(how+"/f"))
		wantMode(t, how, fs.ModeDir|0o750)
		wantMode(t, how+"/f", 0o640)
		for _, mode := range []fs.FileMode{0o600, 0o775} {
			must(t, os.Chmod(how+"/f", mode))
			must(t, write(how+"/f"))
			wantMode(t, how+"/f", mode)
		}
	}

	must(t, os.WriteFile("secret", []byte("key"), 0o600))
	must(t, errOf(fsys.Copy(ctx, "secret", "copied", nil)))
	wantMode(t, "copied", 0o600)
	must(t, errOf(fsys.Rename(ctx, "copied", "write/f", nil)))
	wantMode(t, "write/f", 0o600)

	w, err := fsys.Create(ctx, "secret", nil)
	must(t, err)
	defer w.Abort()
	must(t, errOf(w.Write(make([]byte, 1<<20))))
	temps, err := filepath.Glob(filesystem.TempPrefix + "*")
	if len(temps) != 1 {
		t.Fatalf("temporary files: got %q, %v", temps, err)
	}
	wantMode(t, temps[0], 0o600)
}

func TestOwnerIsKept(t *testing.T) {
	_, fsys := inTempDir(t)
	for how, write := range writers(t, fsys) {
		put(t, how, "old")
		if err := os.Chown(how, 1234, 5678); err != nil {
			t.Skip(err)
		}
		must(t, write(how))
		var st unix.Stat_t
		if must(t, unix.Stat(how, &st)); st.Uid != 1234 || st.Gid != 5678 {
			t.Errorf("%s: owner %d:%d", how, st.Uid, st.Gid)
		}
	}
}

func TestWritesFollowLinks(t *testing.T) {
	_, fsys := inTempDir(t)
	for how, write := range writers(t, fsys) {
		// The ".." is relative to where the link really is, not to the way there.
		put(t, how+"/blobs/x", "old")
		must(t, errors.Join(
			os.Mkdir(how+"/snapshot", 0o777), os.Symlink(how+"/snapshot", how+"-alias"),
			os.Symlink("../blobs/x", how+"/snapshot/hop"), os.Symlink("hop", how+"/snapshot/model"),
			os.Symlink("../later/y", how+"/snapshot/dangling"), os.Symlink("loop", how+"/loop"),
		))
		for link, file := range map[string]string{"model": "blobs/x", "dangling": "later/y"} {
			must(t, write(how+"-alias/"+link))
			wantText(t, how+"/"+file, "new")
			wantMode(t, how+"/snapshot/"+link, fs.ModeSymlink)
		}
		must(t, write(how+"-alias/../beside"))
		wantText(t, how+"/beside", "new")
		wantErr(t, how+" to a loop", write(how+"/loop"), fs.ErrInvalid)
		wantErr(t, how+" to a link to a directory", write(how+"-alias"), filesystem.ErrIsDir)
	}
}

func TestLinksAreListedAndRemovedAsLinks(t *testing.T) {
	ctx, fsys := inTempDir(t)
	put(t, "keep/f", "kept")
	must(t, errors.Join(os.Mkdir("tree", 0o777), os.Symlink("keep", "top"),
		os.Symlink("../keep", "tree/dir"), os.Symlink("../keep/f", "tree/dir.txt"), os.Symlink("nowhere", "tree/dangling")))
	for _, namesOnly := range []bool{false, true} {
		got := names(t, fsys, "tree", &filesystem.ListOptions{Recursive: true, Dirs: true, NamesOnly: namesOnly})
		if want := []string{"dangling@", "dir.txt@", "dir/@"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	info, err := fsys.Stat(ctx, "tree/dir.txt", nil)
	if !info.IsLink || info.Size != 4 {
		t.Errorf("got %+v, %v", info, err)
	}
	must(t, fsys.Remove(ctx, "tree/dir.txt", &filesystem.RemoveOptions{If: filesystem.IfVersion(info.Version)}))
	must(t, errOf(fsys.RemoveAll(ctx, "tree", nil)))
	must(t, errOf(fsys.RemoveAll(ctx, "top/", nil)))
	if got := names(t, fsys, ".", &filesystem.ListOptions{Recursive: true, Dirs: true}); !slices.Equal(got, []string{"keep/", "keep/f"}) {
		t.Errorf("left %q", got)
	}
}

func TestTwoNamesForOneFile(t *testing.T) {
	ctx, fsys := inTempDir(t)
	put(t, "f", "kept")
	must(t, errors.Join(os.Symlink("f", "soft"), os.Link("f", "hard"), os.Symlink(".", "dir")))
	for _, alias := range []string{"soft", "hard", "dir/f"} {
		for _, ends := range [][2]string{{"f", alias}, {alias, "f"}} {
			must(t, errOf(fsys.Copy(ctx, ends[0], ends[1], nil)))
			must(t, errOf(fsys.Rename(ctx, ends[0], ends[1], nil)))
			wantText(t, "f", "kept")
			wantText(t, alias, "kept")
		}
	}
}

func TestARenamedLinkKeepsItsContents(t *testing.T) {
	ctx, fsys := inTempDir(t)
	put(t, "blob", "weights")
	must(t, os.Symlink("blob", "link"))
	must(t, errOf(fsys.Rename(ctx, "link", "beside", nil)))
	wantMode(t, "beside", fs.ModeSymlink)
	must(t, errOf(fsys.Rename(ctx, "beside", "sub/moved", nil)))
	wantText(t, "sub/moved", "weights")
	if got := names(t, fsys, ".", nil); !slices.Equal(got, []string{"blob", "sub/"}) {
		t.Errorf("left %q", got)
	}
}

func TestLongestName(t *testing.T) {
	_, fsys := inTempDir(t)
	for how, write := range writers(t, fsys) {
		must(t, write(strings.Repeat("n", 255)))
		wantErr(t, how, write(how+"/"+strings.Repeat("n", 256)), fs.ErrInvalid)
		wantErr(t, "the new parent", errOf(os.Stat(how)), fs.ErrNotExist)
	}
}

func TestPipesAreWrittenInPlace(t *testing.T) {
	_, fsys := inTempDir(t)
	must(t, unix.Mkfifo("pipe", 0o666))
	for _, write := range writers(t, fsys) {
		var reader errgroup.Group
		reader.Go(func() error {
			wantText(t, "pipe", "new")
			return nil
		})
		must(t, errors.Join(write("pipe"), reader.Wait()))
		wantMode(t, "pipe", fs.ModeNamedPipe)
	}
}

func TestARedirectionIsWrittenInPlace(t *testing.T) {
	ctx, fsys := inTempDir(t)
	out, err := os.OpenFile("log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	must(t, err)
	defer out.Close()
	must(t, os.Symlink(fmt.Sprint("/dev/fd/", out.Fd()), "stdout"))
	must(t, errOf(io.WriteString(out, "before ")))
	must(t, errOf(fsys.WriteFile(ctx, "stdout", []byte("new"), nil)))
	must(t, errOf(io.WriteString(out, " after")))
	wantText(t, "log", "before new after")

	if runtime.GOOS == "linux" { // an ordinary file is replaced, even by way of /proc
		must(t, errOf(fsys.WriteFile(ctx, "/proc/self/cwd/log", []byte("new"), nil)))
		wantText(t, "log", "new")
	}
}

func TestPipesDoNotHang(t *testing.T) {
	ctx, fsys := inTempDir(t)
	must(t, unix.Mkfifo("pipe", 0o666))
	wantErr(t, "read", errOf(fsys.ReadFile(ctx, "pipe", nil)), fs.ErrInvalid)
	wantErr(t, "map", errOf(fsys.Map(ctx, "pipe", nil)), fs.ErrInvalid)
	wantErr(t, "copy", errOf(fsys.Copy(ctx, "pipe", "f", nil)), fs.ErrInvalid)
	wantErr(t, "sync", fsys.SyncDir(ctx, "pipe", nil), filesystem.ErrNotDir)
	wantErr(t, "remove below it", fsys.Remove(ctx, "pipe/f", nil), filesystem.ErrNotDir)

	soon, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	wantErr(t, "write with no reader", errOf(fsys.WriteFile(soon, "pipe", []byte("x"), nil)), context.DeadlineExceeded)

	if runtime.GOOS != "linux" {
		return // elsewhere Go cannot interrupt a write to a named pipe
	}
	idle, err := os.OpenFile("pipe", os.O_RDONLY|unix.O_NONBLOCK, 0)
	must(t, err)
	defer idle.Close()
	soon, cancel = context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	wantErr(t, "write with an idle reader", errOf(fsys.WriteFile(soon, "pipe", make([]byte, 4<<20), nil)), context.DeadlineExceeded)
}

func TestFilesThatTheKernelMakesUp(t *testing.T) {
	ctx, fsys := inTempDir(t)
	wantErr(t, "an endless device", errOf(fsys.ReadFile(ctx, "/dev/zero", nil)), fs.ErrInvalid)
	for _, path := range []string{os.DevNull, "/proc/self/cmdline", "/sys/devices/system/cpu/online"} {
		want, err := os.ReadFile(path)
		if err != nil {
			continue // not on this system
		}
		if got, err := fsys.ReadFile(ctx, path, nil); string(got) != string(want) || err != nil {
			t.Errorf("%s: got %q, %v; want %q", path, got, err, want)
		}
		must(t, errOf(fsys.Copy(ctx, path, "copy", nil)))
		wantText(t, "copy", string(want))
	}
}

func TestALockIsWaitedForOnlyWhileTheContextLasts(t *testing.T) {
	_, fsys := inTempDir(t)
	put(t, "dir/f", "old")
	holder, err := os.Open("dir")
	must(t, err)
	defer holder.Close()
	must(t, unix.Flock(int(holder.Fd()), unix.LOCK_EX))
	synctest.Test(t, func(t *testing.T) {
		for how, change := range map[string]func(context.Context) error{
			"write":  func(ctx context.Context) error { return errOf(fsys.WriteFile(ctx, "dir/f", nil, nil)) },
			"append": func(ctx context.Context) error { return add(ctx, fsys, "dir/f", []byte("x")) },
			"rename": func(ctx context.Context) error { return errOf(fsys.Rename(ctx, "dir/f", "g", nil)) },
			"remove": func(ctx context.Context) error { return fsys.Remove(ctx, "dir/f", nil) },
		} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			wantErr(t, how, change(ctx), context.DeadlineExceeded)
			cancel()
		}
		wantText(t, "dir/f", "old")
		must(t, errOf(fsys.WriteFile(t.Context(), "elsewhere", nil, nil)))

		time.AfterFunc(time.Second, func() { holder.Close() })
		must(t, errOf(fsys.WriteFile(t.Context(), "dir/f", []byte("new"), nil)))
	})
	if got := names(t, fsys, "dir", &filesystem.ListOptions{Hidden: true}); !slices.Equal(got, []string{"f"}) {
		t.Errorf("left %q", got)
	}
}

func TestMapSharesThePageCache(t *testing.T) {
	ctx, fsys := inTempDir(t)
	put(t, "f", "old")
	r, err := fsys.Map(ctx, "f", nil)
	must(t, err)
	defer r.Close()
	f, err := os.OpenFile("f", os.O_WRONLY, 0)
	must(t, err)
	must(t, errors.Join(errOf(f.WriteString("n")), f.Close()))
	if got := string(r.Bytes()); got != "nld" {
		t.Errorf("got %q, so the file was copied", got)
	}
}
