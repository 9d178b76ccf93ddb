package checkpoint_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/tensor"
)

// The bubble also fails the test if a goroutine outlives the stream.
func TestStreamReadsAheadByItsBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		const size, budget = 16 << 10, 1 << 20
		d := newDraft(2)
		for i := range 256 {
			d.add(fmt.Sprint(i), s.noise(1, tensor.Uint8, size))
		}
		r := s.open(d.save(s, "mem://d/m"))
		s.fetched.Store(0)
		var consumed int64
		for _, err := range r.Stream(t.Context(), &checkpoint.StreamOptions{Budget: budget}) {
			s.check(err)
			synctest.Wait()
			if ahead := s.fetched.Load() - consumed; ahead > budget || ahead < budget/2 {
				t.Fatalf("%d bytes were read ahead", ahead)
			}
			if consumed += size; consumed == 2*budget {
				break
			}
		}
	})
}

func TestStreamOrderAndErrors(t *testing.T) {
	s := newStore(t)
	x := s.noise(1, tensor.Float32, 5000)
	newDraft(1).add("c", x).add("a", x).add("b", x).save(s, "mem://d/m")
	s.flip("mem://d/m.data-00000-of-00001", 20000)
	r := s.open("mem://d/m")
	for _, c := range []struct{ names, want []string }{
		{nil, []string{"c", "a failed", "b"}},
		{[]string{"b", "a", "b"}, []string{"b", "a failed"}},
		{[]string{"a", "z"}, []string{" failed"}},
	} {
		var tensors, chunks []string
		outcome := map[bool]string{true: " failed"}
		opts := &checkpoint.StreamOptions{Names: c.names, Budget: 16 << 10}
		for item, err := range r.Stream(t.Context(), opts) {
			tensors = append(tensors, item.Name+outcome[err != nil])
		}
		for chunk, err := range r.Chunks(t.Context(), opts) {
			if chunk.Last || err != nil {
				chunks = append(chunks, chunk.Name+outcome[err != nil])
			}
		}
		if !slices.Equal(tensors, c.want) || !slices.Equal(chunks, c.want) {
			t.Errorf("tensors %q, chunks %q, want %q", tensors, chunks, c.want)
		}
	}
	_, err := r.Digests(t.Context(), nil)
	s.fails(err, filesystem.ErrCorrupt, `"a"`)
}

func TestCancelledStreamSaysSo(t *testing.T) {
	s := newStore(t)
	r := s.open(newDraft(1).add("x", s.noise(1, tensor.Uint8, 1000)).save(s, "mem://d/m"))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	report, err := r.Verify(ctx, &checkpoint.VerifyOptions{Budget: 1 << 10, Progress: func(_, _ int64) { cancel() }})
	if s.fails(err, context.Canceled); report != nil {
		t.Errorf("an unfinished check reported %+v", report)
	}
}
