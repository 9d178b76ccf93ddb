package cache_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tffs/tffs/cache"
)

// remote is a file behind a link.
type remote struct {
	data           []byte
	delay          time.Duration
	broken         atomic.Bool
	fetches, bytes atomic.Int64
}

var errBroken = errors.New("broken link")

func newRemote(size int, delay time.Duration) *remote {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return &remote{data: data, delay: delay}
}

func (f *remote) fetch(ctx context.Context, p []byte, off int64) error {
	f.fetches.Add(1)
	f.bytes.Add(int64(len(p)))
	if f.broken.Load() {
		return errBroken
	}
	copy(p, f.data[off:off+int64(len(p))])
	return sleep(ctx, f.delay)
}

func (f *remote) open(t testing.TB, c *cache.Blocks, name string) *cache.Reader {
	r := c.Open(cache.Source{Name: name, Version: strconv.Itoa(len(f.data)), Size: int64(len(f.data)), Fetch: f.fetch})
	t.Cleanup(func() { r.Close() })
	return r
}

func (f *remote) check(t testing.TB, r *cache.Reader, off, length int) {
	t.Helper()
	want := f.data[min(off, len(f.data)):min(off+length, len(f.data))]
	var wantErr error
	if len(want) < length {
		wantErr = io.EOF
	}
	p := make([]byte, length)
	n, err := r.ReadAt(t.Context(), p, int64(off))
	if !errors.Is(err, wantErr) || !bytes.Equal(p[:n], want) {
		t.Errorf("ReadAt(%d bytes at %d) = %d, %v; want the file's %d bytes, %v", length, off, n, err, len(want), wantErr)
	}
}

func (f *remote) wantFetches(t *testing.T, want int64) {
	t.Helper()
	if got := f.fetches.Load(); got != want {
		t.Errorf("%d fetches, want %d", got, want)
	}
}

func newBlocks(size, count int64) *cache.Blocks {
	return cache.NewBlocks(&cache.BlocksOptions{BlockSize: size, MaxBytes: size * count})
}

func TestRandomReadsMatchTheFileWithinTheBudget(t *testing.T) {
	for _, count := range []int64{0, 1, 2, 5, 100} {
		c, f := newBlocks(64, count), newRemote(3000, 0)
		r := f.open(t, c, "a")
		var wg sync.WaitGroup
		for seed := range uint64(8) {
			wg.Go(func() {
				rng, off := rand.New(rand.NewPCG(seed, 0)), 0
				for range 500 {
					length := rng.IntN(1 << rng.IntN(10))
					switch rng.IntN(20) {
					case 0:
						c.Invalidate("a")
					case 1, 2, 3, 4:
						off = rng.IntN(3100)
					}
					f.check(t, r, off, length)
					off += length
					if held := c.Stats().Bytes; held > 64*count {
						t.Errorf("%d bytes held, over a budget of %d", held, 64*count)
					}
				}
			})
		}
		wg.Wait()
		r.Close()
		if c.Clear(); c.Stats().Bytes != 0 {
			t.Errorf("%d bytes held after Clear", c.Stats().Bytes)
		}
	}
}

func TestOneFetchPerBlockHoweverManyWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, f := newBlocks(100, 10), newRemote(1000, time.Second)
		var wg sync.WaitGroup
		for i := range 50 {
			wg.Go(func() { f.check(t, f.open(t, c, "a"), 300+i, 10) })
		}
		wg.Wait()
		if got, want := c.Stats(), (cache.BlocksStats{Hits: 49, Misses: 1, BytesFetched: 100, Bytes: 100}); got != want {
			t.Errorf("Stats = %+v, want %+v", got, want)
		}
	})
}

func TestFetchesInProgressCountTowardsTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, f := newBlocks(100, 3), newRemote(2000, time.Second)
		var wg sync.WaitGroup
		for i := range 10 {
			wg.Go(func() { f.check(t, f.open(t, c, "a"), i*100, 10) })
		}
		synctest.Wait()
		if held, asked := c.Stats().Bytes, f.bytes.Load(); held != 300 || asked != 3*100+7*10 {
			t.Errorf("%d bytes held, %d asked for; want three blocks and seven direct reads", held, asked)
		}
		wg.Wait()
	})
}

func TestWaiterOutlivesTheFetcher(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, f := newBlocks(100, 10), newRemote(1000, time.Minute)
		r := f.open(t, c, "a")
		var wg sync.WaitGroup
		for _, patience := range []time.Duration{2 * time.Second, time.Second} {
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				start := time.Now()
				if _, err := r.ReadAt(ctx, make([]byte, 1), 0); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != patience {
					t.Errorf("ReadAt = %v after %v, want a timeout after %v", err, time.Since(start), patience)
				}
			})
			synctest.Wait()
		}
		f.check(t, r, 0, 10)
		wg.Wait()
		f.wantFetches(t, 2)
	})
}

func TestSlowFetchCannotUndoInvalidation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, f := newBlocks(100, 10), newRemote(1000, time.Minute)
		r := f.open(t, c, "a")
		var wg sync.WaitGroup
		wg.Go(func() { f.check(t, r, 0, 10) })
		synctest.Wait()
		c.Invalidate("a")
		wg.Wait()
		f.check(t, r, 0, 10)
		f.wantFetches(t, 2)
	})
}

func TestVersionsDoNotMix(t *testing.T) {
	c := newBlocks(100, 10)
	for _, f := range []*remote{newRemote(500, 0), newRemote(501, 0)} {
		f.check(t, f.open(t, c, "a"), 0, 50)
	}
}

func TestFailedFetchIsNotStored(t *testing.T) {
	f := newRemote(1000, 0)
	r := f.open(t, newBlocks(100, 10), "a")
	f.broken.Store(true)
	if _, err := r.ReadAt(t.Context(), make([]byte, 1), 0); !errors.Is(err, errBroken) {
		t.Errorf("ReadAt = %v", err)
	}
	f.broken.Store(false)
	f.check(t, r, 0, 10)
}

func TestStaleBlockIsFetchedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newRemote(1000, 0)
		r := f.open(t, cache.NewBlocks(&cache.BlocksOptions{BlockSize: 100, MaxBytes: 1000, MaxStaleness: time.Minute}), "a")
		for _, fetches := range []int64{1, 1, 2} {
			f.check(t, r, 0, 10)
			f.wantFetches(t, fetches)
			time.Sleep(time.Minute)
		}
	})
}

func TestHotBlockSurvivesScatteredReads(t *testing.T) {
	f := newRemote(10_000, 0)
	r := f.open(t, newBlocks(100, 4), "a")
	f.check(t, r, 0, 10)
	for i := range 20 {
		f.check(t, r, 0, 10)
		f.check(t, r, 500+i*300, 10)
	}
	f.wantFetches(t, 21)
}

func TestJumpsReadNothingAhead(t *testing.T) {
	f := newRemote(10_000, 0)
	r := f.open(t, newBlocks(100, 100), "a")
	for _, off := range []int{0, 5000, 2000, 8000} {
		f.check(t, r, off, 500)
	}
	r.Close()
	f.wantFetches(t, 20)
}

// The link takes 50 ms over a block, as one of 30 ms and 50 MiB/s takes over
// 1 MiB. The clock is simulated, so the rate depends on the overlap alone.
func TestSequentialReadsOverlapTheirFetches(t *testing.T) {
	for _, test := range []struct{ readers, length, minRate int }{{1, 4, 400}, {1, 200, 400}, {8, 4, 50}} {
		synctest.Test(t, func(t *testing.T) {
			const blocks = 1024
			c, f, start := newBlocks(64, 64), newRemote(64*blocks, 50*time.Millisecond), time.Now()
			var wg sync.WaitGroup
			for i := range test.readers {
				wg.Go(func() {
					r := f.open(t, c, strconv.Itoa(i))
					for off := 0; off < len(f.data); off += test.length {
						f.check(t, r, off, test.length)
					}
				})
			}
			wg.Wait()
			if rate := blocks / time.Since(start).Seconds(); rate < float64(test.minRate) {
				t.Errorf("%+v: %.0f blocks a second", test, rate)
			}
			if fetches := f.fetches.Load(); fetches > int64(blocks*test.readers*101/100) {
				t.Errorf("%+v: %d fetches of %d blocks", test, fetches, blocks*test.readers)
			}
		})
	}
}

func TestCloseStopsReadAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, f := newBlocks(100, 100), newRemote(10_000, time.Second)
		r := f.open(t, c, "a")
		for off := 0; off < 500; off += 100 {
			f.check(t, r, off, 100)
		}
		start := time.Now()
		r.Close()
		if s := c.Stats(); time.Since(start) != 0 || s.Bytes != s.BytesFetched || s.BytesFetched == f.bytes.Load() {
			t.Errorf("Close took %v and left %+v", time.Since(start), s)
		}
		if _, err := r.ReadAt(t.Context(), make([]byte, 1), 0); !errors.Is(err, fs.ErrClosed) {
			t.Errorf("ReadAt after Close = %v", err)
		}
	})
}

func TestTailingFetchesOnlyWhatWasAdded(t *testing.T) {
	c, whole := newBlocks(1000, 10), newRemote(7000, 0)
	for size := 70; size <= len(whole.data); size += 70 {
		f := &remote{data: whole.data[:size]}
		f.check(t, f.open(t, c, "log"), size-70, 4096)
	}
	if got := c.Stats().BytesFetched; got != 7000 {
		t.Errorf("fetched %d bytes of 7000", got)
	}
}

func TestReadingBackwardsFetchesTheLastBlockTwiceAtMost(t *testing.T) {
	f := newRemote(100, 0)
	r := f.open(t, newBlocks(100, 10), "a")
	for off := 99; off >= 0; off-- {
		f.check(t, r, off, 1)
	}
	f.wantFetches(t, 2)
}

func TestCompleteNeedsEveryByte(t *testing.T) {
	f := newRemote(250, 0)
	r := f.open(t, newBlocks(100, 10), "a")
	for _, off := range []int{240, 100, 0, 200} { // the first fetches only part of its block
		if r.Complete() {
			t.Errorf("complete before the read at %d", off)
		}
		f.check(t, r, off, 1)
	}
	if !r.Complete() {
		t.Error("not complete after every block was read")
	}
}

func TestNegativeOffsetIsInvalid(t *testing.T) {
	r := newRemote(10, 0).open(t, cache.NewBlocks(nil), "a")
	if _, err := r.ReadAt(t.Context(), make([]byte, 1), -1); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("ReadAt = %v", err)
	}
}

func TestHitsAllocateNothing(t *testing.T) {
	f := newRemote(100_000, 0)
	r := f.open(t, newBlocks(100, 100), "a")
	f.check(t, r, 50_000, 150)
	ctx, p := t.Context(), make([]byte, 150)
	if n := testing.AllocsPerRun(100, func() { _, _ = r.ReadAt(ctx, p, 50_000) }); n != 0 {
		t.Errorf("%v allocations a hit", n)
	}
	f.wantFetches(t, 2)
}

func BenchmarkHit(b *testing.B) {
	for _, goroutines := range []int{1, 64} {
		b.Run(strconv.Itoa(goroutines), func(b *testing.B) {
			f := newRemote(4<<20, 0)
			r := f.open(b, newBlocks(1<<20, 8), "a")
			f.check(b, r, 0, len(f.data))
			b.SetBytes(4096)
			b.ReportAllocs()
			b.ResetTimer()
			var wg sync.WaitGroup
			for range goroutines {
				wg.Go(func() {
					p := make([]byte, 4096)
					for i := range b.N / goroutines {
						if _, err := r.ReadAt(b.Context(), p, int64(i%1024)*4096); err != nil {
							b.Error(err)
						}
					}
				})
			}
			wg.Wait()
		})
	}
}
