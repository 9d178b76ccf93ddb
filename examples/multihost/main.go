// Multihost saves one checkpoint from several processes, and restores it in a
// different number of them.
//
//	go run ./examples/multihost -savers 3 -restorers 2 gs://my-bucket/run
//
// Each process owns some rows of an embedding table. The first process stands in
// for a cluster's scheduler: it starts the others, and gives each saver the token
// of one transaction. Nothing is visible until every saver is done.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins"
	"github.com/tffs/tffs/tensor"
	"github.com/tffs/tffs/transaction"
)

const (
	step          = 100
	rows, columns = 1000, 64
)

// A worker is one process of several.
type worker struct {
	fsys        *filesystem.FS
	host, hosts int
}

func main() {
	if err := run(context.Background()); err != nil {
		log.SetFlags(0)
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	var w worker
	savers := flag.Int("savers", 3, "how many processes save")
	restorers := flag.Int("restorers", 2, "how many processes restore")
	flag.IntVar(&w.host, "host", 0, "set for a worker: its number")
	flag.IntVar(&w.hosts, "hosts", 0, "set for a worker: how many there are")
	token := flag.String("token", "", "set for a saver: the transaction to join")
	flag.Parse()
	if flag.NArg() != 1 {
		return errors.New("usage: multihost [-savers N] [-restorers N] FOLDER")
	}
	var err error
	if w.fsys, err = plugins.NewFS(nil); err != nil {
		return err
	}
	defer w.fsys.Close()

	switch uri := flag.Arg(0); {
	case *token != "":
		return w.save(ctx, *token, uri)
	case w.hosts > 0:
		return w.restore(ctx, uri)
	default:
		if err := coordinate(ctx, w.fsys, uri, *savers); err != nil {
			return err
		}
		return runWorkers(ctx, *restorers, uri)
	}
}

// coordinate has the savers stage their shares, and publishes them as the
// folder's latest checkpoint.
func coordinate(ctx context.Context, fsys *filesystem.FS, dir string, hosts int) error {
	tx, err := transaction.Begin(ctx, fsys, dir, nil)
	if err != nil {
		return err
	}
	defer tx.Abort(ctx)
	token, err := tx.Share(ctx)
	if err != nil {
		return err
	}
	manager, err := checkpoint.NewManager(tx.FS(), dir, &checkpoint.ManagerOptions{Keep: 3})
	if err != nil {
		return err
	}
	err = manager.SaveFunc(ctx, step, func(ctx context.Context, fsys *filesystem.FS, prefix string) error {
		if err := runWorkers(ctx, hosts, "-token", token, prefix); err != nil {
			return err
		}
		return checkpoint.Merge(ctx, fsys, prefix, hosts, nil)
	})
	if err := errors.Join(err, manager.Close(ctx)); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// runWorkers runs this program that many times at once.
func runWorkers(ctx context.Context, hosts int, args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for host := range hosts {
		cmd := exec.CommandContext(ctx, self, append([]string{"-host", strconv.Itoa(host), "-hosts", strconv.Itoa(hosts)}, args...)...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		group.Go(cmd.Run)
	}
	return group.Wait()
}

// share returns the worker's rows, and their values. Each element is its own
// position in the table.
func (w worker) share() (tensor.Slice, *tensor.Tensor, error) {
	start, end := int64(rows*w.host/w.hosts), int64(rows*(w.host+1)/w.hosts)
	values := make([]float32, (end-start)*columns)
	for i := range values {
		values[i] = float32(start*columns + int64(i))
	}
	part, err := tensor.Of(tensor.Shape{end - start, columns}, values)
	return tensor.Slice{{Start: start, Length: end - start}}, part, err
}

func (w worker) save(ctx context.Context, token, prefix string) error {
	slice, part, err := w.share()
	if err != nil {
		return err
	}
	tx, err := transaction.Join(ctx, w.fsys, token, nil)
	if err != nil {
		return err
	}
	out, err := checkpoint.Create(ctx, tx.FS(), prefix, &checkpoint.SaveOptions{Host: w.host, Hosts: w.hosts})
	if err != nil {
		return err
	}
	defer out.Abort()
	if err := out.AddSlice("embedding", tensor.Shape{rows, columns}, slice, part); err != nil {
		return err
	}
	if _, err := out.Commit(); err != nil {
		return err
	}
	fmt.Printf("host %d of %d saved rows %v\n", w.host, w.hosts, slice)
	return tx.Leave()
}

// restore fetches only the worker's rows, whichever savers had them.
func (w worker) restore(ctx context.Context, dir string) error {
	slice, want, err := w.share()
	if err != nil {
		return err
	}
	r, err := checkpoint.Open(ctx, w.fsys, dir, nil)
	if err != nil {
		return err
	}
	defer r.Close()
	part, err := r.Read(ctx, "embedding", &checkpoint.ReadOptions{Slice: slice})
	if err != nil {
		return err
	}
	if !part.Equal(want) {
		return fmt.Errorf("rows %v are not as they were saved", slice)
	}
	fmt.Printf("host %d of %d restored rows %v\n", w.host, w.hosts, slice)
	return nil
}
