package plugin_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"github.com/tffs/tffs/examples/plugin"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/filesystem/fstest"
)

func TestConformance(t *testing.T) {
	fstest.Run(t, func(t *testing.T) (*filesystem.FS, string) {
		fsys := filesystem.New()
		t.Cleanup(func() { fsys.Close() })
		if err := fsys.Register("s3", plugin.New(newFakeClient())); err != nil {
			t.Fatal(err)
		}
		return fsys, "s3://my-bucket/tests"
	}, nil)
}

func Example() {
	ctx, client := context.Background(), newFakeClient()
	fsys := filesystem.New()
	defer fsys.Close()
	if err := fsys.Register("s3", plugin.New(client)); err != nil {
		log.Fatal(err)
	}
	if _, err := fsys.WriteFile(ctx, "s3://my-bucket/vocab.txt", []byte("cat dog eel"), nil); err != nil {
		log.Fatal(err)
	}

	f, err := fsys.Open(ctx, "s3://my-bucket/vocab.txt", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()
	word := make([]byte, 3)
	for _, off := range []int64{0, 8} {
		if _, err := f.ReadAt(ctx, word, off); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s after %d request\n", word, client.gets)
	}
	// Output:
	// cat after 1 request
	// eel after 1 request
}
