package fstest

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/crc"
)

// spilled is a size past what a plugin is likely to keep in memory for free.
const spilled = 1<<20 + 1

func createChecks() []check {
	return []check{
		{"Create/Sizes", createSizes},
		{"Create/Large", createLarge},
		{"Create/Replaces", createReplaces},
		{"Create/MakesParents", createMakesParents},
		{"Create/HiddenUntilCommit", createHiddenUntilCommit},
		{"Create/Abort", createAbort},
		{"Create/Ended", createEnded},
		{"Create/KeepsNoBuffer", createKeepsNoBuffer},
		{"Create/Checksum", createChecksum},
		{"Create/WrongKind", createWrongKind},
		{"Create/Racers", createRacers},
		{"Create/NoSync", createNoSync},
	}
}

func createSizes(e *env) {
	for _, size := range []int{0, 1, 4096, 256 << 10, 256<<10 + 1} {
		name, text := fmt.Sprint("f", size), string(noise(1, size))
		info := e.write(name, text)
		if info.Size != int64(size) || info.Name != name {
			e.Errorf("wrote %d bytes to %s, got %+v", size, name, info)
		}
		if want := crc.Checksum([]byte(text)); info.CRC32C.Known && info.CRC32C.Value != want {
			e.Errorf("%s: CRC32C is %08x, want %08x", name, info.CRC32C.Value, want)
		}
		e.wantInfo(name, info)
		e.wantText(name, text)
	}
	for _, hint := range []int64{1, spilled} {
		name := fmt.Sprint("hint", hint)
		_, err := e.create(name, &filesystem.CreateOptions{SizeHint: hint}, "not that long").Commit()
		e.must(err)
		e.wantText(name, "not that long")
	}
}

func createLarge(e *env) {
	data := noise(2, 17<<20+123)
	w := e.create("f", nil, "")
	defer w.Abort()
	rest := data
	for _, n := range []int{1, 100, 300 << 10, 7, 9 << 20, 4096, len(data)} {
		n = min(n, len(rest))
		_, err := w.Write(rest[:n])
		e.must(err)
		rest = rest[n:]
	}
	if w.Written() != int64(len(data)) {
		e.Errorf("Written is %d, want %d", w.Written(), len(data))
	}
	info, err := w.Commit()
	e.must(err)
	e.wantInfo("f", info)
	e.wantFiles("f")

	f := e.open("f")
	defer f.Close()
	got := make([]byte, len(data))
	_, err = f.ReadAt(e.ctx, got, 0)
	e.must(err)
	e.wantBytes("ReadAt", got, data)
	streamed := bytes.NewBuffer(got[:0])
	_, err = f.NewRangeReader(e.ctx, 5, int64(len(data))).WriteTo(streamed)
	e.must(err)
	e.wantBytes("WriteTo", streamed.Bytes(), data[5:])
}

// createReplaces reads between the writes, so that it also catches a stale cache.
func createReplaces(e *env) {
	e.wantMissing("f")
	last := ""
	for _, text := range []string{"a long first text", "short", "other", ""} {
		info := e.write("f", text)
		if info.Version != "" && info.Version == last {
			e.Errorf("the version is still %q after writing %q", last, text)
		}
		last = info.Version
		e.wantInfo("f", info)
		e.wantText("f", text)
	}
	e.wantFiles("f")
}

func createMakesParents(e *env) {
	e.wantMissing("a/b")
	e.populate("a/b/c/f")
	e.wantDir("a")
	e.wantDir("a/b")
	e.wantText("a/b/c/f", "a/b/c/f")
}

func createHiddenUntilCommit(e *env) {
	e.write("old", "before")
	text := string(noise(3, spilled))
	fresh, replacing := e.create("new", nil, text), e.create("old", nil, text)
	defer fresh.Abort()
	defer replacing.Abort()
	e.wantMissing("new")
	e.wantText("old", "before")
	e.wantList("", filesystem.ListOptions{}, "old")
	for _, w := range []*filesystem.Writer{fresh, replacing} {
		_, err := w.Commit()
		e.must(err)
	}
	e.wantText("new", text)
	e.wantText("old", text)
}

func createAbort(e *env) {
	before := e.write("old", "before")
	for _, text := range []string{"", "small", string(noise(4, spilled))} {
		for _, name := range []string{"old", "new", "dir/new"} {
			e.must(e.create(name, nil, text).Abort())
		}
	}
	e.wantInfo("old", before)
	e.wantText("old", "before")
	e.wantFiles("old")
}

func createEnded(e *env) {
	w := e.create("f", nil, "kept")
	_, err := w.Commit()
	e.must(err)
	e.must(w.Abort())
	_, err = w.Write([]byte("late"))
	e.wantErr("write after commit", "f", err, fs.ErrClosed)
	_, err = w.Commit()
	e.wantErr("second commit", "f", err, fs.ErrClosed)
	e.wantText("f", "kept")
}

func createKeepsNoBuffer(e *env) {
	w := e.create("f", nil, "")
	defer w.Abort()
	var want []byte
	for i, size := range []int{10, spilled, 10} {
		p := noise(byte(i), size)
		want = append(want, p...)
		_, err := w.Write(p)
		e.must(err)
		e.wantBytes("the caller's buffer after Write", p, want[len(want)-size:])
		clear(p)
	}
	_, err := w.Commit()
	e.must(err)
	got, err := e.fsys.ReadFile(e.ctx, e.uri("f"), nil)
	e.must(err)
	clear(got)
	e.wantText("f", string(want))
}

func createChecksum(e *env) {
	data := []byte("weights")
	opts := &filesystem.CreateOptions{CRC32C: filesystem.Checksum{Value: crc.Checksum(data), Known: true}}
	_, err := e.fsys.WriteFile(e.ctx, e.uri("f"), data, opts)
	e.must(err)
	_, err = e.fsys.WriteFile(e.ctx, e.uri("f"), []byte("damaged"), opts)
	e.wantErr("write", "f", err, filesystem.ErrCorrupt)
	e.wantText("f", "weights")
	e.wantFiles("f")
}

func createWrongKind(e *env) {
	e.populate("dir/f", "file")
	_, err := e.fsys.WriteFile(e.ctx, e.uri("new/"), nil, nil)
	e.wantErr("write", "new/", err, filesystem.ErrIsDir)
	e.needsKinds()
	for name, want := range map[string]error{"dir": filesystem.ErrIsDir, "file/f": filesystem.ErrNotDir, "file/a/f": filesystem.ErrNotDir} {
		_, err := e.fsys.WriteFile(e.ctx, e.uri(name), []byte("x"), nil)
		e.wantErr("write", name, err, want)
	}
	e.wantFiles("dir/f", "file")
}

// createRacers has each racer write one name and read it back: whichever version
// it gets must be whole.
func createRacers(e *env) {
	var texts []string
	for i := range racers {
		texts = append(texts, strings.Repeat(fmt.Sprint(i), 50_000+i))
	}
	e.must(errors.Join(race(func(i int) error {
		if _, err := e.fsys.WriteFile(e.ctx, e.uri("new/f"), []byte(texts[i]), nil); err != nil {
			return err
		}
		got, err := e.fsys.ReadFile(e.ctx, e.uri("new/f"), nil)
		if errors.Is(err, filesystem.ErrChanged) {
			return nil
		}
		if err == nil && !slices.Contains(texts, string(got)) {
			return fmt.Errorf("read %d bytes that no racer wrote", len(got))
		}
		return err
	})...))
	e.wantFiles("new/f")
}

func createNoSync(e *env) {
	_, err := e.fsys.WriteFile(e.ctx, e.uri("a/b/f"), []byte("text"), &filesystem.CreateOptions{NoSync: true})
	e.must(err)
	e.wantText("a/b/f", "text")
	e.must(e.fsys.SyncDir(e.ctx, e.uri("a/b"), nil))
	e.must(e.fsys.SyncDir(e.ctx, e.root, &filesystem.SyncOptions{Tree: true}))
	e.must(e.fsys.Remove(e.ctx, e.uri("a/b/f"), &filesystem.RemoveOptions{NoSync: true}))
	e.wantMissing("a/b/f")
}
