package cache_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tffs/tffs/cache"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// serial is a loader that answers 1, 2, 3, ..., each after a delay.
type serial struct {
	delay time.Duration
	calls atomic.Int64
}

func (s *serial) load(ctx context.Context) (int64, error) {
	n := s.calls.Add(1)
	return n, sleep(ctx, s.delay)
}

func sleep(ctx context.Context, d time.Duration) error {
	if d == 0 {
		return nil
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func newExpiring(age time.Duration, entries int) *cache.Expiring[string, int64] {
	return cache.NewExpiring[string, int64](&cache.ExpiringOptions{MaxAge: age, MaxEntries: entries})
}

func wantGet(t *testing.T, c *cache.Expiring[string, int64], key string, s *serial, want int64) {
	t.Helper()
	if got, err := c.Get(t.Context(), key, s.load); got != want || err != nil {
		t.Errorf("Get(%q) = %d, %v; want %d", key, got, err, want)
	}
}

func TestAgeCountsFromTheStartOfTheLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, s := newExpiring(5*time.Second, 0), &serial{delay: 2 * time.Second}
		wantGet(t, c, "a", s, 1)
		time.Sleep(3 * time.Second)
		wantGet(t, c, "a", s, 1)
		time.Sleep(time.Nanosecond)
		wantGet(t, c, "a", s, 2)
		if got, want := c.Stats(), (cache.ExpiringStats{Hits: 1, Misses: 2, Entries: 1}); got != want {
			t.Errorf("Stats = %+v, want %+v", got, want)
		}
	})
}

func TestZeroAgeIsOff(t *testing.T) {
	c, s := cache.NewExpiring[string, int64](nil), &serial{}
	wantGet(t, c, "a", s, 1)
	wantGet(t, c, "a", s, 2)
}

func TestLeastRecentlyUsedEntryGoesFirst(t *testing.T) {
	c, s := newExpiring(time.Hour, 2), &serial{}
	wantGet(t, c, "a", s, 1)
	wantGet(t, c, "b", s, 2)
	wantGet(t, c, "a", s, 1)
	wantGet(t, c, "c", s, 3)
	wantGet(t, c, "a", s, 1)
	wantGet(t, c, "b", s, 4)
}

func TestExpiredEntriesDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, s := newExpiring(time.Second, 0), &serial{}
		wantGet(t, c, "a", s, 1)
		wantGet(t, c, "b", s, 2)
		time.Sleep(2 * time.Second)
		wantGet(t, c, "c", s, 3)
		if n := c.Stats().Entries; n != 1 {
			t.Errorf("%d entries, want 1", n)
		}
	})
}

func TestErrorsAreNotStored(t *testing.T) {
	c, broken := newExpiring(time.Hour, 0), errors.New("broken")
	if _, err := c.Get(t.Context(), "a", func(context.Context) (int64, error) { return 0, broken }); !errors.Is(err, broken) {
		t.Errorf("Get = %v", err)
	}
	wantGet(t, c, "a", &serial{}, 1)
}

func TestMissesShareOneLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, s := newExpiring(time.Hour, 0), &serial{delay: time.Second}
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() { wantGet(t, c, "a", s, 1) })
		}
		wg.Wait()
	})
}

func TestEachCallerKeepsItsOwnDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, s := newExpiring(time.Hour, 0), &serial{delay: time.Minute}
		var wg sync.WaitGroup
		// The first of these loads; the second waits, and leaves before it.
		for _, patience := range []time.Duration{2 * time.Second, time.Second} {
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				start := time.Now()
				if _, err := c.Get(ctx, "a", s.load); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != patience {
					t.Errorf("Get = %v after %v, want a timeout after %v", err, time.Since(start), patience)
				}
			})
			synctest.Wait()
		}
		wantGet(t, c, "a", s, 2)
		wg.Wait()
	})
}

func TestSlowLoadCannotUndoInvalidation(t *testing.T) {
	type expiring = cache.Expiring[string, int64]
	for name, invalidate := range map[string]func(*expiring, *serial){
		"Invalidate": func(c *expiring, _ *serial) { c.Invalidate("a") },
		"Clear":      func(c *expiring, _ *serial) { c.Clear() },
		"Refresh":    func(c *expiring, s *serial) { _, _ = c.Refresh(context.Background(), "a", s.load) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, slow, fast := newExpiring(time.Hour, 0), &serial{delay: time.Minute}, &serial{}
				fast.calls.Store(10)
				var wg sync.WaitGroup
				wg.Go(func() { wantGet(t, c, "a", slow, 1) })
				synctest.Wait()
				invalidate(c, fast)
				wantGet(t, c, "a", fast, 11)
				wg.Wait()
				if got, ok := c.Lookup("a"); got != 11 || !ok {
					t.Errorf("Lookup = %d, %v; want 11", got, ok)
				}
			})
		})
	}
}
