package checkpoint_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/tensor"
)

func TestVerifyNamesEachBadTensor(t *testing.T) {
	for _, name := range []string{"v2-dtypes", "v2-partitioned", "v2-sharded", "variant"} {
		s, c := newStore(t), fixture.Get(t, name)
		s.copyIn(c.Dir, "mem://d")
		var want []string
		for _, e := range s.open("mem://d").Entries() {
			if p := e.Pieces[len(e.Pieces)-1]; p.Size > 0 {
				s.flip(p.File, p.Offset+p.Size-1)
				want = append(want, fmt.Sprint(e.Name, p.File, p.Offset))
			}
		}
		report, err := s.open("mem://d").Verify(t.Context(), nil)
		s.fails(err, filesystem.ErrCorrupt, "checksum mismatch")
		var got []string
		for _, p := range report.Problems {
			got = append(got, fmt.Sprint(p.Tensor, p.File, p.Offset))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestVerifyCostsTheSameForRowsAndColumns(t *testing.T) {
	s := newStore(t)
	x := s.noise(1, tensor.Float32, 512, 512)
	opts := &checkpoint.VerifyOptions{Budget: 256 << 10} // each piece takes several chunks
	var fetched, reads [2]int64
	for axis := range 2 {
		uri := newDraft(1).addSlices(s, "x", x, bands(x.Shape(), axis, 64)).save(s, fmt.Sprint("mem://d/m", axis))
		r := s.open(uri)
		s.fetched.Store(0)
		s.reads.Store(0)
		report, err := r.Verify(t.Context(), opts)
		s.check(err)
		if report.Verified != 1 {
			t.Errorf("axis %d: %+v", axis, report)
		}
		fetched[axis], reads[axis] = s.fetched.Load(), s.reads.Load()

		p := r.Entries()[0].Pieces[40]
		s.flip(p.File, p.Offset+p.Size/2)
		report, err = s.open(uri).Verify(t.Context(), opts)
		s.fails(err, filesystem.ErrCorrupt, "checksum mismatch")
		if report.Verified != 0 || len(report.Problems) != 1 || report.Problems[0].Offset != p.Offset {
			t.Errorf("axis %d, damaged at %d: %+v", axis, p.Offset, report)
		}
	}
	if fetched[1] != fetched[0] || reads[1] != reads[0] {
		t.Errorf("rows and columns took %v reads of %v bytes", reads, fetched)
	}
}

func TestOneFlippedByteAndAMismatchedPair(t *testing.T) {
	s := newStore(t)
	steps := [2]*draft{newDraft(1), newDraft(1)}
	for step, d := range steps {
		for i := range 5 {
			d.add(fmt.Sprint("w", i), s.noise(uint64(step*i), tensor.Float32, 4))
		}
	}
	const data, hint = "mem://d/m.data-00000-of-00001", "may come from different saves"
	steps[0].save(s, "mem://d/m")
	s.flip(data, 35)
	r := s.open("mem://d/m")
	_, err := r.ReadAll(t.Context(), nil)
	s.fails(err, filesystem.ErrCorrupt, data, `tensor "w2" at offset 32`)
	if report, _ := r.Verify(t.Context(), nil); report.Verified != 4 || len(report.Notes) > 0 || strings.Contains(err.Error(), hint) {
		t.Errorf("%v; %+v", err, report)
	}

	s.put(data, steps[1].shards[0])
	r = s.open("mem://d/m")
	_, err = r.ReadAll(t.Context(), nil)
	s.fails(err, filesystem.ErrCorrupt, hint)
	if report, _ := r.Verify(t.Context(), nil); len(report.Notes) != 1 || !strings.Contains(report.Notes[0], hint) {
		t.Errorf("%+v", report)
	}
}

func TestMissingAndShortData(t *testing.T) {
	s := newStore(t)
	x := s.noise(1, tensor.Float32, 100)
	const data = "mem://d/m.data-00001-of-00002"
	for phrase, content := range map[string][]byte{
		"the data file is missing": nil,
		"it has 399 bytes":         x.Bytes()[:399],
		"Git LFS pointer":          []byte("version https://git-lfs.github.com/spec/v1\n"),
	} {
		newDraft(2).add("a", x).add("b", x).save(s, "mem://d/m")
		kind := filesystem.ErrCorrupt
		if s.put(data, content); content == nil {
			s.drop(data)
			kind = fs.ErrNotExist
		}
		r := s.open("mem://d/m")
		s.fails(r.CheckComplete(), kind, data, phrase)
		_, err := r.ReadAll(t.Context(), nil)
		s.fails(err, kind, data, `"b"`, phrase)
		if report, _ := r.Verify(t.Context(), nil); len(r.Entries()) != 2 || report.Verified != 1 || len(report.Problems) != 1 {
			t.Errorf("%s: %+v", phrase, report)
		}
	}
}

func TestFaultySlices(t *testing.T) {
	s := newStore(t)
	x := s.noise(1, tensor.Float32, 16, 3)
	parts := bands(x.Shape(), 0, 8)
	key := string(bundle.SliceKey("x", parts[3]))
	for phrase, spoil := range map[string]func(*draft){
		"no stored slice covers [6:8, 0:3]": func(d *draft) { delete(d.entries, key) },
		"is stored as float32[1,3]":         func(d *draft) { d.add(key, s.noise(1, tensor.Float32, 1, 3)) },
		"is stored as int32[2,3]":           func(d *draft) { d.add(key, s.noise(1, tensor.Int32, 2, 3)) },
		"[6:8, 0:3] and [7:8, 1:2] overlap": func(d *draft) {
			d.addSlices(s, "x", x, append(slices.Clone(parts), tensor.Slice{{Start: 7, Length: 1}, {Start: 1, Length: 1}}))
		},
	} {
		d := newDraft(1).addSlices(s, "x", x, parts)
		spoil(d)
		r := s.open(d.save(s, "mem://d/m"))
		_, err := r.Read(t.Context(), "x", nil)
		s.fails(err, filesystem.ErrCorrupt, `"x"`, phrase)
		s.fails(r.CheckComplete(), filesystem.ErrCorrupt, phrase)
		rows, err := r.Read(t.Context(), "x", &checkpoint.ReadOptions{Slice: tensor.Slice{{Length: 5}}})
		if err != nil || !rows.Equal(s.noise(1, tensor.Float32, 5, 3)) {
			t.Errorf("%s: the sound rows are %v, %v", phrase, rows, err)
		}
	}
}

func TestEntriesThatLie(t *testing.T) {
	s := newStore(t)
	const huge = 1 << 40
	for phrase, e := range map[string]bundle.Entry{
		"cannot be stored in 8 bytes": {DType: tensor.Float32, Shape: tensor.Shape{huge}, Size: 8},
		"string[1099511627776]":       {DType: tensor.String, Shape: tensor.Shape{huge}, Size: 8},
		"cut short":                   {DType: tensor.Uint8, Shape: tensor.Shape{huge}, Size: huge},
		"overflows":                   {DType: tensor.Uint8, Shape: tensor.Shape{huge, huge}},
		"negative":                    {DType: tensor.Uint8, Shape: tensor.Shape{-1}},
		"data file 7 of 1":            {DType: tensor.Uint8, Shard: 7, Size: 1},
		"no stored slice covers":      {DType: tensor.Uint8, Shape: tensor.Shape{huge}, Slices: []tensor.Slice{{{Length: huge}}}},
	} {
		d := newDraft(1).add("good", tensor.Scalar(1.0))
		d.entries["bad"] = e
		r := s.open(d.save(s, "mem://d/m"))
		_, err := r.ReadAll(t.Context(), nil)
		s.fails(err, filesystem.ErrCorrupt, `"bad"`, phrase)
		if report, _ := r.Verify(t.Context(), nil); report.Verified != 1 || len(report.Problems) != 1 {
			t.Errorf("%s: %+v", phrase, report)
		}
	}

	d := newDraft(1).add("x", tensor.Scalar(1.0))
	for i := range 100 {
		d.entries[fmt.Sprint(i)] = d.entries["x"]
	}
	s.fails(s.openError(d.save(s, "mem://d/m")), filesystem.ErrCorrupt, "entries overlap")
}

func TestDamageToALargeV1Tensor(t *testing.T) {
	s := newStore(t)
	const uri = "mem://d/m"
	p := s.open(s.putV1(uri, s.noise(1, tensor.Float32, 1<<18), nil)).Entries()[0].Pieces[0]
	for _, offset := range []int64{-1, 0, p.Size - 1, p.Size, p.Size + 10} {
		s.flip(uri, p.Offset+offset)
		_, err := s.open(uri).Verify(t.Context(), &checkpoint.VerifyOptions{Budget: 4 << 20})
		s.fails(err, filesystem.ErrCorrupt, `"x"`)
		s.flip(uri, p.Offset+offset)
	}
}

// Whatever is cut from or flipped in a file, the result is right or is called corrupt.
func TestDamageAnywhere(t *testing.T) {
	for _, name := range []string{"v2-partitioned", "variant", "v1-sharded", "safetensors-sharded"} {
		s := newStore(t)
		s.copyIn(fixture.Get(t, name).Dir, "mem://d")
		sound := s.open("mem://d")
		want, err := sound.ReadAll(t.Context(), nil)
		s.check(err)
		for _, file := range sound.Files() {
			data := s.get(file.URI)
			for at := 0; at < len(data); at += 1 + len(data)/100 {
				flipped := slices.Clone(data)
				flipped[at] ^= 1 << (at % 8)
				damaged := [][]byte{data[:at], flipped}
				if sound.Format() == checkpoint.Safetensors {
					damaged = damaged[:1] // these have no checksums
				}
				for _, content := range damaged {
					s.put(file.URI, content)
					got, err := loadAll(s, sound.URI())
					if err == nil && !maps.EqualFunc(got, want, (*tensor.Tensor).Equal) || err != nil && !errors.Is(err, filesystem.ErrCorrupt) {
						t.Fatalf("%s, byte %d of %d: %v", file.URI, at, len(content), err)
					}
				}
			}
			s.put(file.URI, data)
		}
	}
}

func loadAll(s *store, uri string) (map[string]*tensor.Tensor, error) {
	r, err := checkpoint.Open(s.t.Context(), s.FS, uri, nil)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return r.ReadAll(s.t.Context(), nil)
}

func TestLimitsAreRefusedWithoutReading(t *testing.T) {
	s, dir := newStore(t), t.TempDir()
	for _, c := range []struct {
		name, start, phrase string
		size                int64
	}{
		{"m.index", "", "limit of 1 GiB", 1<<30 + 1},
		{"checkpoint", "model_checkpoint_path", "limit of 16 MiB", 16<<20 + 1},
		{"m.safetensors", "\x01\xe1\xf5\x05\x00\x00\x00\x00{", "limit of 100 MB", 200_000_000},
		{"n.safetensors.index.json", "{", "limit of 100 MB", 100_000_001},
	} {
		uri := filesystem.Join(dir, c.name)
		s.put(uri, []byte(c.start))
		s.check(os.Truncate(uri, c.size))
		if n := allocatedBy(func() { s.fails(s.openError(uri), errors.ErrUnsupported, c.name, c.phrase) }); n > 4<<20 {
			t.Errorf("%s: allocated %d bytes", c.name, n)
		}
	}

	d := newDraft(1).add("x", s.noise(1, tensor.Uint8, slices.Repeat([]int64{1}, tensor.MaxRank)...))
	_, err := loadAll(s, d.save(s, "mem://d/m"))
	s.check(err)
	d.entries["y"] = bundle.Entry{Shape: make(tensor.Shape, tensor.MaxRank+1)}
	s.fails(s.openError(d.save(s, "mem://d/m")), errors.ErrUnsupported, `"y"`, "limit of 254")

	d = newDraft(1)
	d.entries[strings.Repeat("n", 1<<16)] = bundle.Entry{DType: tensor.Uint8, Slices: make([]tensor.Slice, 1<<15)}
	s.fails(s.openError(d.save(s, "mem://d/m")), errors.ErrUnsupported, "limit of 1 GiB")
}
