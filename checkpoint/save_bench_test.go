package checkpoint_test

import (
	"fmt"
	"testing"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/tensor"
)

// eachFormat benchmarks saving tensors in dir.
func eachFormat(b *testing.B, dir string, tensors tensorMap) {
	for _, c := range []struct {
		format checkpoint.Format
		name   string
	}{{checkpoint.V2, "v2"}, {checkpoint.V1, "v1"}, {checkpoint.Safetensors, "m.safetensors"}} {
		b.Run(string(c.format), func(b *testing.B) {
			s := newStore(b)
			var size int64
			for _, t := range tensors {
				size += int64(len(t.Bytes()))
			}
			b.SetBytes(size)
			b.ReportAllocs()
			for b.Loop() {
				s.save(dir+"/"+c.name, tensors, &checkpoint.SaveOptions{Format: c.format})
			}
		})
	}
}

func numberedTensors(n int, value *tensor.Tensor) tensorMap {
	tensors := make(tensorMap, n)
	for i := range n {
		tensors[fmt.Sprintf("model/layers/%d/kernel", i)] = value
	}
	return tensors
}

func BenchmarkSaveManyTensors(b *testing.B) {
	for _, n := range []int{20_000, 200_000} {
		tensors := numberedTensors(n, newStore(b).noise(1, tensor.Float32, 4, 4))
		b.Run(fmt.Sprint("tensors=", n), func(b *testing.B) { eachFormat(b, memRun, tensors) })
	}
}

func BenchmarkSaveLargeTensorsToDisk(b *testing.B) {
	eachFormat(b, b.TempDir(), numberedTensors(16, newStore(b).noise(1, tensor.Float32, 4<<20)))
}

func BenchmarkSaveAndRestoreTree(b *testing.B) {
	for _, n := range []int{20_000, 200_000} {
		b.Run(fmt.Sprint("variables=", n), func(b *testing.B) {
			s := newStore(b)
			tree := treeOf(numberedTensors(n, s.noise(1, tensor.Float32, 4, 4)))
			b.ReportAllocs()
			for b.Loop() {
				s.saveTree(memRun, tree, nil)
				_, err := s.open(memRun).Restore(b.Context(), tree, nil)
				s.check(err)
			}
		})
	}
}

func BenchmarkSaveManySlices(b *testing.B) {
	for _, n := range []int64{1_000, 10_000, 100_000} {
		b.Run(fmt.Sprint("slices=", n), func(b *testing.B) {
			s := newStore(b)
			row := s.noise(1, tensor.Float32, 1, 16)
			b.ReportAllocs()
			for b.Loop() {
				w := s.create(memRun, nil)
				for i := range n {
					s.check(w.AddSlice("table", tensor.Shape{n, 16}, rowsOf(i, 1), row))
				}
				s.commit(w)
			}
		})
	}
}
