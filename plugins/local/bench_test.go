package local_test

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/filesystem"
)

func BenchmarkLargeFile(b *testing.B) {
	ctx, fsys, dir := b.Context(), newFS(b, nil), b.TempDir()
	data := bytes.Repeat([]byte("0123456789abcdef"), 1<<26)
	must(b, errOf(fsys.WriteFile(ctx, dir+"/f", data, nil)))
	run := func(name string, do func() error) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				must(b, do())
				b.StopTimer()
				must(b, os.RemoveAll(dir+"/out"))
				b.StartTimer()
			}
		})
	}
	run("read", func() error {
		f, err := fsys.Open(ctx, dir+"/f", nil)
		if err != nil {
			return err
		}
		defer f.Close()
		return errOf(f.ReadAt(ctx, data, 0))
	})
	run("write", func() error { return errOf(fsys.WriteFile(ctx, dir+"/out", data, nil)) })
	run("copy", func() error { return errOf(fsys.Copy(ctx, dir+"/f", dir+"/out", nil)) })
}

// BenchmarkSmallFiles writes 2,000 files of 16 KiB and flushes them together.
func BenchmarkSmallFiles(b *testing.B) {
	ctx, fsys, data := b.Context(), newFS(b, nil), make([]byte, 16<<10)
	b.ReportAllocs()
	for b.Loop() {
		dir := b.TempDir()
		var g errgroup.Group
		g.SetLimit(16)
		for i := range 2000 {
			g.Go(func() error {
				return errOf(fsys.WriteFile(ctx, fmt.Sprint(dir, "/", i), data, &filesystem.CreateOptions{NoSync: true}))
			})
		}
		must(b, g.Wait())
		must(b, fsys.SyncDir(ctx, dir, &filesystem.SyncOptions{Tree: true}))
	}
}
