package cli

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// escape spells out what a terminal would obey or hide: control characters,
// direction overrides and bytes that are not UTF-8.
func escape(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		if strconv.IsGraphic(r) && !isInvalid(r, n) {
			b.WriteString(s[:n])
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:n]), `"`))
		}
		s = s[n:]
	}
	return b.String()
}

func isInvalid(r rune, size int) bool { return r == utf8.RuneError && size == 1 }

// A jsonText is a name that survives JSON. encoding/json would turn a byte that
// is not UTF-8 into U+FFFD; here it becomes U+DC00 plus the byte, as in Python's
// os.fsdecode. What a terminal would obey is escaped too.
type jsonText string

func (t jsonText) MarshalJSON() ([]byte, error) {
	out := append(make([]byte, 0, len(t)+2), '"')
	for s := string(t); len(s) > 0; {
		r, n := utf8.DecodeRuneInString(s)
		switch {
		case isInvalid(r, n):
			out = fmt.Appendf(out, `\udc%02x`, s[0])
		case r == '"' || r == '\\':
			out = append(out, '\\', byte(r))
		case strconv.IsGraphic(r):
			out = append(out, s[:n]...)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		}
		s = s[n:]
	}
	return append(out, '"'), nil
}

// byteSize spells a size for people, as in "1.5 MiB".
func byteSize(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// count spells a number of things, as in "1 file" and "2,000 files".
func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}
