//go:build unix

package transaction_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/local"
	"github.com/tffs/tffs/transaction"
)

type diskWithoutMove struct{ *local.Plugin }

func (diskWithoutMove) Rename(context.Context, filesystem.URI, filesystem.URI, filesystem.RenameOptions) (filesystem.Info, error) {
	return filesystem.Info{}, errors.ErrUnsupported
}

// boot returns a world on a disk in memory.
func boot(t *testing.T, disk afero.Fs, copies bool) *world {
	var p filesystem.Plugin = local.New(&local.Options{Fs: disk})
	if copies {
		p = diskWithoutMove{p.(*local.Plugin)}
	}
	w := &world{T: t, storage: storage{"file", copies}, ctx: t.Context(), root: "file:///tffs-test/run"}
	w.plain = &process{world: w, fsys: fsOf(t, p, "file")}
	return w
}

func onCrashingDisks(t *testing.T, test func(t *testing.T, copies bool)) {
	for _, s := range bothWays[2:] {
		t.Run(s.String(), func(t *testing.T) {
			t.Parallel()
			test(t, s.copies)
		})
	}
}

// losePower runs do, and returns what a power loss could leave after each of its steps.
func losePower(disk *crashFs, do func(), ways ...writeback) (images []afero.Fs) {
	disk.changed = func() {
		for _, survives := range ways {
			images = append(images, disk.image(survives))
		}
	}
	do()
	disk.changed = func() {}
	return images
}

// reboot checks that an image recovers to all old or all new.
func reboot(t *testing.T, image afero.Fs, copies bool, err error) (saved bool) {
	t.Helper()
	w := boot(t, image, copies)
	// A copy that was cut short leaves a temporary file beside its target.
	for _, err := range w.plain.fsys.Sweep(w.ctx, w.root, &filesystem.SweepOptions{OlderThan: -1}) {
		if w.must(err); !copies {
			t.Error("a move has left a temporary file")
		}
	}
	return w.wantAllOrNothing(err)
}

func TestPowerLossAtEveryStep(t *testing.T) {
	saves := map[string]func(w *world) error{
		"private":  func(w *world) error { return w.save(w.plain.fsys, false) },
		"shared":   func(w *world) error { return w.save(w.plain.fsys, true) },
		"unsynced": saveUnsynced,
	}
	for name, save := range saves {
		t.Run(name, func(t *testing.T) {
			onCrashingDisks(t, func(t *testing.T, copies bool) {
				disk := newCrashFs()
				w := boot(t, disk, copies)
				w.commit(beforeSave)
				outcomes := map[bool]int{}
				for i, image := range losePower(disk, func() { w.must(save(w)) }, nothing, onlyPublishing, randomHalf(1)) {
					if outcomes[reboot(t, image, copies, errDead)]++; t.Failed() {
						t.Fatalf("after step %d", i/3)
					}
				}
				if outcomes[false] < 20 || outcomes[true] < 20 {
					t.Errorf("%d losses left the old files and %d the new", outcomes[false], outcomes[true])
				}
				reboot(t, disk.image(nothing), copies, nil)
			})
		})
	}
}

func saveUnsynced(w *world) error {
	tx := w.plain.begin()
	for name, data := range afterSave {
		_, err := tx.FS().WriteFile(w.ctx, w.at(name), []byte(data), &filesystem.CreateOptions{Rank: rankOf(name), NoSync: true})
		w.must(err)
	}
	return errors.Join(w.remove(tx.FS(), "z"), tx.Commit(w.ctx))
}

// The committer dies with its last change unflushed, and the power fails while
// another process carries on from there.
func TestPowerLossWhileAnotherProcessSettles(t *testing.T) {
	onCrashingDisks(t, func(t *testing.T, copies bool) {
		survives := onlyPublishing
		if copies {
			survives = randomHalf(2)
		}
		for step, finished := 0, false; !finished; step++ {
			disk := newCrashFs()
			w := boot(t, disk, copies)
			w.commit(beforeSave)
			disk.failAfter = step
			_ = w.save(w.plain.fsys, false)
			finished, disk.failAfter = disk.failAfter > 0, -1
			for _, image := range losePower(disk, func() { w.plain.begin() }, survives) {
				reboot(t, image, copies, errDead)
			}
			// What the second process has seen must last.
			seen := w.seenBy(w.plain.fsys)
			equal(t, "saved", reboot(t, disk.image(nothing), copies, errDead), seen["index"] == "new")
			if t.Failed() {
				t.Fatalf("with death after step %d", step)
			}
		}
	})
}

// Were the abort lost but not the removal of one intent, the rest could commit.
func TestPowerLossWhileAnAbortIsCleared(t *testing.T) {
	ways := slices.Repeat([]writeback{randomHalf(3)}, 8)
	for step, finished := 0, false; !finished; step++ {
		disk := newCrashFs()
		w := boot(t, disk, false)
		w.commit(files{"a": "old", "b": "old", "c": "old"})
		tx, token := w.plain.share(nil)
		w.must(errors.Join(w.remove(tx.FS(), "a"), w.remove(tx.FS(), "b"), w.remove(tx.FS(), "c")))
		disk.failAfter = step
		finished, disk.failAfter = tx.Abort(w.ctx) == nil, -1
		for _, image := range losePower(disk, func() { w.recoverAll() }, ways...) {
			after := boot(t, image, false)
			if err := after.plain.join(token).Commit(w.ctx); err == nil {
				after.wantFiles(nil)
			} else {
				after.wantErr(err, transaction.ErrAborted)
			}
		}
	}
}

func TestFileThatIsFinishedAfterShareIsDurable(t *testing.T) {
	disk := newCrashFs()
	w := boot(t, disk, false)
	tx := w.plain.begin()
	slow, err := tx.FS().Create(w.ctx, w.at("a"), &filesystem.CreateOptions{NoSync: true})
	w.must(err)
	token, shareErr := tx.Share(w.ctx)
	_, writeErr := slow.Write([]byte("new"))
	_, commitErr := slow.Commit()
	w.must(errors.Join(shareErr, writeErr, commitErr))
	after := boot(t, disk.image(nothing), false)
	w.must(after.plain.join(token).Commit(w.ctx))
	after.wantFiles(files{"a": "new"})
}
