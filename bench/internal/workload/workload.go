// Package workload makes the benchmark's inputs, and the digests that every
// run's output is checked against.
package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"

	"github.com/tffs/tffs/tensor"
)

// A Kind is one of the workloads.
type Kind string

// The workloads, described at scale 1.
const (
	W1            Kind = "w1"   // a V2 checkpoint: a 1 GiB transformer of 325 tensors
	W1Safetensors Kind = "w1st" // the same tensors as one safetensors file
	W2            Kind = "w2"   // a V2 checkpoint: 20,000 tensors of 4 KiB
	W3            Kind = "w3"   // one file of 1 GiB
	W4            Kind = "w4"   // 2,000 files of 16 KiB in 200 folders
	W5            Kind = "w5"   // 100,000 empty files in 100 folders
)

// A Workload is a kind at a scale. Its bytes are the same every time.
type Workload struct {
	Kind  Kind
	Scale float64
}

// Name is the workload's folder, on disk and in the bucket.
func (w Workload) Name() string { return fmt.Sprintf("%s-x%.6g", w.Kind, w.Scale) }

// Entry is what a tool is pointed at, inside the folder.
func (w Workload) Entry() string {
	return map[Kind]string{W1: "ckpt", W1Safetensors: "model.safetensors", W2: "ckpt", W3: "big.bin"}[w.Kind]
}

func (w Workload) scaled(n int64) int64 { return max(1, int64(math.Round(float64(n)*w.Scale))) }

// A Manifest says what a workload holds.
type Manifest struct {
	// Writer is the program that wrote a checkpoint.
	Writer string
	// Bytes is the size of the tensors or files.
	Bytes int64
	// Content and Names are digests of all the tensors or files, and of their names.
	Content, Names string
	// Small is the digest of SmallTensor.
	Small string
}

// A Saver writes tensors as the checkpoint at path, and returns its own name.
type Saver func(ctx context.Context, path string, tensors map[string]*tensor.Tensor) (string, error)

// Ensure writes the workload under root, unless it is there already.
func (w Workload) Ensure(ctx context.Context, root string, save Saver) (Manifest, error) {
	dir := filepath.Join(root, w.Name())
	var m Manifest
	text, err := os.ReadFile(dir + ".json")
	if err == nil {
		return m, json.Unmarshal(text, &m)
	}
	log.Print("writing ", dir)
	// The manifest is written last, so a folder without one is unfinished.
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o777)); err != nil {
		return m, err
	}
	switch w.Kind {
	case W1, W1Safetensors, W2:
		m, err = w.writeCheckpoint(ctx, dir, save)
	default:
		m, err = w.writeFiles(ctx, dir)
	}
	if err != nil {
		return m, fmt.Errorf("write %s: %w", dir, err)
	}
	if text, err = json.Marshal(m); err != nil {
		return m, err
	}
	return m, os.WriteFile(dir+".json", text, 0o666)
}
