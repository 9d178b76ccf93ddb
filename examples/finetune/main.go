// Finetune restores a classifier that TensorFlow trained, trains it further in Go
// and saves checkpoints that TensorFlow can restore. From the repository's root:
//
//	go run ./examples/finetune
//
// gs:// is an emulator inside the process, which vanishes when it ends. To keep
// the result, give -out a local folder; a second run there resumes the first.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/eager"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins"
	"github.com/tffs/tffs/plugins/gcs"
)

const (
	pretrained = "gs://" + gcstest.Bucket + "/pretrained"
	batchFile  = "data/batch.safetensors"
	saveEvery  = 10
)

type job struct {
	from, out string
	steps     int64
	log       io.Writer
}

func main() {
	j := job{log: os.Stdout}
	flag.StringVar(&j.from, "from", "testdata/mlp", "the local folder with the model and its batch")
	flag.StringVar(&j.out, "out", "gs://"+gcstest.Bucket+"/finetuned", "the folder for new checkpoints")
	flag.Int64Var(&j.steps, "steps", 30, "the step to stop at")
	flag.Parse()
	log.SetFlags(0)
	if err := withEmulator(context.Background(), j.run); err != nil {
		log.Fatal(err)
	}
}

func withEmulator(ctx context.Context, run func(context.Context, *filesystem.FS) error) error {
	emulator, err := gcstest.Start(nil)
	if err != nil {
		return err
	}
	defer emulator.Close()
	fsys, err := plugins.NewFS(&plugins.Options{GCS: &gcs.Options{Endpoint: emulator.URL(), Anonymous: true}})
	if err != nil {
		return err
	}
	defer fsys.Close()
	return run(ctx, fsys)
}

func (j job) run(ctx context.Context, fsys *filesystem.FS) (err error) {
	for _, name := range []string{"model.data-00000-of-00001", "model.index", batchFile} {
		if _, err := fsys.Copy(ctx, filesystem.Join(j.from, name), filesystem.Join(pretrained, name), nil); err != nil {
			return err
		}
	}
	c, err := eager.NewContext(nil)
	if err != nil {
		return err
	}
	data, err := loadBatch(ctx, fsys, c)
	if err != nil {
		return err
	}
	model, err := newClassifier(c)
	if err != nil {
		return err
	}
	manager, err := checkpoint.NewManager(fsys, j.out, &checkpoint.ManagerOptions{Keep: 2})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, manager.Close(ctx)) }()

	done, err := j.restore(ctx, fsys, manager, model.tree())
	if err != nil {
		return err
	}
	for step := done + 1; step <= j.steps; step++ {
		loss, err := model.train(c, data)
		if err != nil {
			return err
		}
		if step%saveEvery != 0 && step != j.steps {
			continue
		}
		if err := manager.SaveTree(ctx, step, model.tree()); err != nil {
			return err
		}
		fmt.Fprintf(j.log, "step %d: loss %s, saved %s\n", step, loss.Summary(nil), manager.Prefix(step))
	}
	return nil
}

// restore loads an earlier run's latest checkpoint, or else the pretrained one,
// and returns the number of steps already taken.
func (j job) restore(ctx context.Context, fsys *filesystem.FS, manager *checkpoint.Manager, tree checkpoint.Tree) (int64, error) {
	saved, _, err := manager.Restore(ctx, tree, nil)
	if err == nil {
		fmt.Fprintln(j.log, "resumed", saved.URI)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return saved.Step, err
	}
	r, err := checkpoint.Open(ctx, fsys, pretrained, nil)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	if _, err := r.Restore(ctx, tree, &checkpoint.RestoreOptions{Strict: true}); err != nil {
		return 0, err
	}
	fmt.Fprintln(j.log, "restored", r.URI())
	return 0, nil
}

func loadBatch(ctx context.Context, fsys *filesystem.FS, c *eager.Context) (batch, error) {
	r, err := checkpoint.Open(ctx, fsys, filesystem.Join(pretrained, batchFile), nil)
	if err != nil {
		return batch{}, err
	}
	defer r.Close()
	tensors, err := r.ReadAll(ctx, &checkpoint.ReadAllOptions{Names: []string{"input", "labels"}})
	if err != nil {
		return batch{}, err
	}
	return batch{c.Share(tensors["input"]), c.Share(tensors["labels"])}, nil
}
