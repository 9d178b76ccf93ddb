// Package plugin is a whole filesystem plugin for an object store such as S3,
// written from the exported API alone. docs/plugins.md walks through it.
package plugin

import (
	"context"
	"io"
	"iter"

	"github.com/tffs/tffs/filesystem"
)

// A Client stands for the store's own library, and is safe for concurrent use.
// Its errors wrap fs.ErrNotExist for a missing object (HTTP 404) and
// filesystem.ErrPrecondition for a condition that fails (412).
type Client interface {
	// Head describes an object.
	Head(ctx context.Context, bucket, key string) (Object, error)
	// Get streams n bytes from off.
	Get(ctx context.Context, bucket, key string, c filesystem.Condition, off, n int64) (io.ReadCloser, error)
	// Put stores an object at once.
	Put(ctx context.Context, bucket, key string, c filesystem.Condition, data []byte) (Object, error)
	// Delete removes an object.
	Delete(ctx context.Context, bucket, key string, c filesystem.Condition) error
	// List yields the objects with a prefix, in order. With shallow, those with a
	// slash after the prefix come as one Object whose key ends at that slash.
	List(ctx context.Context, bucket, prefix string, shallow bool) iter.Seq2[Object, error]
}

// An Object is what the store says about one.
type Object struct {
	Key, Version string
	Size         int64
}
