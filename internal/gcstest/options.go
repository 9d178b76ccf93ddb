package gcstest

import "time"

// Bucket is the bucket that every server starts with.
const Bucket = "my-bucket"

// Options are a server's switches. The zero value is a strict service that
// allows everything. All but Bare and InMemory can be changed later with
// [Server.Configure].
type Options struct {
	// Bare passes requests to fake-gcs-server unchecked. Of the other
	// switches only InMemory, Latency and Token then apply.
	Bare bool
	// InMemory serves over pipes instead of a loopback socket, so that only
	// [Server.HTTPClient] reaches the server.
	InMemory bool
	// Latency delays every request.
	Latency time.Duration

	// NoMove answers objects.move with 400, like a bucket that lacks it.
	NoMove bool
	// WriteInterval is the least time between two changes to one name; a
	// change that comes sooner gets 429. The real service's is one second.
	WriteInterval time.Duration
	// Now is the clock for WriteInterval and for objects' times. Nil means
	// time.Now.
	Now func() time.Time

	// Deny is the set of permissions that callers lack.
	Deny Permission
	// BillingProject makes buckets requester-pays: a request without a project
	// gets 400, and one with another project 403.
	BillingProject string
	// Token is the bearer token that requests must carry.
	Token string

	// FullRangeOK answers a range that covers a whole object with 200, not 206.
	FullRangeOK bool
	// PageSize caps the entries in a page of a listing. Zero means 1000.
	PageSize int
	// RaggedPages makes a listing's pages empty, short and full in turn.
	RaggedPages bool
	// RewriteBytes is how much one rewrite call copies before it returns a
	// token. Zero means everything.
	RewriteBytes int64
}

// A Permission is a set of IAM rights.
type Permission uint

// The rights that [Options.Deny] can take away.
const (
	PermGet Permission = 1 << iota
	// Without PermList, a missing object answers 403 instead of 404.
	PermList
	PermCreate
	// PermDelete is also needed to overwrite or move an object.
	PermDelete
	PermUpdate
	PermBucketGet

	// PermWrite is what a read-only caller lacks.
	PermWrite = PermCreate | PermDelete | PermUpdate
)

func (o *Options) now() time.Time {
	if o.Now != nil {
		return o.Now()
	}
	return time.Now()
}
