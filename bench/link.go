package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/tffs/tffs/bench/internal/report"
	"github.com/tffs/tffs/bench/internal/workload"
)

// A link is gcslink's model of the network. Its zero value is no limit at all.
type link struct {
	Latency                   time.Duration
	StreamMiB, TotalMiB       float64
	StraggleEvery, StraggleAt int
	StraggleFor               time.Duration
	NoMove                    bool
}

// linkNamed returns a link for one of a task's repeats.
func linkNamed(name string, seed, repeat int) link {
	l := link{Latency: 30 * time.Millisecond, StreamMiB: 50, TotalMiB: 400}
	switch name {
	case report.Disk:
		return link{}
	case report.SlowLink:
		return link{Latency: 100 * time.Millisecond, StreamMiB: 10, TotalMiB: 100}
	case report.FastLink:
		return link{Latency: 5 * time.Millisecond, StreamMiB: 200}
	case report.NoMoveLink:
		l.NoMove = true
	case report.StragglerLink:
		// The stride spreads a few repeats evenly over the hundred places.
		l.StraggleEvery, l.StraggleAt, l.StraggleFor = 100, (seed+37*repeat)%100, 2*time.Second
	}
	return l
}

// A server is a running gcslink.
type server struct {
	url   string
	cmd   *exec.Cmd
	stdin io.Closer
}

func startServer(ctx context.Context, program string, args ...string) (*server, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = os.Stderr
	stdin, stdout, err := startPiped(cmd)
	if err != nil {
		return nil, err
	}
	line, err := stdout.ReadString('\n')
	if err != nil {
		return nil, fmt.Errorf("start gcslink: %w", errors.Join(err, cmd.Wait()))
	}
	return &server{strings.TrimSpace(line), cmd, stdin}, nil
}

func startPiped(cmd *exec.Cmd) (io.WriteCloser, *bufio.Reader, error) {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	return stdin, bufio.NewReader(stdout), cmd.Start()
}

func (s *server) stop() {
	s.stdin.Close()
	_ = s.cmd.Wait() // it has reported any trouble on stderr
}

func (s *server) call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, s.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("gcslink: %s %s: %s", method, path, resp.Status)
	}
	return io.ReadAll(resp.Body)
}

func get[T any](ctx context.Context, s *server, path string) (value T, err error) {
	body, err := s.call(ctx, http.MethodGet, path, nil)
	if err == nil {
		err = json.Unmarshal(body, &value)
	}
	return value, err
}

// adopt switches to a link and zeroes the counters.
func (s *server) adopt(ctx context.Context, l link) error {
	body, err := json.Marshal(l)
	if err == nil {
		_, err = s.call(ctx, http.MethodPost, "/_link", body)
	}
	return err
}

func (s *server) clear(ctx context.Context) error {
	_, err := s.call(ctx, http.MethodPost, "/_clear", nil)
	return err
}

// uploads returns everything in the bucket "out", as the server summed it.
func (s *server) uploads(ctx context.Context) (workload.Files, error) {
	type page struct {
		NextPageToken string
		Items         []struct {
			Name   string
			Size   int64 `json:",string"`
			CRC32C []byte
		}
	}
	files := workload.Files{}
	for token := ""; ; {
		p, err := get[page](ctx, s, "/storage/v1/b/out/o?pageToken="+url.QueryEscape(token))
		if err != nil {
			return nil, err
		}
		for _, o := range p.Items {
			files[o.Name] = workload.Sum{Size: o.Size, CRC32C: binary.BigEndian.Uint32(o.CRC32C)}
		}
		if token = p.NextPageToken; token == "" {
			return files, nil
		}
	}
}
