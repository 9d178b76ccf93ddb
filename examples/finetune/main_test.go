package main

import (
	"context"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/internal/gcstest"
)

const bucketFolder = "gs://" + gcstest.Bucket + "/finetuned"

// finetune runs the example in one bucket once for each stopping step. It returns
// what was printed, and a local copy of the output folder.
func finetune(t *testing.T, stops ...int64) (printed, folder string) {
	var log strings.Builder
	folder = t.TempDir()
	err := withEmulator(t.Context(), func(ctx context.Context, fsys *filesystem.FS) error {
		for _, stop := range stops {
			if err := (job{fixture.Path(t, "mlp"), bucketFolder, stop, &log}).run(ctx, fsys); err != nil {
				return err
			}
		}
		for info, err := range fsys.List(ctx, bucketFolder, nil) {
			if err == nil {
				_, err = fsys.Copy(ctx, info.URI, filepath.Join(folder, filesystem.Base(info.URI)), nil)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return log.String(), folder
}

func TestResumingGivesTheSameLossAsOneRun(t *testing.T) {
	whole, _ := finetune(t, 20)
	resumed, _ := finetune(t, 7, 20)
	last := regexp.MustCompile(`step 20: loss 0\.\d+, saved gs://.*/ckpt-20\n$`)
	if got := last.FindString(resumed); got == "" || got != last.FindString(whole) ||
		!strings.Contains(resumed, "resumed "+bucketFolder+"/ckpt-7") {
		t.Errorf("one run printed\n%s\nand two printed\n%s", whole, resumed)
	}
}

func TestTensorFlowRestoresTheResult(t *testing.T) {
	fixture.NeedPython(t)
	_, folder := finetune(t, 30)
	fixture.Python(t, `
import sys
import numpy as np
import tensorflow as tf
from safetensors.numpy import load_file
from generate import Classifier, sgd

pretrained, folder = sys.argv[1:]

def blank():
    model = Classifier(np.random.default_rng(0))
    return model, tf.train.Checkpoint(hidden=model.hidden, output=model.output)

ours, root = blank()
manager = tf.train.CheckpointManager(root, folder, max_to_keep=2)
assert [p.rsplit("-", 1)[1] for p in manager.checkpoints] == ["20", "30"], manager.checkpoints
root.restore(manager.latest_checkpoint).assert_consumed()

theirs, root = blank()
root.read(pretrained + "/model").assert_consumed()
batch = load_file(pretrained + "/data/batch.safetensors")
theirs.train(sgd(), (batch["input"], batch["labels"]), 30)
assert len(ours.trainable_variables) == 4
for got, want in zip(ours.trainable_variables, theirs.trainable_variables):
    np.testing.assert_allclose(got.numpy(), want.numpy(), atol=1e-5, rtol=0)
`, fixture.Path(t, "mlp"), folder)
}
