// Quickstart copies a checkpoint that TensorFlow wrote into an emulated bucket,
// loads it from gs:// and prints its tensors. It needs no credentials and no
// network. Given a path or a URI, it loads that checkpoint instead.
//
//	go run ./examples/quickstart [CHECKPOINT]
package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/iofs"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins"
	"github.com/tffs/tffs/plugins/gcs"
	"github.com/tffs/tffs/tensor"
)

// sample is a copy of testdata/mlp, a small trained classifier.
//
//go:embed model
var sample embed.FS

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, args []string) error {
	if len(args) == 0 {
		return loadSample(ctx, out)
	}
	if len(args) > 1 {
		return errors.New("give one checkpoint, or none")
	}
	fsys, err := plugins.NewFS(nil)
	if err != nil {
		return err
	}
	defer fsys.Close()
	return load(ctx, out, fsys, args[0])
}

func loadSample(ctx context.Context, out io.Writer) error {
	emulator, err := gcstest.Start(nil)
	if err != nil {
		return err
	}
	defer emulator.Close()
	fmt.Fprintln(out, "started a GCS emulator at", emulator.URL())

	fsys, err := plugins.NewFS(&plugins.Options{GCS: &gcs.Options{Endpoint: emulator.URL(), Anonymous: true}})
	if err != nil {
		return err
	}
	defer fsys.Close()
	if err := fsys.Register("embed", iofs.NewPlugin(sample)); err != nil {
		return err
	}
	copied, err := checkpoint.Copy(ctx, fsys, "embed://model", "gs://"+gcstest.Bucket+"/mlp/", nil)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "copied a TensorFlow checkpoint to", copied.URI)
	return load(ctx, out, fsys, copied.URI)
}

func load(ctx context.Context, out io.Writer, fsys *filesystem.FS, uri string) error {
	start := time.Now()
	r, err := checkpoint.Open(ctx, fsys, uri, nil)
	if err != nil {
		return err
	}
	defer r.Close()
	tensors, err := r.ReadAll(ctx, nil)
	if err != nil {
		return err
	}
	elapsed := time.Since(start)

	var size int64
	for _, e := range r.Entries() {
		size += e.Bytes
		values := tensors[e.Name].Summary(&tensor.SummaryOptions{MaxElements: 6, MaxStringBytes: 24})
		fmt.Fprintf(out, "\n%q  %v%v\n  %s\n", e.Name, e.DType, e.Shape, values)
	}
	for _, warning := range r.Warnings() {
		fmt.Fprintf(out, "\nwarning: %q\n", warning)
	}
	fmt.Fprintf(out, "\nloaded %d tensors (%s, %s) in %v\n", len(tensors), humanize.IBytes(uint64(size)), r.Format(), elapsed.Round(time.Millisecond))
	return nil
}
