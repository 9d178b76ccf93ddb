package gcs_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/storage"
	"google.golang.org/api/option"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
)

type tokenFunc func() (string, error)

func (f tokenFunc) Token(context.Context) (*auth.Token, error) {
	value, err := f()
	return &auth.Token{Value: value, Type: "Bearer"}, err
}

func TestFailedCredentialLookupIsNotRemembered(t *testing.T) {
	lookups := 0
	b := connect(t, gcstest.New(t, &gcstest.Options{Token: "secret"}), gcs.Options{
		Credentials: func(context.Context) (*auth.Credentials, error) {
			if lookups++; lookups == 1 {
				return nil, errors.New("hiccup")
			}
			return auth.NewCredentials(&auth.CredentialsOptions{TokenProvider: tokenFunc(func() (string, error) { return "secret", nil })}), nil
		},
	})
	if lookups != 0 {
		t.Error("New looked for credentials")
	}
	err := b.tryWrite("a", one, filesystem.IfAbsent())
	if b.wantError(err, gcs.ErrNoCredentials); !strings.Contains(err.Error(), "hiccup") || !strings.Contains(err.Error(), "TFFS_GCS_ANONYMOUS") {
		t.Errorf("the error is %q", err)
	}
	b.wantRequests()
	b.write("a", one)
	b.wantRead("a", one)
	if lookups != 2 {
		t.Errorf("%d lookups, want 2", lookups)
	}

	b.must(b.fsys.Configure("gs", map[string]string{"anonymous": "true"}))
	b.wantError(b.tryWrite("b", one, filesystem.IfAbsent()), fs.ErrPermission)
}

// Default credentials are only sought for https, so the endpoint here is an
// https one on loopback. NO_GCE_CHECK keeps the search from going any further.
func TestDefaultCredentials(t *testing.T) {
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, r.FormValue("refresh_token")+r.FormValue("subject_token"))
	}))
	defer tokens.Close()
	dir := t.TempDir()
	file := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	federated := func(name, token string) string {
		return file(name, fmt.Sprintf(`{"type": "external_account", "audience": "a", "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
			"token_url": %q, "credential_source": {"file": %q}}`, tokens.URL, file(token, token)))
	}
	federated("application_default_credentials.json", "from-gcloud")
	for name, test := range map[string]struct {
		env           []string
		token, failed string
	}{
		"named file":    {env: []string{"GOOGLE_APPLICATION_CREDENTIALS", federated("ci.json", "from-ci"), "CLOUDSDK_CONFIG", dir}, token: "from-ci"},
		"gcloud's file": {env: []string{"CLOUDSDK_CONFIG", dir}, token: "from-gcloud"},
		"damaged file":  {env: []string{"GOOGLE_APPLICATION_CREDENTIALS", file("bad.json", "{")}, failed: "bad.json"},
		"none":          {failed: "gcloud auth application-default login"},
		"anonymous":     {env: []string{"CLOUDSDK_CONFIG", dir, "TFFS_GCS_ANONYMOUS", "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			sent := make(chan string, 1)
			service := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				sent <- r.Proto + " " + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
				fmt.Fprint(w, `{"generation": "7"}`)
			}))
			defer service.Close()
			p, err := gcs.New(&gcs.Options{Endpoint: service.URL, NoHedge: true, Getenv: environment(append(test.env, "NO_GCE_CHECK", "true")...)})
			if err != nil {
				t.Fatal(err)
			}
			defer p.Close()
			p.Trust(service.Certificate())
			_, err = p.Stat(t.Context(), filesystem.ParseURI(root+"a"), filesystem.StatOptions{})
			switch {
			case test.failed != "":
				if !errors.Is(err, gcs.ErrNoCredentials) || !strings.Contains(err.Error(), test.failed) {
					t.Errorf("Stat = %v", err)
				}
			case err != nil:
				t.Error(err)
			default:
				if got, want := <-sent, "HTTP/1.1 "+test.token; got != want {
					t.Errorf("the service saw %q, want %q", got, want)
				}
			}
		})
	}
}

func TestRequesterPays(t *testing.T) {
	srv := gcstest.New(t, &gcstest.Options{BillingProject: "payer", Deny: gcstest.PermBucketGet})
	b := connect(t, srv, gcs.Options{PartSize: 256 * kib})
	_, readErr := b.fsys.ReadFile(t.Context(), root+"a", nil)
	_, moveErr := b.fsys.CanMove(t.Context(), root)
	for _, err := range []error{readErr, moveErr, b.tryWrite("a", one, filesystem.IfAbsent())} {
		if err == nil || !strings.Contains(err.Error(), "TFFS_GCS_BILLING_PROJECT") {
			t.Errorf("the error is %v", err)
		}
	}
	b.must(b.fsys.Configure("gs", map[string]string{"billing_project": "payer"}))
	exercise(b)
	if n := srv.Count(gcstest.KindBucket); n != 0 {
		t.Errorf("%d requests about the bucket itself", n)
	}
}

func TestBillingProjectOverridesTheQuotaProject(t *testing.T) {
	b := connect(t, gcstest.New(t, &gcstest.Options{BillingProject: "payer"}), gcs.Options{
		BillingProject: "payer",
		Credentials: func(context.Context) (*auth.Credentials, error) {
			return auth.NewCredentials(&auth.CredentialsOptions{
				TokenProvider:          tokenFunc(func() (string, error) { return "secret", nil }),
				QuotaProjectIDProvider: auth.CredentialsPropertyFunc(func(context.Context) (string, error) { return "other", nil }),
			}), nil
		},
	})
	b.write("a", one)
	b.wantRead("a", one)
}

func TestFilesWorkWithoutTheRightToList(t *testing.T) {
	simulate(t, gcstest.Options{Deny: gcstest.PermList}, gcs.Options{PartSize: 256 * kib}, func(b *bed) {
		for _, data := range [][]byte{one, random(600 * kib)} {
			b.write("a", data)
			b.wantRead("a", data)
			b.srv.Delete(bucket, "a")
		}
		b.write("a", one)
		b.must(b.append("a", two))
		b.wantStored("a", slices.Concat(one, two))
	})
}

func TestCallersOwnClient(t *testing.T) {
	for name, reads := range map[string]option.ClientOption{"XML": storage.WithXMLReads(), "JSON": storage.WithJSONReads()} {
		t.Run(name, func(t *testing.T) {
			srv := gcstest.New(t, nil)
			client, err := storage.NewClient(t.Context(),
				option.WithEndpoint(srv.Endpoint()), option.WithHTTPClient(srv.HTTPClient()), option.WithoutAuthentication(), reads)
			if err != nil {
				t.Fatal(err)
			}
			b := connect(t, srv, gcs.Options{Client: client})
			data := random(10 * kib)
			b.write("a", data)
			b.wantRead("a", data)

			srv.PutGzip(bucket, "packed", data)
			stored, _ := srv.Get(bucket, "packed")
			if got, err := b.fsys.ReadFile(t.Context(), root+"packed", nil); name == "XML" || err == nil {
				b.must(err)
				b.wantBytes("a gzip object", got, stored)
			}

			b.must(b.fsys.Close())
			if _, err := client.Bucket(bucket).Object("a").Attrs(t.Context()); err != nil {
				t.Errorf("the client after the plugin's Close: %v", err)
			}
		})
	}
}

func TestRequestsAreLogged(t *testing.T) {
	var log bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	simulate(t, gcstest.Options{}, gcs.Options{Logger: logger}, func(b *bed) {
		b.srv.Inject(gcstest.At(0), gcstest.Status(http.StatusServiceUnavailable))
		b.write("a", one)
		if got, want := b.plugin.Stats(), (gcs.Stats{Requests: 2, Retries: 1, BytesWritten: 8}); got != want {
			b.Errorf("Stats = %+v, want %+v", got, want)
		}
	})
	for _, want := range []string{"kind=upload", "name=a", "503", "gcs retry"} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("%q is not in the log:\n%s", want, &log)
		}
	}
}

func TestClosedPluginRefusesCalls(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{}, func(b *bed) {
		b.must(b.plugin.Close())
		_, err := b.plugin.Stat(b.Context(), filesystem.ParseURI(root+"a"), filesystem.StatOptions{})
		b.wantError(err, fs.ErrClosed)
	})
}

func wantSetting(t *testing.T, p *gcs.Plugin, name, value, source string) {
	t.Helper()
	all := p.Settings()
	got := all[slices.IndexFunc(all, func(s filesystem.Setting) bool { return s.Name == name })]
	if got.Value != value || got.Source != source {
		t.Errorf("%s = %q from %s, want %q from %s", name, got.Value, got.Source, value, source)
	}
}

func TestSettingsFromTheEnvironment(t *testing.T) {
	for _, test := range []struct{ variable, text, name, want string }{
		{"GCS_READ_CACHE_BLOCK_SIZE_MB", "16", "block_size", "16MiB"},
		{"GCS_READ_CACHE_MAX_SIZE_MB", " 0\r", "block_cache_size", "0"},
		{"GCS_READ_CACHE_MAX_STALENESS", "90", "block_max_staleness", "1m30s"},
		{"GCS_STAT_CACHE_MAX_AGE", "18446744073709551615", "stat_max_age", "2562047h47m16s"},
		{"GCS_STAT_CACHE_MAX_ENTRIES", "0", "stat_max_entries", "0"},
		{"GCS_APPEND_MODE", "Compose", "append_mode", "compose"},
		{"TFFS_GCS_PART_SIZE", "32 mib", "part_size", "32MiB"},
		{"TFFS_GCS_ANONYMOUS", "Yes", "anonymous", "true"},
		{"TFFS_GCS_ENDPOINT", "gcs.example", "endpoint", "https://gcs.example/storage/v1/"},
		{"TFFS_GCS_ENDPOINT", "HTTP://gcs.example/storage/v1", "endpoint", "http://gcs.example/storage/v1/"},
		{"TFFS_GCS_ENDPOINT", "127.0.0.1:9000", "endpoint", "http://127.0.0.1:9000/storage/v1/"},
		{"STORAGE_EMULATOR_HOST", "localhost:9000", "endpoint", "http://localhost:9000/storage/v1/"},
	} {
		p, err := gcs.New(&gcs.Options{Getenv: environment(test.variable, test.text)})
		if err != nil {
			t.Fatal(err)
		}
		wantSetting(t, p, test.name, test.want, test.variable)
	}
}

func TestValueThatDoesNotParseNamesItsVariable(t *testing.T) {
	for variable, texts := range map[string][]string{
		"GCS_READ_CACHE_BLOCK_SIZE_MB": {"big", "-1", "0.5", "1,5", "99999999999999"},
		"GCS_STAT_CACHE_MAX_AGE":       {"soon", "-5s"},
		"GCS_STAT_CACHE_MAX_ENTRIES":   {"1e3", "-1"},
		"GCS_APPEND_MODE":              {"compse"},
		"TFFS_GCS_MAX_REQUESTS":        {"0"},
		"TFFS_GCS_UPLOAD_MEMORY":       {"128"},
		"TFFS_GCS_NO_COMPOSE":          {"maybe"},
		"TFFS_GCS_BILLING_PROJECT":     {"a\nb"},
		"STORAGE_EMULATOR_HOST":        {"ftp://x", "http://"},
	} {
		for _, text := range texts {
			_, err := gcs.New(&gcs.Options{Getenv: environment(variable, text)})
			if !errors.Is(err, fs.ErrInvalid) || !strings.Contains(err.Error(), variable) {
				t.Errorf("%s=%q: %v", variable, text, err)
			}
		}
	}
}

func TestCheckDirsRefusesWhatADiskWould(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{}, func(b *bed) {
		b.write("dir/file", one)
		b.write("dir/file/allowed", one)
		b.must(b.fsys.Configure("gs", map[string]string{"TFFS_GCS_CHECK_DIRS": "true"}))
		b.wantError(b.tryWrite("dir", one, filesystem.Condition{}), filesystem.ErrIsDir)
		b.wantError(b.tryWrite("dir/file/refused", one, filesystem.Condition{}), filesystem.ErrNotDir)
		b.write("dir/other", one)
	})
}

func TestPrecedenceAndConfigure(t *testing.T) {
	p, err := gcs.New(&gcs.Options{
		StatMaxAge: gcs.Off, Getenv: environment("GCS_STAT_CACHE_MAX_AGE", "9", "GCS_READ_CACHE_BLOCK_SIZE_MB", "64"),
	})
	if err != nil {
		t.Fatal(err)
	}
	wantSetting(t, p, "stat_max_age", "0s", "options")
	wantSetting(t, p, "block_cache_size", "128MiB", "default")

	if err := p.Configure(map[string]string{"max_retries": "3", "stat_max_age": "x"}); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("a bad value gave %v", err)
	}
	if err := p.Configure(map[string]string{"max_retries": "3", "other": "1"}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an unknown name gave %v", err)
	}
	wantSetting(t, p, "max_retries", "10", "default")

	// Every value can be set as it is shown.
	for _, s := range p.Settings() {
		if err := p.Configure(map[string]string{s.Name: s.Value}); err != nil {
			t.Error(err)
		}
		wantSetting(t, p, s.Name, s.Value, "configure")
	}
}

func TestConfigureTakesEffectBesideOpenFiles(t *testing.T) {
	simulate(t, gcstest.Options{}, gcs.Options{}, func(b *bed) {
		b.write("a", one)
		f, w := b.open("a", nil), b.create("a", three)
		b.size("a")
		b.must(b.fsys.Configure("gs", map[string]string{"GCS_STAT_CACHE_MAX_AGE": "3600"}))
		b.size("a")
		got, err := io.ReadAll(f.NewReader(b.Context()))
		b.must(err)
		b.wantBytes("the open file", got, one)

		_, err = w.Commit()
		if b.must(err); b.size("a") != len(three) {
			b.Error("the new stat cache missed the write of an older writer")
		}
		time.Sleep(time.Minute)
		b.srv.ResetLog()
		b.size("a")
		if b.wantRequests(); b.plugin.Stats().StatHits != 2 {
			b.Errorf("%+v", b.plugin.Stats())
		}
	})
}
