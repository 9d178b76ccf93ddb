package tensor

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
)

func second[T any](_ T, err error) error { return err }

func TestDTypeNames(t *testing.T) {
	// In the order of TensorFlow's numbers, from 1.
	const names = "float32 float64 int32 uint8 int16 int8 string complex64 int64 bool qint8 quint8 qint32 " +
		"bfloat16 qint16 quint16 uint16 complex128 float16 resource variant uint32 uint64 float8_e5m2 " +
		"float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz int4 uint4"
	for i, name := range strings.Fields(names) {
		d := DType(i + 1)
		var decoded DType
		err := json.Unmarshal(must(json.Marshal(d)), &decoded)
		if d.String() != name || err != nil || decoded != d {
			t.Errorf("dtype %d is %v and decodes as %v, %v; want %s", d, d, decoded, err, name)
		}
		if d.IsFloat() != strings.Contains(name, "float") || d.IsQuantized() != (name[0] == 'q') ||
			d.IsComplex() != (name[0] == 'c') || d.IsInteger() != (name[0] == 'i' || name[0] == 'u') {
			t.Errorf("%v is in the wrong class", d)
		}
	}
	for text, want := range map[string]DType{" BF16\r\n": BFloat16, "tf.half": Float16, "DT_FLOAT": Float32} {
		if got, err := ParseDType(text); got != want {
			t.Errorf("ParseDType(%q) = %v, %v", text, got, err)
		}
	}
	if d := DType(-4); d.Valid() || d.Size() != 0 || d.String() != "dtype(-4)" {
		t.Errorf("%v passes for a dtype", d)
	}
}

func TestBadInputNamesTheCause(t *testing.T) {
	pair := Vector[float32](1, 2)
	for _, c := range []struct {
		err  error
		want string
	}{
		{second(ParseDType("float33")), `unknown dtype "float33"`},
		{second(New(Float32, Shape{-1})), "negative"},
		{second(New(Float32, Shape{1 << 32, 1 << 31})), "overflows"},
		{second(New(Float32, Shape{0, 1 << 62, 4})), "overflows"},
		{second(New(String, Shape{1 << 50})), "too large"},
		{second(New(Resource, nil)), "cannot hold resource"},
		{second(New(Bool, make(Shape, MaxRank+1))), "limit of 254"},
		{second(Shape{1 << 62}.NumBytes(Float32)), "overflows"},
		{second(FromBytes(String, nil, nil)), "no fixed size"},
		{second(FromBytes(Int32, Shape{2}, make([]byte, 7))), "takes 8 bytes, got 7"},
		{second(Of(Shape{3}, []bool{true})), "has 3 elements, got 1"},
		{second(Data[int32](pair)), "cannot view a float32 tensor as int32"},
		{second(Data[int32](nil)), "nil"},
		{second(pair.Reshape(Shape{3})), "cannot reshape"},
		{second(pair.Convert(String)), "cannot convert float32 to string"},
		{second(pair.Slice(Slice{{1, math.MaxInt64}})), "outside shape"},
		{second(pair.Slice(Slice{{3, ToEnd}})), "outside shape"},
		{second(pair.Slice(Slice{{0, 1}, {0, 1}})), "more dimensions"},
		{second(Partial(2, Unknown).Merge(Partial(3, 1))), "[2,?] and [3,1] are incompatible"},
		{ConvertInto(Scalar(1.0), pair), "shape [2] into one of shape []"},
		{Copy(pair, nil, Vector(1.0, 2), nil), "float64 elements into a float32"},
		{Copy(pair, Slice{{0, 1}}, pair.Clone(), nil), "box of shape [2] into one of shape [1]"},
		{Copy(&Tensor{}, nil, pair, nil), "constructor"},
	} {
		if c.err == nil || !strings.Contains(c.err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", c.err, c.want)
		}
	}
}

func TestFromBytesSharesOnlyAlignedMemory(t *testing.T) {
	memory := must(New(Uint8, Shape{16})).Bytes()
	memory[4] = 7
	aligned, unaligned := must(FromBytes(Int32, nil, memory[4:8])), must(FromBytes(Int32, nil, memory[3:7]))
	memory[4] = 9
	if a, u := must(Data[int32](aligned))[0], must(Data[int32](unaligned))[0]; a != 9 || u != 7<<8 {
		t.Errorf("aligned holds %d and unaligned %d, want 9 and %d", a, u, 7<<8)
	}
	allocations := testing.AllocsPerRun(100, func() { aligned = must(FromBytes(Float32, Shape{2, 2}, memory)) })
	if allocations != 1 {
		t.Errorf("FromBytes allocates %v times, want 1", allocations)
	}
}

func TestTensorKeepsItsOwnShape(t *testing.T) {
	for _, shape := range []Shape{{1}, {1, 1, 1, 1, 1, 1}} {
		x := must(New(Int8, shape))
		shape[0] = 5
		if x.Shape()[0] != 1 {
			t.Errorf("the shape changed to %v", x.Shape())
		}
	}
}

func TestCloneSharesNothing(t *testing.T) {
	numbers, words, payload := []int16{1}, []string{"a"}, Opaque{1}
	originals := []*Tensor{Vector(numbers...), Vector(words...), Vector(payload)}
	var clones []*Tensor
	for _, x := range originals {
		clones = append(clones, x.Clone())
	}
	if !slices.EqualFunc(originals, clones, (*Tensor).Equal) {
		t.Fatalf("clones of %v are %v", originals, clones)
	}
	numbers[0], words[0], payload[0] = 2, "b", 2
	for i, x := range originals {
		if x.Equal(clones[i]) {
			t.Errorf("the clone of %v followed it", x)
		}
	}
}

func TestPartialShape(t *testing.T) {
	var open PartialShape
	batch := Partial(-7, 3)
	if !open.Matches(Shape{4}) || !batch.Matches(Shape{0, 3}) || batch.Matches(Shape{3}) || Partial().Matches(Shape{1}) {
		t.Error("Matches is wrong")
	}
	if _, known := batch.Shape(); known || open.Rank() != Unknown || open.String() != "<unknown>" {
		t.Errorf("%v or %v claims to be known", batch, open)
	}
	merged := must(must(open.Merge(batch)).Merge(Partial(2, Unknown)))
	if shape, known := merged.Shape(); !known || !shape.Equal(Shape{2, 3}) || batch.String() != "[?,3]" {
		t.Errorf("merging into %v gave %v", batch, merged)
	}
}

func TestSummary(t *testing.T) {
	for _, c := range []struct {
		x    *Tensor
		opts SummaryOptions
		want string
	}{
		{Scalar[float32](0.1), SummaryOptions{}, "0.1"},
		{Vector(BF16(0x3fc0), BF16(0xff80)), SummaryOptions{}, "[1.5 -Inf]"},
		{Vector[complex64](1 - 2i), SummaryOptions{}, "[(1-2i)]"},
		{Vector(true, false), SummaryOptions{}, "[true false]"},
		{Scalar(Opaque{1, 2}), SummaryOptions{}, "<variant of 2 bytes>"},
		{Scalar("\x1b[2J\n\xff\u202e"), SummaryOptions{}, `"\x1b[2J\n\xff\u202e"`},
		{Scalar("aé!"), SummaryOptions{MaxStringBytes: 2}, `"a"...(4 bytes)`},
		{must(New(Int8, Shape{1 << 40, 0})), SummaryOptions{MaxElements: -1}, "[]"},
		{counting(Shape{100}), SummaryOptions{MaxElements: 5}, "[0 1 2 ... 98 99]"},
		{counting(Shape{100}), SummaryOptions{MaxElements: 1}, "[0 ...]"},
		{counting(Shape{10, 10}), SummaryOptions{MaxElements: 4}, "[[0 ... 9] ... [90 ... 99]]"},
		{counting(Shape{2, 2, 1}), SummaryOptions{Multiline: true}, "[[[0]\n  [1]]\n\n [[2]\n  [3]]]"},
	} {
		if got := c.x.Summary(&c.opts); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
	if text := counting(slices.Repeat(Shape{2}, 16)).String(); len(text) > 1000 {
		t.Errorf("a summary of rank 16 takes %d bytes", len(text))
	}
}

// counting returns a tensor whose elements are their own positions.
func counting(shape Shape) *Tensor {
	x := must(New(Int32, shape))
	values := must(Data[int32](x))
	for i := range values {
		values[i] = int32(i)
	}
	return x
}

func TestMissingTensorsAreErrors(t *testing.T) {
	for _, missing := range []*Tensor{nil, {}} {
		_, sliced := missing.Slice(nil)
		_, reshaped := missing.Reshape(Shape{0})
		if !errors.Is(sliced, errNil) || !errors.Is(reshaped, errNil) {
			t.Errorf("Slice gave %v and Reshape %v, want %v", sliced, reshaped, errNil)
		}
	}
}
