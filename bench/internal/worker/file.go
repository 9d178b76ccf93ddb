package worker

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/bench/internal/report"
	"github.com/tffs/tffs/bench/internal/workload"
	"github.com/tffs/tffs/filesystem"
)

const step = 64 << 10

// copyInSteps hides WriteTo and ReadFrom, which would choose their own sizes.
func copyInSteps(w io.Writer, r io.Reader) error {
	_, err := io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, make([]byte, step))
	return err
}

func (j *job) opening(use func(*filesystem.File) error) func(*filesystem.FS) error {
	return func(fsys *filesystem.FS) error {
		f, err := fsys.Open(j.ctx, j.args[0], nil)
		if err != nil {
			return err
		}
		return errors.Join(use(f), f.Close())
	}
}

// readAt reads a file from start to end by ReadAt: read-at URI
func (j *job) readAt() error {
	return j.readThrough(func(f *filesystem.File) io.Reader {
		return io.NewSectionReader(f.ReaderAt(j.ctx), 0, math.MaxInt64)
	})
}

// readStream does the same through a Reader: read-stream URI
func (j *job) readStream() error {
	return j.readThrough(func(f *filesystem.File) io.Reader { return f.NewReader(j.ctx) })
}

func (j *job) readThrough(reader func(*filesystem.File) io.Reader) error {
	var sum workload.Sum
	err := j.timedFS(j.opening(func(f *filesystem.File) error { return copyInSteps(&sum, reader(f)) }))
	j.Digest = workload.Files{filesystem.Base(j.args[0]): sum}.Digest()
	return err
}

// readCached rereads the start of a file, first on one goroutine and then on
// many, comparing with a local copy: read-cached URI COPY
func (j *job) readCached() error {
	local, err := os.Open(j.args[1])
	if err != nil {
		return err
	}
	defer local.Close()
	want, err := io.ReadAll(io.LimitReader(local, 8<<20))
	if err != nil {
		return err
	}
	return withFS(j.opening(func(f *filesystem.File) error {
		reads := int(f.Info().Size >> 10) // a million at full size
		// This fills the cache, and gives read-ahead time to come to rest.
		if _, err := j.reread(f, want, 1, reads); err != nil {
			return err
		}
		return j.timed(func() error {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			alone, errAlone := j.reread(f, want, 1, reads)
			runtime.ReadMemStats(&after)
			crowded, errCrowded := j.reread(f, want, 64, reads/64)
			j.Metrics = map[string]float64{
				report.AllocsPerRead:   float64((after.Mallocs - before.Mallocs) / uint64(reads)), // rounded down, as by package testing
				report.ReadsAlone:      alone,
				report.ReadsInParallel: crowded,
			}
			return errors.Join(errAlone, errCrowded)
		})
	}))
}

const cachedRead = 4 << 10

// reread returns the reads a second that the goroutines achieved together.
func (j *job) reread(f *filesystem.File, want []byte, goroutines, each int) (float64, error) {
	var g errgroup.Group
	start, places := time.Now(), len(want)/cachedRead
	for first := range goroutines {
		g.Go(func() error {
			p := make([]byte, cachedRead)
			for i := range each {
				off := (first*places/goroutines + i) % places * cachedRead
				if _, err := f.ReadAt(j.ctx, p, int64(off)); err != nil {
					return err
				}
				if !bytes.Equal(p, want[off:off+cachedRead]) {
					return fmt.Errorf("wrong bytes at offset %d", off)
				}
			}
			return nil
		})
	}
	err := g.Wait()
	return float64(goroutines*each) / time.Since(start).Seconds(), err
}

// write streams equal shares of a local file through that many writers at once,
// none of which is told its size: write FROM FOLDER WRITERS
func (j *job) write() error {
	writers, err := strconv.ParseInt(j.args[2], 10, 64)
	if err != nil {
		return err
	}
	src, err := os.Open(j.args[0])
	if err != nil {
		return err
	}
	defer src.Close()
	info, err := src.Stat()
	if err != nil {
		return err
	}
	share := (info.Size() + writers - 1) / writers
	return j.timedFS(func(fsys *filesystem.FS) error {
		var g errgroup.Group
		for i := range writers {
			g.Go(func() error {
				return j.stream(fsys, filesystem.Join(j.args[1], fmt.Sprintf("%04d", i)), io.NewSectionReader(src, i*share, share))
			})
		}
		return g.Wait()
	})
}

func (j *job) stream(fsys *filesystem.FS, uri string, r io.Reader) error {
	w, err := fsys.Create(j.ctx, uri, nil)
	if err != nil {
		return err
	}
	defer w.Abort()
	if err := copyInSteps(w, r); err != nil {
		return err
	}
	_, err = w.Commit()
	return err
}
