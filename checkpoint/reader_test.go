package checkpoint_test

import (
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/tensor"
)

func TestEveryWayOfReadingAgreesWithTheRealReaders(t *testing.T) {
	for _, c := range fixture.All(t) {
		t.Run(c.Name, func(t *testing.T) {
			s := newStore(t)
			r := s.open(c.Path())
			all, err := r.ReadAll(t.Context(), nil)
			s.check(err)
			mapping, err := r.Map(t.Context(), nil)
			s.check(err)
			defer mapping.Close()
			digests, err := r.Digests(t.Context(), &checkpoint.StreamOptions{Budget: 64 << 10})
			s.check(err)
			streamed := map[string]*tensor.Tensor{}
			for item, err := range r.Stream(t.Context(), &checkpoint.StreamOptions{Budget: 64 << 10}) {
				s.check(err)
				streamed[item.Name] = item.Tensor
			}

			got, shapes, dtypes := fixture.Listing{Format: string(r.Format())}, r.Shapes(), r.DTypes()
			for _, e := range r.Entries() {
				got.Tensors = append(got.Tensors, fixture.Tensor{Name: e.Name, DType: e.DType.String(), Shape: e.Shape, SHA256: digests[e.Name]})
				want := all[e.Name]
				if checkpoint.Digest(want) != digests[e.Name] || !want.Equal(streamed[e.Name]) || !want.Equal(mapping.Tensors[e.Name]) {
					t.Errorf("%s: the ways of reading disagree", e.Name)
				}
				if !r.Has(e.Name) || !want.Shape().Equal(shapes[e.Name]) || want.DType() != dtypes[e.Name] {
					t.Errorf("%s is listed as %v%v and read as %v", e.Name, dtypes[e.Name], shapes[e.Name], want)
				}
			}
			if diff := cmp.Diff(c.Listing, got); diff != "" {
				t.Error(diff)
			}
			report, err := r.Verify(t.Context(), nil)
			s.check(err)
			if report.Verified+len(report.Unverified) != len(all) || (report.Verified == 0) != (r.Format() == checkpoint.Safetensors) {
				t.Errorf("report: %+v", report)
			}
		})
	}
}

func TestEntriesAndFiles(t *testing.T) {
	s := newStore(t)
	x := s.noise(1, tensor.Float32, 4, 3)
	r := s.open(newDraft(2).addSlices(s, "x", x, bands(x.Shape(), 0, 2)).save(s, "mem://d/m"))
	want := checkpoint.Entry{Name: "x", DType: tensor.Float32, Shape: tensor.Shape{4, 3}, Bytes: 48, Pieces: []checkpoint.Piece{
		{File: "mem://d/m.data-00000-of-00002", Size: 24, Slice: tensor.Slice{{Length: 2}, {Length: 3}}, Checksummed: true},
		{File: "mem://d/m.data-00001-of-00002", Size: 24, Slice: tensor.Slice{{Start: 2, Length: 2}, {Length: 3}}, Checksummed: true},
	}}
	r.Entries()[0].Shape[0] = 99 // the caller's own
	if got, _ := r.Entry("x"); !cmp.Equal(got, want) {
		t.Error(cmp.Diff(want, got))
	}
	if files := r.Files(); len(files) != 3 || files[0].Size != 24 || files[1].Index || !files[2].Index || files[2].URI != "mem://d/m.index" {
		t.Errorf("files: %+v", files)
	}
	s.check(r.Close())
	_, err := r.Read(t.Context(), "x", nil)
	s.fails(err, fs.ErrClosed)
}

func TestRoles(t *testing.T) {
	s := newStore(t)
	for name, want := range map[string][2]bool{"keras-adam": {true, true}, "slots": {true, true}, "mlp": {true, false}} {
		r := s.open(fixture.Get(t, name).Path())
		roles, err := r.Roles(t.Context())
		s.check(err)
		var got [2]bool // weights and optimizer state were seen
		for _, e := range r.Entries() {
			role := roles[e.Name]
			got[1] = got[1] || role.Optimizer
			got[0] = got[0] || !role.Optimizer && len(e.Shape) == 2 && !strings.Contains(role.Name, "ATTRIBUTES")
		}
		if got != want {
			t.Errorf("%s: %+v", name, roles)
		}
	}

	w := tensor.Scalar[float32](1)
	roles, err := s.open(newDraft(1).add("w", w).add("w/Adam", w).save(s, "mem://d/m")).Roles(t.Context())
	if want := (map[string]checkpoint.Role{"w": {Name: "w", Path: "w"}, "w/Adam": {Name: "w/Adam", Path: "w/Adam", Optimizer: true}}); err != nil || !cmp.Equal(roles, want) {
		t.Errorf("without a graph: %+v, %v", roles, err)
	}
}

func TestSafetensorsIndexAndShardsDisagree(t *testing.T) {
	s := newStore(t)
	const index = "mem://d/m.safetensors.index.json"
	s.put("mem://d/a.safetensors", safetensorsOf(`{"__metadata__":{"k":"v"},"a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},"b":{"dtype":"F4","shape":[2],"data_offsets":[1,2]}}`, 2))
	s.put(index, []byte(`{"weight_map": {"a": "a.safetensors"}}`))
	r := s.open(index)
	if !r.Has("b") || len(r.Warnings()) != 1 || r.Metadata()["k"] != "v" {
		t.Errorf("entries %v, warnings %q, metadata %v", r.Entries(), r.Warnings(), r.Metadata())
	}
	report, err := r.Verify(t.Context(), nil)
	s.check(err)
	if notes := strings.Join(report.Notes, "\n"); !slices.Equal(report.Unverified, []string{"a", "b"}) ||
		!strings.Contains(notes, "a.safetensors has no checksums") || !strings.Contains(notes, "F4") {
		t.Errorf("report: %+v", report)
	}

	s.put(index, []byte(`{"weight_map": {"c": "a.safetensors"}}`))
	s.fails(s.openError(index), filesystem.ErrCorrupt, `"c"`, "a.safetensors")
	s.put(index, []byte(`{"weight_map": {"a": "a.safetensors", "c": "c.safetensors"}}`))
	s.fails(s.openError(index), fs.ErrNotExist, "c.safetensors", "shard 2 of 2 is missing")
}
