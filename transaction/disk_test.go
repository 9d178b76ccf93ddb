//go:build unix

package transaction_test

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction"
)

func TestRelativeRootWorksFromAnotherDirectory(t *testing.T) {
	onDisk.run(t, func(w *world) {
		top, elsewhere := filesystem.Dir(w.root), w.TempDir()
		w.must(errors.Join(os.Mkdir(top+"/sub", 0o777), os.Symlink(top+"/sub", elsewhere+"/link"), os.Symlink(top, elsewhere+"/top")))
		w.Chdir(elsewhere + "/link") // so ".." is not what the working directory's name suggests
		tx, err := transaction.Begin(w.ctx, w.plain.fsys, "../run/", nil)
		w.must(err)
		token, err := tx.Share(w.ctx)
		w.must(err)

		w.Chdir(elsewhere)
		joined := w.spawn().join(token)
		for _, uri := range []string{w.at("a"), "file://" + w.at("b"), "top/run/c", "link/../run//d"} {
			_, err := joined.FS().WriteFile(w.ctx, uri, []byte("new"), nil)
			w.must(err)
		}
		w.must(tx.Commit(w.ctx))
		w.wantFiles(files{"a": "new", "b": "new", "c": "new", "d": "new"})
	})
}

func TestLinksCannotLeadOutOfTheRoot(t *testing.T) {
	// Each makes "dir/a" lead to the directory outside.
	links := map[string]func(w *world, outside string) error{
		"directory": func(w *world, outside string) error { return os.Symlink(outside, w.at("dir")) },
		"file": func(w *world, outside string) error {
			return errors.Join(os.Mkdir(w.at("dir"), 0o777), os.Symlink(outside+"/kept", w.at("dir/a")))
		},
		"dangling": func(w *world, outside string) error {
			return errors.Join(os.Mkdir(w.at("dir"), 0o777), os.Symlink(outside+"/a", w.at("dir/a")))
		},
	}
	for name, link := range links {
		for _, when := range []string{"before staging", "before the commit", "after the commit point"} {
			t.Run(name+"/"+when, func(t *testing.T) {
				onDisk.run(t, func(w *world) {
					outside := w.TempDir()
					w.must(os.WriteFile(outside+"/kept", []byte("kept"), 0o666))
					tx, token := w.plain.share(nil)
					switch change := (files{"dir/a": "new"}); when {
					case "before staging":
						w.must(link(w, outside))
						w.wantErr(errors.Join(w.write(tx.FS(), change), tx.Commit(w.ctx)), fs.ErrInvalid)
					case "before the commit":
						w.stage(tx, change)
						w.must(link(w, outside))
						w.wantErr(tx.Commit(w.ctx), transaction.ErrAborted, fs.ErrInvalid)
					default:
						w.halfPublish(change, "dir/a")
						w.must(errors.Join(os.Remove(w.at("dir")), link(w, outside)))
						w.wantRefusal(token, fs.ErrInvalid, "symbolic link")
					}
					w.root = outside
					w.wantFiles(files{"kept": "kept"})
				})
			})
		}
	}
}

func TestFolderThatIsALinkIsNotCleared(t *testing.T) {
	onDisk.run(t, func(w *world) {
		tx, _ := w.plain.share(nil)
		folder, outside := w.at(".tffs-tx/"+tx.ID()), w.TempDir()
		w.must(errors.Join(os.WriteFile(outside+"/kept", []byte("kept"), 0o666), os.RemoveAll(folder), os.Symlink(outside, folder)))
		w.wantErr(tx.Abort(w.ctx), fs.ErrInvalid)
		_, err := transaction.Recover(w.ctx, w.plain.fsys, w.root, nil)
		w.wantErr(err, fs.ErrInvalid)
		w.root = outside
		w.wantFiles(files{"kept": "kept"})
	})
}

func TestRemovingALinkKeepsItsTarget(t *testing.T) {
	onDisk.run(t, func(w *world) {
		w.put(files{"target": "kept"})
		w.must(os.Symlink("target", w.at("link")))
		w.commit(nil, "link")
		w.wantFiles(files{"target": "kept"})
	})
}

func TestOverwrittenFileKeepsItsMode(t *testing.T) {
	on(t, bothWays[2:], func(w *world) {
		w.put(files{"a": "old"})
		w.must(os.Chmod(w.at("a"), 0o600))
		w.commit(files{"a": "new"})
		info, err := os.Stat(w.at("a"))
		w.must(err)
		equal(w, "mode", info.Mode(), 0o600)
	})
}

func TestNameTooLongDoesNotBlockTheRoot(t *testing.T) {
	onDisk.run(t, func(w *world) {
		tx := w.plain.begin()
		w.stage(tx, files{"a": "new", "missing/" + strings.Repeat("x", 600): "new"})
		w.wantErr(tx.Commit(w.ctx), transaction.ErrAborted, fs.ErrInvalid)
		long := files{"missing/" + strings.Repeat("x", 200): "new"}
		w.commit(long)
		w.wantFiles(long)
	})
}

func TestReadOnlyDirectoryDoesNotBlockTheRoot(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("the superuser may write anywhere")
	}
	onDisk.run(t, func(w *world) {
		w.must(errors.Join(os.Mkdir(w.root, 0o777), os.Mkdir(w.at("locked"), 0o555)))
		tx := w.plain.begin()
		w.stage(tx, files{"a": "new", "locked/sub/b": "new"})
		w.wantErr(tx.Commit(w.ctx), transaction.ErrAborted, fs.ErrPermission)
		w.wantFiles(nil)
		w.wantClean()
	})
}
