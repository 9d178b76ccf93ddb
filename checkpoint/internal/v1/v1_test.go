package v1

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/checkpoint/internal/table"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/tensor"
)

func readFile(t testing.TB, name string) (file []byte, values map[string][]byte) {
	t.Helper()
	values = map[string][]byte{}
	file, err := os.ReadFile(name)
	if err == nil {
		err = table.Scan(file, func(key, value []byte) error {
			values[string(key)] = value
			return nil
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return file, values
}

func decode(value []byte, dtype tensor.DType, shape tensor.Shape) (*tensor.Tensor, error) {
	t, err := tensor.New(dtype, shape)
	if err != nil {
		return nil, err
	}
	return t, Decode(t, value)
}

func TestRewritesTensorFlowsBytes(t *testing.T) {
	for _, c := range fixture.All(t) {
		if !strings.HasPrefix(c.Name, "v1-") {
			continue
		}
		names, _ := filepath.Glob(filepath.Join(c.Dir, "*.ckpt*"))
		for _, name := range names {
			t.Run(c.Name, func(t *testing.T) { rewrite(t, name) })
		}
	}
}

func rewrite(t *testing.T, name string) {
	want, values := readFile(t, name)
	metas, err := ParseMeta(values[""])
	if err != nil {
		t.Fatal(err)
	}
	var got bytes.Buffer
	w, err := NewWriter(&got, metas)
	if err != nil {
		t.Fatal(err)
	}
	for _, part := range w.Pending() {
		value := values[string(bundle.SliceKey(part.Name, part.spelled))]
		decoded, err := decode(value, part.DType, part.Slice.Shape())
		if err == nil {
			err = w.Add(decoded)
		}
		if err != nil {
			t.Fatalf("%s: %v", part.Name, err)
		}
		if prefix, ok := RawPrefix(part.Name, part.spelled, part.DType, len(decoded.Bytes())); ok && !bytes.Equal(append(prefix, decoded.Bytes()...), value) {
			t.Errorf("%s is not its raw prefix and its bytes", part.Name)
		}
	}
	if err := w.Finish(); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("wrote %d bytes that differ from TensorFlow's %d: %v", got.Len(), len(want), err)
	}
}

func TestDecodeWantsEveryElementOnce(t *testing.T) {
	for _, stored := range []*tensor.Tensor{tensor.Vector[float32](1, 2), tensor.Vector[int16](-1, 2), tensor.Vector("a", "b")} {
		value := appendValue(nil, "x", Whole(stored.Shape()), stored)
		for _, count := range []int64{1, 3} {
			if got, err := decode(value, stored.DType(), tensor.Shape{count}); err == nil {
				t.Errorf("%v was read as %v", stored, got)
			}
		}
	}
}

func TestWriterRefusals(t *testing.T) {
	if _, err := NewWriter(io.Discard, []Meta{{Name: "x", DType: tensor.BFloat16}}); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("bfloat16: %v", err)
	}
	w, err := NewWriter(io.Discard, []Meta{{Name: "x", DType: tensor.Float32, Shape: tensor.Shape{2}}})
	if err != nil {
		t.Fatal(err)
	}
	if w.Add(tensor.Vector[float32](1)) == nil || w.Finish() == nil {
		t.Error("a tensor of another shape, or none, was accepted")
	}
}

func FuzzValues(f *testing.F) {
	_, values := readFile(f, fixture.Get(f, "v1-partitioned").Path())
	f.Add(values[""], uint8(0), uint16(0))
	for _, seed := range []*tensor.Tensor{tensor.Vector[float64](1, 2), tensor.Vector[int8](-1), tensor.Vector("a", "")} {
		f.Add(appendValue(nil, "x", nil, seed), uint8(seed.DType()), uint16(seed.Len()))
	}
	f.Fuzz(func(t *testing.T, data []byte, dtype uint8, count uint16) {
		if metas, err := ParseMeta(data); err == nil {
			if again, err := ParseMeta(appendMeta(nil, metas)); err != nil || len(again) != len(metas) {
				t.Errorf("%v became %v: %v", metas, again, err)
			}
		}
		if want, err := decode(data, tensor.DType(dtype), tensor.Shape{int64(count)}); err == nil {
			if got, err := decode(appendValue(nil, "x", nil, want), want.DType(), want.Shape()); err != nil || !got.Equal(want) {
				t.Errorf("%v became %v: %v", want, got, err)
			}
		}
	})
}
