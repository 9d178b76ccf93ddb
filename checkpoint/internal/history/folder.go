// Package history works out, from a folder's listing and its state file, which
// checkpoints the folder holds, in what order, and which retention lets go. It
// does no I/O.
package history

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tffs/tffs/checkpoint/internal/naming"
	"github.com/tffs/tffs/checkpoint/internal/safetensors"
	"github.com/tffs/tffs/checkpoint/internal/statefile"
	v1 "github.com/tffs/tffs/checkpoint/internal/v1"
	"github.com/tffs/tffs/filesystem"
)

// NoStep is the step of a checkpoint whose name does not end in a number.
const NoStep = -1

// A Group is the files whose names say that they are one checkpoint.
type Group struct {
	Stem  string
	Files []filesystem.Info
	// Name opens the checkpoint. It is empty if a file that it needs is missing.
	Name string
	// Likely is false for a lone file that could be anything.
	Likely bool
	// ModTime is that of the newest file.
	ModTime time.Time
}

// Complete reports whether the group has every file that the names call for.
func (g *Group) Complete() bool { return g != nil && g.Name != "" }

// A Folder is the groups in one directory, by stem.
type Folder map[string]*Group

// NewFolder groups the entries of a listing.
func NewFolder(listing []filesystem.Info) Folder {
	f := Folder{}
	for _, info := range listing {
		if stem, ok := strings.CutSuffix(info.Name, "_temp/"); ok {
			f.group(stem).Likely = true // TensorFlow writes a checkpoint's files there first
		}
		if info.IsDir || strings.HasPrefix(info.Name, "._") || info.Name == statefile.Name {
			continue
		}
		g := f.group(stemOf(info.Name))
		g.Files = append(g.Files, info)
		if info.ModTime.After(g.ModTime) {
			g.ModTime = info.ModTime
		}
	}
	for _, g := range f {
		g.assess()
	}
	return f
}

func stemOf(file string) string {
	switch name := naming.Parse(file); name.Kind {
	case naming.Safetensors, naming.SafetensorsIndex, naming.SafetensorsShard:
		return name.Stem + safetensors.Suffix
	default:
		return name.Stem
	}
}

func (f Folder) group(stem string) *Group {
	if f[stem] == nil {
		f[stem] = &Group{Stem: stem}
	}
	return f[stem]
}

// assess sets Name and Likely.
func (g *Group) assess() {
	has := map[naming.Kind]bool{}
	fullSet := map[naming.Kind]int{} // the size of a set of shards that is all there
	counts := map[naming.Name]int{}
	for _, file := range g.Files {
		name := naming.Parse(file.Name)
		has[name.Kind], g.Likely = true, g.Likely || name.Kind != naming.Other
		if counts[name]++; counts[name] == name.Shards {
			fullSet[name.Kind] = name.Shards
		}
	}
	series, _ := Split(g.Stem)
	g.Likely = g.Likely || strings.HasSuffix(strings.TrimSuffix(series, "-"), ".ckpt")
	switch {
	case has[naming.Index] || has[naming.Data]:
		if has[naming.Index] && fullSet[naming.Data] > 0 {
			g.Name = g.Stem
		}
	case has[naming.Other] || has[naming.Safetensors]:
		g.Name = g.Stem
	case has[naming.SafetensorsIndex]:
		g.Name = strings.TrimSuffix(g.Stem, safetensors.Suffix) + safetensors.IndexSuffix
	case fullSet[naming.V1Shard] > 0:
		g.Name = v1.Pattern(g.Stem, fullSet[naming.V1Shard])
	}
}

// Find returns the group that a state file's path stands for, or nil if that is
// not directly in the folder.
func (f Folder) Find(recorded string) *Group {
	for _, place := range statefile.Places(recorded) {
		if place.Absolute || strings.Contains(place.Path, "/") {
			break
		}
		if g := cmp.Or(f[place.Path], f[stemOf(place.Path)]); g != nil {
			return g
		}
	}
	return nil
}

// Likely returns what look like checkpoints, oldest first: by step if they are
// all of one series, and otherwise by time.
func (f Folder) Likely() []*Group {
	var groups []*Group
	series := map[string]bool{}
	for _, g := range f {
		if g.Likely {
			name, _ := Split(g.Stem)
			groups, series[name] = append(groups, g), true
		}
	}
	slices.SortFunc(groups, func(a, b *Group) int {
		if order := a.ModTime.Compare(b.ModTime); len(series) > 1 && order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(Step(a.Stem), Step(b.Stem)), strings.Compare(a.Stem, b.Stem))
	})
	return groups
}

// Series returns the numbered checkpoints of one series, as [SeriesOf] names it, by step.
func (f Folder) Series(series string) []*Group {
	groups := slices.DeleteFunc(f.Likely(), func(g *Group) bool {
		return SeriesOf(g.Stem) != series || Step(g.Stem) == NoStep
	})
	slices.SortStableFunc(groups, func(a, b *Group) int { return cmp.Compare(Step(a.Stem), Step(b.Stem)) })
	return groups
}

// Split takes the number off the name of a checkpoint: "ckpt-12" is step 12 of
// the series "ckpt-".
func Split(name string) (series string, step int64) {
	stem := naming.Parse(name).Stem
	series = strings.TrimRight(stem, "0123456789")
	step, err := strconv.ParseInt(stem[len(series):], 10, 64)
	if err != nil {
		return stem, NoStep
	}
	return series, step
}

// Step returns the number in the name of a checkpoint, or NoStep.
func Step(name string) int64 {
	_, step := Split(name)
	return step
}

// SeriesOf returns what the names of checkpoints that succeed one another share:
// all but the step or, if that is not at the end as in "cp-07.ckpt", all but the digits.
// Safetensors files are a series apart, as they are often exports of the same steps.
func SeriesOf(recorded string) string {
	base := baseOf(recorded)
	series, step := Split(base)
	if step != NoStep {
		series += "N"
	} else {
		series = strings.Join(strings.FieldsFunc(series, unicode.IsDigit), "0")
	}
	if strings.HasSuffix(stemOf(base), safetensors.Suffix) {
		series += safetensors.Suffix
	}
	return series
}

func baseOf(recorded string) string { return recorded[strings.LastIndexAny(recorded, `/\`)+1:] }
