package gcs_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
)

var everything = &filesystem.ListOptions{Recursive: true, NamesOnly: true}

func hash(i int) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, i)))[:16] }

// Each layout is 100 pages of 100 names.
func TestLongListingsOverlapTheirPages(t *testing.T) {
	for name, test := range map[string]struct {
		name            func(i int) string
		trips, requests int
	}{
		"a page a folder": {func(i int) string { return fmt.Sprintf("d%03d/f%04d", i/100, i%100) }, 4, 102},
		"named folders":   {func(i int) string { return fmt.Sprintf("x/y/%s/%d.jpg", hash(i/100), i) }, 4, 104},
		"small folders":   {func(i int) string { return fmt.Sprintf("%s/%d", hash(i/10), i) }, 16, 250},
		"large folders":   {func(i int) string { return fmt.Sprintf("d%d/f%06d", i/2500, i) }, 16, 250},
		"a folder each":   {func(i int) string { return fmt.Sprintf("%06d/f", i) }, 16, 250},
		"flat":            {func(i int) string { return fmt.Sprintf("f%06d", i) }, 16, 250},
		"shards":          {func(i int) string { return fmt.Sprintf("m.data-%05d-of-10000", i) }, 16, 250},
		"unpadded":        {func(i int) string { return fmt.Sprint("step", i) }, 16, 250},
		"hashes":          {hash, 16, 250},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, gcstest.Options{PageSize: 100}, gcs.Options{}, func(b *bed) {
				b.srv.Invent(bucket, 10_000, test.name)
				var got []string
				trips := b.srv.RoundTrips(func() { got = b.list("", everything) })
				if !slices.Equal(got, b.srv.List(bucket, "")) {
					b.Errorf("listed %d names, or out of order", len(got))
				}
				if trips > test.trips || b.srv.Count() > test.requests {
					b.Errorf("%d round trips, %d requests; want at most %d and %d", trips, b.srv.Count(), test.trips, test.requests)
				}
			})
		})
	}
}

func TestListingOfTwoPagesTakesTwoRoundTrips(t *testing.T) {
	simulate(t, gcstest.Options{PageSize: 100}, gcs.Options{}, func(b *bed) {
		b.srv.Invent(bucket, 190, func(i int) string { return fmt.Sprintf("d%02d/f%03d", i/10, i) })
		var got []string
		if trips := b.srv.RoundTrips(func() { got = b.list("", everything) }); trips != 2 || len(got) != 190 {
			b.Errorf("%d names in %d round trips", len(got), trips)
		}
	})
}

func TestListingsOfArbitraryNamesAreCompleteAndSorted(t *testing.T) {
	pieces := []string{"a", "b", "Z", "0", "9", "17", "/", "/", "-", ".", " ", "é", "語", "~"}
	for seed := range uint64(8) {
		rng := rand.New(rand.NewPCG(seed, 0))
		simulate(t, gcstest.Options{PageSize: 100 + int(seed)*20, RaggedPages: seed%2 == 1}, gcs.Options{}, func(b *bed) {
			b.srv.Invent(bucket, 3000, func(int) string {
				name := "top/"
				for range 1 + rng.IntN(7) {
					name += pieces[rng.IntN(len(pieces))]
				}
				return name + "f"
			})
			b.srv.Put(bucket, "toq", one)
			b.srv.InjectAll(func(r gcstest.Request) bool { return r.Index%10 == 9 }, gcstest.ResetReply())
			var all, children []string
			for _, name := range b.srv.List(bucket, "top/") {
				name = strings.TrimPrefix(name, "top/")
				all, children = append(all, name), append(children, strings.SplitAfter(name, "/")[0])
			}
			if got := b.list("top", everything); !slices.Equal(got, all) {
				b.Errorf("seed %d: listed %d names of %d, or out of order", seed, len(got), len(all))
			}
			if got, want := b.list("top", nil), slices.Compact(children); !slices.Equal(got, want) {
				b.Errorf("seed %d: listed %d children of %d, or out of order", seed, len(got), len(want))
			}
		})
	}
}

func TestListingRunsOnlySoFarAheadOfItsCaller(t *testing.T) {
	simulate(t, gcstest.Options{PageSize: 100}, gcs.Options{}, func(b *bed) {
		b.srv.Invent(bucket, 30_000, func(i int) string { return fmt.Sprintf("%d/%02d/%02d", i/10_000, i/100%100, i%100) })
		seen := 0
		for _, err := range b.fsys.List(b.Context(), root, everything) {
			b.must(err)
			synctest.Wait()
			switch seen++; seen {
			case 100:
				b.wantRequests(gcstest.KindList)
			case 300:
				if n := b.srv.Count(); n < 64 || n > 140 {
					b.Errorf("%d requests ahead of the caller", n)
				}
				return
			}
		}
		b.Errorf("listed only %d names", seen)
	})
}

func TestFindingAFewFilesAmongManyIsOneRequest(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{}, func(b *bed) {
		b.srv.Invent(bucket, 10_000, func(i int) string { return fmt.Sprintf("run/shard-%05d", i) })
		b.srv.Put(bucket, "run/events.1", one)
		var found []filesystem.Info
		for info, err := range b.fsys.List(b.Context(), root+"run", &filesystem.ListOptions{Prefix: "events"}) {
			b.must(err)
			found = append(found, info)
		}
		b.wantRequests(gcstest.KindList)
		info, err := b.fsys.Stat(b.Context(), root+"run/events.1", nil)
		if b.must(err); !slices.Equal(found, []filesystem.Info{info}) {
			b.Errorf("listed %+v, want %+v", found, info)
		}
	})
}

func TestFailedPageEndsTheListing(t *testing.T) {
	simulate(t, gcstest.Options{PageSize: 100}, gcs.Options{}, func(b *bed) {
		b.srv.Invent(bucket, 1000, func(i int) string { return fmt.Sprintf("%d/%02d", i/100, i%100) })
		b.srv.Inject(func(r gcstest.Request) bool { return r.Query.Get("startOffset") == "5/" }, gcstest.Status(http.StatusForbidden))
		var errs []error
		for _, err := range b.fsys.List(b.Context(), root, everything) {
			errs = append(errs, err)
		}
		if b.wantError(errs[len(errs)-1], fs.ErrPermission); len(errs) != 501 {
			b.Errorf("%d entries before the error, want 500", len(errs)-1)
		}
	})
}

// Runs of very different names make most cuts fall in the wrong place.
func TestListingsOfMixedLayoutsAreExact(t *testing.T) {
	pieces := []string{"a", "z", "0", "9", "/", "/", "//", ".", "%", "\x01", "\x7f", "é", "\U0010ffff", strings.Repeat("q", 30)}
	for seed := range uint64(6) {
		rng := rand.New(rand.NewPCG(seed, 1))
		word := func(most int) (text string) {
			for range rng.IntN(most + 1) {
				text += pieces[rng.IntN(len(pieces))]
			}
			return text
		}
		var names []string
		for len(names) < 2000 {
			start, layout, per := "t/"+word(4), rng.IntN(5), 1+rng.IntN(120)
			for i := range 1 << rng.IntN(10) {
				names = append(names, start+[]string{
					word(8), fmt.Sprint(i), fmt.Sprintf("%04d/%s", i/per, word(3)), string(rune('~' + i*per%5000)), strings.Repeat("/", i%200),
				}[layout])
			}
		}
		server := gcstest.Options{PageSize: 50 + rng.IntN(60), RaggedPages: seed%3 == 1}
		simulate(t, server, gcs.Options{MaxRequests: int(seed % 2)}, func(b *bed) {
			b.srv.Invent(bucket, len(names), func(i int) string { return names[i] })
			want := b.srv.List(bucket, "t/")
			for _, wanted := range []int{len(want) + 1, 1 + rng.IntN(len(want))} {
				var got []string
				for info, err := range b.plugin.List(b.Context(), filesystem.ParseURI(root+"t/"), *everything) {
					b.must(err)
					if got = append(got, "t/"+info.Name); len(got) == wanted {
						break
					}
				}
				if want := want[:min(wanted, len(want))]; !slices.Equal(got, want) {
					b.Errorf("seed %d: listed %d names of %d, or out of order", seed, len(got), len(want))
				}
			}
		})
	}
}
