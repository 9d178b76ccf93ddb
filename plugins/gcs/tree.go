package gcs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"

	"cloud.google.com/go/storage"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/crc"
)

const maxComposeSources = 32

// A tree is the parts of an upload. Each 32 of one level are composed into one of
// the next while later parts are still travelling, so few exist at any time and
// little is left to do at the commit.
type tree struct {
	*upload
	scratch      *scratch
	storageClass string  // of the parts, if not the bucket's default
	roots        []*node // in file order, levels falling; guarded by upload.mu
}

// A node is a part, uploaded or composed.
type node struct {
	key   objectKey
	level int
	size  int64
	sum   uint32

	gen  int64 // 0 if it was not stored; may be read once done is closed
	done chan struct{}
}

// combine returns the size and checksum of some bytes followed by the nodes.
func combine(size int64, sum uint32, nodes []*node) (int64, uint32) {
	for _, n := range nodes {
		size, sum = size+n.size, crc.Combine(sum, n.sum, n.size)
	}
	return size, sum
}

// add returns the node for the next bytes of the file. It needs upload.mu.
func (t *tree) add(size int64, sum uint32) *node {
	// Folding waits for a 33rd node, as the last 32 can go straight into the target.
	for n := len(t.roots); n >= maxComposeSources && t.roots[n-maxComposeSources].level == t.roots[n-1].level; n = len(t.roots) {
		t.fold(n-maxComposeSources, n)
	}
	leaf := &node{key: t.scratch.next(), size: size, sum: sum, done: make(chan struct{})}
	t.roots = append(t.roots, leaf)
	return leaf
}

// send uploads the bytes of a leaf.
func (t *tree) send(leaf *node, data *buffer) error {
	defer close(leaf.done)
	if err := t.verdictSoFar(); err != nil {
		return err
	}
	return t.store(leaf, t.s.newPut(leaf.key, storage.ObjectAttrs{StorageClass: t.storageClass}, data, t.verdict))
}

// fold replaces roots[from:to] with their composition. It needs upload.mu.
func (t *tree) fold(from, to int) {
	children := slices.Clone(t.roots[from:to])
	parent := &node{key: t.scratch.next(), level: children[0].level + 1, done: make(chan struct{})}
	parent.size, parent.sum = combine(0, 0, children)
	t.roots = slices.Replace(t.roots, from, to, parent)
	t.background(func() error {
		defer close(parent.done)
		for _, child := range children {
			if <-child.done; child.gen == 0 {
				return nil // the child's own task says why
			}
		}
		if err := t.store(parent, t.newCompose(parent.key, storage.ObjectAttrs{}, nil, children)); err != nil {
			return partsGone(err)
		}
		t.consumed(children)
		return nil
	})
}

func (t *tree) store(n *node, w *write) error {
	o, err := t.scratch.create(t.ctx, w)
	if err == nil {
		err = verify(o, n.size, n.sum)
	}
	if err == nil {
		n.gen = o.gen
	}
	return err
}

// top returns at most limit stored nodes that make up the file.
func (t *tree) top(limit int) ([]*node, error) {
	t.mu.Lock()
	// The earliest nodes are the likeliest to be stored already.
	for at := 0; len(t.roots) > limit; at++ {
		t.fold(at, at+min(len(t.roots)-limit+1, maxComposeSources))
	}
	t.mu.Unlock()
	t.tasks.Wait()
	return t.roots, t.failure()
}

// newCompose returns a write that joins nodes under a name, after the old
// contents if it is an append.
func (t *tree) newCompose(key objectKey, attrs storage.ObjectAttrs, old *object, nodes []*node) *write {
	var sources []*storage.ObjectHandle
	var earlier []string
	w := newWrite(kindCompose, key)
	if old != nil {
		sources, earlier, w.size = append(sources, t.s.handle(key).Generation(old.gen)), old.marks(), old.size
	}
	for _, n := range nodes {
		sources, w.size = append(sources, t.s.handle(n.key).Generation(n.gen)), w.size+n.size
	}
	attrs.ContentType = cmp.Or(attrs.ContentType, defaultContentType)
	w.sourced = true
	w.apply = func(a *attempt, target *storage.ObjectHandle, base int64) (*object, error) {
		composer := target.ComposerFrom(sources...)
		composer.ObjectAttrs = attrs
		composer.Metadata = w.marked(attrs.Metadata, base, earlier)
		// This leaves no soft-deleted copies to pay for, and saves a request a part.
		composer.DeleteSourceObjects = true
		return described(composer.Run(a.ctx))
	}
	return w
}

// consumed disposes of nodes that a compose has used.
func (t *tree) consumed(nodes []*node) {
	keys := make([]objectKey, len(nodes))
	for i, n := range nodes {
		keys[i] = n.key
	}
	if t.support == composeDeletes {
		t.scratch.forget(keys)
	} else {
		_ = t.scratch.remove(t.ctx, keys) // the clean-up tries again, and reports
	}
}

// partsGone explains a 404 from a compose, which is not about the caller's file.
func partsGone(err error) error {
	if status(err) == http.StatusNotFound {
		return errors.New("a part of the upload was removed before it could be composed, by a sweep or a lifecycle rule")
	}
	return err
}

// missingBucket explains a 404 from an upload.
func missingBucket(key objectKey, err error) error {
	if errors.Is(err, fs.ErrNotExist) && !errors.Is(err, filesystem.ErrOutcomeUnknown) {
		return &statusError{http.StatusNotFound, fmt.Sprintf("bucket %s does not exist", key.bucket), err}
	}
	return err
}
