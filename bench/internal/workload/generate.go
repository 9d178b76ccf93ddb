package workload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/tffs/tffs/tensor"
)

// SmallTensor names a tensor of 4 KiB in the middle of W1.
const SmallTensor = "layer_10/norm1/beta"

// shapes scales W1 by its matrices' rows and W2 by its number of tensors.
func (w Workload) shapes() map[string]tensor.Shape {
	shapes := map[string]tensor.Shape{}
	if w.Kind == W2 {
		for i := range w.scaled(20_000) {
			shapes[fmt.Sprintf("block_%03d/var_%02d", i/100, i%100)] = tensor.Shape{1024}
		}
		return shapes
	}
	const layers, width, hidden, vocabulary = 20, 1024, 4096, 15616
	shapes["embed/tokens"] = tensor.Shape{w.scaled(vocabulary), width}
	shapes["embed/positions"] = tensor.Shape{w.scaled(512), width}
	vectors := []string{"final_norm/gamma", "final_norm/beta", "head/bias"}
	for i := range layers {
		layer := fmt.Sprintf("layer_%02d/", i)
		for name, size := range map[string][2]int64{
			"attention/query": {width, width}, "attention/key": {width, width},
			"attention/value": {width, width}, "attention/output": {width, width},
			"mlp/up": {width, hidden}, "mlp/down": {hidden, width},
		} {
			shapes[layer+name+"/kernel"] = tensor.Shape{w.scaled(size[0]), size[1]}
			shapes[layer+name+"/bias"] = tensor.Shape{size[1]}
		}
		vectors = append(vectors, layer+"norm1/gamma", layer+"norm1/beta", layer+"norm2/gamma", layer+"norm2/beta")
	}
	for _, name := range vectors {
		shapes[name] = tensor.Shape{width}
	}
	return shapes
}

func (w Workload) writeCheckpoint(ctx context.Context, dir string, save Saver) (m Manifest, err error) {
	shapes, random := w.shapes(), rand.New(rand.NewPCG(1, 2))
	names := slices.Sorted(maps.Keys(shapes))
	tensors := map[string]*tensor.Tensor{}
	for _, name := range names {
		t, err := tensor.New(tensor.Float32, shapes[name])
		if err != nil {
			return m, err
		}
		values, err := tensor.Data[float32](t)
		if err != nil {
			return m, err
		}
		for i := range values {
			values[i] = random.Float32() - 0.5
		}
		tensors[name] = t
		m.Bytes += int64(len(t.Bytes()))
	}
	m.Content, m.Names = DigestTensors(tensors), DigestNames(names)
	if t := tensors[SmallTensor]; t != nil {
		m.Small = DigestTensors(map[string]*tensor.Tensor{SmallTensor: t})
	}
	m.Writer, err = save(ctx, filepath.Join(dir, w.Entry()), tensors)
	return m, err
}

// files returns the sorted names of a workload's files, and the size of each.
func (w Workload) files() (names []string, size int64) {
	switch w.Kind {
	case W3:
		return []string{w.Entry()}, w.scaled(1 << 30)
	case W4:
		for i := range w.scaled(2000) {
			names = append(names, fmt.Sprintf("d%03d/e%02d/f%02d.bin", i/100, i/10%10, i%10))
		}
		return names, 16 << 10
	}
	for i := range w.scaled(100_000) {
		names = append(names, fmt.Sprintf("d%04d/f%04d", i/1000, i%1000))
	}
	return names, 0
}

func (w Workload) writeFiles(ctx context.Context, dir string) (Manifest, error) {
	names, size := w.files()
	random, files := rand.NewChaCha8([32]byte{}), Files{}
	for _, name := range names {
		var sum Sum
		data := io.TeeReader(io.LimitReader(random, size), &sum)
		if err := errors.Join(ctx.Err(), writeFile(filepath.Join(dir, name), data)); err != nil {
			return Manifest{}, err
		}
		files[name] = sum
	}
	return Manifest{Bytes: size * int64(len(names)), Content: files.Digest(), Names: DigestNames(names)}, nil
}

func writeFile(path string, r io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, r)
	return errors.Join(err, f.Close())
}
