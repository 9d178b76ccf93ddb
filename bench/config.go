package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tffs/tffs/bench/internal/report"
)

type config struct {
	data, out, doc, profile       string
	tasks, links, tools, settings selection
	env                           []string
	scale                         float64
	repeats, seed                 int
	budget, timeout               time.Duration
	list, render                  bool
	files                         []string
}

func parseFlags(args []string) (*config, error) {
	c := &config{
		tasks:    selection{known: taskNames()},
		links:    selection{known: everyLink(report.NoMoveLink, report.Disk)},
		tools:    selection{known: append([]string{report.Tffs}, peerNames()...)},
		settings: selection{known: []string{report.Default, report.Tuned}},
	}
	f := flag.NewFlagSet("bench", flag.ContinueOnError)
	f.StringVar(&c.data, "data", filepath.Join(os.TempDir(), "tffs-bench"), "keep the workloads in this `folder`, and measure its disk")
	f.StringVar(&c.out, "out", "", "write the results to `path`.json, .md and .svg (default: results/TIME under -data)")
	f.StringVar(&c.doc, "doc", "", "also fill the marked region of this Markdown `file`, and put the chart beside it")
	f.Var(&c.tasks, "tasks", "run only these `tasks`, separated by commas; * is a wildcard")
	f.Var(&c.links, "links", "use only these `links`: "+strings.Join(c.links.known, ", "))
	f.Var(&c.tools, "tools", "run only these `tools`: "+strings.Join(c.tools.known, ", "))
	f.Var(&c.settings, "settings", "use only these `settings`: default, tuned")
	f.Float64Var(&c.scale, "scale", 1, "multiply every workload's size by this")
	f.IntVar(&c.repeats, "repeats", 3, "runs of each contender; 0 only makes the workloads")
	f.DurationVar(&c.budget, "budget", 20*time.Second, "repeat a contender only while its runs fit in this time; 0 is no limit")
	f.DurationVar(&c.timeout, "timeout", 5*time.Minute, "fail a run that takes longer than this")
	f.IntVar(&c.seed, "seed", 10, "which request in each hundred straggles in the first repeat")
	f.StringVar(&c.profile, "profile", "", "write profiles and a request timeline of each tffs run to this `folder`")
	f.Func("env", "give tffs this `NAME=value`; may be repeated", func(v string) error {
		c.env = append(c.env, v)
		return nil
	})
	f.BoolVar(&c.list, "list", false, "list the tasks and their commands")
	f.BoolVar(&c.render, "render", false, "measure nothing: join the JSON files given as arguments, later ones replacing earlier")
	if err := f.Parse(args); err != nil {
		return nil, err
	}
	c.files = f.Args()
	return c, c.complete()
}

func (c *config) complete() (err error) {
	switch {
	case c.render != (len(c.files) > 0):
		return errors.New("arguments go with -render, which needs at least one, after all flags")
	case !(c.scale >= 0.001 && c.scale <= 100):
		return errors.New("-scale must be from 0.001 to 100")
	case c.repeats < 0 || c.seed < 0 || c.budget < 0:
		return errors.New("-repeats, -seed and -budget cannot be negative")
	}
	if c.data, err = filepath.Abs(c.data); err != nil {
		return err
	}
	if c.out == "" {
		c.out = filepath.Join(c.data, "results", time.Now().Format("20060102-150405"))
	}
	if c.profile != "" {
		return os.MkdirAll(c.profile, 0o777)
	}
	return nil
}

// A selection is a flag that picks from known names. Unset, it picks them all.
type selection struct{ known, picked []string }

func (s *selection) String() string { return strings.Join(s.picked, ",") }

func (s *selection) Set(patterns string) error {
	for pattern := range strings.SplitSeq(patterns, ",") {
		before := len(s.picked)
		for _, name := range s.known {
			if ok, _ := path.Match(strings.ToLower(strings.TrimSpace(pattern)), name); ok {
				s.picked = append(s.picked, name)
			}
		}
		if len(s.picked) == before {
			return fmt.Errorf("%q matches none of %s", pattern, strings.Join(s.known, ", "))
		}
	}
	return nil
}

func (s *selection) has(name string) bool { return s.picked == nil || slices.Contains(s.picked, name) }
