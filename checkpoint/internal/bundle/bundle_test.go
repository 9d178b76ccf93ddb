package bundle

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tffs/tffs/checkpoint/internal/table"
	"github.com/tffs/tffs/checkpoint/internal/wire"
	"github.com/tffs/tffs/internal/crc"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/internal/proptest"
	"github.com/tffs/tffs/tensor"
)

func readIndex(t testing.TB, prefix string) map[string][]byte {
	t.Helper()
	values := map[string][]byte{}
	file, err := os.ReadFile(prefix + IndexSuffix)
	if err == nil {
		err = table.Scan(file, func(key, value []byte) error {
			values[string(key)] = value
			return nil
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func TestReencodesTensorFlowsBytes(t *testing.T) {
	for _, c := range fixture.All(t) {
		indexes, _ := filepath.Glob(filepath.Join(c.Dir, "*"+IndexSuffix))
		for _, index := range indexes {
			t.Run(c.Name, func(t *testing.T) { reencode(t, index[:len(index)-len(IndexSuffix)]) })
		}
	}
}

func reencode(t *testing.T, prefix string) {
	values := readIndex(t, prefix)
	header, err := ParseHeader(values[""])
	if err != nil || !bytes.Equal(header.Append(nil), values[""]) {
		t.Fatalf("header %x gives %+v, %v", values[""], header, err)
	}
	delete(values, "")
	for key, value := range values {
		e, err := ParseEntry(value, nil)
		if err != nil || !bytes.Equal(e.Append(nil), value) {
			t.Fatalf("%q: entry %x gives %+v, %v", key, value, e, err)
		}
		for _, s := range e.Slices {
			if values[string(SliceKey(key, s))] == nil {
				t.Errorf("%q: no key for slice %v", key, s)
			}
		}
		if e.DType.IsNumeric() || len(e.Slices) > 0 {
			continue
		}
		data, err := os.ReadFile(DataName(prefix, e.Shard, header.Shards))
		if err != nil {
			t.Fatal(err)
		}
		data = data[e.Offset:][:e.Size]
		decoded, sum, err := Decode(data, e.DType, e.Shape, false)
		if err != nil || sum != e.CRC {
			t.Fatalf("%q: checksum %08x, want %08x: %v", key, sum, e.CRC, err)
		}
		if got, sum := Encode(decoded); !bytes.Equal(got, data) || sum != e.CRC {
			t.Errorf("%q is encoded as %x, want %x", key, got, data)
		}
	}
}

func TestHeaderVersions(t *testing.T) {
	for version, readable := range map[string]bool{
		"": true, "\x08\x63": true, "\x10\x01": true, "\x18\x02": true,
		"\x10\x02": false, "\x18\x01": false, "\x1a\x02\x03\x01": false,
	} {
		_, err := ParseHeader(wire.AppendBytes([]byte{8, 1}, 3, []byte(version)))
		if readable && err != nil || !readable && !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("version %x: %v", version, err)
		}
	}
}

func TestRankLimit(t *testing.T) {
	for rank, want := range map[int]error{tensor.MaxRank: nil, tensor.MaxRank + 1: wire.ErrRank} {
		for _, e := range []Entry{{Shape: make(tensor.Shape, rank)}, {Slices: []tensor.Slice{make(tensor.Slice, rank)}}} {
			if _, err := ParseEntry(e.Append(nil), nil); !errors.Is(err, want) {
				t.Errorf("rank %d: %v", rank, err)
			}
		}
	}
}

func TestSliceKey(t *testing.T) {
	key := SliceKey("a\x00\xff", tensor.Slice{{Length: tensor.ToEnd}, {Start: 63, Length: 64}, {Start: 8192, Length: 1 << 20}})
	if got, want := hex.EncodeToString(key), "006100ffff0000010103807fbfc040e02000f0100000"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	proptest.Check(t, func(t *rapid.T) {
		a, b := rapid.Int64().Draw(t, "a"), rapid.Int64().Draw(t, "b")
		if bytes.Compare(appendOrdered(nil, a), appendOrdered(nil, b)) != cmp.Compare(a, b) {
			t.Fatal("the codes sort otherwise than the numbers")
		}
	})
}

func TestBigEndian(t *testing.T) {
	sum := crc.Checksum([]byte{0, 0, 0, 2})
	masked := table.Mask(sum)
	data := []byte{2, byte(masked >> 24), byte(masked >> 16), byte(masked >> 8), byte(masked), 'h', 'i'}
	got, gotSum, err := Decode(data, tensor.String, nil, true)
	if err != nil || !got.Equal(tensor.Scalar("hi")) || gotSum != crc.Update(sum, data[1:]) {
		t.Errorf("got %v, %08x, %v", got, gotSum, err)
	}
	number := []byte{1, 2, 3, 4, 5, 6, 7, 8}
	if SwapBytes(number, tensor.Complex64); !slices.Equal(number, []byte{4, 3, 2, 1, 8, 7, 6, 5}) {
		t.Errorf("a complex number is swapped to %v", number)
	}
}

func FuzzEntry(f *testing.F) {
	for _, value := range readIndex(f, fixture.Get(f, "v2-partitioned").Path()) {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if h, err := ParseHeader(data); err == nil {
			if again, err := ParseHeader(h.Append(nil)); err != nil || again != h {
				t.Errorf("%+v became %+v: %v", h, again, err)
			}
		}
		if e, err := ParseEntry(data, nil); err == nil {
			again, err := ParseEntry(e.Append(nil), nil)
			if len(e.Slices) > 0 {
				again.CRC = e.CRC
			}
			if err != nil || !reflect.DeepEqual(again, e) {
				t.Errorf("%+v became %+v: %v", e, again, err)
			}
		}
	})
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []*tensor.Tensor{tensor.Vector("a", "", "bcd"), tensor.Vector(tensor.Opaque("ab"), nil)} {
		data, _ := Encode(seed)
		f.Add(data, int64(seed.Len()))
	}
	f.Fuzz(func(t *testing.T, data []byte, count int64) {
		for _, dtype := range []tensor.DType{tensor.String, tensor.Variant} {
			if decoded, sum, err := Decode(data, dtype, tensor.Shape{count}, false); err == nil {
				if _, again := Encode(decoded); again != sum {
					t.Errorf("%v has checksums %08x and %08x", decoded, sum, again)
				}
			}
		}
	})
}
