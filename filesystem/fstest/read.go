package fstest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"testing/iotest"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/crc"
)

func readChecks() []check {
	return []check{
		{"Read/Offsets", readOffsets},
		{"Read/Empty", readEmpty},
		{"Read/Ranges", readRanges},
		{"Read/Reader", readReader},
		{"Read/Prefetch", readPrefetch},
		{"Read/Concurrent", readConcurrent},
		{"Read/Pinned", readPinned},
		{"Read/NoFile", readNoFile},
		{"Read/Map", readMap},
		{"Stat/File", statFile},
		{"Stat/Directory", statDirectory},
		{"Stat/Missing", statMissing},
	}
}

func readOffsets(e *env) {
	written := e.write("f", "0123456789")
	f := e.open("f")
	if got := f.Info(); got.Size != 10 || got.Version != written.Version || got.URI != e.uri("f") {
		e.Errorf("opened %+v, wrote %+v", got, written)
	}
	for _, c := range []struct {
		off, n int
		want   string
		err    error
	}{
		{0, 10, "0123456789", nil}, {3, 4, "3456", nil}, {9, 1, "9", nil}, {4, 0, "", nil},
		{7, 5, "789", io.EOF}, {10, 1, "", io.EOF}, {99, 1, "", io.EOF}, {-1, 1, "", fs.ErrInvalid},
	} {
		p := make([]byte, c.n)
		if n, err := f.ReadAt(e.ctx, p, int64(c.off)); string(p[:n]) != c.want || !errors.Is(err, c.err) {
			e.Errorf("%d bytes at %d: got %q, %v; want %q, %v", c.n, c.off, p[:n], err, c.want, c.err)
		}
	}
	e.must(f.Close())
	_, err := f.ReadAt(e.ctx, make([]byte, 1), 0)
	e.wantErr("read after close", "f", err, fs.ErrClosed)
}

func readEmpty(e *env) {
	e.write("f", "")
	f := e.open("f")
	defer f.Close()
	if n, err := f.ReadAt(e.ctx, make([]byte, 8), 0); n != 0 || !errors.Is(err, io.EOF) {
		e.Errorf("got %d bytes, %v; want 0, EOF", n, err)
	}
	e.must(iotest.TestReader(f.NewReader(e.ctx), nil))
}

func readRanges(e *env) {
	data := noise(5, 3<<20)
	e.write("f", string(data))
	f := e.open("f")
	defer f.Close()
	var ranges []filesystem.Range
	for _, r := range [][2]int{{len(data) - 1, 1}, {0, 10}, {10, 10}, {5, 100}, {200, 0}, {300, 2 << 20}, {3_000_000, 77}} {
		ranges = append(ranges, filesystem.Range{Offset: int64(r[0]), Data: make([]byte, r[1])})
	}
	sums, err := f.ReadRanges(e.ctx, ranges)
	e.must(err)
	for i, r := range ranges {
		want := data[r.Offset:][:len(r.Data)]
		e.wantBytes(fmt.Sprint("the range at ", r.Offset), r.Data, want)
		if sums[i] != crc.Checksum(want) {
			e.Errorf("the range at %d has CRC32C %08x, want %08x", r.Offset, sums[i], crc.Checksum(want))
		}
	}
	_, err = f.ReadRanges(e.ctx, []filesystem.Range{{Offset: int64(len(data)) - 1, Data: make([]byte, 2)}})
	e.wantErr("read past the end of", "f", err, io.ErrUnexpectedEOF)
}

func readReader(e *env) {
	data := noise(6, 24)
	e.write("f", string(data))
	f := e.open("f")
	defer f.Close()
	e.must(iotest.TestReader(f.NewReader(e.ctx), data))
	e.must(iotest.TestReader(f.NewRangeReader(e.ctx, 10, 5), data[10:15]))
}

func readPrefetch(e *env) {
	data := noise(7, 1000)
	e.write("f", string(data))
	for _, opts := range []filesystem.OpenOptions{
		{Prefetch: -1}, {Prefetch: 10}, {Prefetch: 5000}, {Prefetch: 100, PrefetchOffset: 950}, {Prefetch: 10, PrefetchOffset: 5000},
		{Fresh: true, FileOnly: true},
	} {
		got, err := e.fsys.ReadFile(e.ctx, e.uri("f"), &opts)
		e.must(err)
		e.wantBytes(fmt.Sprintf("with %+v", opts), got, data)
	}
}

func readConcurrent(e *env) {
	data := noise(8, spilled)
	e.write("f", string(data))
	f := e.open("f")
	defer f.Close()
	e.must(errors.Join(race(func(i int) error {
		p := make([]byte, 40_000)
		for off := i * 1001; off+len(p) <= len(data); off += 170_001 {
			if _, err := f.ReadAt(e.ctx, p, int64(off)); err != nil {
				return err
			}
			if !bytes.Equal(p, data[off:][:len(p)]) {
				return fmt.Errorf("wrong bytes at offset %d", off)
			}
		}
		return nil
	})...))
}

// readPinned changes a file under a reader, which must go on with the old bytes
// or fail with ErrChanged.
func readPinned(e *env) {
	old, other := noise(9, 300_000), noise(10, 300_000)
	changes := map[string]func(uri string) error{
		"replaced": func(uri string) error {
			_, err := e.fsys.WriteFile(e.ctx, uri, other, nil)
			return err
		},
		"shortened": func(uri string) error {
			_, err := e.fsys.WriteFile(e.ctx, uri, other[:10], nil)
			return err
		},
		"removed": func(uri string) error { return e.fsys.Remove(e.ctx, uri, nil) },
	}
	for name, change := range changes {
		e.write(name, string(old))
		f, err := e.fsys.Open(e.ctx, e.uri(name), &filesystem.OpenOptions{Prefetch: -1})
		e.must(err)
		defer f.Close()
		// Windows pins an open file by refusing to change it.
		if err := change(e.uri(name)); runtime.GOOS != "windows" {
			e.must(err)
		}
		small, bulk := make([]byte, 100), make([]byte, len(old))
		_, smallErr := f.ReadAt(e.ctx, small, 200_000)
		e.wantPinned(name, small, old[200_000:][:100], smallErr)
		_, bulkErr := f.ReadRanges(e.ctx, []filesystem.Range{{Data: bulk}})
		e.wantPinned(name, bulk, old, bulkErr)
	}
}

func (e *env) wantPinned(name string, got, want []byte, err error) {
	e.Helper()
	if err != nil {
		e.wantErr("read", name, err, filesystem.ErrChanged)
		return
	}
	e.wantBytes("read of the file since "+name, got, want)
}

func readNoFile(e *env) {
	e.populate("dir/f", "file")
	for name, want := range e.noFileCases() {
		_, err := e.fsys.Open(e.ctx, e.uri(name), nil)
		e.wantErr("open", name, err, want...)
		_, err = e.fsys.Map(e.ctx, e.uri(name), nil)
		e.wantErr("map", name, err, want...)
	}
}

// noFileCases are the errors for wanting a file where there are only "dir/f" and "file".
func (e *env) noFileCases() map[string][]error {
	return map[string][]error{
		"missing":   {fs.ErrNotExist},
		"missing/f": {fs.ErrNotExist},
		"dir":       {filesystem.ErrIsDir},
		"dir/":      {filesystem.ErrIsDir},
		"file/":     {fs.ErrNotExist, filesystem.ErrNotDir},
		"file/f":    e.belowFile(),
	}
}

func readMap(e *env) {
	data := noise(11, 10_000)
	written := e.write("f", string(data))
	r, err := e.fsys.Map(e.ctx, e.uri("f"), nil)
	e.must(err)
	defer r.Close()
	e.write("f", "replaced")
	e.wantBytes("the region", r.Bytes(), data)
	if got := r.Info(); got.Size != written.Size || got.Version != written.Version {
		e.Errorf("mapped %+v, wrote %+v", got, written)
	}
	e.must(r.Close())

	e.write("empty", "")
	_, err = e.fsys.Map(e.ctx, e.uri("empty"), nil)
	e.wantErr("map", "empty", err, fs.ErrInvalid)
}

func statFile(e *env) {
	written := e.write("dir/f", "12345")
	for _, opts := range []filesystem.StatOptions{{}, {Fresh: true}, {FileOnly: true}} {
		got, err := e.fsys.Stat(e.ctx, e.uri("dir/f"), &opts)
		e.must(err)
		if got.URI != e.uri("dir/f") || got.Name != "f" || got.IsDir || got.IsLink || got.Size != 5 || got.Version != written.Version {
			e.Errorf("with %+v: got %+v, wrote %+v", opts, got, written)
		}
	}
	if written.Version == "" && e.caps.Conditions {
		e.Error("a plugin with conditions must give versions")
	}
}

func statDirectory(e *env) {
	e.populate("dir/sub/f")
	for _, name := range []string{"", "dir", "dir/", "dir/sub"} {
		e.wantDir(name)
	}
	if found, err := e.fsys.Exists(e.ctx, e.uri("dir"), nil); !found || err != nil {
		e.Errorf("Exists of a directory: got %v, %v", found, err)
	}
}

func statMissing(e *env) {
	e.populate("dir/f", "file")
	for name, want := range map[string][]error{
		"di": {fs.ErrNotExist}, "fil": {fs.ErrNotExist}, "missing/": {fs.ErrNotExist}, "missing/f": {fs.ErrNotExist},
		"file/": {fs.ErrNotExist, filesystem.ErrNotDir}, "file/f": e.belowFile(), "file/a/f": e.belowFile(),
	} {
		_, err := e.fsys.Stat(e.ctx, e.uri(name), nil)
		e.wantErr("stat", name, err, want...)
		if found, err := e.fsys.Exists(e.ctx, e.uri(name), nil); found || err != nil {
			e.Errorf("Exists of %s: got %v, %v", name, found, err)
		}
	}
}
