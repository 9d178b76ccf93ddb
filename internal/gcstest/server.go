package gcstest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"

	"github.com/fsouza/fake-gcs-server/fakestorage"
)

// A Server is a running stand-in. Its methods are safe for concurrent use.
type Server struct {
	fake      *fakestorage.Server
	url       string
	http      *http.Server
	transport *http.Transport
	closed    chan struct{}
	closeOnce sync.Once
	running   sync.WaitGroup // the accept loop, connections and late requests

	// mu makes each request's checks and effect one atomic step. It is never
	// held while waiting for a client.
	mu         sync.Mutex
	opts       Options
	buckets    map[string]*bucket
	uploads    map[string]*upload
	generation int64
	log        []*Request
	inFlight   int
	peak       int
	depth      int // the greatest depth of any answered request
	injections []*Injection
}

// Start starts a server that holds the empty bucket [Bucket]. The caller must
// close it. opts may be nil.
func Start(opts *Options) (*Server, error) {
	const host = "127.0.0.1"
	fake, err := fakestorage.NewServerWithOptions(fakestorage.Options{NoListener: true, PublicHost: host})
	if err != nil {
		return nil, fmt.Errorf("start fake-gcs-server: %w", err)
	}
	s := &Server{
		fake:       fake,
		closed:     make(chan struct{}),
		transport:  &http.Transport{MaxIdleConnsPerHost: 256},
		generation: firstGeneration,
	}
	if opts != nil {
		s.opts = *opts
	}
	var listener net.Listener
	if s.opts.InMemory {
		pipes := newPipeListener()
		listener, s.transport.DialContext = pipes, pipes.dial
	} else if listener, err = net.Listen("tcp", host+":0"); err != nil {
		return nil, fmt.Errorf("start the GCS stand-in: %w", err)
	}
	s.url = "http://" + listener.Addr().String()
	s.Reset()
	s.http = &http.Server{Handler: http.HandlerFunc(s.serve), ConnState: s.trackConn}
	s.running.Go(func() { _ = s.http.Serve(listener) }) // ends only at Close
	return s, nil
}

// TB is the part of testing.TB that [New] needs.
type TB interface {
	Helper()
	Fatal(args ...any)
	Cleanup(func())
}

// New starts a server that is closed when the test ends. opts may be nil.
func New(t TB, opts *Options) *Server {
	t.Helper()
	s, err := Start(opts)
	if err != nil {
		t.Fatal(err)
	}
	if s.opts.InMemory {
		t.Cleanup(serializeTimers())
	}
	t.Cleanup(s.Close)
	return s
}

func (s *Server) trackConn(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.running.Add(1)
	case http.StateClosed:
		s.running.Done()
	}
}

// Close drops every connection and held request, and waits for the server's
// goroutines. It may be called more than once.
func (s *Server) Close() {
	s.closeOnce.Do(func() {
		close(s.closed)
		s.http.Close()
		s.transport.CloseIdleConnections()
		s.running.Wait()
	})
}

// URL returns the server's address as STORAGE_EMULATOR_HOST takes it.
func (s *Server) URL() string { return s.url }

// Endpoint returns the server's address as option.WithEndpoint takes it.
func (s *Server) Endpoint() string { return s.url + "/storage/v1/" }

// HTTPClient returns a client that reaches the server, in memory or not. It
// sends no credentials, and its connections end with the server.
func (s *Server) HTTPClient() *http.Client { return &http.Client{Transport: s.transport} }

// Configure changes switches for the requests that follow.
func (s *Server) Configure(change func(*Options)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.opts)
}

// Reset returns the server to one empty bucket, with no log and no faults; held
// requests are dropped and switches stay. It is much cheaper than a new server.
func (s *Server) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, in := range s.injections {
		close(in.dropped)
	}
	must(s.fake.Backend().DeleteAllFiles())
	s.buckets, s.uploads = map[string]*bucket{}, map[string]*upload{}
	s.log, s.injections, s.peak = nil, nil, 0
	s.ensureBucket(Bucket)
}

// must guards calls into the fake's memory backend, which fail only if this
// package has lost track of what it stored there.
func must(err error) {
	if err != nil {
		panic("gcstest: " + err.Error())
	}
}

// A pipeListener accepts connections made of net.Pipe. Unlike a socket, a pipe
// lets a synctest bubble see that its reader is blocked.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newPipeListener() *pipeListener {
	return &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *pipeListener) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

// Addr names port 0, which a client that bypasses the pipes cannot connect to.
func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
