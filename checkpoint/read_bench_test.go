package checkpoint_test

import (
	"fmt"
	"testing"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/tensor"
)

func manyTensors(s *store, dir string, n int, length int64) string {
	d, x := newDraft(1), s.noise(1, tensor.Float32, length)
	for i := range n {
		d.add(fmt.Sprintf("block_%04d/var_%02d", i/100, i%100), x)
	}
	return d.save(s, dir+"/m")
}

func benchmarkReads(b *testing.B, s *store, uri string) {
	for _, c := range []struct {
		name string
		read func(*checkpoint.Reader) error
	}{
		{"List", func(r *checkpoint.Reader) error { return r.CheckComplete() }},
		{"ReadAll", func(r *checkpoint.Reader) error { _, err := r.ReadAll(b.Context(), nil); return err }},
		{"Cast", func(r *checkpoint.Reader) error {
			_, err := r.ReadAll(b.Context(), &checkpoint.ReadAllOptions{Cast: tensor.BFloat16})
			return err
		}},
		{"Verify", func(r *checkpoint.Reader) error { _, err := r.Verify(b.Context(), nil); return err }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				r, err := checkpoint.Open(b.Context(), s.FS, uri, nil)
				s.check(err)
				s.check(c.read(r))
				s.check(r.Close())
			}
		})
	}
}

func BenchmarkReadManyTensors(b *testing.B) {
	for _, n := range []int{20_000, 200_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			s := newStore(b)
			benchmarkReads(b, s, manyTensors(s, b.TempDir(), n, 1024))
		})
	}
}

func BenchmarkReadLargeTensors(b *testing.B) {
	s := newStore(b)
	benchmarkReads(b, s, manyTensors(s, b.TempDir(), 16, 4<<20))
}

func BenchmarkReadManySlices(b *testing.B) {
	for axis, name := range []string{"Rows", "Columns"} {
		for _, n := range []int64{1000, 10_000} {
			b.Run(fmt.Sprint(name, n), func(b *testing.B) {
				s := newStore(b)
				shape := tensor.Shape{128, 128}
				shape[axis] = 8 * n
				parts := bands(shape, axis, n)
				prefix := newDraft(1).addSlices(s, "x", s.noise(1, tensor.Float32, shape...), parts).save(s, b.TempDir()+"/m")
				benchmarkReads(b, s, prefix)
				b.Run("EachSlice", func(b *testing.B) {
					r := s.open(prefix)
					for b.Loop() {
						for _, slice := range parts {
							_, err := r.Read(b.Context(), "x", &checkpoint.ReadOptions{Slice: slice})
							s.check(err)
						}
					}
				})
			})
		}
	}
}
