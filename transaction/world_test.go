package transaction_test

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/spf13/afero"
	"go.uber.org/goleak"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
	"github.com/tffs/tffs/plugins/local"
	"github.com/tffs/tffs/plugins/memory"
	"github.com/tffs/tffs/transaction"
)

func TestMain(m *testing.M) {
	if root := os.Getenv(workerRoot); root != "" {
		os.Exit(runWorker(root))
	}
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

const headFile = ".tffs-tx/HEAD"

// files maps names from the root to contents.
type files map[string]string

// A storage is one way to set up a world.
type storage struct {
	scheme string
	copies bool // it has no atomic move
}

func (s storage) String() string {
	if s.copies {
		return s.scheme + "-copy"
	}
	return s.scheme + "-move"
}

var (
	onGCS      = storage{"gs", false}
	onDisk     = storage{"file", false}
	inMemory   = storage{"mem", false}
	bothWays   = []storage{onGCS, {"gs", true}, onDisk, {"file", true}}
	everyPlace = []storage{onGCS, onDisk, inMemory}
)

// A world is one root and the processes that use it. Its helpers report failures
// without stopping the test, so hooks may call them from any goroutine.
type world struct {
	*testing.T
	storage
	ctx  context.Context
	root string
	srv  *gcstest.Server // nil unless on GCS
	ram  *memory.Plugin
	// plain is a process to which nothing happens.
	plain *process
}

func on(t *testing.T, storages []storage, test func(*world)) {
	t.Helper()
	for _, s := range storages {
		t.Run(s.String(), func(t *testing.T) {
			t.Parallel()
			s.run(t, test)
		})
	}
}

// run gives GCS a simulated clock, on which retries take no time and a hang fails.
func (s storage) run(t *testing.T, test func(*world)) {
	t.Helper()
	start := func(t *testing.T) {
		w := &world{T: t, storage: s, ctx: t.Context()}
		if s.scheme == "gs" {
			w.srv = gcstest.New(t, &gcstest.Options{InMemory: true, NoMove: s.copies})
		}
		w.reset()
		test(w)
	}
	if s.scheme == "gs" {
		synctest.Test(t, start)
	} else {
		start(t)
	}
}

// reset empties the world.
func (w *world) reset() {
	switch w.scheme {
	case "gs":
		w.srv.Reset()
		w.root = "gs://" + gcstest.Bucket + "/run"
	case "file":
		w.root = filesystem.ParseURI(w.TempDir()).Path + "/run"
	default:
		w.root, w.ram = "mem://top/run", memory.New(nil)
	}
	w.plain = w.spawn()
}

// unflushedFs is the real disk without the flushes, which only a power loss could
// tell, and which would take most of the time.
type unflushedFs struct{ afero.OsFs }

type unflushedFile struct{ *os.File }

func (unflushedFile) Sync() error { return nil }

func (unflushedFs) OpenFile(name string, flag int, perm os.FileMode) (afero.File, error) {
	f, err := os.OpenFile(name, flag, perm)
	if err != nil {
		return nil, err
	}
	return unflushedFile{f}, nil
}

func noEnv(string) string { return "" }

// spawn returns a process with plugins and caches of its own.
func (w *world) spawn() *process {
	var base fullPlugin
	switch w.scheme {
	case "gs":
		p, err := gcs.New(&gcs.Options{Endpoint: w.srv.URL(), HTTPClient: w.srv.HTTPClient(), Getenv: noEnv, NoHedge: true})
		w.must(err)
		base = p
	case "file":
		base = local.New(&local.Options{Fs: unflushedFs{}})
	default:
		base = w.ram
	}
	p := &process{world: w, fsys: filesystem.New(), tap: newTap(base, w.copies && w.srv == nil)}
	w.must(p.fsys.Register(w.scheme, p.tap))
	if w.scheme == "file" {
		w.must(p.fsys.Register("", p.tap))
	}
	w.Cleanup(func() { p.fsys.Close() })
	return p
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Errorf("unexpected error: %v", err)
	}
}

func (w *world) wantErr(err error, kinds ...error) {
	w.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			w.Errorf("got error %v, want one that is %q", err, kind)
		}
	}
}

func (w *world) wantText(err error, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			w.Errorf("got error %v, want one that says %q", err, part)
		}
	}
}

func (w *world) at(name string) string { return w.root + "/" + name }

// write stores files through any FS, with ranks in the order of their first letters.
func (w *world) write(fsys *filesystem.FS, contents files) error {
	for name, data := range contents {
		if _, err := fsys.WriteFile(w.ctx, w.at(name), []byte(data), &filesystem.CreateOptions{Rank: rankOf(name)}); err != nil {
			return err
		}
	}
	return nil
}

func rankOf(name string) filesystem.Rank { return filesystem.Rank(name[0]) }

func (w *world) put(contents files) {
	w.Helper()
	w.must(w.write(w.plain.fsys, contents))
}

func (w *world) stage(tx *transaction.Tx, contents files) {
	w.Helper()
	w.must(w.write(tx.FS(), contents))
}

func (w *world) remove(fsys *filesystem.FS, name string) error {
	return fsys.Remove(w.ctx, w.at(name), &filesystem.RemoveOptions{Rank: rankOf(name)})
}

// read returns a file's contents, or "absent".
func (w *world) read(fsys *filesystem.FS, name string) string {
	w.Helper()
	data, err := fsys.ReadFile(w.ctx, w.at(name), &filesystem.OpenOptions{Fresh: true})
	if errors.Is(err, fs.ErrNotExist) {
		return "absent"
	}
	w.must(err)
	return string(data)
}

// names lists what is below a directory of the root.
func (w *world) names(fsys *filesystem.FS, dir string, opts filesystem.ListOptions) (names []string) {
	w.Helper()
	for info, err := range fsys.List(w.ctx, w.at(dir), &opts) {
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		w.must(err)
		names = append(names, info.Name)
	}
	return names
}

// seenBy returns every file that fsys shows in the root.
func (w *world) seenBy(fsys *filesystem.FS) files {
	w.Helper()
	all := files{}
	for _, name := range w.names(fsys, "", filesystem.ListOptions{Recursive: true}) {
		all[name] = w.read(fsys, name)
	}
	return all
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (w *world) wantFiles(want files) {
	w.Helper()
	equal(w, "files", w.seenBy(w.plain.fsys), want)
}

// wantOneOf returns the index of the state that the root is in.
func (w *world) wantOneOf(got files, states ...files) int {
	w.Helper()
	for i, state := range states {
		if maps.Equal(got, state) {
			return i
		}
	}
	w.Errorf("the root holds %v, want one of %v", got, states)
	return -1
}

// wantClean checks that nothing hidden is left but HEAD.
func (w *world) wantClean() {
	w.Helper()
	for _, name := range w.names(w.plain.fsys, "", filesystem.ListOptions{Recursive: true, Dirs: true, Hidden: true}) {
		if strings.Contains(name, filesystem.HiddenPrefix) && name != ".tffs-tx/" && name != headFile {
			w.Errorf("%s is left", name)
		}
	}
}

func (w *world) recoverAll() transaction.RecoverReport {
	w.Helper()
	report, err := transaction.Recover(w.ctx, w.plain.fsys, w.root, &transaction.RecoverOptions{OlderThan: -1})
	w.must(err)
	return report
}

func (w *world) wantState(tx *transaction.Tx, want transaction.State) {
	w.Helper()
	got, err := tx.Status(w.ctx)
	w.must(err)
	equal(w, "state", got.String(), want.String())
}

func (w *world) decisions() uint64 {
	w.Helper()
	info, err := transaction.Inspect(w.ctx, w.plain.fsys, w.root, nil)
	w.must(err)
	return info.Decisions
}

// commit runs a whole transaction that writes files and removes others.
func (w *world) commit(contents files, removed ...string) {
	w.Helper()
	tx := w.plain.begin()
	w.stage(tx, contents)
	for _, name := range removed {
		w.must(w.remove(tx.FS(), name))
	}
	w.must(tx.Commit(w.ctx))
}

// halfPublish commits files and dies just before the one named stop is published.
func (w *world) halfPublish(contents files, stop string, removed ...string) *transaction.Tx {
	w.Helper()
	p := w.spawn()
	tx := p.begin()
	w.stage(tx, contents)
	for _, name := range removed {
		w.must(w.remove(tx.FS(), name))
	}
	p.dieBefore(publishing(stop))
	w.wantErr(tx.Commit(w.ctx), transaction.ErrCommitted)
	return tx
}

// A process is one user of a world.
type process struct {
	*world
	*tap
	fsys *filesystem.FS
}

func (p *process) begin() *transaction.Tx {
	p.Helper()
	tx, err := transaction.Begin(p.ctx, p.fsys, p.root, nil)
	p.must(err)
	return tx
}

func (p *process) share(contents files) (*transaction.Tx, string) {
	p.Helper()
	tx := p.begin()
	p.stage(tx, contents)
	token, err := tx.Share(p.ctx)
	p.must(err)
	return tx, token
}

func (p *process) join(token string) *transaction.Tx {
	p.Helper()
	tx, err := transaction.Join(p.ctx, p.fsys, token, nil)
	p.must(err)
	return tx
}

// loseReply lets the next matching change take effect unbeknown to the process.
// On GCS that happens on the wire.
func (p *process) loseReply(op, part string) {
	if p.srv == nil {
		p.after(calling(op, part), func() error { return filesystem.ErrOutcomeUnknown })
		return
	}
	kinds := map[string][]gcstest.Kind{"create": {gcstest.KindUpload}, "publish": {gcstest.KindMove, gcstest.KindRewrite}}[op]
	in := p.srv.Inject(func(r gcstest.Request) bool {
		return len(gcstest.Log{r}.Of(kinds...)) > 0 && strings.HasSuffix(r.Object, part)
	}, gcstest.LoseReply())
	p.Cleanup(func() { equal(p, "replies lost", in.Hits(), 1) })
}

// delayCreate makes the next matching create time out and succeed on a retry. Its
// first copy lands when the result is called.
func (p *process) delayCreate(part string) (land func()) {
	if p.srv == nil {
		replay := p.recordCreate(part)
		return func() { p.must(replay(p.ctx)) }
	}
	in := p.srv.Inject(gcstest.On(gcstest.KindUpload, part), gcstest.Late())
	return func() {
		equal(p, "requests delayed", in.Hits(), 1)
		in.Release()
	}
}

// atEachStep runs a scenario in a fresh world with 0, 1, 2 and so on, until it
// reports that the step was never reached.
func (w *world) atEachStep(scenario func(step int) (reached bool)) {
	w.Helper()
	step := 0
	for ; scenario(step); step++ {
		if w.Failed() {
			w.Fatalf("at step %d", step)
		}
		w.reset()
	}
	if step == 0 {
		w.Error("the scenario has no steps")
	}
}
