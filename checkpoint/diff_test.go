package checkpoint_test

import (
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/tensor"
)

func TestDiffAcrossFormatsAndChunks(t *testing.T) {
	s := newStore(t)
	before, after := s.noise(1, tensor.Float32, 100, 50), s.noise(1, tensor.Float32, 100, 50)
	values, err := tensor.Data[float32](after)
	s.check(err)
	values[3001] += 0.25
	values[4999] += 2
	a := s.open(s.saveTensors("mem://d/a", map[string]*tensor.Tensor{
		"changed": before, "narrowed": before, "same": before, "gone": before, "reshaped": before, "empty": tensor.Vector[int8](),
	}))
	b := s.open(s.saveTensors("mem://d/b.safetensors", map[string]*tensor.Tensor{
		"changed": after, "narrowed": s.noise(1, tensor.BFloat16, 100, 50), "same": before, "new": before,
		"reshaped": s.noise(1, tensor.Float32, 50, 100), "empty": tensor.Vector[int8](),
	}))
	for want, opts := range map[string]checkpoint.DiffOptions{
		"2 same, changed changed 2 3001 2, gone removed, narrowed retyped, new added, reshaped reshaped": {},
		"3 same, changed changed 1 4999 2, gone removed, new added, reshaped reshaped":                   {Absolute: 0.25},
		"0 same, new added": {Select: checkpoint.Selection{Include: []string{"n*"}, Exclude: []string{"narrowed"}}},
	} {
		opts.Budget = 1 << 19
		report, err := checkpoint.Diff(t.Context(), a, b, &opts)
		s.check(err)
		got := fmt.Sprint(report.Same, " same")
		for _, d := range report.Differences {
			got += strings.TrimSuffix(fmt.Sprintf(", %s %s %d %d %v", d.Name, d.Kind, d.Count, d.First, d.MaxAbsolute), " 0 0 0")
		}
		if got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
	_, err = checkpoint.Diff(t.Context(), a, b, &checkpoint.DiffOptions{Relative: math.NaN()})
	s.fails(err, fs.ErrInvalid, "tolerance")
}

func TestDiffReportsDamageAsDamage(t *testing.T) {
	s := newStore(t)
	tensors := map[string]*tensor.Tensor{"w": s.noise(1, tensor.Float32, 10)}
	a, b := s.saveTensors("mem://d/a", tensors), s.saveTensors("mem://d/b", tensors)
	s.flip(b+".data-00000-of-00001", 0)
	_, err := checkpoint.Diff(t.Context(), s.open(a), s.open(b), nil)
	s.fails(err, filesystem.ErrCorrupt, "mem://d/b.data")
}

func TestStatsGoOnPastADamagedTensor(t *testing.T) {
	s := newStore(t)
	uri := s.saveTensors("mem://d/m", map[string]*tensor.Tensor{
		"bad":   s.noise(1, tensor.Float32, 5000),
		"empty": tensor.Vector[float32](),
		"text":  tensor.Scalar("skipped"),
		"w":     tensor.Vector(0, 4, math.NaN(), math.Inf(1), math.Inf(-1)),
	})
	s.flip(uri+".data-00000-of-00001", 0)
	var got []string
	for stats, err := range s.open(uri).Stats(t.Context(), &checkpoint.StatsOptions{Budget: 1 << 18}) {
		if err != nil {
			s.fails(err, filesystem.ErrCorrupt, `"bad"`)
			continue
		}
		got = append(got, fmt.Sprint(stats))
	}
	if want := []string{"{empty 0 0 0 0 NaN NaN NaN NaN {0 0 []}}", "{w 5 1 1 2 0 4 2 2 {0 0.5 [1 0 0 0 0 0 0 0 1]}}"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestResolveTakesEveryNameThatPeopleSee(t *testing.T) {
	s := newStore(t)
	r := s.open(fixture.Get(t, "keras-adam").Path())
	const stored = "optimizer/_trainable_variables/0"
	for _, name := range []string{stored + variableValue, stored, "classifier/hidden/kernel", "classifier/hidden/kernel:0", "model/_functional/_operations/1/_kernel"} {
		if got, err := r.Resolve(t.Context(), name); got != stored+variableValue {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	_, err := r.Resolve(t.Context(), "moving_mean")
	s.fails(err, fs.ErrNotExist, "similar names")
}

func TestDiffExcludesOnBothSidesWhatOneSideNames(t *testing.T) {
	s := newStore(t)
	src := fixture.Get(t, "keras-adam").Path()
	half := s.convert(src, "mem://d/m.safetensors", checkpoint.ConvertOptions{StripOptimizer: true, Cast: tensor.BFloat16}).URI
	report, err := checkpoint.Diff(t.Context(), s.open(src), s.open(half), &checkpoint.DiffOptions{
		Select: checkpoint.Selection{Exclude: []string{"adam", "classifier/norm"}}, Relative: 1.0 / 256,
	})
	s.check(err)
	if report.Same != 4 || len(report.Differences) > 0 {
		t.Errorf("got %+v", report)
	}
}
