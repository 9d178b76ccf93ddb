package gcs_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
)

func ExampleNew() {
	emulator, err := gcstest.Start(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer emulator.Close()
	ctx := context.Background()

	plugin, err := gcs.New(&gcs.Options{
		Endpoint:   emulator.URL(), // leave this out for the real service
		PartSize:   16 << 20,
		StatMaxAge: gcs.Off,
	})
	if err != nil {
		log.Fatal(err)
	}
	fsys := filesystem.New()
	defer fsys.Close()
	if err := fsys.Register("gs", plugin); err != nil {
		log.Fatal(err)
	}

	if _, err := fsys.WriteFile(ctx, "gs://my-bucket/notes", []byte("hello"), nil); err != nil {
		log.Fatal(err)
	}
	data, err := fsys.ReadFile(ctx, "gs://my-bucket/notes", nil)
	if err != nil {
		log.Fatal(err)
	}
	stats := plugin.Stats()
	fmt.Printf("%s, in %d requests\n", data, stats.Requests-stats.Hedges)
	// Output: hello, in 2 requests
}

func ExamplePlugin_Configure() {
	plugin, err := gcs.New(&gcs.Options{StallTimeout: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	defer plugin.Close()

	if err := plugin.Configure(map[string]string{"part_size": "16MiB"}); err != nil {
		log.Fatal(err)
	}
	for _, s := range plugin.Settings() {
		if s.Name == "part_size" || s.Name == "stall_timeout" {
			fmt.Println(s.Name, s.Value, s.Source)
		}
	}
	// Output:
	// part_size 16MiB configure
	// stall_timeout 1m0s options
}
