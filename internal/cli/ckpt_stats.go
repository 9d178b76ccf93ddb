package cli

import (
	"context"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tffs/tffs/checkpoint"
)

func (a *app) ckptStatsCommand() *cobra.Command {
	opts := checkpoint.StatsOptions{Budget: streamBudget}
	var check bool
	cmd := &cobra.Command{
		Use:   "stats CHECKPOINT",
		Short: "Summarise the values of each tensor, and find NaNs",
		Long: `Print the minimum, maximum, mean, standard deviation and a histogram of the
finite values of each numeric tensor, and how many are NaN or infinite. A complex
number counts as its magnitude.`,
		Example: `  tffs ckpt stats --include 'hidden/*' gs://my-bucket/run
  tffs ckpt stats --check gs://my-bucket/run || echo diverged`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return a.withCheckpoint(ctx, args[0], func(r *checkpoint.Reader) error { return a.ckptStats(ctx, r, opts, check) })
		},
	}
	addSelectionFlags(cmd, &opts.Select)
	cmd.Flags().BoolVar(&check, "check", false, "print only the tensors with a NaN or an infinity, and exit with 6 if there is one")
	return cmd
}

func (a *app) ckptStats(ctx context.Context, r *checkpoint.Reader, opts checkpoint.StatsOptions, check bool) error {
	roles := a.roles(ctx, r)
	bar := a.startProgress("stats")
	opts.Progress = bar.set
	var rows [][]string
	var seen, nonFinite int64
	for s, err := range r.Stats(ctx, &opts) {
		if a.report(err); err != nil {
			continue
		}
		seen++
		if s.NaNs+s.Infs > 0 {
			nonFinite++
		} else if check {
			continue
		}
		if a.json {
			a.out.json(statsJSONOf(r, s, roles[s.Name]))
		} else {
			rows = append(rows, a.statsRow(s, roles[s.Name]))
		}
	}
	bar.close()
	a.out.table([]column{
		{title: "NAME"}, {"MIN", true}, {"MAX", true}, {"MEAN", true}, {"STD", true}, {"NAN", true}, {"INF", true},
		{title: "HISTOGRAM"}, {title: "REAL NAME"},
	}, rows)
	if check || nonFinite > 0 {
		a.notef("NaN or infinite values in %d of %s", nonFinite, count(seen, "tensor"))
	}
	if check && nonFinite > 0 {
		return errFound
	}
	return nil
}

func (a *app) statsRow(s checkpoint.Stats, role checkpoint.Role) []string {
	row := []string{a.out.tensorName(s.Name), "-", "-", "-", "-", humanize.Comma(s.NaNs), humanize.Comma(s.Infs), sparkline(s.Histogram.Counts), realName(s.Name, role)}
	if len(s.Histogram.Counts) > 0 {
		for i, v := range []float64{s.Min, s.Max, s.Mean, s.Deviation} {
			row[1+i] = shortFloat(v)
		}
	}
	return row
}

func shortFloat(v float64) string { return strconv.FormatFloat(v, 'g', 4, 64) }

// sparkline draws a bar for each count. One value is enough to show, as outliers
// are what people look for.
func sparkline(counts []int64) string {
	bars := []rune(" ▁▂▃▄▅▆▇█")
	var line []rune
	for _, n := range counts {
		most := slices.Max(counts)
		line = append(line, bars[(n*int64(len(bars)-1)+most-1)/most])
	}
	return string(line)
}

type statsJSON struct {
	Name     jsonText `json:"name"`
	RealName jsonText `json:"real_name"`
	typeJSON
	Count     int64         `json:"count"`
	Zeros     int64         `json:"zeros"`
	NaNs      int64         `json:"nan"`
	Infs      int64         `json:"inf"`
	Min       jsonFloat     `json:"min"`
	Max       jsonFloat     `json:"max"`
	Mean      jsonFloat     `json:"mean"`
	Deviation jsonFloat     `json:"std"`
	Histogram histogramJSON `json:"histogram"`
}

type histogramJSON struct {
	Start  jsonFloat `json:"start"`
	Width  jsonFloat `json:"width"`
	Counts []int64   `json:"counts"`
}

func statsJSONOf(r *checkpoint.Reader, s checkpoint.Stats, role checkpoint.Role) statsJSON {
	e, _ := r.Entry(s.Name)
	return statsJSON{
		Name: jsonText(s.Name), RealName: jsonText(role.Name), typeJSON: typeJSONOf(e.DType, e.Shape),
		Count: s.Count, Zeros: s.Zeros, NaNs: s.NaNs, Infs: s.Infs,
		Min: jsonFloat(s.Min), Max: jsonFloat(s.Max), Mean: jsonFloat(s.Mean), Deviation: jsonFloat(s.Deviation),
		Histogram: histogramJSON{jsonFloat(s.Histogram.Start), jsonFloat(s.Histogram.Width), append([]int64{}, s.Histogram.Counts...)},
	}
}
