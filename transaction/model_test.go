package transaction_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"testing"

	"github.com/tffs/tffs/filesystem"
)

// An action is one random call, which can be made on any root.
type action struct {
	kind       int
	file, dest string
	dir        string
	data       string
}

func randomAction(random *rand.Rand) action {
	names, dirs := []string{"a", "d.x", "d/a", "d/b", "d/e/a", "f/a"}, []string{"d", "d/e", "d/e/g", "f"}
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	return action{random.IntN(10), pick(names), pick(names), pick(dirs), fmt.Sprint(random.IntN(1000))}
}

// on returns the kind of error that the call gave.
func (a action) on(w *world, fsys *filesystem.FS) string {
	var err error
	switch file, dir := w.at(a.file), w.at(a.dir); a.kind {
	case 0:
		_, err = fsys.WriteFile(w.ctx, file, []byte(a.data), nil)
	case 1:
		_, err = fsys.WriteFile(w.ctx, file, []byte(a.data), &filesystem.CreateOptions{If: filesystem.IfAbsent()})
	case 2:
		w.appendTo(fsys, a.file, a.data)
	case 3:
		err = fsys.Remove(w.ctx, file, nil)
	case 4:
		_, err = fsys.Rename(w.ctx, file, w.at(a.dest), nil)
	case 5:
		_, err = fsys.Copy(w.ctx, file, w.at(a.dest), nil)
	case 6:
		err = fsys.Mkdir(w.ctx, dir, nil)
	case 7:
		err = fsys.Remove(w.ctx, dir, &filesystem.RemoveOptions{Dir: true})
	case 8:
		_, err = fsys.RemoveAll(w.ctx, dir, nil)
	default:
		_, err = fsys.Stat(w.ctx, dir, nil)
	}
	for _, kind := range []error{fs.ErrNotExist, fs.ErrExist, filesystem.ErrNotEmpty} {
		if errors.Is(err, kind) {
			return kind.Error()
		}
	}
	return fmt.Sprint(err)
}

func (w *world) listings(fsys *filesystem.FS) [][]string {
	return [][]string{
		w.names(fsys, "", filesystem.ListOptions{Recursive: true, Dirs: true}),
		w.names(fsys, "", filesystem.ListOptions{}),
		w.names(fsys, "d", filesystem.ListOptions{}),
	}
}

func TestTransactionBehavesAsItsStorage(t *testing.T) {
	for s, seeds := range map[storage]uint64{inMemory: 100, onGCS: 3} {
		s.run(t, func(w *world) {
			for seed := range seeds {
				if w.reset(); !sameAsPlain(w, seed) {
					w.Fatalf("on %v with seed %d", s, seed)
				}
			}
		})
	}
}

// sameAsPlain makes the same calls in a transaction and, without one, on a twin of its root.
func sameAsPlain(w *world, seed uint64) bool {
	random, twin, fsys := rand.New(rand.NewPCG(seed, 0)), *w, w.plain.fsys
	twin.root += "-twin"
	w.put(files{"kept": "x"})
	twin.put(files{"kept": "x"})
	for range 10 {
		a := randomAction(random)
		a.on(w, fsys)
		a.on(&twin, fsys)
	}
	tx := w.plain.begin()
	for i := 0; i < 25 && !w.Failed(); i++ {
		if seed%2 == 1 && i == 8 {
			_, err := tx.Share(w.ctx)
			w.must(err)
		}
		a := randomAction(random)
		equal(w, fmt.Sprintf("result of %+v", a), a.on(w, tx.FS()), a.on(&twin, fsys))
		equal(w, fmt.Sprintf("listings after %+v", a), w.listings(tx.FS()), twin.listings(fsys))
	}
	w.must(tx.Commit(w.ctx))
	w.wantFiles(twin.seenBy(fsys))
	equal(w, "listings after the commit", w.listings(fsys), twin.listings(fsys))
	w.wantClean()
	return !w.Failed()
}
