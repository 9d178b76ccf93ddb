package gcstest_test

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/storage"

	"github.com/tffs/tffs/internal/gcstest"
)

func (b *bed) compose(dst *storage.ObjectHandle, sources ...*storage.ObjectHandle) error {
	_, err := dst.ComposerFrom(sources...).Run(b.t.Context())
	return err
}

func (b *bed) copy(dst, src *storage.ObjectHandle) error {
	_, err := dst.CopierFrom(src).Run(b.t.Context())
	return err
}

func (b *bed) move(dst string, cond *storage.Conditions, src *storage.ObjectHandle) error {
	_, err := src.Move(b.t.Context(), storage.MoveObjectDestination{Object: dst, Conditions: cond})
	return err
}

// guarded returns every call that takes a condition on the object "a". The
// object "other" must exist.
func guarded() map[string]func(*bed, storage.Conditions) error {
	type cond = storage.Conditions
	return map[string]func(*bed, cond) error{
		"upload":    func(b *bed, c cond) error { return b.write(b.object("a").If(c), []byte("new")) },
		"resumable": func(b *bed, c cond) error { return b.write(b.object("a").If(c), random(chunk+1)) },
		"compose":   func(b *bed, c cond) error { return b.compose(b.object("a").If(c), b.object("other")) },
		"copy to":   func(b *bed, c cond) error { return b.copy(b.object("a").If(c), b.object("other")) },
		"copy from": func(b *bed, c cond) error { return b.copy(b.object("other"), b.object("a").If(c)) },
		"move to":   func(b *bed, c cond) error { return b.move("a", &c, b.object("other")) },
		"move from": func(b *bed, c cond) error { return b.move("other", nil, b.object("a").If(c)) },
		"delete":    func(b *bed, c cond) error { return b.object("a").If(c).Delete(b.t.Context()) },
		"stat":      func(b *bed, c cond) error { return b.stat(b.object("a").If(c)) },
		"read": func(b *bed, c cond) error {
			_, err := b.read(b.object("a").If(c), 0, -1)
			return err
		},
		"patch": func(b *bed, c cond) error {
			_, err := b.object("a").If(c).Update(b.t.Context(), storage.ObjectAttrsToUpdate{ContentType: "x/y"})
			return err
		},
	}
}

func TestEveryCallChecksItsConditions(t *testing.T) {
	for name, call := range guarded() {
		t.Run(name, func(t *testing.T) {
			b := newBed(t, nil)
			b.Put(bucket, "other", []byte("other"))
			generation := b.Put(bucket, "a", []byte("old"))
			b.wantStatus(call(b, storage.Conditions{GenerationMatch: generation + 1}), 412)
			b.wantStatus(call(b, storage.Conditions{MetagenerationMatch: 2}), 412)
			if name != "read" && name != "compose" { // the client cannot send it there
				b.wantStatus(call(b, storage.Conditions{GenerationNotMatch: generation}), 304)
			}
			b.holds("a", []byte("old"))
			b.holds("other", []byte("other"))
			b.wantStatus(call(b, storage.Conditions{GenerationMatch: generation, MetagenerationMatch: 1}), 200)
		})
	}
}

func TestOneRacerWins(t *testing.T) {
	for _, name := range []string{"upload", "resumable", "compose", "copy to"} {
		b := newBed(t, nil)
		b.Put(bucket, "other", []byte("other"))
		var wins atomic.Int32
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				if guarded()[name](b, storage.Conditions{DoesNotExist: true}) == nil {
					wins.Add(1)
				}
			})
		}
		if wg.Wait(); wins.Load() != 1 {
			t.Errorf("%s: %d winners", name, wins.Load())
		}
	}
}

func TestBareFakeIgnoresADeleteCondition(t *testing.T) {
	b := newBed(t, &gcstest.Options{Bare: true})
	generation := b.Put(bucket, "a", []byte("old"))
	b.Put(bucket, "b", nil)
	b.wantStatus(guarded()["delete"](b, storage.Conditions{GenerationMatch: generation + 1}), 200)
	if got := b.List(bucket, ""); !slices.Equal(got, []string{"b"}) || !b.Delete(bucket, "b") || b.Delete(bucket, "b") {
		t.Errorf("the bucket held %q, want only b", got)
	}
}

func TestAGoneGenerationIsNotFound(t *testing.T) {
	b := newBed(t, nil)
	old := b.object("a").Generation(b.Put(bucket, "a", []byte("old")))
	b.Put(bucket, "a", []byte("new"))
	_, err := b.read(old, 0, -1)
	for _, err := range []error{err, b.stat(old), old.Delete(t.Context()), b.copy(b.object("b"), old), b.compose(b.object("b"), old)} {
		b.wantStatus(err, 404)
	}
	b.holds("a", []byte("new"))
}

func TestCompose(t *testing.T) {
	b := newBed(t, nil)
	a, dst := b.object("a"), b.object("dst")
	generation := b.PutObject(gcstest.Object{Bucket: bucket, Name: "a", Data: []byte("ab"), ContentType: "x/y"})
	b.PutObject(gcstest.Object{Bucket: bucket, Name: "cold", StorageClass: "COLDLINE"})
	b.wantStatus(b.compose(dst, slices.Repeat([]*storage.ObjectHandle{a}, 33)...), 400)
	b.wantStatus(b.compose(dst, a, b.object("cold")), 400)
	b.wantStatus(b.compose(dst, a, b.object("missing")), 404)
	b.wantStatus(b.compose(dst, a.If(storage.Conditions{GenerationMatch: generation + 1})), 412)
	b.wantStatus(b.compose(dst, a, a), 200)

	composer := dst.ComposerFrom(dst, a)
	composer.CRC32C, composer.SendCRC32C, composer.DeleteSourceObjects = 1, true, true
	attrs, err := composer.Run(t.Context())
	if err != nil || attrs.ComponentCount != 3 || len(attrs.MD5) != 0 || attrs.ContentType != "" {
		t.Fatalf("composed %+v, %v", attrs, err)
	}
	b.holds("a", nil)
	if got, err := b.read(dst, 0, -1); err != nil || string(got) != "ababab" { // the client checks the CRC32C
		t.Errorf("read %q, %v", got, err)
	}
}

func TestRewriteTakesSeveralCalls(t *testing.T) {
	b := newBed(t, &gcstest.Options{RewriteBytes: 4})
	b.PutObject(gcstest.Object{Bucket: bucket, Name: "a", Data: random(10), Metadata: map[string]string{"k": "v"}})
	b.wantStatus(b.copy(b.object("b"), b.object("a")), 200)
	if o, _ := b.Object(bucket, "b"); !bytes.Equal(o.Data, random(10)) || o.Metadata["k"] != "v" || b.Count() != 3 {
		t.Errorf("copied %+v by\n%v", o, b.Log())
	}

	b.Inject(gcstest.At(4), gcstest.Before(func(gcstest.Request) { b.Put(bucket, "a", random(12)) }))
	b.wantStatus(b.copy(b.object("c"), b.object("a")), 404)
	b.holds("c", nil)
}

func TestMove(t *testing.T) {
	b := newBed(t, &gcstest.Options{NoMove: true})
	generation := b.Put(bucket, "d/a", []byte("x"))
	b.wantStatus(b.move("d/b", nil, b.object("d/a")), 400)
	b.Configure(func(o *gcstest.Options) { o.NoMove = false })
	b.wantStatus(b.move("d/a", nil, b.object("d/a")), 400)
	b.wantStatus(b.move("d/b", nil, b.object("d/a")), 200)
	b.wantStatus(b.move("d/b", nil, b.object("d/a")), 404)
	if o, _ := b.Object(bucket, "d/b"); string(o.Data) != "x" || o.Generation == generation {
		t.Errorf("moved to %+v", o)
	}
}

func TestPatchKeepsTheGeneration(t *testing.T) {
	b := newBed(t, nil)
	generation := b.PutObject(gcstest.Object{Bucket: bucket, Name: "a", Metadata: map[string]string{"old": "1"}})
	attrs, err := b.object("a").Update(t.Context(), storage.ObjectAttrsToUpdate{Metadata: map[string]string{"new": "2"}})
	if err != nil || attrs.Generation != generation || attrs.Metageneration != 2 || len(attrs.Metadata) != 2 {
		t.Errorf("patched to %+v, %v", attrs, err)
	}
}

func TestNames(t *testing.T) {
	b := newBed(t, nil)
	for _, name := range []string{"a\nb", ".", "..", ".well-known/acme-challenge/x", strings.Repeat("n", 1025)} {
		b.wantStatus(b.write(b.object(name), nil), 400)
	}
	for _, name := range []string{"a", "a/", "a//b", "/a", "a/../b", "x/compose", "x/acl", `*[\;&%2F`, strings.Repeat("n", 1024)} {
		b.wantStatus(b.write(b.object(name), []byte(name)), 200)
		b.wantStatus(b.stat(b.object(name)), 200)
		if got, err := b.read(b.object(name), 0, -1); string(got) != name {
			t.Errorf("%q read as %q, %v", name, got, err)
		}
	}
}

func TestOneWriteASecond(t *testing.T) {
	inBubble(t, gcstest.Options{WriteInterval: time.Second}, func(t *testing.T, b *bed) {
		b.wantStatus(b.write(b.object("a"), nil), 200)
		b.wantStatus(b.write(b.object("b"), nil), 200)
		time.Sleep(999 * time.Millisecond)
		b.wantStatus(b.write(b.object("a").If(storage.Conditions{DoesNotExist: true}), nil), 429)
		b.wantStatus(b.object("a").Delete(t.Context()), 429)
		b.wantStatus(b.stat(b.object("a")), 200)
		b.Configure(func(o *gcstest.Options) { o.Now = func() time.Time { return time.Now().Add(time.Millisecond) } })
		b.wantStatus(b.object("a").Delete(t.Context()), 200)
		b.wantStatus(b.write(b.object("a"), nil), 429)
	})
}

func TestPermissions(t *testing.T) {
	b := newBed(t, nil)
	for deny, want := range map[gcstest.Permission]string{
		0:                     "200 404 200 200 200 200 200",
		gcstest.PermGet:       "403 403 200 200 200 200 200",
		gcstest.PermList:      "200 403 403 200 200 200 200",
		gcstest.PermBucketGet: "200 404 200 403 200 200 200",
		gcstest.PermDelete:    "200 404 200 200 200 403 403",
		gcstest.PermWrite:     "200 404 200 200 403 403 403",
	} {
		b.Reset()
		b.Put(bucket, "a", nil)
		b.Configure(func(o *gcstest.Options) { o.Deny = deny })
		_, listErr := b.list(nil)
		_, bucketErr := b.bucket.Attrs(t.Context())
		got := fmt.Sprint(status(b.stat(b.object("a"))), status(b.stat(b.object("missing"))), status(listErr), status(bucketErr),
			status(b.write(b.object("new"), nil)), status(b.write(b.object("a"), nil)), status(b.object("a").Delete(t.Context())))
		if got != want {
			t.Errorf("without %06b, stat, miss, list, bucket, create, overwrite and delete gave %s, want %s", deny, got, want)
		}
	}
}

func TestRequesterPays(t *testing.T) {
	b := newBed(t, &gcstest.Options{BillingProject: "mine"})
	for project, want := range map[string]int{"": 400, "theirs": 403, "mine": 200} {
		o := b.bucket.UserProject(project).Object("a")
		b.wantStatus(b.write(o, random(chunk+1)), want)
		_, err := b.read(o, 0, 1)
		b.wantStatus(err, want)
	}
}

func TestToken(t *testing.T) {
	b := newBed(t, &gcstest.Options{Token: "secret"})
	b.Put(bucket, "a", nil)
	b.wantStatus(b.stat(b.object("a")), 401)
	_, err := b.read(b.object("a"), 0, -1)
	b.wantStatus(err, 403)
	if got := b.do(http.MethodGet, b.URL()+"/"+bucket+"/a", nil, "Authorization", "Bearer secret"); got.Code != 200 {
		t.Errorf("status %d with the token", got.Code)
	}
}
