package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// Markdown returns the tables: targets first, then every measurement.
func (r *Results) Markdown() string {
	var b strings.Builder
	var versions []string
	for _, name := range slices.Sorted(maps.Keys(r.Versions)) {
		versions = append(versions, name+" "+r.Versions[name])
	}
	fmt.Fprintf(&b, "Machine: %s. Versions: %s.\n", r.Machine, strings.Join(versions, ", "))
	if r.Scale != 1 {
		fmt.Fprintf(&b, "The workloads were scaled by %g; the targets are meant for full size.\n", r.Scale)
	}
	for _, note := range r.Notes {
		fmt.Fprintln(&b, note)
	}
	table(&b, "Targets", "Task | Link | Figure | Target | Result | Verdict", r.targetRows())

	const columns = "Task | Link | Tool | Seconds | Range | Runs | Over floor | Over tffs | Peak MiB | Requests | Round trips"
	table(&b, "tffs and its peers", columns, r.cellRows(func(k Key) bool { return k.isMain() }))
	table(&b, "Other links", columns, r.cellRows(func(k Key) bool { return !k.isMain() && !k.isTenth() }))
	table(&b, "A tenth of the size", columns, r.cellRows(Key.isTenth))
	return b.String()
}

func (k Key) isTenth() bool { return strings.HasSuffix(k.Task, Tenth) }

func (k Key) isMain() bool { return (k.Link == DefaultLink || k.Link == Disk) && !k.isTenth() }

func (k Key) contender() string {
	if k.Setting == Default {
		return k.Tool
	}
	return k.Tool + ", " + k.Setting
}

func table(b *strings.Builder, title, columns string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(b, "\n### %s\n\n| %s |\n|%s\n", title, columns, strings.Repeat(" --- |", len(rows[0])))
	for _, row := range rows {
		fmt.Fprintf(b, "| %s |\n", strings.Join(row, " | "))
	}
}

// targetRows leaves out the tasks that were not selected.
func (r *Results) targetRows() (rows [][]string) {
	for _, t := range targets() {
		ours := r.ours(t.task, t.link)
		if ours == nil {
			continue
		}
		value := t.figure(r, ours)
		verdict := t.verdict(value)
		if ours.failed() {
			verdict = "**failed**"
		}
		rows = append(rows, []string{ours[0].Title, t.link, t.what, fmt.Sprint(t.bound, " ", t.limit), number(value), verdict})
	}
	return rows
}

func (r *Results) cellRows(keep func(Key) bool) (rows [][]string) {
	previous := ""
	for _, c := range r.cells(keep) {
		k, title := c[0].Key, ""
		if k.Task != previous {
			title, previous = fmt.Sprintf("%s (`%s`)", c[0].Title, k.Task), k.Task
		}
		times := c.sorted(seconds)
		median, spread, overOurs := number(c.median(seconds)), "", ""
		if c.failed() {
			median = "**failed**"
		}
		if len(times) > 1 {
			spread = number(times[0]) + " to " + number(times[len(times)-1])
		}
		if k.Tool != Tffs {
			overOurs = number(c.median(seconds) / r.ours(k.Task, k.Link).median(seconds))
		}
		rows = append(rows, []string{
			title, k.Link, k.contender(), median, spread, fmt.Sprint(len(c)), number(c.median(overFloor)), overOurs,
			whole(c.most(peakMiB)), whole(c.median(requests)), whole(c.median(roundTrips)),
		})
	}
	return rows
}

// number shows about three significant digits, and nothing for NaN.
func number(x float64) string {
	switch {
	case math.IsNaN(x) || x >= 100 || x == math.Trunc(x):
		return whole(x)
	case x >= 10:
		return fmt.Sprintf("%.1f", x)
	case x >= 1:
		return fmt.Sprintf("%.2f", x)
	}
	return fmt.Sprintf("%.3f", x)
}

func whole(x float64) string {
	if math.IsNaN(x) {
		return ""
	}
	return fmt.Sprintf("%.0f", x)
}
