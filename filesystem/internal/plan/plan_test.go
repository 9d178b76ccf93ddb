package plan

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/tffs/tffs/internal/proptest"
)

func TestRequestsCoverEachRangeOnceWithinTheLimits(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		wanted := rapid.SliceOf(rapid.Custom(func(t *rapid.T) Span {
			return Span{rapid.Int64Range(0, 5000).Draw(t, "offset"), rapid.Int64Range(0, 900).Draw(t, "length")}
		})).Draw(t, "wanted")
		limits := Limits{
			PieceSize:   rapid.Int64Range(1, 2000).Draw(t, "piece"),
			Gap:         rapid.Int64Range(0, 300).Draw(t, "gap"),
			Concurrency: rapid.IntRange(1, 9).Draw(t, "concurrency"),
		}
		served := make([]int64, len(wanted))
		for _, request := range Requests(wanted, limits) {
			if request.Span().Length > limits.PieceSize {
				t.Fatalf("%v is too long", request)
			}
			end := request[0].Offset
			for _, s := range request {
				if gap := s.Offset - end; gap < 0 || gap > limits.Gap || s.Offset != wanted[s.Index].Offset+served[s.Index] {
					t.Fatalf("%v is out of place in %v", s, request)
				}
				end = s.End()
				served[s.Index] += s.Length
			}
		}
		for i, s := range wanted {
			if served[i] != s.Length {
				t.Fatalf("%v got %d bytes", s, served[i])
			}
		}
	})
}

func TestLargeReadsMakeWholeWaves(t *testing.T) {
	limits := Limits{PieceSize: 32 << 20, Gap: 1 << 20, Concurrency: 32}
	for length, want := range map[int64]int{100: 1, 3 << 20: 3, 80 << 20: 32, 1 << 30: 32, 1<<30 + 1: 64, 5 << 30: 160} {
		if got := len(Requests([]Span{{7, length}}, limits)); got != want {
			t.Errorf("%d bytes take %d requests, want %d", length, got, want)
		}
	}
}
