package gcs

import (
	"cmp"
	"context"
	"io/fs"
	"log/slog"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/storage"
	"golang.org/x/sync/semaphore"

	"github.com/tffs/tffs/cache"
	"github.com/tffs/tffs/filesystem"
)

// bucketFactsAge is how long a probe's findings about a bucket are trusted.
const bucketFactsAge = time.Hour

// Plugin serves gs:// URIs. Register it with a [filesystem.FS] and use that; the
// methods of its own that users want are [Plugin.Stats] and [Plugin.Close]. It
// is safe for concurrent use.
type Plugin struct {
	state     atomic.Pointer[state]
	transport *http.Transport
	names     *names
	latencies latencies
	counters  counters

	life      context.Context // of requests that outlive their call
	end       context.CancelFunc
	lingering sync.WaitGroup

	mu      sync.Mutex // orders Configure, Close and the start of lingering requests
	retired Stats      // the counts of caches that Configure has replaced
}

var _ interface {
	filesystem.Plugin
	filesystem.Capable
	filesystem.Mover
	filesystem.Copier
	filesystem.Appender
	filesystem.CacheFlusher
	filesystem.Configurable
} = (*Plugin)(nil)

// state is the settings and all that is built from them. Configure replaces it
// as a whole, and a call keeps the one that it started with.
type state struct {
	*config
	clients *cache.Expiring[struct{}, *storage.Client] // shares one lookup, and keeps no failure
	stats   *cache.Expiring[objectKey, *object]
	blocks  *cache.Blocks
	moves   *cache.Expiring[string, bool]           // by bucket
	compose *cache.Expiring[string, composeSupport] // by bucket
	memory  *budget
	slots   *semaphore.Weighted // one for each request in flight
}

// A session is what one call works with.
type session struct {
	*state
	plugin *Plugin
	client *storage.Client
}

// New returns a plugin set up from opts, which may be nil, and the environment.
// It does no I/O: credentials are looked for before the first request. A
// setting that does not parse is an error that names it.
func New(opts *Options) (*Plugin, error) {
	cfg, err := newConfig(*cmp.Or(opts, &Options{}))
	if err != nil {
		return nil, err
	}
	p := &Plugin{transport: newTransport(), names: newNames()}
	p.life, p.end = context.WithCancel(context.Background())
	p.state.Store(newState(cfg))
	return p, nil
}

func newState(c *config) *state {
	return &state{
		config:  c,
		clients: cache.NewExpiring[struct{}, *storage.Client](&cache.ExpiringOptions{MaxAge: math.MaxInt64}),
		stats:   cache.NewExpiring[objectKey, *object](&cache.ExpiringOptions{MaxAge: c.StatMaxAge, MaxEntries: c.StatMaxEntries}),
		blocks:  cache.NewBlocks(&cache.BlocksOptions{BlockSize: c.BlockSize, MaxBytes: c.BlockCacheBytes, MaxStaleness: c.BlockMaxStaleness}),
		moves:   cache.NewExpiring[string, bool](&cache.ExpiringOptions{MaxAge: bucketFactsAge}),
		compose: cache.NewExpiring[string, composeSupport](&cache.ExpiringOptions{MaxAge: bucketFactsAge}),
		memory:  newBudget(c.UploadMemory),
		slots:   semaphore.NewWeighted(int64(c.MaxRequests)),
	}
}

// begin starts a call on the object or prefix at u.
func (p *Plugin) begin(ctx context.Context, u filesystem.URI) (*session, objectKey, error) {
	key := objectKey{u.Host, u.Key()}
	if p.life.Err() != nil {
		return nil, key, fs.ErrClosed
	}
	if err := key.check(); err != nil {
		return nil, key, err
	}
	st := p.state.Load()
	client, err := st.clients.Get(ctx, struct{}{}, func(ctx context.Context) (*storage.Client, error) {
		return p.connect(ctx, st.config)
	})
	return &session{st, p, client}, key, err
}

func (s *session) bucket(name string) *storage.BucketHandle {
	b := s.client.Bucket(name).Retryer(storage.WithPolicy(storage.RetryNever))
	return b.UserProject(s.BillingProject)
}

func (s *session) handle(key objectKey) *storage.ObjectHandle {
	return s.bucket(key.bucket).Object(key.name)
}

func (s *session) logger() *slog.Logger { return cmp.Or(s.Logger, slog.Default()) }

// changed records that we have, or may have, changed an object. now is what it
// has become, or nil if that is nothing or unknown.
func (p *Plugin) changed(key objectKey, now *object) {
	st := p.state.Load() // not the caller's, which may have been replaced
	st.stats.Invalidate(key)
	st.blocks.Invalidate(key.String())
	p.names.remember(key, now)
}

// Capabilities implements [filesystem.Capable].
func (p *Plugin) Capabilities() filesystem.Capabilities {
	c := p.state.Load()
	layout := filesystem.Flat
	if c.CheckDirs {
		layout = filesystem.FlatChecked
	}
	return filesystem.Capabilities{
		Conditions:     true,
		UniqueVersions: true,
		Layout:         layout,
		Concurrency:    min(c.MaxRequests, 64),
		PieceSize:      16 * mib,
		Gap:            mib,
		WriteInterval:  c.writeInterval(),
	}
}

// FlushCaches implements [filesystem.CacheFlusher].
func (p *Plugin) FlushCaches() {
	st := p.state.Load()
	st.stats.Clear()
	st.blocks.Clear()
	st.moves.Clear()
	st.compose.Clear()
	p.names.clear()
}

// Settings implements [filesystem.Configurable]. A setting's source is
// "default", "options", "configure" or the name of an environment variable.
func (p *Plugin) Settings() []filesystem.Setting { return p.state.Load().describe() }

// Configure implements [filesystem.Configurable]. A setting may also be named by
// its environment variable. The caches start empty; files and writers that are
// already open keep the old settings.
func (p *Plugin) Configure(values map[string]string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	old := p.state.Load()
	cfg, err := old.with(values)
	if err != nil {
		return err
	}
	next := newState(cfg)
	if cfg.UploadMemory == old.UploadMemory {
		next.memory = old.memory
	}
	if cfg.MaxRequests == old.MaxRequests {
		next.slots = old.slots
	}
	if cfg.Endpoint == old.Endpoint && cfg.Anonymous == old.Anonymous && cfg.BillingProject == old.BillingProject {
		next.clients = old.clients
	}
	p.state.Store(next)
	p.retired.addCaches(old)
	p.names.clear()
	old.blocks.Clear()
	return nil
}

// linger runs f in the background until Close, and reports whether it could.
func (p *Plugin) linger(f func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		return false
	}
	p.lingering.Go(f)
	return true
}

// Close stops the plugin's goroutines, empties its caches and closes its idle
// connections. Later calls fail with [fs.ErrClosed]. Commit or abort all writers
// first. The error is always nil.
func (p *Plugin) Close() error {
	p.mu.Lock()
	p.end()
	p.mu.Unlock()
	p.lingering.Wait()
	p.FlushCaches()
	p.transport.CloseIdleConnections()
	return nil
}
