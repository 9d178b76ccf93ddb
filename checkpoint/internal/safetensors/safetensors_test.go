package safetensors

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/internal/proptest"
	"github.com/tffs/tffs/tensor"
)

func read(t testing.TB, name string) []byte {
	data, err := os.ReadFile(fixture.Path(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func decodeFile(file []byte) (*Header, error) {
	size, err := HeaderSize(file, int64(len(file)))
	if err != nil {
		return nil, err
	}
	return Decode(file[PrefixSize:][:size], int64(len(file))-PrefixSize-size)
}

func TestEncodeGivesTheReferenceBytes(t *testing.T) {
	file := read(t, "safetensors-single/model.safetensors")
	h, err := decodeFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if !slices.IsSortedFunc(h.Tensors, func(a, b Tensor) int { return CompareTypes(a.DType, b.DType) }) {
		t.Errorf("the reference order is %v", h.Tensors)
	}
	if got, err := h.Encode(); err != nil || !bytes.HasPrefix(file, got) {
		t.Errorf("got %q, %v; want the start of %q", got, err, file)
	}
}

func entry(name, code, shape string, begin, end int) string {
	return fmt.Sprintf(`%q:{"dtype":%q,"shape":%s,"data_offsets":[%d,%d]}`, name, code, shape, begin, end)
}

func object(members ...string) string { return "{" + strings.Join(members, ",") + "}" }

func TestDecodeAccepts(t *testing.T) {
	a, b := entry("a", "U8", "[1]", 0, 1), entry("b", "U8", "[ 3 , 1 ]", 1, 4)
	for text, want := range map[string][]string{
		object(b, a):                                           {"a", "b"},
		" \n" + object(a, b) + "\r\n ":                         {"a", "b"},
		object(a, `"__metadata__":null`, b):                    {"a", "b"},
		object(a, entry("a", "F32", "[]", 0, 4)):               {"a"},
		object(entry("", "F4", "[8]", 0, 4)):                   {""},
		object(a, b, entry("c", "I8", "[0]", 1, 1)):            {"a", "c", "b"},
		object(a, strings.Replace(b, "{", `{"note":[{}],`, 1)): {"a", "b"},
	} {
		h, err := Decode([]byte(text), 4)
		if err != nil || !slices.EqualFunc(h.Tensors, want, func(t Tensor, name string) bool { return t.Name == name }) {
			t.Errorf("%s: got %+v, %v", text, h, err)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	whole := entry("a", "F32", "[]", 0, 4)
	for text, want := range map[string]string{
		"":                                          "not a JSON object",
		"[]":                                        "not a JSON object",
		"{" + whole:                                 "not closed",
		"{" + whole + "]":                           "not closed",
		"{\"\xff\":1}":                              "not UTF-8",
		object(whole) + "\x00":                      "follows its JSON",
		object(`"a":null`):                          "needs a shape",
		object(`"__metadata__":{"n":1}`):            "strings to strings",
		object(entry("a", "f32", "[]", 0, 4)):       `unknown dtype "f32"`,
		object(entry("a", "F32", "null", 0, 4)):     "not an array",
		object(entry("a", "F32", "[-1]", 0, 4)):     "not a size",
		object(entry("a", "F32", "[1.0]", 0, 4)):    "not a size",
		object(entry("a", "F32", "[2]", 0, 4)):      "does not fill",
		object(entry("a", "F4", "[9]", 0, 4)):       "does not fill",
		object(entry("a", "F32", "[2]", 0, 8)):      "truncated",
		object(entry("a", "U8", "[3]", 0, 3)):       "1 bytes after",
		object(entry("a", "U8", "[3]", 1, 4)):       "1 bytes before",
		object(whole, entry("b", "U8", "[]", 3, 4)): `"a" and "b" overlap`,
		object(entry("a", "F32", "[4611686018427387905]", 0, 4)):            "does not fill",
		object(entry("a", "F32", "[4294967296,4294967296]", 0, 0)):          "overflows",
		object(entry("a", "F32", "["+strings.Repeat("1,", 254)+"1]", 0, 4)): "limit of 254",
	} {
		if _, err := Decode([]byte(text), 4); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", text, err, want)
		}
	}
}

func TestHeaderSizeLimits(t *testing.T) {
	start := func(n uint64) []byte { return binary.LittleEndian.AppendUint64(nil, n) }
	if _, err := HeaderSize(start(MaxHeaderSize+1), 1<<40); !errors.Is(err, ErrTooLarge) {
		t.Errorf("above the limit: %v", err)
	}
	if size, err := HeaderSize(start(MaxHeaderSize), 1<<40); size != MaxHeaderSize {
		t.Errorf("at the limit: %d, %v", size, err)
	}
	if _, err := HeaderSize(start(9), 16); err == nil {
		t.Error("a header longer than its file passed")
	}
}

func TestEncodeRefuses(t *testing.T) {
	for want, h := range map[string]Header{
		"no string type": {Tensors: []Tensor{{DType: tensor.String}}},
		"reserves":       {Tensors: []Tensor{{Name: metadataKey, DType: tensor.Bool}}},
		"names in UTF-8": {Tensors: []Tensor{{Name: "\xff", DType: tensor.Bool}}},
		"negative":       {Tensors: []Tensor{{DType: tensor.Bool, Shape: tensor.Shape{-1}}}},
		"text in UTF-8":  {Metadata: map[string]string{"k": "\xff"}},
	} {
		if _, err := h.Encode(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestChecksumsCountOnlyInTheirOwnHeader(t *testing.T) {
	h := Header{Checksums: Present, Tensors: []Tensor{{Name: "w", DType: tensor.Float32, CRC: 0xe3069283}}}
	start, err := h.Encode()
	if err != nil {
		t.Fatal(err)
	}
	text := string(start[PrefixSize:])
	var rewritten bytes.Buffer
	if err := json.Compact(&rewritten, []byte(text)); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]Checksums{
		text:                                   Present,
		rewritten.String():                     Stale,
		strings.Replace(text, "F32", "I32", 1): Stale,
		strings.Replace(text, "e3069283", "e306", 1): Stale,
		strings.Replace(text, `"1:`, `"2:`, 1):       UnknownVersion,
		strings.Replace(text, checksumKey, "k", 1):   Absent,
	} {
		got, err := Decode([]byte(text), 4)
		if err != nil || got.Checksums != want || (got.Tensors[0].CRC == 0xe3069283) != (want == Present) {
			t.Errorf("%s: got %+v, %v; want %v", text, got, err, want)
		}
	}
}

func TestHeaderRoundTrip(t *testing.T) {
	one := rapid.Custom(func(t *rapid.T) Tensor {
		return Tensor{
			Name:  rapid.String().Draw(t, "name"),
			DType: rapid.SampledFrom(tensor.DTypes()).Filter(Supports).Draw(t, "dtype"),
			Shape: rapid.SliceOfN(rapid.Int64Range(0, 3), 0, 3).Draw(t, "shape"),
			CRC:   rapid.Uint32().Draw(t, "crc"),
		}
	})
	proptest.Check(t, func(t *rapid.T) {
		want := &Header{
			Tensors:   rapid.SliceOfDistinct(one, func(t Tensor) string { return t.Name }).Draw(t, "tensors"),
			Metadata:  rapid.MapOf(rapid.String(), rapid.String()).Draw(t, "metadata"),
			Checksums: Present,
		}
		file, err := want.Encode()
		if err != nil {
			t.Fatal(err)
		}
		want.Tensors, _ = place(want.Tensors)
		for _, x := range want.Tensors {
			file = append(file, make([]byte, x.End-x.Begin)...)
		}
		slices.SortFunc(want.Tensors, byPosition)
		got, err := decodeFile(file)
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Fatalf("error %v, difference %s", err, diff)
		}
	})
}

func TestIndex(t *testing.T) {
	text := read(t, "safetensors-sharded/model.safetensors.index.json")
	x, err := DecodeIndex(append([]byte("\ufeff"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...))
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{ShardName("model", 0, 2), ShardName("model", 1, 2)}; !slices.Equal(x.Files(), want) {
		t.Errorf("files %q, want %q", x.Files(), want)
	}
	if got, err := x.Encode(224); err != nil || !bytes.Equal(got, text) {
		t.Errorf("got %s, %v; want %s", got, err, text)
	}
	for _, file := range []string{"", "../x", "a/../../x", `..\x`, "/x", `C:\x`, "gs://b/x"} {
		if _, err := DecodeIndex(fmt.Appendf(nil, `{"weight_map":{"w":%q}}`, file)); err == nil {
			t.Errorf("shard %q passed", file)
		}
	}
	for text, want := range map[string]string{"": "line 1:", "{\r\n\"weight_map\": {},\r\n}\r\n": "line 3:", "{\"a\n": "line 1:"} {
		if _, err := DecodeIndex([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(read(f, "safetensors-single/model.safetensors"))
	sealed, _ := (&Header{Checksums: Present, Tensors: []Tensor{{Name: "w", DType: tensor.Bool}}}).Encode()
	f.Add(append(sealed, 1))
	f.Fuzz(func(t *testing.T, file []byte) {
		h, err := decodeFile(file)
		if err != nil || slices.ContainsFunc(h.Tensors, func(t Tensor) bool { return t.DType == 0 }) {
			return
		}
		start, err := h.Encode()
		if err != nil {
			t.Fatal(err)
		}
		again, err := decodeFile(append(start, file[PrefixSize+binary.LittleEndian.Uint64(file):]...))
		if err != nil || !cmp.Equal(h.Tensors, again.Tensors) {
			t.Fatalf("%+v became %+v, %v", h, again, err)
		}
	})
}

func FuzzDecodeIndex(f *testing.F) {
	f.Add(read(f, "safetensors-sharded/model.safetensors.index.json"))
	f.Fuzz(func(t *testing.T, text []byte) {
		x, err := DecodeIndex(text)
		if err != nil {
			return
		}
		for _, file := range x.Files() {
			if slices.Contains(strings.Split(file, "/"), "..") || file[0] == '/' {
				t.Fatalf("shard %q leaves the folder", file)
			}
		}
	})
}

func BenchmarkHeader(b *testing.B) {
	for _, n := range []int{20_000, 200_000} {
		h := Header{Checksums: Present}
		for i := range n {
			h.Tensors = append(h.Tensors, Tensor{Name: fmt.Sprintf("layers.%d.weight", i), DType: tensor.Uint8, Shape: tensor.Shape{1, 1}})
		}
		b.Run(fmt.Sprint("tensors=", n), func(b *testing.B) {
			for b.Loop() {
				start, err := h.Encode()
				if err == nil {
					_, err = Decode(start[PrefixSize:], int64(n))
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
