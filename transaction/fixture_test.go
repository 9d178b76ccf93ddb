package transaction_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/memory"
	"github.com/tffs/tffs/transaction"
)

// A stored transaction refers to versions, and no storage's own survive a
// checkout. So the fixture is for byContent: memory whose versions are checksums.
// They do not repeat as long as no path has the same contents twice.
type byContent struct {
	filesystem.Plugin
	refused string // a URI that cannot be written
}

func (byContent) Capabilities() filesystem.Capabilities {
	return filesystem.Capabilities{Conditions: true, UniqueVersions: true}
}

func withContentVersion(info filesystem.Info) filesystem.Info {
	if info.CRC32C.Known {
		info.Version = fmt.Sprintf("crc-%08x", info.CRC32C.Value)
	}
	return info
}

// translate turns a condition on a checksum into one on the memory's own version.
func (p byContent) translate(ctx context.Context, u filesystem.URI, c filesystem.Condition) filesystem.Condition {
	info, err := p.Plugin.Stat(ctx, u, filesystem.StatOptions{})
	if want, ok := c.Version(); ok && err == nil && withContentVersion(info).Version == want {
		return filesystem.IfVersion(info.Version)
	}
	return c
}

func (p byContent) Stat(ctx context.Context, u filesystem.URI, opts filesystem.StatOptions) (filesystem.Info, error) {
	info, err := p.Plugin.Stat(ctx, u, opts)
	return withContentVersion(info), err
}

func (p byContent) List(ctx context.Context, u filesystem.URI, opts filesystem.ListOptions) iter.Seq2[filesystem.Info, error] {
	return func(yield func(filesystem.Info, error) bool) {
		p.Plugin.List(ctx, u, opts)(func(info filesystem.Info, err error) bool { return yield(withContentVersion(info), err) })
	}
}

func (p byContent) Remove(ctx context.Context, u filesystem.URI, opts filesystem.RemoveOptions) error {
	opts.If = p.translate(ctx, u, opts.If)
	return p.Plugin.Remove(ctx, u, opts)
}

func (p byContent) Open(ctx context.Context, u filesystem.URI, opts filesystem.OpenOptions) (filesystem.Source, error) {
	s, err := p.Plugin.Open(ctx, u, opts)
	return contentSource{s}, err
}

func (p byContent) Create(ctx context.Context, u filesystem.URI, opts filesystem.CreateOptions) (filesystem.Sink, error) {
	if u.String() == p.refused {
		return nil, errDead
	}
	opts.If = p.translate(ctx, u, opts.If)
	s, err := p.Plugin.Create(ctx, u, opts)
	return contentSink{s}, err
}

func (p byContent) Mkdir(ctx context.Context, u filesystem.URI, opts filesystem.MkdirOptions) error {
	return p.Plugin.(filesystem.DirMaker).Mkdir(ctx, u, opts)
}

type contentSource struct{ filesystem.Source }

func (s contentSource) Info() filesystem.Info { return withContentVersion(s.Source.Info()) }

type contentSink struct{ filesystem.Sink }

func (s contentSink) Commit() (filesystem.Info, error) {
	info, err := s.Sink.Commit()
	return withContentVersion(info), err
}

func contentWorld(t *testing.T) *world {
	w := &world{T: t, ctx: t.Context(), root: "fixture://run", ram: memory.New(nil)}
	w.plain = &process{world: w, fsys: fsOf(t, byContent{Plugin: w.ram}, "fixture")}
	return w
}

// writeHistory leaves what the fixture holds, and returns the token of its open transaction.
func writeHistory(w *world) string {
	w.commit(files{"data": "data 1\n", "index": "index 1\n", "old": "old\n", "read": "read\n"})
	aborted, _ := w.plain.share(nil)
	w.must(aborted.Abort(w.ctx))

	shared, token := w.plain.share(files{"shard-0": "first try\n"})
	participant := w.plain.join(token)
	w.stage(participant, files{"shard-0": "shard 0\n"})
	w.stage(participant, files{"shard-1": "shard 1\n"})
	w.read(shared.FS(), "read")

	doomed := &process{world: w, fsys: fsOf(w.T, byContent{w.ram, w.at("index")}, "fixture")}
	tx := doomed.begin()
	w.stage(tx, files{"data": "data 2\n", "index": "index 2\n", "new/é": "new\n"})
	w.read(tx.FS(), "read")
	w.must(errors.Join(w.remove(tx.FS(), "old"), tx.FS().Mkdir(w.ctx, w.at("empty"), nil)))
	w.wantErr(tx.Commit(w.ctx), transaction.ErrCommitted)
	return token
}

// loadFixture returns a root as the first release stored it, and a token for it.
func loadFixture(t *testing.T) (*world, string) {
	archive, err := txtar.ParseFile("testdata/format-1.txtar")
	if err != nil {
		t.Fatal(err)
	}
	w := contentWorld(t)
	for _, f := range archive.Files[1:] {
		w.put(files{f.Name: string(f.Data)})
	}
	return w, string(archive.Files[0].Data)
}

var fixtureCommitted = files{"data": "data 2\n", "index": "index 2\n", "new/é": "new\n", "read": "read\n"}

func TestFormat1HalfFinishedCommit(t *testing.T) {
	w, _ := loadFixture(t)
	w.wantFiles(files{"data": "data 2\n", "index": "index 1\n", "old": "old\n", "read": "read\n"})
	equal(t, "view", w.plain.view(&transaction.ViewOptions{ReadOnly: true}), fixtureCommitted)
	report := w.recoverAll()
	equal(t, "published and aborted", []int{len(report.Published), len(report.Aborted)}, []int{1, 1})
	w.wantFiles(fixtureCommitted)
	equal(t, "listing", w.names(w.plain.fsys, "", filesystem.ListOptions{}), []string{"data", "empty/", "index", "new/", "read"})
	equal(t, "decisions", w.decisions(), 4)
	w.wantClean()
}

func TestFormat1SharedTransaction(t *testing.T) {
	w, token := loadFixture(t)
	decoded, err := transaction.DecodeToken(token)
	w.must(err)
	equal(t, "token", decoded, transaction.Token{Root: w.root, ID: decoded.ID, Began: 2})
	found, err := transaction.Find(w.ctx, w.plain.fsys, w.at("shard-1"), nil)
	w.must(err)
	equal(t, "id", found.ID(), decoded.ID)

	tx := w.plain.join(token)
	w.stage(tx, files{"shard-2": "shard 2\n"})
	w.must(tx.Commit(w.ctx))
	for i := range 3 {
		equal(t, "shard", w.read(w.plain.fsys, fmt.Sprint("shard-", i)), fmt.Sprintln("shard", i))
	}
	w.wantClean()

	w, token = loadFixture(t)
	w.put(files{"read": "changed\n"})
	w.wantErr(w.plain.join(token).Commit(w.ctx), transaction.ErrConflict)
}

// While the format's number stays, an earlier release must be able to read what this one writes.
func TestFormat1IsStillWhatIsWritten(t *testing.T) {
	varying := regexp.MustCompile(`[0-9a-f]{20}|(?m: [0-9a-f]{8}$)|"open":"[^"]*"|"time":"[^"]*"`)
	shape := func(w *world) (objects []string) {
		for _, name := range w.names(w.plain.fsys, "", everything) {
			objects = append(objects, varying.ReplaceAllString(name+"\n"+w.read(w.plain.fsys, name), "*"))
		}
		slices.Sort(objects)
		return objects
	}
	then, _ := loadFixture(t)
	now := contentWorld(t)
	writeHistory(now)
	equal(t, "objects", shape(now), shape(then))
}
