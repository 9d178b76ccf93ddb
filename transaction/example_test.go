package transaction_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/memory"
	"github.com/tffs/tffs/transaction"
)

func memoryFS() *filesystem.FS {
	fsys := filesystem.New()
	if err := fsys.Register("mem", memory.New(nil)); err != nil {
		log.Fatal(err)
	}
	return fsys
}

func printFiles(ctx context.Context, fsys *filesystem.FS, dir string) {
	for info, err := range fsys.List(ctx, dir, nil) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(info.Name, info.Size)
	}
}

func publish(ctx context.Context, fsys *filesystem.FS, data, index []byte) error {
	tx, err := transaction.Begin(ctx, fsys, "mem://run", nil)
	if err != nil {
		return err
	}
	defer tx.Abort(ctx) // harmless once Commit has succeeded
	if _, err := tx.FS().WriteFile(ctx, "mem://run/model.data", data, nil); err != nil {
		return err
	}
	last := &filesystem.CreateOptions{Rank: 1} // appears after the data
	if _, err := tx.FS().WriteFile(ctx, "mem://run/model.index", index, last); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

func Example() {
	ctx, fsys := context.Background(), memoryFS()
	if err := publish(ctx, fsys, []byte("weights"), []byte("names")); err != nil {
		log.Fatal(err)
	}
	printFiles(ctx, fsys, "mem://run")
	// Output:
	// model.data 7
	// model.index 5
}

func stageShard(ctx context.Context, fsys *filesystem.FS, token, name string, shard []byte) error {
	tx, err := transaction.Join(ctx, fsys, token, nil)
	if err != nil {
		return err
	}
	if _, err := tx.FS().WriteFile(ctx, filesystem.Join(tx.Root(), name), shard, nil); err != nil {
		return err
	}
	return tx.Leave()
}

func ExampleJoin() {
	ctx, fsys := context.Background(), memoryFS()
	tx, err := transaction.Begin(ctx, fsys, "mem://run", nil)
	if err != nil {
		log.Fatal(err)
	}
	token, err := tx.Share(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, name := range []string{"shard-0", "shard-1"} { // each could be another host
		if err := stageShard(ctx, fsys, token, name, []byte("weights")); err != nil {
			log.Fatal(err)
		}
	}
	if err := tx.Commit(ctx); err != nil {
		log.Fatal(err)
	}
	printFiles(ctx, fsys, "mem://run")
	// Output:
	// shard-0 7
	// shard-1 7
}

func ExampleView() {
	ctx, fsys := context.Background(), memoryFS()
	if err := publish(ctx, fsys, []byte("weights"), []byte("names")); err != nil {
		log.Fatal(err)
	}
	var index, data []byte
	err := transaction.View(ctx, fsys, "mem://run", nil, func(view *filesystem.FS) (err error) {
		if index, err = view.ReadFile(ctx, "mem://run/model.index", nil); err != nil {
			return err
		}
		data, err = view.ReadFile(ctx, "mem://run/model.data", nil)
		return err
	})
	fmt.Printf("%s %s %v\n", index, data, err)
	// Output: names weights <nil>
}

func ExampleConflictError() {
	ctx, fsys := context.Background(), memoryFS()
	tx, err := transaction.Begin(ctx, fsys, "mem://run", nil)
	if err != nil {
		log.Fatal(err)
	}
	if err := tx.Add(ctx, "mem://run/model.index"); err != nil {
		log.Fatal(err)
	}
	if err := publish(ctx, fsys, []byte("weights"), []byte("names")); err != nil {
		log.Fatal(err)
	}
	err = tx.Commit(ctx)
	fmt.Println(errors.Is(err, transaction.ErrConflict))
	fmt.Println(err)
	// Output:
	// true
	// commit mem://run: transaction conflict: mem://run/model.index was created by another writer
}

func ExampleRecover() {
	ctx, fsys := context.Background(), memoryFS()
	tx, err := transaction.Begin(ctx, fsys, "mem://run", nil)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := tx.FS().WriteFile(ctx, "mem://run/model.data", []byte("weights"), nil); err != nil {
		log.Fatal(err)
	}
	// The process dies here, and another cleans up.
	report, err := transaction.Recover(ctx, fsys, "mem://run", &transaction.RecoverOptions{OlderThan: -1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(report.Aborted), "aborted,", report.Aborted[0].Bytes, "bytes freed")
	// Output: 1 aborted, 7 bytes freed
}
