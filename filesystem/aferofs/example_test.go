package aferofs_test

import (
	"context"
	"fmt"
	"log"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/aferofs"
	"github.com/tffs/tffs/plugins/memory"
)

func ExampleNew() {
	ctx := context.Background()
	fsys := filesystem.New()
	if err := fsys.Register("mem", memory.New(nil)); err != nil {
		log.Fatal(err)
	}

	run := aferofs.New(ctx, fsys, "mem://run")
	if err := afero.WriteFile(run, "notes.txt", []byte("lr 0.01"), 0o644); err != nil {
		log.Fatal(err)
	}

	notes, err := fsys.ReadFile(ctx, "mem://run/notes.txt", nil)
	fmt.Println(string(notes), err)
	// Output: lr 0.01 <nil>
}

func ExampleNewPlugin() {
	ctx := context.Background()
	fsys := filesystem.New()
	storage := afero.NewMemMapFs()
	if err := fsys.Register("app", aferofs.NewPlugin(storage)); err != nil {
		log.Fatal(err)
	}
	if _, err := fsys.WriteFile(ctx, "app:///run/notes.txt", []byte("lr 0.01"), nil); err != nil {
		log.Fatal(err)
	}

	notes, err := afero.ReadFile(storage, "/run/notes.txt")
	fmt.Println(string(notes), err)
	// Output: lr 0.01 <nil>
}
