package report

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart's layout, in pixels.
const (
	margin     = 16
	panelWidth = 440
	labelWidth = 120
	barWidth   = 240
	rowHeight  = 19
	panelHead  = 24
	panelGap   = 20
	chartHead  = 62
)

// Chart returns an SVG with a panel of bars for each task in which tffs has
// company, or for every task if it has none. Each panel has its own scale.
func (r *Results) Chart() string {
	var body strings.Builder
	y := chartHead
	for pair := range slices.Chunk(r.panels(), 2) {
		rows := 0
		for column, cells := range pair {
			drawPanel(&body, margin+column*panelWidth, y, cells)
			rows = max(rows, len(cells))
		}
		y += panelHead + rows*rowHeight + panelGap
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12">
<rect width="%[1]d" height="%[2]d" fill="#fff"/>
<text x="%[3]d" y="26" font-size="16" font-weight="bold">Median seconds; shorter is faster</text>
<text x="%[3]d" y="44" fill="#555">Simulated link, not real GCS. Each panel has its own scale. The red line is the link's floor.</text>
%[4]s</svg>
`, 2*(margin+panelWidth), y, margin, &body)
}

func (r *Results) panels() (panels [][]cell) {
	for _, c := range r.cells(Key.isMain) {
		switch last := len(panels) - 1; {
		case c.failed():
		case last >= 0 && panels[last][0][0].Task == c[0].Task:
			panels[last] = append(panels[last], c)
		default:
			panels = append(panels, []cell{c})
		}
	}
	if compared := slices.DeleteFunc(slices.Clone(panels), func(p []cell) bool { return len(p) == 1 }); len(compared) > 0 {
		return compared
	}
	return panels
}

func drawPanel(b *strings.Builder, x, y int, cells []cell) {
	first := cells[0][0]
	longest := first.Floor
	for _, c := range cells {
		longest = max(longest, c.median(seconds))
	}
	fmt.Fprintf(b, "<text x=\"%d\" y=\"%d\" font-size=\"13\" font-weight=\"bold\">%s</text>\n", x, y+14, html.EscapeString(first.Title))
	left, top := float64(x+labelWidth), y+panelHead
	floor := first.Floor / longest * barWidth
	for i, c := range cells {
		y, width := top+i*rowHeight, max(1, c.median(seconds)/longest*barWidth)
		fmt.Fprintf(b, "<text x=\"%.0f\" y=\"%d\" text-anchor=\"end\">%s</text>\n", left-6, y+12, html.EscapeString(c[0].contender()))
		fmt.Fprintf(b, "<rect x=\"%.0f\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n", left, y, width, rowHeight-4, colour(c[0].Key))
		fmt.Fprintf(b, "<text x=\"%.1f\" y=\"%d\">%s</text>\n", left+max(width, floor)+5, y+12, number(c.median(seconds)))
	}
	if floor > 0 {
		fmt.Fprintf(b, "<rect x=\"%.1f\" y=\"%d\" width=\"1.5\" height=\"%d\" fill=\"#d62728\"/>\n", left+floor, top-2, len(cells)*rowHeight)
	}
}

func colour(k Key) string {
	switch {
	case k.Tool == Tffs:
		return "#1a73e8"
	case k.Setting == Tuned:
		return "#80868b"
	}
	return "#c4c7cc"
}
