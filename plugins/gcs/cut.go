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
	minPageToCut = 100
	// maxScouts bounds the folders, from the top, that are searched for subfolders at once.
	maxScouts = 4

	// Guessed cuts cost credit, which full pages earn and empty ones lose, so that
	// names with no pattern cost about two requests a page at worst.
	startingCuts   = 4
	creditPerPage  = 4
	emptyPageFine  = 3
	maxGuessLength = 24 // bytes of a name, after those that a page shares
)

func creditFor(p *page) int {
	switch {
	case len(p.entries) >= minPageToCut:
		return creditPerPage
	case len(p.entries) <= 1:
		return -emptyPageFine
	}
	return 0
}

// cut returns spans that together are sp, using at most guesses guessed cuts.
func (l *listing) cut(sp *span, guesses int) []*span {
	entries := sp.after.entries
	last := entries[len(entries)-1].Name
	cuts, scouted := l.scout(sp, entries)
	if len(cuts) == 0 {
		for _, name := range extrapolate(entries, len(l.prefix), guesses) {
			cuts = append(cuts, &span{start: name, scouted: scouted, guessed: true})
		}
	}
	slices.SortFunc(cuts, func(a, b *span) int { return strings.Compare(a.start, b.start) })
	spans := []*span{{start: last, scouted: scouted}}
	for _, next := range cuts {
		previous := spans[len(spans)-1]
		if next.start > previous.start && (sp.end == "" || next.start < sp.end) {
			previous.end = next.start
			spans = append(spans, next)
		}
	}
	if len(spans) == 1 {
		return []*span{{start: sp.start, end: sp.end, token: sp.token, scouted: scouted}}
	}
	spans[len(spans)-1].end = sp.end
	return spans
}

// scout lists the folders that follow the page, at each level above it that has
// not been searched yet. It returns them as cuts, and the new value for sp.scouted.
func (l *listing) scout(sp *span, entries []filesystem.Info) (cuts []*span, scouted int) {
	if scouted = sp.scouted; !l.opts.Recursive {
		return nil, scouted
	}
	last := entries[len(entries)-1].Name
	// Below the deepest folder that holds the whole page, folders are smaller than a page.
	shared := commonPrefix(entries[0].Name, last)
	var mu sync.Mutex
	var scouts sync.WaitGroup
	for at, n := len(l.prefix), 0; at <= len(shared) && n < maxScouts; {
		slash := strings.IndexByte(last[at:], '/')
		if slash < 0 {
			break
		}
		if dir := last[:at]; at >= sp.scouted {
			scouted, n = at+1, n+1
			scouts.Go(func() {
				found := l.subfolders(sp, dir, entries)
				mu.Lock()
				defer mu.Unlock()
				cuts = append(cuts, found...)
			})
		}
		at += slash + 1
	}
	scouts.Wait()
	return cuts, scouted
}

// subfolders returns cuts at the folders in dir that follow the page, as many
// folders apart as the page covers.
func (l *listing) subfolders(sp *span, dir string, entries []filesystem.Info) []*span {
	last := entries[len(entries)-1].Name
	found, err := l.fetch(&storage.Query{Prefix: dir, Delimiter: "/", StartOffset: last, EndOffset: sp.end}, "")
	if err != nil {
		return nil // the listing itself will meet the error, if it lasts
	}
	covered, previous := 0, ""
	for _, e := range entries {
		if child, _, _ := strings.Cut(e.Name[min(len(dir), len(e.Name)):], "/"); child != previous || covered == 0 {
			covered, previous = covered+1, child
		}
	}
	stride := max(covered-1, 1) // the first and last are seldom whole
	ahead := slices.DeleteFunc(found.entries, func(e filesystem.Info) bool { return e.Name <= last })
	var cuts []*span
	for i := 0; i < len(ahead); i += stride {
		for i < len(ahead) && !ahead[i].IsDir && stride == 1 {
			i++ // a file is no page's worth
		}
		if i < len(ahead) {
			cuts = append(cuts, &span{start: ahead[i].Name, scouted: len(dir) + 1})
		}
	}
	if len(cuts) > 0 && found.token != "" {
		cuts[len(cuts)-1].scouted = sp.scouted // it holds the folders that did not fit in the reply
	}
	return cuts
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
