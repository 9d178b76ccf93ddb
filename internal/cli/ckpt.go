package cli

import (
	"context"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/tensor"
)

// streamBudget keeps the commands that read every tensor under 256 MiB, and
// is still enough to fill a fast link.
const streamBudget = 96 << 20

// valueSuffix ends the name of every variable in an object-based checkpoint.
const valueSuffix = "/.ATTRIBUTES/VARIABLE_VALUE"

func (a *app) ckptCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:   "ckpt",
		Short: "Look into, check, compare, copy, convert and prune checkpoints",
		Long: `Work on TensorFlow (V1, V2, SavedModel) and safetensors checkpoints.

A checkpoint is named by its prefix, by any of its files, by a state file, or by
a folder that has a state file, a SavedModel or just one checkpoint. Wildcards
are not expanded.`,
		Example: `  tffs ckpt ls gs://my-bucket/run
  tffs ckpt convert --strip-optimizer gs://my-bucket/run model.safetensors`,
	}, a.ckptLsCommand(), a.ckptShowCommand(), a.ckptVerifyCommand(), a.ckptStatsCommand(), a.ckptDiffCommand(),
		a.ckptCpCommand(), a.ckptConvertCommand(), a.ckptLatestCommand(), a.ckptPruneCommand())
}

// withCheckpoint opens a checkpoint, says how it was found, and runs use on it.
func (a *app) withCheckpoint(ctx context.Context, uri string, use func(*checkpoint.Reader) error) error {
	fsys, err := a.fs(ctx)
	if err != nil {
		return err
	}
	r, err := checkpoint.Open(ctx, fsys, uri, nil)
	if err != nil {
		return err
	}
	defer r.Close()
	a.warnAll(r.Warnings())
	return use(r)
}

func (a *app) warnAll(warnings []string) {
	for _, w := range warnings {
		a.warnf("%s", w)
	}
}

// roles does without the real names if the object graph cannot be read: what the
// index says is still worth seeing, most of all when the data is damaged.
func (a *app) roles(ctx context.Context, r *checkpoint.Reader) map[string]checkpoint.Role {
	roles, err := r.Roles(ctx)
	if err != nil && ctx.Err() == nil {
		a.warnf("real names and optimizer state are unknown: %s", err)
	}
	return roles
}

func addSelectionFlags(cmd *cobra.Command, s *checkpoint.Selection) {
	cmd.Flags().StringArrayVar(&s.Include, "include", nil, "only the tensors whose stored or real name matches this `pattern`; * crosses slashes (repeatable)")
	cmd.Flags().StringArrayVar(&s.Exclude, "exclude", nil, "not the tensors that match this `pattern` (repeatable)")
}

// tensorName shortens a variable's name for a person. Every command takes it back.
func (o *output) tensorName(name string) string {
	if o.terminal {
		return strings.TrimSuffix(name, valueSuffix)
	}
	return name
}

// realName returns what a tensor is called in its program, if that is news.
func realName(name string, role checkpoint.Role) string {
	if role.Name == name || role.Name == strings.TrimSuffix(name, valueSuffix) {
		return ""
	}
	return role.Name
}

// set is a Progress function for the library.
func (p *progress) set(done, total int64) {
	p.bytes.Store(done)
	p.totalBytes.Store(total)
}

func elements(shape tensor.Shape) int64 {
	n, _ := shape.NumElements() // a shape that overflows is reported when it is read
	return n
}

// A jsonFloat spells what JSON has no number for as "NaN", "Infinity" or "-Infinity".
type jsonFloat float64

func (f jsonFloat) MarshalJSON() ([]byte, error) { return appendJSONFloat(nil, float64(f), 64), nil }

func appendJSONFloat(b []byte, v float64, bits int) []byte {
	switch {
	case math.IsNaN(v):
		return append(b, `"NaN"`...)
	case math.IsInf(v, 1):
		return append(b, `"Infinity"`...)
	case math.IsInf(v, -1):
		return append(b, `"-Infinity"`...)
	}
	return strconv.AppendFloat(b, v, 'g', -1, bits)
}
