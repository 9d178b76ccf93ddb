package plugins_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins"
)

func ExampleNewFS() {
	ctx := context.Background()
	fsys, err := plugins.NewFS(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer fsys.Close()
	fmt.Printf("%q\n", fsys.Schemes())

	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if _, err := fsys.WriteFile(ctx, "mem://notes/a", []byte("hello"), nil); err != nil {
		log.Fatal(err)
	}
	info, err := fsys.Copy(ctx, "mem://notes/a", filesystem.Join(dir, "b"), nil)
	fmt.Println(info.Name, info.Size, err)
	// Output:
	// ["" "file" "gs" "mem" "ram"]
	// b 5 <nil>
}
