package filesystem_test

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tffs/tffs/filesystem"
)

func TestFastFlushesMerge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys, r := newRemote(t)
		r.writeInterval = time.Second
		w, err := fsys.Append(t.Context(), "far://b/log", nil)
		check(t, err)
		versions := map[string]bool{}
		look := func() filesystem.Info {
			synctest.Wait()
			info, err := fsys.Stat(t.Context(), "far://b/log", nil)
			check(t, err)
			versions[info.Version] = true
			return info
		}
		for range 25 {
			_, err := w.Write([]byte("line\n"))
			check(t, err)
			check(t, w.Flush())
			time.Sleep(110 * time.Millisecond)
			look()
		}
		time.Sleep(time.Second)
		if size := look().Size; size != 125 || len(versions) != 4 {
			t.Errorf("before Close the file has %d bytes after %d versions, want 125 after 4", size, len(versions))
		}
		check(t, w.Close())
	})
}

func TestAppendTooLargeToRepeatReportsALostRace(t *testing.T) {
	fsys, _ := newRemote(t)
	large := make([]byte, 17<<20)
	put(t, fsys, "far://b/log", []byte("old"))
	for _, race := range []bool{true, false} {
		w, err := fsys.Append(t.Context(), "far://b/log", nil)
		check(t, err)
		_, err = w.Write(large)
		check(t, err)
		if race {
			put(t, fsys, "far://b/log", []byte("rival"))
			wantError(t, w.Close(), filesystem.ErrPrecondition)
		} else {
			check(t, w.Close())
		}
	}
	got, err := fsys.ReadFile(t.Context(), "far://b/log", nil)
	if err != nil || !bytes.Equal(got, append([]byte("rival"), large...)) {
		t.Errorf("got %d bytes and error %v", len(got), err)
	}
}
