package iofs_test

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"log"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/iofs"
	"github.com/tffs/tffs/plugins/memory"
)

func ExampleNew() {
	ctx := context.Background()
	fsys := filesystem.New()
	if err := fsys.Register("mem", memory.New(nil)); err != nil {
		log.Fatal(err)
	}
	for _, uri := range []string{"mem://run/a/events", "mem://run/b/events"} {
		if _, err := fsys.WriteFile(ctx, uri, nil, nil); err != nil {
			log.Fatal(err)
		}
	}

	run := iofs.New(ctx, fsys, "mem://run")
	fmt.Println(fs.Glob(run, "*/events"))
	// Output: [a/events b/events] <nil>
}

//go:embed testdata
var embedded embed.FS

func ExampleNewPlugin() {
	ctx := context.Background()
	fsys := filesystem.New()
	if err := fsys.Register("app", iofs.NewPlugin(embedded)); err != nil {
		log.Fatal(err)
	}
	config, err := fsys.ReadFile(ctx, "app://testdata/models/config.txt", nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", config)
	// Output: layers: 2
}
