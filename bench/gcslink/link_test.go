package main

import (
	"encoding/json"
	"hash/crc32"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func call(l *link, method, target, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	l.ServeHTTP(w, httptest.NewRequest(method, target, strings.NewReader(body)))
	return w
}

func put(l *link, name, body string) {
	call(l, http.MethodPost, "/upload/storage/v1/b/out/o?uploadType=media&name="+name, body)
}

func TestLinkModel(t *testing.T) {
	const latency = 30 * time.Millisecond
	for name, tc := range map[string]struct {
		model          *model
		clients, each  int
		want           time.Duration
		trips, delayed int
	}{
		"one stream":   {&model{Latency: latency, StreamMiB: 1, TotalMiB: 4}, 1, 2, 2 * (latency + time.Second), 2, 0},
		"own caps":     {&model{Latency: latency, StreamMiB: 1, TotalMiB: 4}, 2, 1, latency + time.Second, 1, 0},
		"shared cap":   {&model{Latency: latency, StreamMiB: 1, TotalMiB: 4}, 8, 1, latency + 2*time.Second, 1, 0},
		"no caps":      {&model{Latency: latency}, 8, 3, 3 * latency, 3, 0},
		"a straggler":  {&model{StraggleEvery: 4, StraggleAt: 1, StraggleFor: time.Second}, 1, 6, 2 * time.Second, 6, 2},
		"no straggler": {&model{StraggleEvery: 4, StraggleAt: 3, StraggleFor: time.Second}, 1, 3, 0, 3, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := newLink(newAPI())
			put(l, "a", strings.Repeat("x", mib))
			l.adopt(tc.model)
			start := time.Now()
			var wg sync.WaitGroup
			for range tc.clients {
				wg.Go(func() {
					for range tc.each {
						call(l, http.MethodGet, "/out/a", "")
					}
				})
			}
			wg.Wait()
			c, _ := l.stats.snapshot()
			if took := time.Since(start); (took-tc.want).Abs() > slack+time.Millisecond || c.RoundTrips != tc.trips ||
				c.Stragglers != tc.delayed || c.BytesOut != int64(tc.clients*tc.each*mib) {
				t.Errorf("%s: took %v, want %v; %+v", name, took, tc.want, c)
			}
		})
	}
}

func TestMoveCanBeSwitchedOff(t *testing.T) {
	l := newLink(newAPI())
	put(l, "b", "moved")
	put(l, "c", "in the way")
	for _, step := range []struct {
		model, to string
		want      int
	}{
		{`{"NoMove":true}`, "a", 400},
		{`{}`, "c?ifGenerationMatch=0", 412},
		{`{}`, "a?ifGenerationMatch=0", 200},
		{`{}`, "a", 404},
	} {
		call(l, http.MethodPost, "/_link", step.model)
		if got := call(l, http.MethodPost, "/storage/v1/b/out/o/b/moveTo/o/"+step.to, "").Code; got != step.want {
			t.Errorf("%+v: status %d", step, got)
		}
	}
	if got := call(l, http.MethodGet, "/out/a", "").Body.String(); got != "moved" {
		t.Errorf("the new name holds %q", got)
	}
}

func TestComposeJoinsBytesAndChecksums(t *testing.T) {
	l := newLink(newAPI())
	put(l, "a", "hello, ")
	put(l, "b", "world")
	var got resource
	reply := call(l, http.MethodPost, "/storage/v1/b/out/o/c/compose", `{"sourceObjects":[{"name":"a"},{"name":"b"}]}`)
	if err := json.Unmarshal(reply.Body.Bytes(), &got); err != nil {
		t.Fatal(err)
	}
	want := object{content: content{crc: crc32.Checksum([]byte("hello, world"), crc32.MakeTable(crc32.Castagnoli))}}
	if body := call(l, http.MethodGet, "/out/c", "").Body.String(); body != "hello, world" || got.CRC32C != want.crcText() {
		t.Errorf("composed %q with CRC32C %s, want %s", body, got.CRC32C, want.crcText())
	}
}
