package memory_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/memory"
)

// Under the scheme gs, memory stands in for a bucket in a unit test.
func ExampleNew() {
	ctx, fsys := context.Background(), filesystem.New()
	defer fsys.Close()
	if err := fsys.Register("gs", memory.New(nil)); err != nil {
		log.Fatal(err)
	}
	if _, err := fsys.WriteFile(ctx, "gs://bucket/run/notes", []byte("hello"), nil); err != nil {
		log.Fatal(err)
	}
	for info, err := range fsys.List(ctx, "gs://bucket", &filesystem.ListOptions{Recursive: true}) {
		fmt.Println(info.URI, info.Size, err)
	}
	// Output: gs://bucket/run/notes 5 <nil>
}
