package fstest

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"

	"github.com/tffs/tffs/filesystem"
)

func conditionChecks() []check {
	return []check{
		{"Conditions/Refused", conditionsRefused},
		{"Conditions/Create", conditionsCreate},
		{"Conditions/DecidedAtCommit", conditionsDecidedAtCommit},
		{"Conditions/Remove", conditionsRemove},
		{"Conditions/UniqueVersions", conditionsUniqueVersions},
		{"Conditions/RacingCreates", conditionsRacingCreates},
		{"Conditions/RacingKinds", conditionsRacingKinds},
		{"Conditions/Counter", conditionsCounter},
	}
}

// twoVersions leaves a file that holds its name, and returns conditions on its
// previous version and on this one.
func (e *env) twoVersions(name string) (stale, current filesystem.Condition) {
	e.Helper()
	stale = filesystem.IfVersion(e.write(name, "stale "+name).Version)
	return stale, filesystem.IfVersion(e.write(name, name).Version)
}

func (e *env) writeIf(name, text string, c filesystem.Condition) error {
	_, err := e.fsys.WriteFile(e.ctx, e.uri(name), []byte(text), &filesystem.CreateOptions{If: c})
	return err
}

func (e *env) removeIf(name string, c filesystem.Condition) error {
	return e.fsys.Remove(e.ctx, e.uri(name), &filesystem.RemoveOptions{If: c})
}

// oneWinner returns the racer that succeeded, after checking how the others lost.
func (e *env) oneWinner(what string, lost error, errs []error) int {
	e.Helper()
	winner := slices.Index(errs, nil)
	if winner < 0 {
		e.Fatalf("%s: no racer won: %v", what, errs)
	}
	for i, err := range errs {
		if i != winner && !errors.Is(err, lost) {
			e.Fatalf("%s: racer %d won, and racer %d got error %v, want %v", what, winner, i, err, lost)
		}
	}
	return winner
}

func conditionsRefused(e *env) {
	if e.caps.Conditions {
		e.Skip("the plugin has conditions")
	}
	e.populate("f")
	e.wantErr("write", "f", e.writeIf("f", "x", filesystem.IfAbsent()), errors.ErrUnsupported)
	e.wantErr("remove", "f", e.removeIf("f", filesystem.IfVersion("1")), errors.ErrUnsupported)
	e.wantText("f", "f")
}

func conditionsCreate(e *env) {
	e.needsConditions()
	stale, current := e.twoVersions("f")
	// The same bytes again must not pass for a retry of the write that made them.
	e.wantErr("write if absent", "f", e.writeIf("f", "f", filesystem.IfAbsent()), filesystem.ErrPrecondition, fs.ErrExist)
	e.wantErr("write at an old version", "f", e.writeIf("f", "x", stale), filesystem.ErrPrecondition)
	e.wantErr("large write at an old version", "f", e.writeIf("f", string(noise(13, spilled)), stale), filesystem.ErrPrecondition)
	e.wantErr("write at a version", "dir/new", e.writeIf("dir/new", "x", current), filesystem.ErrPrecondition)
	e.wantText("f", "f")
	e.wantMissing("dir")
	e.wantFiles("f")

	e.must(e.writeIf("f", "next", current))
	e.must(e.writeIf("dir/new", "first", filesystem.IfAbsent()))
	e.wantText("f", "next")
	e.wantText("dir/new", "first")
}

func conditionsDecidedAtCommit(e *env) {
	e.needsConditions()
	conditions := map[string]filesystem.Condition{"new": filesystem.IfAbsent(), "old": filesystem.IfVersion(e.write("old", "old").Version)}
	for name, c := range conditions {
		w := e.create(name, &filesystem.CreateOptions{If: c}, "slow")
		e.write(name, "quick")
		_, err := w.Commit()
		e.wantErr("commit", name, err, filesystem.ErrPrecondition)
		e.wantText(name, "quick")
	}
	e.wantFiles("new", "old")
}

func conditionsRemove(e *env) {
	e.needsConditions()
	stale, current := e.twoVersions("f")
	e.wantErr("remove at an old version", "f", e.removeIf("f", stale), filesystem.ErrPrecondition)
	e.wantErr("remove if absent", "f", e.removeIf("f", filesystem.IfAbsent()), filesystem.ErrPrecondition)
	e.wantText("f", "f")
	e.must(e.removeIf("f", current))
	e.wantErr("second remove", "f", e.removeIf("f", current), fs.ErrNotExist)
	e.must(e.removeIf("f", filesystem.IfAbsent()))
}

func conditionsUniqueVersions(e *env) {
	if !e.caps.UniqueVersions {
		e.Skip("the plugin's versions may repeat")
	}
	var seen []string
	for i := range 6 {
		version := e.write("f", "the same bytes").Version
		if slices.Contains(seen, version) {
			e.Fatalf("version %q came again after %q", version, seen)
		}
		if seen = append(seen, version); i%3 != 0 {
			e.must(e.fsys.Remove(e.ctx, e.uri("f"), nil))
		}
	}
}

func conditionsRacingCreates(e *env) {
	e.needsConditions()
	for round := range 3 {
		name, c := fmt.Sprint("dir", round, "/f"), filesystem.IfAbsent()
		for step := range 2 {
			winner := e.oneWinner(c.String(), filesystem.ErrPrecondition, race(func(i int) error {
				return e.writeIf(name, fmt.Sprint(step, i), c)
			}))
			e.wantText(name, fmt.Sprint(step, winner))
			c = filesystem.IfVersion(e.stat(name).Version)
		}
	}
	e.wantFiles("dir0/f", "dir1/f", "dir2/f")
}

// conditionsRacingKinds sets writes, copies, renames and a removal on one version.
func conditionsRacingKinds(e *env) {
	e.needsConditions()
	for i := range racers {
		e.write(fmt.Sprint("src/", i), strconv.Itoa(i))
	}
	c := filesystem.IfVersion(e.write("f", "first").Version)
	winner := e.oneWinner(c.String(), filesystem.ErrPrecondition, race(func(i int) (err error) {
		switch {
		case i == 0:
			if err = e.removeIf("f", c); errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("nobody else removes the file: %w", err)
			}
		case i%3 == 0:
			err = e.writeIf("f", strconv.Itoa(i), c)
		default:
			_, err = transfer{moves: i%3 == 1}.do(e, fmt.Sprint("src/", i), "f", filesystem.CopyOptions{If: c})
		}
		return err
	}))
	if winner == 0 {
		e.wantMissing("f")
	} else {
		e.wantText("f", strconv.Itoa(winner))
	}
	for i := range racers {
		if i != winner {
			e.wantText(fmt.Sprint("src/", i), strconv.Itoa(i))
		}
	}
}

// conditionsCounter loses an increment unless a read's bytes and version belong together.
func conditionsCounter(e *env) {
	e.needsConditions()
	e.write("counter", "")
	e.must(errors.Join(race(func(int) error {
		for {
			if err := e.increment("counter"); !errors.Is(err, filesystem.ErrPrecondition) && !errors.Is(err, filesystem.ErrChanged) {
				return err
			}
		}
	})...))
	e.wantText("counter", string(make([]byte, racers)))
}

func (e *env) increment(name string) error {
	f, err := e.fsys.Open(e.ctx, e.uri(name), &filesystem.OpenOptions{Fresh: true})
	if err != nil {
		return err
	}
	data := make([]byte, f.Info().Size)
	_, err = f.ReadAt(e.ctx, data, 0)
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	return e.writeIf(name, string(data)+"\x00", filesystem.IfVersion(f.Info().Version))
}
