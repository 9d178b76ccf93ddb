package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/local"
	"github.com/tffs/tffs/tensor"
)

func ExampleConvert() {
	inMemory(func(ctx context.Context, fsys *filesystem.FS) error {
		if err := fsys.Register("", local.New(nil)); err != nil {
			return err
		}
		report, err := checkpoint.Convert(ctx, fsys, "../testdata/keras-adam", "mem://serving/net.safetensors", &checkpoint.ConvertOptions{
			StripOptimizer: true,
			RealNames:      true,
			Cast:           tensor.BFloat16,
		})
		if err != nil {
			return err
		}
		for _, t := range report.Tensors {
			if t.Dropped == "" {
				fmt.Println(t.Name, t.DType)
			}
		}
		return nil
	})
	// Output:
	// classifier/norm/moving_mean bfloat16
	// classifier/norm/moving_variance bfloat16
	// classifier/hidden/kernel bfloat16
	// classifier/hidden/bias bfloat16
	// classifier/norm/gamma bfloat16
	// classifier/norm/beta bfloat16
	// classifier/output/kernel bfloat16
	// classifier/output/bias bfloat16
}

func ExampleDiff() {
	ctx, before, after := context.Background(), openExample("run/ckpt-100"), openExample("run/ckpt-300")
	defer before.Close()
	defer after.Close()

	report, err := checkpoint.Diff(ctx, before, after, &checkpoint.DiffOptions{
		Select:    checkpoint.Selection{Include: []string{"step", "*/kernel"}, Exclude: []string{"*/Momentum"}},
		RealNames: true,
		Relative:  1e-6,
	})
	if err != nil {
		log.Print(err)
		return
	}
	for _, d := range report.Differences {
		fmt.Printf("%s: %s, by up to %.3g\n", d.Name, d.Kind, d.MaxAbsolute)
	}
	// Output:
	// hidden/kernel: changed, by up to 0.475
	// output/kernel: changed, by up to 0.673
	// step: changed, by up to 200
}

func ExampleReader_Stats() {
	ctx, r := context.Background(), openExample("v2-partitioned")
	defer r.Close()

	for s, err := range r.Stats(ctx, nil) {
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Printf("%s: %.3g to %.3g, %d not finite\n", s.Name, s.Min, s.Max, s.NaNs+s.Infs)
	}
	// Output:
	// bias: -1.07 to 0.19, 0 not finite
	// embedding: -1.73 to 2.02, 0 not finite
	// grid: -9.18e+18 to 7.18e+18, 0 not finite
}

// A server reloads its weights while a trainer saves and prunes.
func ExampleManager_Wait() {
	inMemory(func(ctx context.Context, fsys *filesystem.FS) error {
		m, err := checkpoint.NewManager(fsys, "mem://runs/a", nil)
		if err != nil {
			return err
		}
		weights := map[string]*tensor.Tensor{"scale": tensor.Scalar[float32](2)}
		if err := errors.Join(m.Save(ctx, 100, weights), m.Close(ctx)); err != nil {
			return err
		}
		return follow(ctx, fsys, "mem://runs/a", func(step int64, weights map[string]*tensor.Tensor) bool {
			fmt.Println("serving step", step, "with", len(weights), "tensor")
			return false
		})
	})
	// Output:
	// serving step 100 with 1 tensor
}

// follow hands each new checkpoint of dir to serve, until that returns false.
func follow(ctx context.Context, fsys *filesystem.FS, dir string, serve func(int64, map[string]*tensor.Tensor) bool) error {
	m, err := checkpoint.NewManager(fsys, dir, nil)
	if err != nil {
		return err
	}
	var seen checkpoint.Saved
	for {
		if seen, err = m.Wait(ctx, &seen); err != nil {
			return err
		}
		var weights map[string]*tensor.Tensor
		r, err := checkpoint.Open(ctx, fsys, seen.URI, nil)
		if err == nil {
			weights, err = r.ReadAll(ctx, nil)
			r.Close()
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, filesystem.ErrChanged) {
			continue // pruned or replaced, so there is a newer one
		}
		if err != nil || !serve(seen.Step, weights) {
			return err
		}
	}
}
