package checkpoint_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/plugins/local"
)

func TestFixtures(t *testing.T) {
	fsys := filesystem.New()
	fsys.Register("", local.New(nil))
	for _, c := range fixture.All(t) {
		t.Run(c.Name, func(t *testing.T) {
			r, err := checkpoint.Open(t.Context(), fsys, c.Path(), nil)
			if err != nil {
				t.Fatal(err)
			}
			defer r.Close()
			all, err := r.ReadAll(t.Context(), nil)
			if err != nil {
				t.Fatal(err)
			}
			digests, err := r.Digests(t.Context(), &checkpoint.StreamOptions{Budget: 20000})
			if err != nil {
				t.Fatal(err)
			}
			got := fixture.Listing{Format: string(r.Format())}
			for _, e := range r.Entries() {
				got.Tensors = append(got.Tensors, fixture.Tensor{Name: e.Name, DType: e.DType.String(), Shape: e.Shape, SHA256: checkpoint.Digest(all[e.Name])})
				if digests[e.Name] != checkpoint.Digest(all[e.Name]) {
					t.Errorf("%s: chunks differ", e.Name)
				}
			}
			if diff := cmp.Diff(c.Listing, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
