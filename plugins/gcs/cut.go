package gcs

import (
	"math/big"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"cloud.google.com/go/storage"

	"github.com/tffs/tffs/filesystem"
)

// This file guesses where to cut the rest of a listing into spans of about a
// page each: at the folders that lie ahead, or else by carrying on the pattern
// of the names in the last page.

const (
	// minPageToCut is the least that says anything about the names to come.
	minPageToCut = 50
	// maxScouts bounds the folders, from the top, that are searched for subfolders at once.
	maxScouts = 4
	// maxGuessLength bounds the bytes of a name, after those that a page shares, that are read as a number.
	maxGuessLength = 24

	firstGuesses = 4
	guessGrowth  = 3
)

// A guess is a run of cuts made by carrying on a pattern.
type guess struct {
	good int // the cuts that have not led to an almost empty span
}

// next returns how many cuts to guess after g, which may be nil. Success earns
// more, so names with no pattern waste only a request or so for each page.
func (g *guess) next() int {
	if g == nil {
		return firstGuesses
	}
	return min(max(guessGrowth*(g.good-1), 1), listWidth) // the last cut always finds names
}

// cut returns spans that together are sp, with at most the given number of guessed cuts.
func (l *listing) cut(sp *span, guesses int) []*span {
	entries := sp.after.entries
	last := entries[len(entries)-1].Name
	// The first search for folders takes a round trip, in which many listings can end.
	var next *page
	var reading sync.WaitGroup
	if sp.start == "" && sp.scouted == 0 && l.opts.Recursive && strings.Contains(last[len(l.prefix):], "/") {
		reading.Go(func() { next, _ = l.fetch(l.query(sp), sp.token) }) // an error that lasts is met again
	}
	found := l.scout(sp, entries)
	if len(found.cuts) == 0 || found.crowded {
		found.addGuesses(extrapolate(entries, len(l.prefix), len(found.cuts)+guesses), sp)
	}
	if reading.Wait(); next == nil {
		return found.divide(sp, last)
	}
	read := []*span{{started: true, ended: true, page: next}}
	if next.token == "" {
		return read
	}
	return append(read, found.divide(sp.rest(next.token), next.entries[len(next.entries)-1].Name)...)
}

// divide cuts sp, whose token leads to the names after from.
func (f *findings) divide(sp *span, from string) []*span {
	spans := []*span{{start: from, scouted: f.scouted}}
	for _, next := range f.cuts {
		previous := spans[len(spans)-1]
		if next.start > previous.start && (sp.end == "" || next.start < sp.end) {
			previous.end = next.start
			spans = append(spans, next)
		}
	}
	if len(spans) == 1 {
		rest := sp.rest(sp.token)
		rest.scouted = f.scouted
		return []*span{rest}
	}
	last := spans[len(spans)-1]
	last.end, last.open = sp.end, last.open || last.guess != nil
	return spans
}

// findings are the cuts found for a span.
type findings struct {
	cuts    []*span // sorted
	scouted int     // the new value for span.scouted
	crowded bool    // folders are small, and more follow than one reply could name
}

// addGuesses adds the names that lie beyond the cuts found so far.
func (f *findings) addGuesses(names []string, sp *span) {
	g, scouted := &guess{}, f.scouted
	if f.crowded {
		scouted = sp.scouted
	}
	for _, name := range names {
		if n := len(f.cuts); n == 0 || name > f.cuts[n-1].start {
			f.cuts = append(f.cuts, &span{start: name, scouted: scouted, guess: g})
			g.good++
		}
	}
}

// scout lists the folders that follow a page, at each level above it that has
// not been searched yet.
func (l *listing) scout(sp *span, entries []filesystem.Info) findings {
	all := findings{scouted: sp.scouted}
	last := entries[len(entries)-1].Name
	// Below the deepest folder that holds the whole page, folders are smaller than a page.
	shared := commonPrefix(entries[0].Name, last)
	var levels [maxScouts]findings
	var scouts sync.WaitGroup
	for at, n := len(l.prefix), 0; l.opts.Recursive && at <= len(shared) && n < maxScouts; {
		slash := strings.IndexByte(last[at:], '/')
		if slash < 0 {
			break
		}
		if dir, level := last[:at], &levels[n]; at >= sp.scouted {
			all.scouted, n = at+1, n+1
			scouts.Go(func() { *level = l.subfolders(sp, dir, entries) })
		}
		at += slash + 1
	}
	scouts.Wait()
	for _, level := range slices.Backward(levels[:]) { // deeper folders come sooner
		all.cuts, all.crowded = append(all.cuts, level.cuts...), all.crowded || level.crowded
	}
	return all
}

// subfolders finds cuts at the folders in dir that follow a page, as many
// folders apart as the page covers.
func (l *listing) subfolders(sp *span, dir string, entries []filesystem.Info) (f findings) {
	last := entries[len(entries)-1].Name
	children, err := l.fetch(&storage.Query{Prefix: dir, Delimiter: "/", StartOffset: last, EndOffset: sp.end}, "")
	if err != nil {
		return f // the listing itself will meet the error, if it lasts
	}
	covered, previous := 0, "/"
	for _, e := range entries {
		if child, _, _ := strings.Cut(strings.TrimPrefix(e.Name, dir), "/"); child != previous {
			covered, previous = covered+1, child
		}
	}
	stride := max(covered-1, 1) // the first and last are seldom whole
	ahead := slices.DeleteFunc(children.entries, func(e filesystem.Info) bool {
		return e.Name <= last || stride == 1 && !e.IsDir // a file is no page's worth
	})
	for group := range slices.Chunk(ahead, stride) {
		f.cuts = append(f.cuts, &span{start: group[0].Name, scouted: len(dir) + 1})
	}
	if len(f.cuts) > 0 && children.token != "" {
		tail := f.cuts[len(f.cuts)-1] // it holds the folders that the reply had no room for
		tail.scouted, tail.open, f.crowded = sp.scouted, true, stride > 1
	}
	return f
}

func commonPrefix(a, b string) string {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

// extrapolate returns up to n names that follow the entries, each about as far
// from the last as the entries reach. It reads names as numbers, whose digits at
// each position are those seen there, and never alters the first fixed bytes.
func extrapolate(entries []filesystem.Info, fixed, n int) []string {
	first, last := entries[0].Name, entries[len(entries)-1].Name
	shared := len(commonPrefix(first, last))
	// The counter may carry into the digits before those that vary, as in "f000999".
	from := shared
	for from > fixed && shared-from < 8 && (isDigit(last[from-1]) || shared-from < 2 && isLetter(last[from-1])) {
		from--
	}
	alphabets := alphabetsOf(entries, from, shared, min(len(last), shared+maxGuessLength))
	at := number(last[from:], alphabets)
	step := new(big.Int).Sub(at, number(first[from:], alphabets))
	var names []string
	for range n {
		name, ok := spell(at.Add(at, step), alphabets)
		if !ok {
			break
		}
		names = append(names, last[:from]+name)
	}
	return slices.DeleteFunc(names, func(name string) bool { return !utf8.ValidString(name) })
}

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// alphabetsOf returns the bytes to expect at each position from from up to to.
// A page shows only a few of those at the first position that varies and before
// it, so those take after the next position if they fit in with it.
func alphabetsOf(entries []filesystem.Info, from, varies, to int) [][]byte {
	alphabets := make([][]byte, to-from)
	for i := to - 1; i >= from; i-- {
		var seen [256]bool
		for _, e := range entries {
			if i < len(e.Name) {
				seen[e.Name[i]] = true
			}
		}
		if own := entries[len(entries)-1].Name[i]; i <= varies {
			var next []byte
			if i+1 < to {
				next = alphabets[i+1-from]
			}
			for c := range byte(utf8.RuneSelf) {
				if slices.Contains(next, own) {
					seen[c] = seen[c] || slices.Contains(next, c)
				} else {
					seen[c] = seen[c] || isDigit(own) && isDigit(c) || isLetter(own) && isLetter(c) && own&0x20 == c&0x20
				}
			}
		}
		for c, ok := range seen {
			if ok {
				alphabets[i-from] = append(alphabets[i-from], byte(c))
			}
		}
	}
	return alphabets
}

func number(text string, alphabets [][]byte) *big.Int {
	n := new(big.Int)
	for i, alphabet := range alphabets {
		digit := 0
		if i < len(text) {
			digit, _ = slices.BinarySearch(alphabet, text[i])
		}
		n.Mul(n, big.NewInt(int64(len(alphabet)))).Add(n, big.NewInt(int64(digit)))
	}
	return n
}

// spell is the inverse of number. It reports false if n has too many digits.
func spell(n *big.Int, alphabets [][]byte) (string, bool) {
	text := make([]byte, len(alphabets))
	rest, digit := new(big.Int).Set(n), new(big.Int)
	for i, alphabet := range slices.Backward(alphabets) {
		rest.DivMod(rest, big.NewInt(int64(len(alphabet))), digit)
		text[i] = alphabet[digit.Int64()]
	}
	return string(text), rest.Sign() == 0
}
