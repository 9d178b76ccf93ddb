package tensor_test

import (
	"fmt"
	"log"

	"github.com/tffs/tffs/tensor"
)

func Example() {
	weights, err := tensor.Of(tensor.Shape{2, 3}, []float32{0.1, 0.2, 0.3, 1, 2, 3})
	if err != nil {
		log.Fatal(err)
	}
	values, err := tensor.Data[float32](weights) // a view, not a copy
	if err != nil {
		log.Fatal(err)
	}
	values[5] = 257
	narrow, err := weights.Convert(tensor.BFloat16)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(narrow)
	// Output: bfloat16[2,3] [[0.100097656 0.20019531 0.30078125] [1 2 256]]
}

func ExampleParseSlice() {
	slice, err := tensor.ParseSlice("[2:, -1]", tensor.Shape{10, 4, 3})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(slice, slice.Shape())
	// Output: [2:10,3:4,0:3] [8,1,3]
}
