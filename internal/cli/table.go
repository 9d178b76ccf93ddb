package cli

import (
	"strings"
	"unicode/utf8"
)

// maxColumnWidth keeps one very long name from padding every row.
const maxColumnWidth = 128

// A column of a table. One that is empty in every row is left out.
type column struct {
	title string
	right bool
}

// table prints rows under their titles. text/tabwriter cannot align single
// columns to the right, and would obey tabs in a name.
func (o *output) table(columns []column, rows [][]string) {
	widths, titles := make([]int, len(columns)), make([]string, len(columns))
	for _, row := range rows {
		for i := range row {
			row[i] = escape(row[i])
			if row[i] != "" {
				titles[i] = columns[i].title
				widths[i] = max(widths[i], len(titles[i]), min(utf8.RuneCountInString(row[i]), maxColumnWidth))
			}
		}
	}
	for _, row := range append([][]string{titles}, rows...) {
		var line strings.Builder
		for i, cell := range row {
			if padding := strings.Repeat(" ", max(0, widths[i]-utf8.RuneCountInString(cell))); columns[i].right && widths[i] > 0 {
				line.WriteString(padding + cell + "  ")
			} else if widths[i] > 0 {
				line.WriteString(cell + padding + "  ")
			}
		}
		if text := strings.TrimRight(line.String(), " "); text != "" {
			o.printf("%s\n", text)
		}
	}
}
