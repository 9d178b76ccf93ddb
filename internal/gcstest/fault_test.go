package gcstest_test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/storage"

	"github.com/tffs/tffs/internal/gcstest"
)

func TestWhichFaultsLetAWriteLand(t *testing.T) {
	data := random(4000)
	for _, tc := range []struct {
		fault  gcstest.Fault
		status int
		want   []byte
	}{
		{gcstest.Status(429), 429, nil},
		{gcstest.StatusAfter(503), 503, data},
		{gcstest.ResetRequest(), 0, nil},
		{gcstest.ResetReply(), 0, data},
		{gcstest.LoseReply(), 0, data},
		{gcstest.FlipRequest(), 400, nil},
		{gcstest.FlipReply(), 200, data},
	} {
		t.Run(tc.fault.String(), func(t *testing.T) {
			b := newBed(t, nil)
			in := b.Inject(gcstest.On(gcstest.KindUpload, "a"), tc.fault)
			b.wantStatus(b.write(b.object("a"), data), tc.status)
			b.holds("a", tc.want)
			<-in.Reached()
			b.wantStatus(b.write(b.object("a"), data), 200)
			if log := b.Log(); in.Hits() != 1 || log[0].Fault != tc.fault.String() || log[1].BytesIn < 4000 {
				t.Errorf("%d hits in\n%v", in.Hits(), log)
			}
		})
	}
}

func TestHeldWrites(t *testing.T) {
	data := random(4000)
	for _, tc := range []struct {
		fault     gcstest.Fault
		meanwhile []byte
		status    int
	}{
		{gcstest.StallRequest(), nil, 200},
		{gcstest.PauseBefore(), nil, 200},
		{gcstest.Late(), nil, 0},
		{gcstest.PauseAfter(), data, 200},
		{gcstest.StallReply(), data, 200},
	} {
		inBubble(t, gcstest.Options{}, func(t *testing.T, b *bed) {
			in := b.Inject(gcstest.At(0), tc.fault)
			done := make(chan error, 1)
			go func() { done <- b.write(b.object("a"), data) }()
			<-in.Reached()
			synctest.Wait()
			b.holds("a", tc.meanwhile)
			if returned := len(done) == 1; returned != (tc.status == 0) {
				t.Errorf("%v: the client has returned: %v", tc.fault, returned)
			}
			in.Release()
			b.wantStatus(<-done, tc.status)
			b.holds("a", data)
		})
	}
}

func TestALateWriteMeetsItsConditionWhenItLands(t *testing.T) {
	b := newBed(t, nil)
	in := b.Inject(gcstest.At(0), gcstest.Late())
	b.wantStatus(b.write(b.object("a").If(storage.Conditions{DoesNotExist: true}), []byte("late")), 0)
	b.Put(bucket, "a", []byte("first"))
	in.Release()
	if got := b.Log()[0].Status; got != 412 {
		t.Errorf("the late write got %d", got)
	}
}

func TestResetDropsHeldRequests(t *testing.T) {
	inBubble(t, gcstest.Options{}, func(_ *testing.T, b *bed) {
		in := b.Inject(gcstest.At(0), gcstest.Late())
		b.wantStatus(b.write(b.object("a"), []byte("late")), 0)
		b.Reset()
		in.Release()
		b.holds("a", nil)
	})
}

func TestReadFaults(t *testing.T) {
	b := newBed(t, nil)
	data := random(1000)
	b.Put(bucket, "a", data)

	b.Inject(gcstest.At(0), gcstest.ResetReply())
	if got, err := b.read(b.object("a"), 0, -1); err != nil || !bytes.Equal(got, data) || b.Log().BytesOut() != 1500 {
		t.Errorf("a cut read gave %d bytes, %v, by\n%v", len(got), err, b.Log())
	}

	flips := b.InjectAll(gcstest.From(0), gcstest.FlipReply())
	if _, err := b.read(b.object("a"), 0, -1); err == nil {
		t.Error("a flipped byte passed the client's checksum")
	}
	if got, err := b.read(b.object("a"), 1, 10); err != nil || bytes.Equal(got, data[1:11]) {
		t.Errorf("a range was not silently damaged: %v", err)
	}
	flips.Remove()
	b.holds("a", data)
}

func TestKillFrom(t *testing.T) {
	b := newBed(t, nil)
	b.bucket = b.bucket.Retryer(storage.WithPolicy(storage.RetryAlways))
	dead := b.KillFrom(1)
	b.wantStatus(b.write(b.object("a"), []byte("a")), 200)
	b.wantStatus(b.write(b.object("b"), []byte("b")), 418)
	b.wantStatus(b.object("a").Delete(t.Context()), 418)
	b.holds("a", []byte("a"))
	b.holds("b", nil)
	dead.Remove()
	b.wantStatus(b.object("a").Delete(t.Context()), 200)
}

func TestSweepOfAResumableUpload(t *testing.T) {
	data := random(2*chunk + 100)
	inBubble(t, gcstest.Options{}, func(t *testing.T, b *bed) {
		o := b.object("a").If(storage.Conditions{DoesNotExist: true}).Retryer(storage.WithPolicy(storage.RetryAlways))
		b.wantStatus(b.write(o, data), 200)
		requests := b.Count()
		for _, fault := range gcstest.Faults() {
			for i := range requests {
				b.Reset()
				in := b.Inject(gcstest.At(i), fault)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				w := o.NewWriter(ctx)
				w.ChunkSize = chunk
				_, err := w.Write(data)
				err = errors.Join(err, w.Close())
				cancel()
				in.Release()
				got, exists := b.Get(bucket, "a")
				if (exists || err == nil) && !bytes.Equal(got, data) || in.Hits() != 1 {
					t.Errorf("%v at %d: %d bytes stored, %v\n%v", fault, i, len(got), err, b.Log())
				}
				synctest.Wait()
			}
		}
	})
}
