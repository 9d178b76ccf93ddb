package report

import (
	"math"
	"slices"
)

// A target is a figure of tffs at one task, and the bound that it should keep.
type target struct {
	task, link string
	what       string
	figure     func(r *Results, ours cell) float64
	bound      bound
	limit      float64
}

type bound string

const (
	atMost  bound = "at most"
	atLeast bound = "at least"
	under   bound = "under"
)

func (t target) verdict(value float64) string {
	switch {
	case math.IsNaN(value):
		return "not measured"
	case t.bound == atMost && value <= t.limit, t.bound == atLeast && value >= t.limit, t.bound == under && value < t.limit:
		return "met"
	}
	return "**missed**"
}

func medianOf(figure func(Run) float64) func(*Results, cell) float64 {
	return func(_ *Results, ours cell) float64 { return ours.median(figure) }
}

func mostOf(figure func(Run) float64) func(*Results, cell) float64 {
	return func(_ *Results, ours cell) float64 { return ours.most(figure) }
}

func nearFloor(task, link string, limit float64) target {
	return target{task, link, "time over the floor", medianOf(overFloor), atMost, limit}
}

func smallMemory(task string) target {
	return target{task, DefaultLink, "peak MiB", mostOf(peakMiB), under, 256}
}

// faster compares with the fastest peer that matches one of the keys, in which
// an empty tool or setting matches any.
func faster(task, link, than string, limit float64, peers ...Key) target {
	figure := func(r *Results, ours cell) float64 {
		var times []float64
		for _, c := range r.cells(func(k Key) bool { return k.Tool != Tffs && slices.ContainsFunc(peers, k.matches) }) {
			times = append(times, c.median(seconds))
		}
		if times == nil {
			return math.NaN()
		}
		return slices.Min(times) / ours.median(seconds)
	}
	return target{task, link, "speed over " + than, figure, atLeast, limit}
}

func (k Key) matches(pattern Key) bool {
	return k.Task == pattern.Task && (pattern.Tool == "" || k.Tool == pattern.Tool) && (pattern.Setting == "" || k.Setting == pattern.Setting)
}

// growth compares a figure with the same task's at a tenth of the size.
func growth(task, link, what string, figure func(Run) float64, limit float64) target {
	return target{task, link, what, func(r *Results, ours cell) float64 {
		return ours.median(figure) / r.ours(task+Tenth, link).median(figure)
	}, atMost, limit}
}

// stragglerCost takes the mean, since a median would hide a rare delay.
func stragglerCost(task string) target {
	return target{task, StragglerLink, "mean time over the default link's", func(r *Results, ours cell) float64 {
		if ours.most(stragglers) == 0 {
			return math.NaN()
		}
		return ours.mean(seconds) / r.ours(task, DefaultLink).mean(seconds)
	}, under, 1.3}
}

func targets() []target {
	return slices.Concat(checkpointTargets(), fileTargets(), linkTargets(), scalingTargets())
}

func checkpointTargets() (all []target) {
	memory := mostOf(func(r Run) float64 { return peakMiB(r) * mib / float64(r.Bytes) })
	for _, task := range []string{"load-w1", "load-w1st"} {
		all = append(all, nearFloor(task, DefaultLink, 1.08),
			faster(task, DefaultLink, "tuned TensorFlow's on V2", 1.3, Key{Task: "load-w1", Tool: TensorFlow, Setting: Tuned}),
			target{task, DefaultLink, "peak memory over the tensors' bytes", memory, atMost, 1.1})
	}
	fetched := mostOf(func(r Run) float64 { return float64(r.Traffic.BytesOut) / mib })
	return append(all,
		faster("load-w2", DefaultLink, "TensorFlow's best", 5, Key{Task: "load-w2", Tool: TensorFlow}),
		target{"names-w1", DefaultLink, "sequential round trips", medianOf(roundTrips), atMost, 2},
		target{"names-w1", DefaultLink, "MiB fetched", fetched, under, 1},
		target{"one-w1", DefaultLink, "sequential round trips", medianOf(roundTrips), atMost, 3},
		target{"one-w1", DefaultLink, "MiB fetched", fetched, under, 1},
		nearFloor("save-w1", DefaultLink, 1.25),
		faster("local-load-w1", Disk, "the fastest peer's, in either format", 3, Key{Task: "local-load-w1"}, Key{Task: "local-load-w1st"}),
		faster("local-load-w2", Disk, "the fastest peer's", 5, Key{Task: "local-load-w2"}),
		faster("local-save-w1", Disk, "TensorFlow's", 1, Key{Task: "local-save-w1", Tool: TensorFlow}),
	)
}

func fileTargets() []target {
	rate := medianOf(func(r Run) float64 { return float64(r.Bytes) / mib / r.Seconds })
	allocations := mostOf(func(r Run) float64 { return r.Metrics[AllocsPerRead] })
	crowding := medianOf(func(r Run) float64 { return r.Metrics[ReadsInParallel] / r.Metrics[ReadsAlone] })
	return []target{
		nearFloor("cp-down", DefaultLink, 1.1), smallMemory("cp-down"),
		nearFloor("cp-up", DefaultLink, 1.15), smallMemory("cp-up"),
		faster("tree-down", DefaultLink, "the best peer's default", 2, Key{Task: "tree-down", Setting: Default}),
		faster("tree-up", DefaultLink, "the best peer's default", 2, Key{Task: "tree-up", Setting: Default}),
		faster("ls", DefaultLink, "tuned rclone's", 2, Key{Task: "ls", Tool: Rclone, Setting: Tuned}), smallMemory("ls"),
		{"read-at", DefaultLink, "MiB a second", rate, atLeast, 200},
		{"read-stream", DefaultLink, "MiB a second", rate, atLeast, 200},
		{"read-cached", DefaultLink, "requests", mostOf(requests), atMost, 0},
		{"read-cached", DefaultLink, AllocsPerRead, allocations, atMost, 0},
		{"read-cached", DefaultLink, "throughput of 64 goroutines over one's", crowding, atLeast, 1},
		nearFloor("write", DefaultLink, 1.2), smallMemory("write"), smallMemory("write-many"),
	}
}

func linkTargets() []target {
	all := []target{
		nearFloor("load-w1", SlowLink, 1.08), nearFloor("save-w1", SlowLink, 1.25),
		nearFloor("cp-down", SlowLink, 1.1), nearFloor("cp-up", SlowLink, 1.15),
		nearFloor("save-w1", NoMoveLink, 1.25),
	}
	for _, task := range []string{"load-w1", "save-w1", "cp-down", "cp-up", "tree-down", "tree-up"} {
		all = append(all, stragglerCost(task))
	}
	return all
}

func scalingTargets() (all []target) {
	const what = "time at ten times the size"
	for _, task := range []string{"load-w1", "load-w2", "save-w1", "cp-down", "cp-up", "ls"} {
		all = append(all, growth(task, DefaultLink, what, seconds, 10))
	}
	for _, task := range []string{"local-load-w1", "local-load-w2", "local-save-w2"} {
		all = append(all, growth(task, Disk, what, seconds, 10))
	}
	for _, task := range []string{"verify-w1", "cp-down", "cp-up", "ls", "cat", "write"} {
		all = append(all, growth(task, DefaultLink, "memory at ten times the size", peakMiB, 2))
	}
	return all
}

// Judged returns the measurements of tffs that have a target.
func Judged() (keys []Key) {
	for _, t := range targets() {
		keys = append(keys, Key{t.task, t.link, Tffs, Default})
	}
	return keys
}
