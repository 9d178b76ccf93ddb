package gcs

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/storage"
)

// Off asks, in a numeric field of [Options], for what 0 means in the field's
// environment variable: no cache, no retries, no limit. A field left at zero
// takes the variable's value, or else the default.
const Off = -1

// Options configures [New]. Each comment names the environment variable that
// applies when the field is zero, and the default.
type Options struct {
	// Endpoint is the service's URL or host:port (TFFS_GCS_ENDPOINT, then
	// STORAGE_EMULATOR_HOST). Default credentials are never sent to an
	// emulator or over plain HTTP.
	Endpoint string
	// Anonymous sends no credentials, which is enough for public buckets
	// (TFFS_GCS_ANONYMOUS).
	Anonymous bool
	// BillingProject pays for requests to requester-pays buckets
	// (TFFS_GCS_BILLING_PROJECT).
	BillingProject string
	// Credentials replaces the search for Application Default Credentials. It
	// is called before the first request, and again after each failure.
	Credentials func(context.Context) (*auth.Credentials, error)
	// HTTPClient carries the requests in place of the plugin's own pool of
	// HTTP/1.1 connections. It must add the credentials itself.
	HTTPClient *http.Client
	// Client is used as it is, in place of Endpoint, Anonymous, Credentials
	// and HTTPClient. The caller closes it, after the plugin.
	Client *storage.Client

	// BlockSize is the unit of the block cache, in bytes
	// (GCS_READ_CACHE_BLOCK_SIZE_MB, 1 MiB). With Off every read is a request.
	BlockSize int64
	// BlockCacheBytes is the block cache's budget (GCS_READ_CACHE_MAX_SIZE_MB,
	// 64 MiB or two blocks if that is more). With Off nothing is shared, and
	// each open file buffers one block.
	BlockCacheBytes int64
	// BlockMaxStaleness is how long a block is kept
	// (GCS_READ_CACHE_MAX_STALENESS, for ever). Blocks belong to one
	// generation of an object, so they are never wrong, however old.
	BlockMaxStaleness time.Duration
	// StatMaxAge is how long another process's change to an object may go
	// unseen (GCS_STAT_CACHE_MAX_AGE, 5 s). Off turns the stat cache off.
	StatMaxAge time.Duration
	// StatMaxEntries bounds the stat cache (GCS_STAT_CACHE_MAX_ENTRIES, 4096).
	StatMaxEntries int

	// PartSize is the largest file sent as one request, and the largest part
	// of a bigger one (TFFS_GCS_PART_SIZE, 8 MiB). It is capped at a quarter of
	// UploadMemory.
	PartSize int64
	// UploadMemory bounds the buffers of all writers together
	// (TFFS_GCS_UPLOAD_MEMORY, 88 MiB or four parts if that is more).
	UploadMemory int64
	// NoCompose sends a large file as one resumable stream, not as parallel
	// parts (TFFS_GCS_NO_COMPOSE).
	NoCompose bool
	// AppendMode is "compose", which sends only the new bytes, or "rewrite",
	// which sends the whole object again (GCS_APPEND_MODE, "compose").
	AppendMode string
	// CheckDirs refuses, as a disk does, to write a file onto a directory or
	// below another file (TFFS_GCS_CHECK_DIRS). Each write then costs a listing,
	// and a stat of each parent.
	CheckDirs bool

	// MaxRequests bounds the requests in flight (TFFS_GCS_MAX_REQUESTS, 256).
	MaxRequests int
	// MaxRetries is how often a request is repeated while nothing advances
	// (TFFS_GCS_MAX_RETRIES, 10).
	MaxRetries int
	// RetryPause is the first pause between tries (TFFS_GCS_RETRY_PAUSE,
	// 100 ms). Pauses double, up to a hundred times this, and writes to a name
	// that drew a 429 are spaced by ten times this.
	RetryPause time.Duration
	// RetryTimeout is how long after the last progress a new try may start
	// (TFFS_GCS_RETRY_TIMEOUT, 2 min).
	RetryTimeout time.Duration
	// StallTimeout is how long a request may go without moving a byte
	// (TFFS_GCS_STALL_TIMEOUT, 30 s).
	StallTimeout time.Duration
	// NoHedge never sends a second copy of a request that is much slower than
	// others like it (TFFS_GCS_NO_HEDGE).
	NoHedge bool

	// Getenv reads the environment. Nil means os.Getenv.
	Getenv func(name string) string
	// Logger gets a debug record for each request. Nil means slog.Default().
	Logger *slog.Logger
}
