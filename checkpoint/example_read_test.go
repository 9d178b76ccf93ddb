package checkpoint_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/local"
	"github.com/tffs/tffs/tensor"
)

// openExample opens one of the checkpoints that TensorFlow wrote for the tests.
func openExample(name string) *checkpoint.Reader {
	fsys := filesystem.New()
	if err := fsys.Register("", local.New(nil)); err != nil {
		log.Fatal(err)
	}
	r, err := checkpoint.Open(context.Background(), fsys, "../testdata/"+name, nil)
	if err != nil {
		log.Fatal(err)
	}
	return r
}

func ExampleOpen() {
	ctx := context.Background()
	fsys := filesystem.New() // plugins.NewFS also knows gs:// and mem://
	if err := fsys.Register("", local.New(nil)); err != nil {
		log.Fatal(err)
	}

	r, err := checkpoint.Open(ctx, fsys, "../testdata/v2-partitioned", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	for _, e := range r.Entries() {
		fmt.Println(e.Name, e.DType, e.Shape, e.Bytes)
	}

	all, err := r.ReadAll(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	bias, err := tensor.Data[float32](all["bias"])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Format(), len(bias))
	// Output:
	// bias float32 [4] 16
	// embedding float32 [10,4] 160
	// grid int64 [4,6] 192
	// tf-v2 4
}

func ExampleReader_Read() {
	ctx, r := context.Background(), openExample("v2-partitioned")
	defer r.Close()

	rows, err := r.Read(ctx, "embedding", &checkpoint.ReadOptions{
		Slice: tensor.Slice{{Start: 2, Length: 5}},
		DType: tensor.BFloat16,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(rows.DType(), rows.Shape())
	// Output: bfloat16 [5,4]
}

// This loads a model and leaves its optimizer's state behind.
func ExampleReader_Roles() {
	ctx, r := context.Background(), openExample("run")
	defer r.Close()

	roles, err := r.Roles(ctx)
	if err != nil {
		log.Fatal(err)
	}
	weights, err := r.ReadAll(ctx, &checkpoint.ReadAllOptions{
		Filter: func(e checkpoint.Entry) bool { return e.DType.IsFloat() && !roles[e.Name].Optimizer },
	})
	if err != nil {
		log.Fatal(err)
	}
	var paths []string
	for name := range weights {
		paths = append(paths, roles[name].Path)
	}
	slices.Sort(paths)
	fmt.Println(strings.Join(paths, " "))
	// Output: model/hidden/bias model/hidden/kernel model/output/bias model/output/kernel
}

func ExampleReader_Stream() {
	ctx, r := context.Background(), openExample("safetensors-sharded")
	defer r.Close()

	for item, err := range r.Stream(ctx, &checkpoint.StreamOptions{Budget: 64 << 20}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(item.Name, item.Tensor.Shape())
	}
	// Output:
	// layer0/bias [4]
	// layer0/kernel [6,4]
	// layer1/bias [4]
	// layer1/kernel [6,4]
}

func ExampleReader_Chunks() {
	ctx, r := context.Background(), openExample("v2-partitioned")
	defer r.Close()

	// A budget this small is only for show.
	for c, err := range r.Chunks(ctx, &checkpoint.StreamOptions{Names: []string{"embedding"}, Budget: 4096}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(c.Start, c.Values.Len(), c.Last)
	}
	// Output:
	// 0 16 false
	// 16 16 false
	// 32 8 true
}

func ExampleReader_Verify() {
	ctx, r := context.Background(), openExample("v2-sharded")
	defer r.Close()

	report, err := r.Verify(ctx, nil)
	if report == nil {
		log.Fatal(err) // it could not finish
	}
	for _, problem := range report.Problems {
		fmt.Println(problem.Tensor, problem.File, problem.Offset, problem.Err)
	}
	fmt.Println(report.Verified, "verified;", len(report.Unverified), "without checksums")
	// Output: 6 verified; 0 without checksums
}
