package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/memory"
	"github.com/tffs/tffs/tensor"
)

// inMemory runs an example on a fresh mem://.
func inMemory(example func(ctx context.Context, fsys *filesystem.FS) error) {
	fsys := filesystem.New()
	err := fsys.Register("mem", memory.New(nil))
	if err == nil {
		err = example(context.Background(), fsys)
	}
	if err = errors.Join(err, fsys.Close()); err != nil {
		log.Fatal(err)
	}
}

func printFolder(ctx context.Context, fsys *filesystem.FS, dir string) error {
	for info, err := range fsys.List(ctx, dir, nil) {
		if err != nil {
			return err
		}
		fmt.Println(info.Name)
	}
	return nil
}

func ExampleSave() {
	inMemory(func(ctx context.Context, fsys *filesystem.FS) error {
		kernel, err := tensor.Of(tensor.Shape{2, 2}, []float32{1, 2, 3, 4})
		if err != nil {
			return err
		}
		tensors := map[string]*tensor.Tensor{"kernel": kernel, "step": tensor.Scalar[int64](100)}
		for _, uri := range []string{"mem://models/net", "mem://models/net.safetensors"} {
			if err := checkpoint.Save(ctx, fsys, uri, tensors, nil); err != nil {
				return err
			}
		}
		return printFolder(ctx, fsys, "mem://models")
	})
	// Output:
	// net.data-00000-of-00001
	// net.index
	// net.safetensors
}

func ExampleWriter() {
	inMemory(func(ctx context.Context, fsys *filesystem.FS) error {
		table := checkpoint.Spec{Name: "table", DType: tensor.Float32, Shape: tensor.Shape{1000, 256}}
		opts := &checkpoint.SaveOptions{Plan: []checkpoint.Spec{table}}
		w, err := checkpoint.Create(ctx, fsys, "mem://models/big.safetensors", opts)
		if err != nil {
			return err
		}
		defer w.Abort()
		if err := w.Begin(table); err != nil {
			return err
		}
		row := make([]byte, 256*4)
		for range 1000 {
			if _, err := w.Write(row); err != nil {
				return err
			}
		}
		uri, err := w.Commit()
		fmt.Println(uri)
		return err
	})
	// Output: mem://models/big.safetensors
}

func ExampleSaveTree() {
	inMemory(func(ctx context.Context, fsys *filesystem.FS) error {
		scale, bias := tensor.Scalar[float32](2), tensor.Scalar[float32](0.5)
		tree := checkpoint.Tree{
			"model/scale": checkpoint.Ref(&scale),
			"model/bias":  checkpoint.Ref(&bias),
		}
		if _, err := checkpoint.SaveTree(ctx, fsys, "mem://models/net", tree, nil); err != nil {
			return err
		}

		r, err := checkpoint.Open(ctx, fsys, "mem://models/net", nil)
		if err != nil {
			return err
		}
		defer r.Close()
		renamed := checkpoint.Tree{"model/scale": tree["model/scale"], "model/offset": tree["model/bias"]}
		report, err := r.Restore(ctx, renamed, &checkpoint.RestoreOptions{Partial: true})
		if err != nil {
			return err
		}
		fmt.Println(report.Restored, report.Missing, report.Unused)
		return nil
	})
	// Output: [model/scale] [model/offset] [model/bias/.ATTRIBUTES/VARIABLE_VALUE]
}

func ExampleObjectGraph() {
	graph, keys, err := checkpoint.ObjectGraph([]string{"model/embedding"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(checkpoint.ObjectGraphName, graph.DType())
	fmt.Println(keys["model/embedding"])
	// Output:
	// _CHECKPOINTABLE_OBJECT_GRAPH string
	// model/embedding/.ATTRIBUTES/VARIABLE_VALUE
}

func ExampleManager() {
	inMemory(func(ctx context.Context, fsys *filesystem.FS) error {
		weight := tensor.Scalar[float32](0)
		tree := checkpoint.Tree{"weight": checkpoint.Ref(&weight)}

		m, err := checkpoint.NewManager(fsys, "mem://runs/a", &checkpoint.ManagerOptions{Keep: 2, Background: true})
		if err != nil {
			return err
		}
		last, _, err := m.Restore(ctx, tree, nil)
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // which means a new run
			return err
		}
		for step := last.Step + 100; step <= 300; step += 100 {
			weight = tensor.Scalar(float32(step)) // train
			if err := m.SaveTree(ctx, step, tree); err != nil {
				return errors.Join(err, m.Close(ctx))
			}
		}
		if err := m.Close(ctx); err != nil {
			return err
		}
		return printFolder(ctx, fsys, "mem://runs/a")
	})
	// Output:
	// checkpoint
	// ckpt-200.data-00000-of-00001
	// ckpt-200.index
	// ckpt-300.data-00000-of-00001
	// ckpt-300.index
}
