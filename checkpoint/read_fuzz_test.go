package checkpoint_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/checkpoint/internal/table"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/tensor"
)

// exercise reads whatever is at uri. Each failure must be of a documented kind,
// and the ways of reading must agree on whether there is one.
func exercise(t *testing.T, s *store, uri string) {
	r, err := checkpoint.Open(t.Context(), s.FS, uri, nil)
	if err == nil {
		defer r.Close()
		var all map[string]*tensor.Tensor
		all, err = r.ReadAll(t.Context(), nil)
		digests, digestErr := r.Digests(t.Context(), &checkpoint.StreamOptions{Budget: 64 << 10})
		for name, value := range all {
			if digestErr != nil || digests[name] != checkpoint.Digest(value) {
				t.Fatalf("%q differs when read in chunks: %v", name, digestErr)
			}
		}
	}
	if err != nil && !errors.Is(err, filesystem.ErrCorrupt) && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
}

// FuzzTableValue replaces one value in a V2 index or a V1 file, under valid checksums.
func FuzzTableValue(f *testing.F) {
	type pair struct{ key, value []byte }
	read := func(name string) []byte {
		data, err := os.ReadFile(fixture.Path(f, name))
		if err != nil {
			f.Fatal(err)
		}
		return data
	}
	data, tables := read("v2-partitioned/model.data-00000-of-00001"), map[bool][]pair{}
	for isV2, name := range map[bool]string{true: "v2-partitioned/model.index", false: "v1-partitioned/model.ckpt"} {
		if err := table.Scan(read(name), func(key, value []byte) error {
			f.Add(isV2, uint8(len(tables[isV2])), value)
			tables[isV2] = append(tables[isV2], pair{bytes.Clone(key), value})
			return nil
		}); err != nil {
			f.Fatal(err)
		}
	}
	f.Fuzz(func(t *testing.T, isV2 bool, at uint8, value []byte) {
		s := newStore(t)
		var file bytes.Buffer
		b := table.NewBuilder(&file)
		for i, p := range tables[isV2] {
			if i == int(at)%len(tables[isV2]) {
				p.value = value
			}
			s.check(b.Add(p.key, p.value))
		}
		s.check(b.Finish())
		s.put("mem://d/m.data-00000-of-00001", data)
		s.put(map[bool]string{true: "mem://d/m.index", false: "mem://d/m"}[isV2], file.Bytes())
		exercise(t, s, "mem://d/m")
	})
}

// FuzzOpen tries any bytes as a file whose name does not say what it is.
func FuzzOpen(f *testing.F) {
	for _, name := range []string{"run/checkpoint", "v1-partitioned/model.ckpt", "safetensors-sharded/model-00001-of-00002.safetensors"} {
		data, err := os.ReadFile(fixture.Path(f, name))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s := newStore(t)
		s.put("mem://d/file", data)
		exercise(t, s, "mem://d/file")
	})
}
