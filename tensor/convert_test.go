package tensor

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"math"
	"os"
	"testing"

	"github.com/x448/float16"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type recordedCast struct {
	DType   DType
	Judge   string
	Data    []byte
	Results []recordedCast
}

func (c recordedCast) tensor() *Tensor {
	return must(FromBytes(c.DType, Shape{int64(len(c.Data) / c.DType.Size())}, c.Data))
}

func reals(t *Tensor) []float64 { return must(Data[float64](must(t.Convert(Float64)))) }

// promised reports whether the recorded answer for v is one that we promise.
func (c recordedCast) promised(from DType, v float64) bool {
	if c.DType.IsInteger() && (from.IsFloat() || from.IsComplex()) {
		// Out of range, the answer depends on the processor.
		limits := reals(must(Vector(math.Inf(-1), math.Inf(1)).Convert(c.DType)))
		return v >= limits[0] && v < limits[1]
	}
	if c.Judge == "tensorflow" && v != 0 && math.Abs(v) < 0x1p-126 && (c.DType == Bool || from.Size() > 4 || c.DType.Size() > 4) {
		return false // TensorFlow has the processor flush float32 subnormals to zero.
	}
	// ml_dtypes rounds a float64 twice, where TensorFlow rounds it once.
	roundedTwice := c.Judge == "ml_dtypes" && c.DType.IsFloat() && c.DType.Size() == 1 && from.alignment() == 8
	return !roundedTwice || float64(float32(v)) == v
}

func TestConvertMatchesTensorFlow(t *testing.T) {
	var sources []recordedCast
	unzipped := must(gzip.NewReader(bytes.NewReader(must(os.ReadFile("testdata/casts.json.gz")))))
	if err := json.NewDecoder(unzipped).Decode(&sources); err != nil || len(sources) != 22 {
		t.Fatalf("read %d sources: %v", len(sources), err)
	}
	for _, source := range sources {
		values := reals(source.tensor())
		for _, result := range source.Results {
			got, size := must(source.tensor().Convert(result.DType)), result.DType.Size()
			gotValues, wantValues := reals(got), reals(result.tensor())
			for i, v := range values {
				g, w := got.Bytes()[i*size:][:size], result.Data[i*size:][:size]
				bothNaN := math.IsNaN(gotValues[i]) && math.IsNaN(wantValues[i])
				if !bytes.Equal(g, w) && !bothNaN && result.promised(source.DType, v) {
					t.Errorf("%v %v to %v = %x, %s gives %x", source.DType, v, result.DType, g, result.Judge, w)
					break
				}
			}
		}
	}
}

func TestConvertSaturates(t *testing.T) {
	src := Vector(math.Inf(-1), -1e30, -1.9, math.NaN(), 1e30)
	for dtype, want := range map[DType]string{
		Int4:   "[-8 -8 -1 0 7]",
		Uint4:  "[0 0 0 0 15]",
		QUint8: "[0 0 0 0 255]",
		QInt16: "[-32768 -32768 -1 0 32767]",
		Int32:  "[-2147483648 -2147483648 -1 0 2147483647]",
		Int64:  "[-9223372036854775808 -9223372036854775808 -1 0 9223372036854775807]",
		Uint64: "[0 0 0 0 18446744073709551615]",
	} {
		if got := must(src.Convert(dtype)).Summary(nil); got != want {
			t.Errorf("%v: got %s, want %s", dtype, got, want)
		}
	}
}

func TestConvertReadsLooseBytes(t *testing.T) {
	for dtype, want := range map[DType]string{Int4: "[-1 -1 2]", Uint4: "[15 15 2]", Bool: "[1 1 1]", QInt8: "[15 -1 2]"} {
		src := must(FromBytes(dtype, Shape{3}, []byte{0x0f, 0xff, 2}))
		if got := must(src.Convert(Int32)).Summary(nil); got != want {
			t.Errorf("%v: got %s, want %s", dtype, got, want)
		}
	}
}

func TestFloat16FastPathsMatchLibrary(t *testing.T) {
	halves := make([]F16, 1<<16)
	for i := range halves {
		halves[i] = F16(i)
	}
	var floats []float32
	for i, f := range must(Data[float32](must(Vector(halves...).Convert(Float32)))) {
		bits := math.Float32bits(f)
		if want := math.Float32bits(halves[i].Float32()); bits != want {
			t.Fatalf("%04x widens to %08x, want %08x", i, bits, want)
		}
		for _, offset := range []uint32{0, 0xfff, 0x1000, 0x1001} {
			floats = append(floats, math.Float32frombits(bits+offset))
		}
	}
	for i, h := range must(Data[F16](must(Vector(floats...).Convert(Float16)))) {
		if want := float16.Fromfloat32(floats[i]).Bits(); uint16(h) != want {
			t.Fatalf("%v narrows to %04x, want %04x", floats[i], h, want)
		}
	}
}

func TestConvertIntoOverwritesEveryDType(t *testing.T) {
	for _, from := range DTypes() {
		for _, to := range DTypes() {
			if !from.IsNumeric() || !to.IsNumeric() {
				continue
			}
			dst := must(New(to, Shape{2}))
			copy(dst.Bytes(), bytes.Repeat([]byte{0xa5}, 32))
			err := ConvertInto(dst, must(Vector(0.0, 1).Convert(from)))
			if want := must(Vector(0.0, 1).Convert(to)); err != nil || !dst.Equal(want) {
				t.Errorf("from %v: got %v, %v; want %v", from, dst, err, want)
			}
			if empty := must(must(New(from, Shape{0, 2})).Convert(to)); empty.Len() != 0 {
				t.Errorf("an empty %v became %v", from, empty)
			}
		}
	}
}

func BenchmarkConvert(b *testing.B) {
	values := make([]float32, 1<<20)
	for i := range values {
		values[i] = float32(math.Sin(float64(i)))
	}
	for _, pair := range [][2]DType{
		{Float32, BFloat16}, {BFloat16, Float32}, {Float32, Float16}, {Float16, Float32},
		{BFloat16, Float16}, {Float32, Float64}, {Float32, Float8E4M3FN}, {Float8E4M3FN, Float32},
	} {
		b.Run(pair[0].String()+"-"+pair[1].String(), func(b *testing.B) {
			src := must(Vector(values...).Convert(pair[0]))
			dst := must(New(pair[1], src.Shape()))
			b.SetBytes(int64(len(src.Bytes())))
			for b.Loop() {
				if err := ConvertInto(dst, src); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
