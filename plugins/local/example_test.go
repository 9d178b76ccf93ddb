package local_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/local"
)

// An FS with only this plugin links no cloud code.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	fsys := filesystem.New()
	defer fsys.Close()
	disk := local.New(nil)
	if err := errors.Join(fsys.Register("", disk), fsys.Register("file", disk)); err != nil {
		log.Fatal(err)
	}

	path := filesystem.Join(dir, "run/config.json")
	once := &filesystem.CreateOptions{If: filesystem.IfAbsent()}
	for _, text := range []string{"first", "second"} {
		_, err := fsys.WriteFile(ctx, path, []byte(text), once)
		fmt.Println(text, "refused:", errors.Is(err, filesystem.ErrPrecondition))
	}
	data, err := fsys.ReadFile(ctx, path, nil)
	fmt.Println(string(data), err)
	// Output:
	// first refused: false
	// second refused: true
	// first <nil>
}
