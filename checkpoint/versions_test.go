package checkpoint_test

import (
	"errors"
	"os"
	"runtime"
	"testing"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/tensor"
)

// readsOf tries each way of reading tensor "x", and returns the errors. A read
// that succeeds must give want.
func readsOf(s *store, r *checkpoint.Reader, want *tensor.Tensor) []error {
	ctx, slice := s.t.Context(), tensor.Slice{{Start: 1, Length: 2}}
	wantPart, err := want.Slice(slice)
	s.check(err)
	whole, wholeErr := r.Read(ctx, "x", nil)
	part, partErr := r.Read(ctx, "x", &checkpoint.ReadOptions{Slice: slice})
	digests, digestErr := r.Digests(ctx, nil)
	_, verifyErr := r.Verify(ctx, nil)
	if wholeErr == nil && !whole.Equal(want) || partErr == nil && !part.Equal(wantPart) || digestErr == nil && digests["x"] != checkpoint.Digest(want) {
		s.t.Fatalf("read %v and %v, want %v", whole, part, want)
	}
	return []error{wholeErr, partErr, digestErr, verifyErr}
}

func TestChangesUnderAReader(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let open files be replaced")
	}
	s := newStore(t)
	old, next := s.noise(1, tensor.Float32, 8), newDraft(1).add("x", s.noise(2, tensor.Float32, 8))
	const data = ".data-00000-of-00001"
	for name, change := range map[string]func(prefix string){
		"replaced":      func(prefix string) { next.save(s, prefix) },
		"half replaced": func(prefix string) { s.put(prefix+data, next.shards[0]) },
		"pruned":        func(prefix string) { s.drop(prefix+".index", prefix+data) },
	} {
		for _, prefix := range []string{"mem://d/m", t.TempDir() + "/m"} {
			r := s.open(newDraft(1).add("x", old).save(s, prefix))
			change(prefix)
			for _, err := range readsOf(s, r, old) {
				if err != nil && (!errors.Is(err, filesystem.ErrChanged) || prefix != "mem://d/m") {
					t.Errorf("%s, %s: %v", prefix, name, err)
				}
			}
		}
	}
}

// Tools such as cp overwrite a file in place, which an open file does not survive.
func TestRewriteInPlaceIsAChange(t *testing.T) {
	s := newStore(t)
	old := s.noise(1, tensor.Float32, 8)
	for _, size := range []int64{4, 9} {
		prefix := newDraft(1).add("x", old).save(s, t.TempDir()+"/m")
		r := s.open(prefix)
		s.check(os.WriteFile(prefix+".data-00000-of-00001", s.noise(2, tensor.Float32, size).Bytes(), 0o600))
		for _, err := range readsOf(s, r, old) {
			s.fails(err, filesystem.ErrChanged, prefix)
		}
	}
}

func TestDataThatArrivesAfterOpenIsAChange(t *testing.T) {
	s := newStore(t)
	x := s.noise(1, tensor.Float32, 8)
	d := newDraft(1).add("x", x)
	s.put("mem://d/m.index", d.index(s))
	r := s.open("mem://d/m")
	s.put("mem://d/m.data-00000-of-00001", d.shards[0])
	for _, err := range readsOf(s, r, x) {
		s.fails(err, filesystem.ErrChanged, "m.data-00000-of-00001")
	}
}
