package cache_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tffs/tffs/cache"
)

func ExampleExpiring() {
	sizes := cache.NewExpiring[string, int64](&cache.ExpiringOptions{MaxAge: time.Minute, MaxEntries: 1024})
	stat := func(context.Context) (int64, error) {
		fmt.Println("asking storage")
		return 42, nil
	}

	ctx := context.Background()
	fmt.Println(sizes.Get(ctx, "model", stat))
	fmt.Println(sizes.Get(ctx, "model", stat))
	sizes.Invalidate("model") // after every write of our own
	fmt.Println(sizes.Get(ctx, "model", stat))
	// Output:
	// asking storage
	// 42 <nil>
	// 42 <nil>
	// asking storage
	// 42 <nil>
}

func ExampleBlocks() {
	const contents = "the quick brown fox jumps over the lazy dog"
	blocks := cache.NewBlocks(&cache.BlocksOptions{BlockSize: 16, MaxBytes: 1024})
	r := blocks.Open(cache.Source{
		Name: "bucket/fox", Version: "1", Size: int64(len(contents)),
		Fetch: func(_ context.Context, p []byte, off int64) error {
			fmt.Println("fetching", len(p), "bytes at", off)
			copy(p, contents[off:])
			return nil
		},
	})
	defer r.Close()

	word := make([]byte, 5)
	for _, off := range []int64{4, 10} {
		if _, err := r.ReadAt(context.Background(), word, off); err != nil {
			log.Fatal(err)
		}
		fmt.Println(string(word))
	}
	// Output:
	// fetching 16 bytes at 0
	// quick
	// brown
}
