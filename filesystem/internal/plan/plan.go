// Package plan turns the byte ranges that a caller wants from a file into the
// requests that fetch them fastest.
package plan

import (
	"cmp"
	"slices"
)

// MinPiece is the size below which splitting a request never pays.
const MinPiece = 256 << 10

// A Span is Length bytes of a file from Offset.
type Span struct{ Offset, Length int64 }

// End is the offset just past the span.
func (s Span) End() int64 { return s.Offset + s.Length }

// A Segment is the part of the wanted range number Index that one request serves.
type Segment struct {
	Span
	Index int
}

// A Request is one read of the storage. Its segments ascend and do not overlap;
// the first starts it, the last ends it, and the bytes between them are dropped.
type Request []Segment

// Span is what the request reads.
func (r Request) Span() Span { return Span{r[0].Offset, r[len(r)-1].End() - r[0].Offset} }

// Limits describe the storage. PieceSize and Concurrency must be positive.
type Limits struct {
	PieceSize, Gap int64
	Concurrency    int
}

// Requests sorts the wanted ranges, joins near neighbours and splits the result
// into pieces of equal size. The segments of one range come in ascending order.
// Ranges may overlap, and are then read twice.
func Requests(wanted []Span, limits Limits) []Request {
	runs := join(wanted, limits.Gap)
	var total int64
	for _, run := range runs {
		total += run.Span().Length
	}
	piece := pieceSize(total, limits)
	var requests []Request
	for _, run := range runs {
		length := run.Span().Length
		requests = split(requests, run, ceilDiv(length, ceilDiv(length, piece)))
	}
	return requests
}

// join returns the runs of ranges that lie within gap of each other.
func join(wanted []Span, gap int64) []Request {
	sorted := make([]Segment, 0, len(wanted))
	for i, s := range wanted {
		if s.Length > 0 {
			sorted = append(sorted, Segment{s, i})
		}
	}
	slices.SortFunc(sorted, func(a, b Segment) int { return cmp.Compare(a.Offset, b.Offset) })
	var runs []Request
	start := 0
	for i := 1; i <= len(sorted); i++ {
		if i == len(sorted) || sorted[i].Offset < sorted[i-1].End() || sorted[i].Offset-sorted[i-1].End() > gap {
			runs = append(runs, sorted[start:i])
			start = i
		}
	}
	return runs
}

// pieceSize aims at whole waves of requests, so that the last wave uses the link
// as fully as the first.
func pieceSize(total int64, limits Limits) int64 {
	workers := int64(limits.Concurrency)
	waves := max(1, ceilDiv(ceilDiv(total, limits.PieceSize), workers))
	return min(limits.PieceSize, max(ceilDiv(total, waves*workers), limits.Gap, MinPiece))
}

// split appends the run, cut into requests of at most size bytes.
func split(requests []Request, run Request, size int64) []Request {
	cuts := int(ceilDiv(run.Span().Length, size))
	if cuts == 1 {
		return append(requests, run)
	}
	segments := make([]Segment, 0, len(run)+cuts)
	start, limit := 0, run[0].Offset+size
	for _, s := range run {
		for s.Length > 0 {
			if s.Offset >= limit {
				requests = append(requests, segments[start:])
				start, limit = len(segments), s.Offset+size
			}
			n := min(s.Length, limit-s.Offset)
			segments = append(segments, Segment{Span{s.Offset, n}, s.Index})
			s.Offset, s.Length = s.Offset+n, s.Length-n
		}
	}
	return append(requests, segments[start:])
}

func ceilDiv(a, b int64) int64 {
	if a == 0 {
		return 0
	}
	return (a-1)/b + 1
}
