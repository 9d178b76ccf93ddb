package transaction_test

import (
	"errors"
	"io/fs"
	"regexp"
	"testing"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction"
	"github.com/tffs/tffs/transaction/internal/record"
)

func TestStageRacesCommit(t *testing.T) {
	for _, name := range []string{"a", "b"} { // staged again, and for the first time
		for _, paused := range []string{"committer", "participant"} {
			t.Run(name+"/"+paused, func(t *testing.T) {
				on(t, bothWays, func(w *world) {
					w.atEachStep(func(step int) bool { return stageAgainstCommit(w, name, paused == "committer", step) })
				})
			})
		}
	}
}

func stageAgainstCommit(w *world, name string, pauseCommitter bool, step int) bool {
	committer, participant := w.spawn(), w.spawn()
	tx, token := committer.share(files{"a": "early"})
	joined := participant.join(token)
	stageErr := transaction.ErrClosed
	stage := func() { stageErr = w.write(joined.FS(), files{name: "late"}) }
	commit := func() { w.must(tx.Commit(w.ctx)) }
	var pause *hook
	if pauseCommitter {
		pause = committer.pauseBefore(nth(step), stage)
	} else {
		pause = participant.pauseBefore(nth(step), commit)
		stage()
	}
	commit()
	with := files{"a": "early"}
	if with[name] = "late"; stageErr == nil {
		w.wantFiles(with)
	} else {
		w.wantErr(stageErr, transaction.ErrClosed)
		w.wantOneOf(w.seenBy(w.plain.fsys), files{"a": "early"}, with)
	}
	w.wantClean()
	return pause.fired
}

func TestLateIntentLosesToTheNext(t *testing.T) {
	on(t, bothWays, func(w *world) {
		p := w.spawn()
		tx, token := p.share(nil)
		land := p.delayCreate(record.IntentPrefix)
		w.stage(tx, files{"a": "first"})
		w.stage(tx, files{"a": "second"})
		land()
		w.must(w.plain.join(token).Commit(w.ctx))
		w.wantFiles(files{"a": "second"})
	})
}

func TestFailedIntentLosesToTheNext(t *testing.T) {
	on(t, bothWays, func(w *world) {
		p := w.spawn()
		tx, _ := p.share(nil)
		p.after(calling("create", record.IntentPrefix), func() error { return errDead })
		w.wantErr(w.write(tx.FS(), files{"a": "first"}), errDead)
		w.stage(tx, files{"a": "second"})
		w.must(tx.Commit(w.ctx))
		w.wantFiles(files{"a": "second"})
		w.wantClean()
	})
}

func TestLaterParticipantWins(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		tx, token := w.plain.share(files{"a": "0"})
		for _, data := range []string{"1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11"} {
			w.stage(w.plain.join(token), files{"a": data})
		}
		w.must(tx.Commit(w.ctx))
		w.wantFiles(files{"a": "11"})
		w.wantClean()
	})
}

func TestEveryParticipantsReadIsChecked(t *testing.T) {
	for _, writerSeesRead := range []bool{false, true} {
		on(t, bothWays, func(w *world) {
			w.put(files{"a": "old"})
			reader, token := w.plain.share(nil)
			writer := w.spawn().join(token)
			w.read(reader.FS(), "a")
			w.commit(files{"a": "rival"})
			if writerSeesRead {
				w.must(writer.Refresh(w.ctx))
			}
			w.stage(writer, files{"a": "new"})
			err := w.plain.join(token).Commit(w.ctx)
			w.wantErr(err, transaction.ErrConflict)
			w.wantText(err, "run/a was changed")
			w.wantFiles(files{"a": "rival"})
			w.wantClean()
		})
	}
}

func TestReadNeverDisplacesAWrite(t *testing.T) {
	on(t, bothWays, func(w *world) {
		w.put(files{"a": "old"})
		writer, token := w.plain.share(nil)
		reader := w.spawn().join(token)
		w.stage(writer, files{"a": "new"})
		w.stage(reader, files{"b": "1", "c": "2"}) // so that its read has the higher number
		equal(w, "before Refresh", w.read(reader.FS(), "a"), "old")
		w.must(reader.Refresh(w.ctx))
		equal(w, "after Refresh", w.read(reader.FS(), "a"), "new")
		w.must(w.plain.join(token).Commit(w.ctx))
		w.wantFiles(files{"a": "new", "b": "1", "c": "2"})
	})
}

func TestLateOpenDoesNotUnseal(t *testing.T) {
	on(t, bothWays, func(w *world) {
		p := w.spawn()
		land := p.delayCreate("/" + record.OpenName)
		tx, token := p.share(files{"a": "new"})
		participant := w.plain.join(token)
		p.pauseBefore(writingHead, func() {
			land()
			if w.read(w.plain.fsys, ".tffs-tx/"+tx.ID()+"/open") == "absent" {
				w.Error("open has not come back")
			}
			w.wantErr(w.write(participant.FS(), files{"b": "late"}), transaction.ErrClosed)
			w.wantErr(w.write(w.plain.join(token).FS(), files{"b": "late"}), transaction.ErrClosed)
			found, err := transaction.Inspect(w.ctx, w.plain.fsys, w.root, nil)
			w.must(err)
			equal(w, "the token that Inspect finds", found.Transactions[0].Token, token)
		})
		w.must(tx.Commit(w.ctx))
		w.wantFiles(files{"a": "new"})
		w.wantClean()
	})
}

func TestOnlyThePlanInHeadIsPublished(t *testing.T) {
	for _, winner := range []string{"shorter", "longer"} {
		t.Run(winner, func(t *testing.T) {
			on(t, bothWays, func(w *world) {
				first, second := w.spawn(), w.spawn()
				short, token := first.share(files{"a": "new"})
				participant, long := w.plain.join(token), second.join(token)
				want := files{"a": "new"}
				if winner == "longer" {
					want["b"] = "racing"
				} else {
					second.dieBefore(writingHead)
				}
				first.pauseBefore(writingHead, func() {
					w.wantErr(w.write(participant.FS(), files{"b": "racing"}), transaction.ErrClosed)
					_ = long.Commit(w.ctx)
				})
				w.must(short.Commit(w.ctx))
				second.revive()
				w.must(long.Commit(w.ctx))
				w.wantFiles(want)
				w.wantClean()
			})
		})
	}
}

func TestParticipantLeavesWithoutAborting(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		w.wantErr(w.plain.begin().Leave(), fs.ErrInvalid)
		tx, token := w.plain.share(nil)
		participant := w.spawn().join(token)
		w.stage(participant, files{"a": "new"})
		w.must(participant.Leave())
		w.wantErr(participant.Abort(w.ctx), transaction.ErrClosed)
		w.wantErr(w.write(participant.FS(), files{"b": "late"}), transaction.ErrClosed)
		w.must(tx.Commit(w.ctx))
		w.wantFiles(files{"a": "new"})
		w.wantState(participant, transaction.Committed)
		w.wantErr(w.plain.join(token).Abort(w.ctx), transaction.ErrCommitted)
	})
}

func TestParticipantsRenameOneStagedFile(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		tx, token := w.plain.share(files{"a": "data"})
		other := w.spawn().join(token)
		_, err1 := tx.FS().Rename(w.ctx, w.at("a"), w.at("b"), nil)
		_, err2 := other.FS().Rename(w.ctx, w.at("a"), w.at("c"), nil)
		w.must(errors.Join(err1, err2, tx.Commit(w.ctx)))
		w.wantFiles(files{"b": "data", "c": "data"})
	})
}

func TestParticipantsStageAFileAndADirectory(t *testing.T) {
	on(t, []storage{onDisk, inMemory}, func(w *world) {
		tx, token := w.plain.share(nil)
		w.stage(w.spawn().join(token), files{"a/b": "below"})
		w.stage(tx, files{"a": "file"})
		w.wantErr(tx.Commit(w.ctx), transaction.ErrConflict)
		w.wantFiles(nil)
	})
}

func TestShareCanBeRepeatedAfterAFailure(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		for _, next := range []string{"Share", "Commit", "Abort"} {
			w.reset()
			w.atEachStep(func(step int) bool {
				p := w.spawn()
				tx := p.begin()
				w.stage(tx, files{"a": "new"})
				death := p.after(nth(step), p.die)
				_, _ = tx.Share(w.ctx)
				p.revive()
				want := files{"a": "new"}
				switch next {
				case "Share":
					token, err := tx.Share(w.ctx)
					w.must(errors.Join(err, w.plain.join(token).Commit(w.ctx)))
				case "Commit":
					w.must(tx.Commit(w.ctx))
				default:
					want = nil
					w.must(tx.Abort(w.ctx))
				}
				w.wantFiles(want)
				w.wantClean()
				return death.fired
			})
		}
	})
}

func TestTokenIsPlainTextAndReadable(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		w.root += "/it's $HOME; *é*"
		tx, token := w.plain.share(nil)
		if !regexp.MustCompile(`^tffs1\.[\w.-]+$`).MatchString(token) {
			w.Errorf("the token is %q", token)
		}
		again, err := w.plain.join(" " + token + "\r\n").Share(w.ctx)
		w.must(err)
		equal(w, "a participant's token", again, token)
		decoded, err := transaction.DecodeToken(token)
		w.must(err)
		equal(w, "decoded", decoded, transaction.Token{Root: w.root, ID: tx.ID()})
		equal(w, "text", decoded.String(), "transaction "+tx.ID()+` on "`+w.root+`"`)
	})
}

func TestTokenOfARemovedRootIsNotFound(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		tx, token := w.plain.share(files{"a": "new"})
		_, err := w.plain.fsys.RemoveAll(w.ctx, w.root, nil)
		w.must(err)
		_, err = transaction.Join(w.ctx, w.plain.fsys, token, nil)
		w.wantErr(err, transaction.ErrNotFound, fs.ErrNotExist)
		_, err = transaction.Status(w.ctx, w.plain.fsys, token, nil)
		w.wantErr(err, transaction.ErrNotFound)
		w.wantErr(tx.Commit(w.ctx), transaction.ErrAborted)
	})
}

func TestFindAndFindOrBegin(t *testing.T) {
	on(t, everyPlace, func(w *world) {
		fsys := w.plain.fsys
		tx, _ := w.spawn().share(files{"sub/a": "new"})
		w.must(tx.Add(w.ctx, w.at("added")))
		w.wantErr(tx.Add(w.ctx, w.root+"-beside/x"), fs.ErrInvalid)
		w.wantErr(tx.Add(w.ctx, w.at("sub")), filesystem.ErrIsDir)
		for _, from := range []*filesystem.FS{fsys, tx.FS()} {
			for _, name := range []string{"sub/a", "added"} {
				found, err := transaction.Find(w.ctx, from, w.at(name), nil)
				w.must(err)
				equal(w, "id", found.ID(), tx.ID())
			}
			_, err := transaction.Find(w.ctx, from, w.at("other"), nil)
			w.wantErr(err, transaction.ErrNotFound)
		}

		begun, err := transaction.FindOrBegin(w.ctx, fsys, w.at("other"), nil)
		w.must(err)
		again, err := transaction.FindOrBegin(w.ctx, w.spawn().fsys, w.at("other"), nil)
		w.must(err)
		if again.ID() != begun.ID() || begun.ID() == tx.ID() {
			w.Errorf("FindOrBegin gave %s and then %s beside %s", begun.ID(), again.ID(), tx.ID())
		}

		own, err := transaction.FindOrBegin(w.ctx, tx.FS(), w.at("third"), nil)
		w.must(err)
		w.put(files{"third": "plain"})
		w.wantErr(own.Commit(w.ctx), transaction.ErrConflict)
		w.wantState(tx, transaction.Aborted)
	})
}
