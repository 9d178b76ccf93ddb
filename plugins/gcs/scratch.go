package gcs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/filesystem"
)

const (
	// cleanupTimeout bounds the removal of parts, which no caller can cancel.
	cleanupTimeout     = 30 * time.Second
	cleanupConcurrency = 64
	// maxPartDigits is room in a name for the number of any part.
	maxPartDigits = 12
)

// partPrefix returns the start of the names of one upload's parts. They lie
// beside the target, where the same permissions apply, and their random part
// spreads them over the service's index.
func partPrefix(target string) string {
	return target[:strings.LastIndexByte(target, '/')+1] + filesystem.PartPrefix + newToken() + "-"
}

// scratch keeps track of the parts of one upload that may exist.
type scratch struct {
	s      *session
	prefix objectKey

	mu    sync.Mutex
	count int
	// live has each part's generation, or 0 if an attempt to make it may still
	// land. Such a part stays listed until the very end.
	live map[objectKey]int64
}

func (s *session) newScratch(target objectKey) *scratch {
	return &scratch{s: s, prefix: objectKey{target.bucket, partPrefix(target.name)}, live: map[objectKey]int64{}}
}

// fits reports whether the parts' names are short enough to be legal.
func (sc *scratch) fits() bool { return len(sc.prefix.name)+maxPartDigits <= maxNameLength }

func (sc *scratch) next() objectKey {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	sc.count++
	return objectKey{sc.prefix.bucket, sc.prefix.name + strconv.Itoa(sc.count)}
}

// create carries out a write that makes a part.
func (sc *scratch) create(ctx context.Context, w *write) (*object, error) {
	w.scratch = true
	o, err := sc.s.writeAt(ctx, w, 0, filesystem.Condition{})
	sc.mu.Lock()
	defer sc.mu.Unlock()
	switch {
	case w.doubt:
		sc.live[w.key] = 0
	case err == nil:
		sc.live[w.key] = o.gen
	}
	if doubt, ok := errors.AsType[*doubtError](err); ok {
		// Whatever became of the part, the caller's file is untouched.
		err = fmt.Errorf("storing a part: %w", doubt.cause)
	}
	if w.kind == kindUpload {
		err = missingBucket(w.key, err)
	}
	return o, err
}

// forget drops parts that are known to be gone.
func (sc *scratch) forget(keys []objectKey) {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	for _, key := range keys {
		if sc.live[key] != 0 {
			delete(sc.live, key)
		}
	}
}

// removeAll removes every part that may exist, even if ctx has ended.
func (sc *scratch) removeAll(ctx context.Context) error {
	sc.mu.Lock()
	keys := slices.Collect(maps.Keys(sc.live))
	sc.mu.Unlock()
	if len(keys) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if err := sc.remove(ctx, keys); err != nil {
		return fmt.Errorf("removing gs://%s*: %w", sc.prefix, err)
	}
	return nil
}

func (sc *scratch) remove(ctx context.Context, keys []objectKey) error {
	var g errgroup.Group
	g.SetLimit(cleanupConcurrency)
	for _, key := range keys {
		g.Go(func() error { return sc.removeOne(ctx, key, false) })
	}
	return g.Wait()
}

// removeOne removes a part, if it exists.
func (sc *scratch) removeOne(ctx context.Context, key objectKey, urgent bool) error {
	h := sc.s.handle(key)
	sc.mu.Lock()
	if gen := sc.live[key]; gen != 0 {
		h = h.Generation(gen) // leaves no old version in a bucket that keeps them
	}
	sc.mu.Unlock()
	req := sc.s.deleteRequest(key, h)
	req.scratch, req.urgent = true, urgent
	if _, err := req.do(ctx, sc.s); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	sc.forget([]objectKey{key})
	return nil
}
