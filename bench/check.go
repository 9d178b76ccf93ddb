package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tffs/tffs/bench/internal/report"
	"github.com/tffs/tffs/bench/internal/workload"
	"github.com/tffs/tffs/internal/crc"
)

// A check reports whether a finished trial produced the right bytes.
type check func(context.Context, *trial) error

func same(what, got, want string) error {
	if got != want {
		return fmt.Errorf("wrong %s: the digest is %q, want %q", what, got, want)
	}
	return nil
}

func loaded(_ context.Context, t *trial) error { return same("bytes", t.digest, t.manifest.Content) }

func loadedSmall(_ context.Context, t *trial) error { return same("bytes", t.digest, t.manifest.Small) }

func named(_ context.Context, t *trial) error { return same("names", t.digest, t.manifest.Names) }

func fetchedAll(_ context.Context, t *trial) error {
	if got := t.run.Traffic.BytesOut; got < t.manifest.Bytes {
		return fmt.Errorf("only %d of %d bytes were fetched", got, t.manifest.Bytes)
	}
	return nil
}

// savedAt loads a saved checkpoint back.
func savedAt(uri string) check {
	return func(ctx context.Context, t *trial) error {
		result, err := t.execute(ctx, tffs("lib load "+uri), nil, func() error { return nil })
		if err != nil {
			return fmt.Errorf("load what was saved: %w", err)
		}
		return same("bytes", result.Digest, t.manifest.Content)
	}
}

func downloaded(_ context.Context, t *trial) error {
	files, err := workload.SumFiles(t.folder())
	if err != nil {
		return err
	}
	return t.sameFiles(files)
}

func uploaded(ctx context.Context, t *trial) error {
	files, err := t.server.uploads(ctx)
	if err != nil {
		return err
	}
	return t.sameFiles(files)
}

// sameFiles also fails if anything was left behind, such as an upload's parts.
func (t *trial) sameFiles(files workload.Files) error {
	relative := workload.Files{}
	for name, sum := range files {
		// Tools differ on whether a copied folder keeps its own name.
		name = strings.TrimPrefix(strings.TrimPrefix(name, outFolder+"/"), t.workload.Name()+"/")
		relative[name] = sum
	}
	return same("files", relative.Digest(), t.manifest.Content)
}

// streamed joins the uploaded objects, which are shares of one file.
func streamed(ctx context.Context, t *trial) error {
	files, err := t.server.uploads(ctx)
	if err != nil {
		return err
	}
	var whole workload.Sum
	for _, name := range slices.Sorted(maps.Keys(files)) {
		whole.CRC32C = crc.Combine(whole.CRC32C, files[name].CRC32C, files[name].Size)
		whole.Size += files[name].Size
	}
	return t.sameFiles(workload.Files{t.workload.Entry(): whole})
}

func printed(ctx context.Context, t *trial) error {
	if err := os.Rename(t.output(), filepath.Join(t.folder(), t.workload.Entry())); err != nil {
		return err
	}
	return downloaded(ctx, t)
}

// listed holds only tffs to its promise of order.
func listed(_ context.Context, t *trial) error {
	text, err := os.ReadFile(t.output())
	if err != nil {
		return err
	}
	names := regexp.MustCompile(`d\d+/f\d+`).FindAllString(string(text), -1)
	if t.run.Tool != report.Tffs {
		slices.Sort(names)
	}
	return same("names", workload.DigestNames(names), t.manifest.Names)
}
