// Command gcslink stands in for Google Cloud Storage in benchmarks. It keeps
// objects in memory, listens on loopback only, and puts a model of a network
// link in front of them: a delay before each request, a cap on each request's
// rate, and a cap that all requests share.
//
//	gcslink [-ca FILE] [DIR...]
//
// Each DIR is loaded into the bucket "bench" under its base name; the bucket
// "out" starts empty. The first line of output is the URL. The server stops
// when its standard input ends. These calls steer it, and are not counted:
//
//	POST /_link    once idle, adopt the model in the JSON body and zero the counters
//	POST /_clear   once idle, empty the bucket "out"
//	GET  /_stats   the counters
//	GET  /_log     when each request began and ended
//
// It is built for speed, not for conformance: compose and rewrite share bytes,
// and each uploaded byte is hashed once. Package internal/gcstest is the strict one.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
)

const (
	mib        = 1 << 20
	seedBucket = "bench"
	outBucket  = "out"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("gcslink: ")
	ca := flag.String("ca", "", "also act as an HTTPS proxy, and write its CA certificate to this `file`")
	flag.Parse()
	if err := run(*ca, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(ca string, dirs []string) error {
	gcs := newAPI()
	errs := make([]error, len(dirs))
	var wg sync.WaitGroup
	for i, dir := range dirs {
		wg.Go(func() { errs[i] = gcs.seed(dir) })
	}
	wg.Wait()
	err := errors.Join(errs...)
	if err != nil {
		return err
	}
	var handler http.Handler = newLink(gcs)
	if ca != "" {
		if handler, err = newProxy(handler, ca); err != nil {
			return err
		}
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go func() { log.Fatal(http.Serve(ln, handler)) }()
	fmt.Printf("http://%s\n", ln.Addr())
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
