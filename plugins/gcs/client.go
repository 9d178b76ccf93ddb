package gcs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/httptransport"
	"cloud.google.com/go/compute/metadata"
	"cloud.google.com/go/storage"
	"google.golang.org/api/option"
)

const (
	defaultEndpoint = "https://storage.googleapis.com/storage/v1/"
	// metadataPatience bounds the search for a metadata server. Where there is
	// one, it answers in milliseconds.
	metadataPatience = 2 * time.Second
)

// ErrNoCredentials is the cause of an error when no credentials could be
// loaded. The next call looks for them again.
var ErrNoCredentials = errors.New("no Google Cloud credentials")

// newTransport returns a pool of HTTP/1.1 connections. HTTP/2 would put all
// parallel transfers on one TCP connection, and at that connection's speed.
func newTransport() *http.Transport {
	t := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dial,
		Protocols:           new(http.Protocols),
		MaxIdleConnsPerHost: 1024,
		IdleConnTimeout:     90 * time.Second,
		// The library sends a body in chunks of 32 KiB. One that fits, with its
		// framing, takes one system call instead of three.
		WriteBufferSize: 36 * kib,
	}
	t.Protocols.SetHTTP1(true)
	return t
}

// dial makes connections that drop their unsent bytes when closed, so that the
// kernel does not go on to deliver an upload that was cancelled.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: 30 * time.Second}).DialContext(ctx, network, address)
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // the connection works without it
	}
	return conn, err
}

// parseEndpoint returns the URL of the JSON API at an address as people write
// it: with or without a scheme, and with or without the API's path.
func parseEndpoint(text, defaultScheme string) (string, error) {
	bare := !strings.Contains(text, "://")
	if bare {
		text = defaultScheme + "://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", errors.New("want an http or https URL, or host:port")
	}
	if host := u.Hostname(); bare && (strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()) {
		u.Scheme = "http" // an emulator
	}
	u.Path = cmp.Or(strings.TrimRight(u.Path, "/"), "/storage/v1") + "/"
	return u.String(), nil
}

// connect builds the storage client.
func (p *Plugin) connect(ctx context.Context, cfg *config) (*storage.Client, error) {
	if cfg.Client != nil {
		return cfg.Client, nil
	}
	client, err := p.httpClient(ctx, cfg)
	if err != nil {
		return nil, err
	}
	// Without WithoutAuthentication the library would search for credentials
	// of its own, even though the HTTP client already has them.
	return storage.NewClient(context.WithoutCancel(ctx),
		option.WithEndpoint(cfg.Endpoint), option.WithHTTPClient(client), option.WithoutAuthentication())
}

func (p *Plugin) httpClient(ctx context.Context, cfg *config) (*http.Client, error) {
	if cfg.HTTPClient != nil {
		return cfg.HTTPClient, nil
	}
	find := cfg.Credentials
	if find == nil && strings.HasPrefix(cfg.Endpoint, "https:") && cfg.sources["endpoint"] != emulatorVariable {
		find = cfg.defaultCredentials
	}
	if find == nil || cfg.Anonymous {
		return &http.Client{Transport: p.transport}, nil
	}
	creds, err := find(ctx)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err == nil && creds == nil:
		err = errors.New("the lookup returned none")
	}
	if err != nil {
		return nil, fmt.Errorf("%w (%w): run `gcloud auth application-default login`, set GOOGLE_APPLICATION_CREDENTIALS"+
			" to a credentials file, or for a public bucket set TFFS_GCS_ANONYMOUS=true", ErrNoCredentials, err)
	}
	creds = new(*creds) // the library changes them, and the caller may share theirs
	opts := &httptransport.Options{Credentials: creds, BaseRoundTripper: p.transport, DisableTelemetry: true}
	if cfg.BillingProject != "" {
		// Otherwise the credentials' own quota project replaces it on downloads.
		opts.Headers = http.Header{"X-Goog-User-Project": {cfg.BillingProject}}
	}
	return httptransport.NewClient(opts)
}

// defaultCredentials finds Application Default Credentials. It picks the source
// itself because the library ignores NO_GCE_CHECK, and remembers for the life
// of the process that the metadata server once failed to answer.
func (c *config) defaultCredentials(ctx context.Context) (*auth.Credentials, error) {
	opts := &credentials.DetectOptions{Scopes: []string{storage.ScopeFullControl, "https://www.googleapis.com/auth/cloud-platform"}}
	if file := c.credentialsFile(); file != "" {
		opts.CredentialsFile = file //nolint:staticcheck // the user's own file, of whichever type, as in the library's own search
		creds, err := credentials.DetectDefault(opts)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		return creds, nil
	}
	if skip, _ := parseBool(c.Getenv("NO_GCE_CHECK")); skip {
		return nil, errors.New("found no credentials file, and NO_GCE_CHECK is set")
	}
	ctx, cancel := context.WithTimeout(ctx, metadataPatience)
	defer cancel()
	if !metadata.NewClient(nil).OnGCEWithContext(ctx) {
		return nil, errors.New("found no credentials file and no metadata server")
	}
	return credentials.DetectDefault(opts)
}

// credentialsFile returns the file that the user named, or else gcloud's if it
// exists, or else "".
func (c *config) credentialsFile() string {
	if file := c.Getenv("GOOGLE_APPLICATION_CREDENTIALS"); file != "" {
		return file
	}
	dir := filepath.Join(c.Getenv("HOME"), ".config", "gcloud")
	if runtime.GOOS == "windows" {
		dir = filepath.Join(c.Getenv("APPDATA"), "gcloud")
	}
	if !filepath.IsAbs(dir) {
		dir = "" // no home: never read credentials from the working directory
	}
	if dir = cmp.Or(c.Getenv("CLOUDSDK_CONFIG"), dir); dir == "" {
		return ""
	}
	file := filepath.Join(dir, "application_default_credentials.json")
	if _, err := os.Stat(file); err != nil {
		return ""
	}
	return file
}
