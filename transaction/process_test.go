package transaction_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
	"github.com/tffs/tffs/plugins/local"
	"github.com/tffs/tffs/transaction"
)

// With workerRoot set, the test binary is a worker: it adds lines to a journal
// that is kept in three files, and prints each line once that has committed.
const (
	workerRoot     = "TFFS_TEST_WORKER_ROOT"
	workerEndpoint = "TFFS_TEST_WORKER_ENDPOINT"
	workerName     = "TFFS_TEST_WORKER_NAME"
	workerRounds   = "TFFS_TEST_WORKER_ROUNDS"

	maxConflicts = 2000
)

var journalFiles = []string{"data", "index", "state"}

func workerFS(endpoint string) (*filesystem.FS, error) {
	fsys := filesystem.New()
	if endpoint == "" {
		return fsys, fsys.Register("", local.New(nil))
	}
	p, err := gcs.New(&gcs.Options{Endpoint: endpoint, Anonymous: true, Getenv: noEnv})
	if err != nil {
		return nil, err
	}
	return fsys, fsys.Register("gs", p)
}

func runWorker(root string) (exitCode int) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	fsys, err := workerFS(os.Getenv(workerEndpoint))
	rounds, _ := strconv.Atoi(os.Getenv(workerRounds))
	for round, conflicts := 0, 0; round < rounds && err == nil; {
		line := fmt.Sprintf("%s-%d\n", os.Getenv(workerName), round)
		err = addLine(ctx, fsys, root, line)
		overtaken := errors.Is(err, transaction.ErrConflict) || errors.Is(err, filesystem.ErrChanged)
		if err == nil {
			round++
			fmt.Print(line)
		} else if overtaken && conflicts < maxConflicts {
			conflicts, err = conflicts+1, nil
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func addLine(ctx context.Context, fsys *filesystem.FS, root, line string) error {
	tx, err := transaction.Begin(ctx, fsys, root, nil)
	if err != nil {
		return err
	}
	defer tx.Abort(ctx)
	for _, name := range journalFiles {
		uri := filesystem.Join(root, name)
		data, err := tx.FS().ReadFile(ctx, uri, nil)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if _, err := tx.FS().WriteFile(ctx, uri, append(data, line...), &filesystem.CreateOptions{Rank: rankOf(name)}); err != nil {
			return err
		}
	}
	return tx.Commit(ctx)
}

// A farm is a world on the real clock, whose other users are real processes.
type farm struct {
	*world
	endpoint string
}

func onFarms(t *testing.T, test func(farm)) {
	for _, s := range []storage{onDisk, onGCS, {"gs", true}} {
		t.Run(s.String(), func(t *testing.T) {
			t.Parallel()
			f := farm{world: &world{T: t, storage: s, ctx: t.Context(), root: t.TempDir()}}
			if s.scheme == "gs" {
				f.endpoint, f.root = gcstest.New(t, &gcstest.Options{NoMove: s.copies}).URL(), "gs://"+gcstest.Bucket+"/run"
			}
			fsys, err := workerFS(f.endpoint)
			if err != nil {
				t.Fatal(err)
			}
			defer fsys.Close()
			f.plain = &process{world: f.world, fsys: fsys}
			test(f)
		})
	}
}

// link returns a way to the farm's server whose Close waits for the requests under
// way, so that none of a killed worker lands while the test is checking.
func (f farm) link() *httptest.Server {
	server, err := url.Parse(f.endpoint)
	f.must(err)
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(server)
			r.Out = r.Out.WithContext(context.WithoutCancel(r.Out.Context()))
		},
		Transport: &http.Transport{DisableKeepAlives: true},
		ErrorLog:  log.New(io.Discard, "", 0),
	}
	return httptest.NewServer(proxy)
}

// work runs a worker and returns the lines that it reported. With killAt it kills
// the worker after the second line, at that fraction of the time that line took.
func (f farm) work(name string, rounds int, killAt *float64) (reported []string) {
	if killAt != nil && f.endpoint != "" {
		link := f.link()
		defer link.Close()
		f.endpoint = link.URL
	}
	cmd := exec.CommandContext(f.ctx, os.Args[0])
	cmd.Env = append(os.Environ(), workerRoot+"="+f.root, workerEndpoint+"="+f.endpoint, workerName+"="+name,
		fmt.Sprint(workerRounds, "=", rounds), "GORACE=atexit_sleep_ms=0")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		f.Error(err)
		return nil
	}
	var last time.Time
	for lines := bufio.NewScanner(out); lines.Scan(); last = time.Now() {
		if reported = append(reported, lines.Text()); killAt != nil && len(reported) == 2 {
			time.Sleep(time.Duration(*killAt * float64(time.Since(last))))
			_ = cmd.Process.Kill() // it may have finished
		}
	}
	if err := cmd.Wait(); stderr.Len() > 0 || err != nil && killAt == nil {
		f.Errorf("worker %s: %v: %s", name, err, &stderr)
	}
	return reported
}

// wantJournal checks that each reported line is there once. Each killed worker may
// have committed one more.
func (f farm) wantJournal(reported []string, killed int) {
	f.Helper()
	viewed := f.plain.view(&transaction.ViewOptions{ReadOnly: true})
	f.recoverAll()
	journal := viewed["data"]
	f.wantFiles(files{"data": journal, "index": journal, "state": journal})
	f.wantFiles(viewed)
	f.wantClean()
	counts := map[string]int{}
	for _, line := range strings.Fields(journal) {
		counts[line]++
	}
	for _, line := range reported {
		equal(f, "copies of "+line, counts[line], 1)
	}
	if n := len(strings.Fields(journal)); n > len(reported)+killed || uint64(n) != f.decisions()-f.aborts() {
		f.Errorf("the journal has %d lines after %d were reported and %d decisions", n, len(reported), f.decisions())
	}
}

func (f farm) aborts() uint64 {
	return uint64(strings.Count(f.read(f.plain.fsys, headFile), `"committed":false`))
}

func TestKilledProcessesLoseNoUpdate(t *testing.T) {
	onFarms(t, func(f farm) {
		const kills = 8
		var reported []string
		for i := range kills {
			reported = append(reported, f.work(fmt.Sprint("w", i), 200, new(float64(i)/kills))...)
			f.wantJournal(reported, i+1)
		}
	})
}

func TestEightRacingProcessesLoseNoUpdate(t *testing.T) {
	onFarms(t, func(f farm) {
		const workers, rounds, killed = 8, 2, 2
		random := rand.New(rand.NewPCG(1, 2))
		var mu sync.Mutex
		var reported []string
		var all sync.WaitGroup
		for i := range workers {
			var killAt *float64
			limit := rounds
			if i < killed {
				killAt, limit = new(random.Float64()/2), rounds+2
			}
			all.Go(func() {
				lines := f.work(fmt.Sprint("w", i), limit, killAt)
				mu.Lock()
				defer mu.Unlock()
				reported = append(reported, lines...)
			})
		}
		all.Wait()
		if len(reported) < workers*rounds {
			f.Errorf("only %d lines were reported", len(reported))
		}
		f.wantJournal(reported, killed)
	})
}
