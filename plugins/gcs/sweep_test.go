package gcs_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
)

// An operation takes a bucket from one state to another.
type operation struct {
	name          string
	server        gcstest.Options
	opts          gcs.Options
	before, after map[string][]byte
	run           func(context.Context, *bed) error
	// fragile lists the faults that it may report instead of surviving.
	fragile []string
}

func operations() []operation {
	type files = map[string][]byte
	old, small, large, long := []byte("old"), random(2*kib), random(10*kib), random(520*kib)
	write := func(data []byte, cond filesystem.Condition) func(context.Context, *bed) error {
		return func(ctx context.Context, b *bed) error {
			_, err := b.fsys.WriteFile(ctx, root+"a", data, &filesystem.CreateOptions{If: cond})
			return err
		}
	}
	appendTo := func(ctx context.Context, b *bed) error {
		w, err := b.fsys.Append(ctx, root+"a", nil)
		if err != nil {
			return err
		}
		_, err = w.Write(small)
		return errors.Join(err, w.Close())
	}
	download := func(read func(context.Context, *filesystem.File) ([]byte, error)) func(context.Context, *bed) error {
		return func(ctx context.Context, b *bed) error {
			f, err := b.fsys.Open(ctx, root+"a", &filesystem.OpenOptions{Prefetch: kib})
			if err != nil {
				return err
			}
			defer f.Close()
			got, err := read(ctx, f)
			if err == nil {
				b.wantBytes("download", got, large)
			}
			return err
		}
	}
	rename := func(ctx context.Context, b *bed) error {
		_, err := b.fsys.Rename(ctx, root+"a", root+"b", nil)
		return err
	}
	var always filesystem.Condition
	parts, stream := gcs.Options{PartSize: 8 * kib}, gcs.Options{PartSize: 256 * kib, NoCompose: true}
	// A stream cannot go back for bytes that arrived damaged, nor repeat its first request.
	streamFaults := []string{"flip-request", "stall-request", "stall-reply"}
	return []operation{
		{name: "create", after: files{"a": small}, run: write(small, filesystem.IfAbsent())},
		{name: "overwrite", before: files{"a": old}, after: files{"a": small}, run: write(small, always)},
		{name: "compose", opts: parts, before: files{"a": old}, after: files{"a": large}, run: write(large, always)},
		{name: "stream", opts: stream, after: files{"a": long}, run: write(long, filesystem.IfAbsent()), fragile: streamFaults},
		{name: "append", before: files{"a": old}, after: files{"a": slices.Concat(old, small)}, run: appendTo},
		{name: "first append", after: files{"a": small}, run: appendTo},
		{name: "bulk download", before: files{"a": large}, after: files{"a": large},
			run: download(func(ctx context.Context, f *filesystem.File) ([]byte, error) {
				data := make([]byte, len(large))
				_, err := f.ReadRanges(ctx, []filesystem.Range{{Data: data}})
				return data, err
			})},
		{name: "block download", opts: gcs.Options{BlockSize: 4 * kib}, before: files{"a": large}, after: files{"a": large},
			run: download(func(ctx context.Context, f *filesystem.File) ([]byte, error) {
				return io.ReadAll(f.NewReader(ctx))
			}), fragile: []string{"flip-reply"}},
		{name: "move", before: files{"a": small, "b": old}, after: files{"b": small}, run: rename},
		{name: "rename by copy", server: gcstest.Options{NoMove: true}, before: files{"a": small}, after: files{"b": small}, run: rename},
		{name: "copy", server: gcstest.Options{RewriteBytes: kib}, before: files{"a": small, "b": old}, after: files{"a": small, "b": small},
			run: func(ctx context.Context, b *bed) error {
				_, err := b.fsys.Copy(ctx, root+"a", root+"b", nil)
				return err
			}},
		{name: "remove", before: files{"a": old}, after: files{},
			run: func(ctx context.Context, b *bed) error { return b.fsys.Remove(ctx, root+"a", nil) }},
	}
}

// sweep runs test once for each request that op makes, on a fresh bucket.
func (op *operation) sweep(t *testing.T, test func(b *bed, index int)) {
	t.Helper()
	simulate(t, op.server, op.opts, func(first *bed) {
		opts := op.opts
		opts.HTTPClient = first.srv.HTTPClient()
		fresh := func() *bed {
			first.srv.Reset()
			for name, data := range op.before {
				first.srv.Put(bucket, name, data)
			}
			return connect(first.T, first.srv, opts)
		}
		b := fresh()
		b.must(op.run(b.Context(), b))
		for index := range b.srv.Count() {
			b := fresh()
			test(b, index)
			b.must(b.fsys.Close())
			synctest.Wait()
		}
	})
}

// holds reports whether the bucket has exactly the given files, parts aside.
func (b *bed) holds(files map[string][]byte) bool {
	names := slices.DeleteFunc(b.srv.List(bucket, ""), isPart)
	return len(names) == len(files) && !slices.ContainsFunc(names, func(name string) bool {
		got, _ := b.srv.Get(bucket, name)
		return !bytes.Equal(got, files[name])
	})
}

func isPart(name string) bool { return strings.Contains(name, filesystem.PartPrefix) }

func (b *bed) wantNoParts() {
	b.Helper()
	if names := b.srv.List(bucket, ""); slices.ContainsFunc(names, isPart) {
		b.Fatalf("parts are left among %q\n%v", names, b.srv.Log())
	}
}

func TestEachFaultAtEachRequest(t *testing.T) {
	for _, op := range operations() {
		for _, fault := range gcstest.Faults() {
			t.Run(fmt.Sprint(op.name, "/", fault), func(t *testing.T) {
				op.sweep(t, func(b *bed, index int) {
					in := b.srv.Inject(gcstest.At(index), fault)
					err := op.run(b.Context(), b)
					b.wantNoParts()
					in.Release()
					synctest.Wait()
					switch {
					case err == nil && b.holds(op.after):
					case err != nil && slices.Contains(op.fragile, fault.String()) && b.holds(op.before):
						b.must(op.run(b.Context(), b)) // nothing bad has stayed in a cache
					default:
						b.Fatalf("fault at request %d: error %v, bucket %q\n%v", index, err, b.srv.List(bucket, ""), b.srv.Log())
					}
				})
			})
		}
	}
}

func TestLastingFailureFromEachRequest(t *testing.T) {
	for _, op := range operations() {
		for _, fault := range []gcstest.Fault{gcstest.Status(503), gcstest.LoseReply()} {
			op.opts.MaxRetries = 1
			t.Run(fmt.Sprint(op.name, "/", fault), func(t *testing.T) {
				op.sweep(t, func(b *bed, index int) {
					b.srv.InjectAll(gcstest.From(index), fault)
					b.wantHonestResult(&op, index, op.run(b.Context(), b))
				})
			})
		}
	}
}

func TestCancellationAtEachRequest(t *testing.T) {
	for _, op := range operations() {
		t.Run(op.name, func(t *testing.T) {
			op.sweep(t, func(b *bed, index int) {
				ctx, cancel := context.WithCancel(b.Context())
				defer cancel()
				b.srv.Inject(gcstest.At(index), gcstest.Before(func(gcstest.Request) { cancel() }))
				err := op.run(ctx, b)
				synctest.Wait()
				if err != nil {
					b.wantError(err, context.Canceled)
				}
				b.wantHonestResult(&op, index, err)
				b.wantNoParts()
			})
		})
	}
}

// wantHonestResult checks that the bucket is as the operation's error says.
func (b *bed) wantHonestResult(op *operation, index int, err error) {
	b.Helper()
	halfRenamed := op.server.NoMove && b.holds(map[string][]byte{"a": op.before["a"], "b": op.before["a"]})
	switch {
	case err == nil && b.holds(op.after):
	case err != nil && (b.holds(op.before) || halfRenamed):
	case errors.Is(err, filesystem.ErrOutcomeUnknown) && b.holds(op.after):
	default:
		b.Fatalf("from request %d: error %v, bucket %q\n%v", index, err, b.srv.List(bucket, ""), b.srv.Log())
	}
}
