package transaction_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/crc"
	"github.com/tffs/tffs/transaction"
	"github.com/tffs/tffs/transaction/internal/record"
)

var everything = filesystem.ListOptions{Recursive: true, Hidden: true}

// controlObject returns the name of a control object that contains part.
func (w *world) controlObject(part string) string {
	w.Helper()
	for _, name := range w.names(w.plain.fsys, "", everything) {
		if strings.Contains(name, part) {
			return name
		}
	}
	w.Fatalf("no object's name contains %q", part)
	return ""
}

func (w *world) alter(name string, change func(string) string) {
	w.Helper()
	w.put(files{name: change(w.read(w.plain.fsys, name))})
}

// forge changes a control object and gives it a good checksum.
func forge(old, replacement string) func(string) string {
	return func(data string) string {
		line, body, _ := strings.Cut(data, "\n")
		body = strings.Replace(body, old, replacement, 1)
		return fmt.Sprintf("%s%08x\n%s", line[:len(line)-8], crc.Checksum([]byte(body)), body)
	}
}

// wantRefusal checks that every call that settles the root fails and changes nothing.
func (w *world) wantRefusal(token string, kind error, parts ...string) {
	w.Helper()
	before := w.names(w.plain.fsys, "", everything)
	p, read := w.spawn(), func(*filesystem.FS) error { return nil }
	writes := p.before(call.changes, p.die)
	_, beginErr := transaction.Begin(w.ctx, p.fsys, w.root, nil)
	_, joinErr := transaction.Join(w.ctx, p.fsys, token, nil)
	_, recoverErr := transaction.Recover(w.ctx, p.fsys, w.root, &transaction.RecoverOptions{OlderThan: -1})
	viewErr := transaction.View(w.ctx, p.fsys, w.root, nil, read)
	throughErr := transaction.ReadThrough(w.ctx, p.fsys, []string{w.root}, read)
	for _, err := range []error{beginErr, joinErr, recoverErr, viewErr, throughErr} {
		w.wantErr(err, kind)
		w.wantText(err, parts...)
	}
	equal(w, "wrote", writes.fired, false)
	equal(w, "objects", w.names(w.plain.fsys, "", everything), before)
}

func TestDamagedControlObjects(t *testing.T) {
	damages := map[string]func(string) string{
		"empty":     func(string) string { return "" },
		"cut short": func(s string) string { return s[:len(s)/2] },
		"one digit": func(s string) string { return strings.Replace(s, `"0-`, `"1-`, 1) },
		"line ends": func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"not ours":  func(string) string { return "ref: refs/heads/main\n" },
	}
	on(t, everyPlace, func(w *world) {
		for _, object := range []string{record.HeadName, record.PlanPrefix} {
			w.reset()
			_, token := w.plain.share(files{"other": "staged"})
			w.halfPublish(newer, "b/y")
			name := w.controlObject(object)
			good := w.read(w.plain.fsys, name)
			for _, damage := range damages {
				w.put(files{name: damage(good)})
				w.wantRefusal(token, filesystem.ErrCorrupt, w.at(name), "nothing was removed: restore the object")
			}
			w.put(files{name: "tffs-tx 2\x20anything at all"})
			w.wantRefusal(token, errors.ErrUnsupported, w.at(name), "format 2", "upgrade tffs")

			w.put(files{name: good})
			w.must(w.plain.join(token).Abort(w.ctx))
			w.recoverAll()
			w.wantFiles(newer)
			w.wantClean()
		}
	})
}

func TestDamagedIntentCanOnlyBeAborted(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		tx, token := w.plain.share(files{"a": "new"})
		w.stage(w.plain.join(token), files{"b": "new"})
		w.alter(w.controlObject("intent-1-"), func(s string) string { return s[:len(s)-2] })
		joined := w.plain.join(token)
		for _, err := range []error{w.write(joined.FS(), files{"c": "new"}), joined.Commit(w.ctx), tx.Commit(w.ctx)} {
			w.wantErr(err, filesystem.ErrCorrupt)
			w.wantText(err, "abort the transaction")
		}
		w.must(joined.Abort(w.ctx))
		w.wantFiles(nil)
		w.wantClean()
	})
}

func TestPlanCannotPointOutsideTheRoot(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		_, token := w.plain.share(nil)
		tx := w.halfPublish(files{"a": "new"}, "a")
		plan := w.controlObject(record.PlanPrefix)
		good := w.read(w.plain.fsys, plan)
		for _, change := range [][2]string{
			{`"path":"a"`, `"path":"../outside"`},
			{`"path":"a"`, `"path":"x/../../outside"`},
			{`"path":"a"`, `"path":"` + filesystem.ParseURI(w.root).Path + `-outside"`},
			{`"path":"a"`, `"path":".tffs-tx/HEAD"`},
			{`"name":"data-`, `"name":"../../../data-`},
			{tx.ID(), string(record.NewID(0))},
		} {
			w.put(files{plan: forge(change[0], change[1])(good)})
			w.wantRefusal(token, filesystem.ErrCorrupt)
		}
		w.put(files{plan: good})
		w.alter(headFile, forge(`"plan":"`, `"plan":"../../`))
		w.wantRefusal(token, filesystem.ErrCorrupt)
	})
}

func TestIntentCannotPointOutsideTheRoot(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		_, token := w.plain.share(files{"a": "new"})
		w.alter(w.controlObject(record.IntentPrefix), forge(`"path":"a"`, `"path":"../outside"`))
		w.wantErr(w.plain.join(token).Commit(w.ctx), filesystem.ErrCorrupt)
		equal(w, "beside the root", w.read(w.plain.fsys, "../outside"), "absent")
	})
}

func TestBadTokenTouchesNothing(t *testing.T) {
	inMemory.run(t, func(w *world) {
		_, token := w.plain.share(nil)
		p := w.spawn()
		touched := p.dieBefore(nth(0))
		for text, kind := range map[string]error{
			"":                   fs.ErrInvalid,
			w.root:               fs.ErrInvalid,
			token[:len(token)-1]: fs.ErrInvalid,
			"tffs2.whatever":     errors.ErrUnsupported,
			record.Token{Root: w.root, ID: "../../other", Open: "1"}.String(): fs.ErrInvalid,
		} {
			_, joinErr := transaction.Join(w.ctx, p.fsys, text, nil)
			_, statusErr := transaction.Status(w.ctx, p.fsys, text, nil)
			_, decodeErr := transaction.DecodeToken(text)
			for _, err := range []error{joinErr, statusErr, decodeErr} {
				w.wantErr(err, kind)
			}
		}
		equal(w, "touched", touched.fired, false)
	})
}

func TestStagedFileThatIsGoneStopsTheCommit(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		tx := w.plain.begin()
		w.stage(tx, files{"a": "data", "index": "index"})
		w.must(w.remove(w.plain.fsys, w.controlObject(record.DataPrefix)))
		w.wantErr(tx.Commit(w.ctx), transaction.ErrAborted)
		w.wantFiles(nil)
		w.wantClean()
	})
}

func TestMoveThatFindsNothingIsNotTakenForPublished(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		p := w.spawn()
		tx := p.begin()
		w.stage(tx, files{"a": "data", "index": "index"})
		p.before(publishing("a"), func() error { return fs.ErrNotExist })
		err := tx.Commit(w.ctx)
		w.wantErr(err, transaction.ErrCommitted)
		w.wantText(err, "tffs tx recover")
		w.wantFiles(nil)
		w.must(tx.Commit(w.ctx))
		w.wantFiles(files{"a": "data", "index": "index"})
	})
}

func TestDirectoryInTheWay(t *testing.T) {
	on(t, []storage{onDisk, inMemory}, func(w *world) {
		for staged, plain := range map[string]string{"a": "a/b", "c/d": "c"} {
			tx := w.plain.begin()
			w.stage(tx, files{staged: "new"})
			w.put(files{plain: "plain"})
			w.wantErr(tx.Commit(w.ctx), transaction.ErrConflict)
		}

		// After the commit point it blocks the root until it is moved.
		w.reset()
		w.halfPublish(files{"a": "new"}, "a")
		w.put(files{"a/b": "plain"})
		_, err := transaction.Begin(w.ctx, w.plain.fsys, w.root, nil)
		w.wantErr(err, filesystem.ErrIsDir)
		w.wantText(err, w.at("a"), "once the cause is mended")
		_, err = w.plain.fsys.RemoveAll(w.ctx, w.at("a"), nil)
		w.must(err)
		w.plain.begin()
		w.wantFiles(files{"a": "new"})
	})
}

func TestPublishedDirectoryMayBecomeAFile(t *testing.T) {
	on(t, []storage{onDisk, inMemory}, func(w *world) {
		w.halfPublish(files{"a/x": "new", "b": "new"}, "b")
		_, err := w.plain.fsys.RemoveAll(w.ctx, w.at("a"), nil)
		w.must(err)
		w.put(files{"a": "plain"})
		w.plain.begin()
		w.wantFiles(files{"a": "plain", "b": "new"})
	})
}
