package transaction_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/spf13/afero"
	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/aferofs"
	"github.com/tffs/tffs/filesystem/fstest"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
	"github.com/tffs/tffs/plugins/local"
	"github.com/tffs/tffs/plugins/memory"
	"github.com/tffs/tffs/transaction"
)

func fsOf(t testing.TB, p filesystem.Plugin, schemes ...string) *filesystem.FS {
	fsys := filesystem.New()
	for _, scheme := range schemes {
		if err := fsys.Register(scheme, p); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() { fsys.Close() })
	return fsys
}

func TestConformance(t *testing.T) {
	onMemory := func(t *testing.T) (*filesystem.FS, string) { return fsOf(t, memory.New(nil), "mem"), "mem://run" }
	setups := map[string]fstest.Setup{
		"memory":        onMemory,
		"memory shared": onMemory,
		"disk":          func(t *testing.T) (*filesystem.FS, string) { return fsOf(t, local.New(nil), ""), t.TempDir() },
		"gcs": func(t *testing.T) (*filesystem.FS, string) {
			p, err := gcs.New(&gcs.Options{Endpoint: gcstest.New(t, nil).URL(), Anonymous: true, Getenv: noEnv})
			if err != nil {
				t.Fatal(err)
			}
			return fsOf(t, p, "gs"), "gs://" + gcstest.Bucket + "/run"
		},
	}
	for name, setup := range setups {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fstest.Run(t, func(t *testing.T) (*filesystem.FS, string) {
				fsys, root := setup(t)
				tx, err := transaction.Begin(t.Context(), fsys, root, nil)
				if err == nil && strings.HasSuffix(name, "shared") {
					_, err = tx.Share(t.Context())
				}
				if err != nil {
					t.Fatal(err)
				}
				return tx.FS(), root
			}, nil)
		})
	}
}

func (w *world) appendTo(fsys *filesystem.FS, name, data string) {
	w.Helper()
	a, err := fsys.Append(w.ctx, w.at(name), nil)
	if err == nil {
		_, err = a.Write([]byte(data))
		err = errors.Join(err, a.Close())
	}
	w.must(err)
}

func TestEveryKindOfChangeIsStaged(t *testing.T) {
	before := files{"copied": "c", "gone/deep/x": "x", "log": "1", "moved": "m", "replaced": "old"}
	after := files{"copied": "c", "copy": "c", "log": "12", "new/a": "a", "new/moved": "m", "replaced": "new"}
	for name, end := range map[string]func(*transaction.Tx, context.Context) error{"commit": (*transaction.Tx).Commit, "abort": (*transaction.Tx).Abort} {
		t.Run(name, func(t *testing.T) {
			on(t, everyPlace, func(w *world) {
				w.put(before)
				tx := w.plain.begin()
				w.stage(tx, files{"new/a": "a", "replaced": "new"})
				w.appendTo(tx.FS(), "log", "2")
				_, copyErr := tx.FS().Copy(w.ctx, w.at("copied"), w.at("copy"), nil)
				_, moveErr := tx.FS().Rename(w.ctx, w.at("moved"), w.at("new/moved"), nil)
				_, removeErr := tx.FS().RemoveAll(w.ctx, w.at("gone"), nil)
				w.must(errors.Join(copyErr, moveErr, removeErr, tx.FS().Mkdir(w.ctx, w.at("empty"), nil)))

				top := []string{"copied", "copy", "empty/", "log", "new/", "replaced"}
				equal(w, "inside", w.seenBy(tx.FS()), after)
				equal(w, "listed inside", w.names(tx.FS(), "", filesystem.ListOptions{Hidden: true}), top)
				w.wantFiles(before)
				if w.must(end(tx, w.ctx)); name == "commit" {
					w.wantFiles(after)
				} else {
					w.wantFiles(before)
					top = []string{"copied", "gone/", "log", "moved", "replaced"}
				}
				equal(w, "listed outside", w.names(w.plain.fsys, "", filesystem.ListOptions{}), top)
				w.wantClean()
			})
		})
	}
}

func TestListingAboveTheRootSeesStagedChanges(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		w.put(files{"old": "old"})
		tx := w.plain.begin()
		w.stage(tx, files{"sub/new": "new"})
		w.must(w.remove(tx.FS(), "old"))
		w.root = filesystem.Dir(w.root)
		equal(w, "recursive", w.names(tx.FS(), "", filesystem.ListOptions{Recursive: true, Hidden: true}), []string{"run/sub/new"})
		equal(w, "direct", w.names(tx.FS(), "", filesystem.ListOptions{}), []string{"run/"})
	})
}

func TestOutsideTheRootIsReadOnlyAndUntracked(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		w.must(w.plain.fsys.Register("other", memory.New(nil)))
		tx := w.plain.begin()
		for i, outside := range []string{w.root + "-beside/x", "other://x"} {
			_, err := w.plain.fsys.WriteFile(w.ctx, outside, []byte("outside"), nil)
			w.must(err)
			_, err = tx.FS().Copy(w.ctx, outside, w.at(fmt.Sprint(i)), nil)
			w.must(err)
			_, writeErr := tx.FS().WriteFile(w.ctx, outside, nil, nil)
			_, appendErr := tx.FS().Append(w.ctx, outside, nil)
			_, copyErr := tx.FS().Copy(w.ctx, w.at("0"), outside, nil)
			for _, err := range []error{writeErr, appendErr, copyErr, tx.FS().Remove(w.ctx, outside, nil), tx.FS().Mkdir(w.ctx, outside+"d", nil)} {
				w.wantErr(err, fs.ErrInvalid)
				w.wantText(err, "outside the transaction's root")
			}
			w.must(w.plain.fsys.Remove(w.ctx, outside, nil))
		}
		w.must(tx.Commit(w.ctx))
		w.wantFiles(files{"0": "outside", "1": "outside"})
	})
}

func TestNamesThatCouldNotBePublishedAreRefused(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		names := []string{"../x", "a/../../x", ".tffs-tx/HEAD", ".TFFS-TX/HEAD", "not utf-8 \xff", "nul\x00"}
		if w.srv != nil {
			names = append(names, "line\nbreak", strings.Repeat("x", 1024))
		}
		tx := w.plain.begin()
		for _, name := range names {
			w.wantErr(w.write(tx.FS(), files{name: "x"}), fs.ErrInvalid)
		}
		w.must(tx.Commit(w.ctx))
		w.wantFiles(nil)
		w.wantClean()
	})
}

func TestConflictNamesThePath(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		for reason, interfere := range map[string]func(){
			"a was changed": func() { w.put(files{"a": "plain"}) },
			"a was removed": func() { w.must(w.remove(w.plain.fsys, "a")) },
			"b was created": func() { w.put(files{"b": "plain"}) },
			"c was created": func() { w.put(files{"c": "plain"}) },
			"d was changed": func() { w.put(files{"d": "plain"}) },
		} {
			w.reset()
			w.put(files{"a": "old", "d": "old"})
			tx := w.spawn().begin()
			w.stage(tx, files{"a": "new", "b": "new"})
			// A refusal tells the transaction something, as a read does.
			w.wantErr(w.remove(tx.FS(), "c"), fs.ErrNotExist)
			_, err := tx.FS().WriteFile(w.ctx, w.at("d"), nil, &filesystem.CreateOptions{If: filesystem.IfAbsent()})
			w.wantErr(err, fs.ErrExist)
			interfere()
			want := w.seenBy(w.plain.fsys)
			err = tx.Commit(w.ctx)
			w.wantText(err, w.at(reason))
			if conflict, ok := errors.AsType[*transaction.ConflictError](err); !ok || conflict.URI != w.at(reason[:1]) {
				w.Errorf("the error is %#v", err)
			}
			w.wantErr(tx.Commit(w.ctx), transaction.ErrConflict)
			w.must(tx.Abort(w.ctx))
			w.wantFiles(want)
			w.wantClean()
		}
	})
}

// A path can be absent twice, so Commit alone would not catch this reader.
func TestReadThatContradictsAnEarlierOneFails(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		tx := w.spawn().begin()
		equal(w, "first read", w.read(tx.FS(), "a"), "absent")
		w.commit(files{"a": "brief"})
		_, err := tx.FS().ReadFile(w.ctx, w.at("a"), nil)
		w.wantErr(err, transaction.ErrConflict)
	})
}

func TestClosedTransactionSwallowsNothing(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		tx := w.plain.begin()
		slow, err := tx.FS().Create(w.ctx, w.at("slow"), nil)
		w.must(err)
		w.stage(tx, files{"a": "new"})
		w.must(tx.Commit(w.ctx))
		_, commitErr := slow.Commit()
		_, readErr := tx.FS().ReadFile(w.ctx, w.at("a"), nil)
		_, shareErr := tx.Share(w.ctx)
		for _, err := range []error{commitErr, readErr, shareErr, w.write(tx.FS(), files{"b": "late"}), w.remove(tx.FS(), "a")} {
			w.wantErr(err, transaction.ErrClosed)
		}
		w.wantErr(tx.Abort(w.ctx), transaction.ErrCommitted)
		w.wantFiles(files{"a": "new"})
		w.wantClean()
	})
}

func TestInterruptLeavesNothingHalfDone(t *testing.T) {
	on(t, []storage{onGCS, inMemory}, func(w *world) {
		w.atEachStep(func(step int) bool {
			ctx, cancel := context.WithCancel(w.ctx)
			defer cancel()
			p := w.spawn()
			tx := p.begin()
			w.stage(tx, files{"a": "new", "b": "new"})
			interrupt := p.pauseBefore(nth(step), cancel)
			if err := tx.Commit(ctx); err == nil {
				w.wantFiles(files{"a": "new", "b": "new"})
				w.wantErr(tx.Abort(ctx), transaction.ErrCommitted)
			} else {
				w.wantErr(err, context.Canceled)
				w.must(tx.Abort(ctx))
				w.wantFiles(nil)
			}
			w.wantClean()
			return interrupt.fired
		})
	})
}

func TestStagingRacesShareAndCommit(t *testing.T) {
	inMemory.run(t, func(w *world) {
		tx := w.plain.begin()
		errs := make([]error, 64)
		var g errgroup.Group
		for i := range errs {
			g.Go(func() error { errs[i] = w.write(tx.FS(), files{fmt.Sprint(i): "new"}); return nil })
			switch i {
			case 20:
				_, err := tx.Share(w.ctx)
				w.must(err)
			case 40:
				w.must(tx.Commit(w.ctx))
			}
		}
		w.must(g.Wait())
		want := files{}
		for i, err := range errs {
			if err == nil {
				want[fmt.Sprint(i)] = "new"
			} else {
				w.wantErr(err, transaction.ErrClosed)
			}
		}
		w.wantFiles(want)
	})
}

func TestFSBelongsToItsTransaction(t *testing.T) {
	inMemory.run(t, func(w *world) {
		tx := w.plain.begin()
		if found, ok := transaction.From(tx.FS()); !ok || found != tx {
			w.Error("From does not find the transaction")
		}
		if _, ok := transaction.From(w.plain.fsys); ok {
			w.Error("From finds a transaction outside one")
		}
		_, err := transaction.Begin(w.ctx, tx.FS(), w.root, nil)
		w.wantErr(err, fs.ErrInvalid)
		w.stage(tx, files{"a": "new"})
		w.must(errors.Join(tx.FS().Close(), tx.Commit(w.ctx)))
		w.wantFiles(files{"a": "new"})
	})
}

type weakPlugin struct {
	filesystem.Plugin
	caps filesystem.Capabilities
}

func (p weakPlugin) Capabilities() filesystem.Capabilities { return p.caps }

func TestStorageWithoutGuaranteesIsRefused(t *testing.T) {
	for _, caps := range []filesystem.Capabilities{{}, {Conditions: true}, {UniqueVersions: true}} {
		fsys := fsOf(t, weakPlugin{memory.New(nil), caps}, "weak")
		if _, err := transaction.Begin(t.Context(), fsys, "weak://run", nil); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("with %+v Begin gives %v", caps, err)
		}
	}
}

func TestPluginWithOnlyTheRequiredMethods(t *testing.T) {
	caps := filesystem.Capabilities{Conditions: true, UniqueVersions: true}
	w := &world{T: t, ctx: t.Context(), root: "bare://run"}
	w.plain = &process{world: w, fsys: fsOf(t, weakPlugin{memory.New(nil), caps}, "bare")}
	w.put(files{"log": "1", "moved": "m"})
	tx := w.plain.begin()
	w.appendTo(tx.FS(), "log", "2")
	_, err := tx.FS().Rename(w.ctx, w.at("moved"), w.at("sub/b"), nil)
	w.stage(tx, files{"sub/brief": "x"})
	w.must(errors.Join(err, w.remove(tx.FS(), "sub/brief"), tx.Commit(w.ctx)))
	w.wantFiles(files{"log": "12", "sub/b": "m"})
	w.wantClean()
}

func TestSubdirectoryViewStaysInTheTransaction(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		for _, name := range []string{"first", "second", "third"} {
			tx := w.plain.begin()
			view := afero.NewBasePathFs(aferofs.New(w.ctx, tx.FS(), w.root), "/sub")
			w.must(afero.WriteFile(view, name, []byte("new"), 0o666))
			equal(w, "before the commit", w.read(w.plain.fsys, "sub/"+name), "absent")
			if name == "second" {
				w.put(files{"sub/second": "plain"})
				w.wantErr(tx.Commit(w.ctx), transaction.ErrConflict)
			} else {
				w.must(tx.Commit(w.ctx))
			}
			w.wantErr(afero.WriteFile(view, "late", nil, 0o666), transaction.ErrClosed)
		}
		w.wantFiles(files{"sub/first": "new", "sub/second": "plain", "sub/third": "new"})
	})
}

func TestAppendTooLargeToKeep(t *testing.T) {
	inMemory.run(t, func(w *world) {
		large := strings.Repeat("x", 17<<20)
		w.put(files{"log": "start"})
		tx := w.plain.begin()
		w.appendTo(tx.FS(), "log", large)

		overtaken, err := tx.FS().Append(w.ctx, w.at("other"), nil)
		w.must(err)
		_, err = io.WriteString(overtaken, large)
		w.must(err)
		w.appendTo(tx.FS(), "other", "quick")
		w.wantErr(overtaken.Close(), filesystem.ErrPrecondition)

		w.must(tx.Commit(w.ctx))
		equal(w, "log", strings.Replace(w.read(w.plain.fsys, "log"), large, "+", 1), "start+")
		equal(w, "other", w.read(w.plain.fsys, "other"), "quick")
		w.wantClean()
	})
}
