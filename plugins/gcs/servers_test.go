package gcs_test

import (
	"io"
	"io/fs"
	"slices"
	"testing"
	"time"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
)

// This test goes over real sockets, with the plugin's own transport.
func TestEveryOperationOnEveryKindOfServer(t *testing.T) {
	for name, server := range map[string]gcstest.Options{
		"strict":  {},
		"bare":    {Bare: true},
		"awkward": {NoMove: true, FullRangeOK: true, PageSize: 2, RaggedPages: true, RewriteBytes: 100 * kib},
	} {
		for mode, opts := range map[string]gcs.Options{
			"parts":  {PartSize: 16 * kib, BlockSize: 64 * kib},
			"stream": {PartSize: 300 * kib, NoCompose: true, BlockCacheBytes: gcs.Off, StatMaxAge: gcs.Off},
		} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				opts.RetryPause = time.Millisecond
				exercise(connect(t, gcstest.New(t, &server), opts))
			})
		}
	}
}

func exercise(b *bed) {
	ctx, big := b.Context(), random(700*kib)
	for _, data := range [][]byte{nil, []byte("small"), big} {
		b.write("d/a", data)
		b.wantRead("d/a", data)
		streamed, err := io.ReadAll(b.open("d/a", nil).NewReader(ctx))
		b.must(err)
		b.wantBytes("streaming", streamed, data)
		b.wantError(b.tryWrite("d/a", data, filesystem.IfAbsent()), fs.ErrExist)
		b.wantError(b.tryWrite("d/a", data, filesystem.IfVersion("nonsense")), filesystem.ErrPrecondition)
	}

	b.must(b.append("d/log", []byte("one\n")))
	b.must(b.append("d/log", []byte("two\n")))
	b.must(b.append("d/log", big))
	b.wantRead("d/log", append([]byte("one\ntwo\n"), big...))

	_, err := b.fsys.Copy(ctx, root+"d/a", root+"d/log", &filesystem.CopyOptions{If: filesystem.IfAbsent()})
	b.wantError(err, fs.ErrExist)
	_, err = b.fsys.Copy(ctx, root+"d/a", root+"d/b", nil)
	b.must(err)
	_, err = b.fsys.Rename(ctx, root+"d/b", root+"d/e/c", nil)
	b.must(err)
	b.wantRead("d/e/c", big)
	_, err = b.fsys.Rename(ctx, root+"d/b", root+"d/e/c", nil)
	b.wantError(err, fs.ErrNotExist)

	b.must(b.fsys.Mkdir(ctx, root+"d/f", nil))
	if got, want := b.list("d", nil), []string{"a", "e/", "f/", "log"}; !slices.Equal(got, want) {
		b.Errorf("listed %q, want %q", got, want)
	}
	b.must(b.fsys.Remove(ctx, root+"d/a", nil))
	b.wantError(b.fsys.Remove(ctx, root+"d/a", nil), fs.ErrNotExist)
	b.wantNames("d/e/c", "d/f/", "d/log")

	b.srv.PutGzip(bucket, "packed", big)
	stored, _ := b.srv.Get(bucket, "packed")
	b.wantRead("packed", stored)
	part := make([]byte, 100)
	_, err = b.open("packed", nil).ReadAt(ctx, part, 500*kib)
	b.must(err)
	b.wantBytes("a range of a gzip object", part, stored[500*kib:][:100])
}
