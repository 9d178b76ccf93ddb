// Package gcstest runs a stand-in for Google Cloud Storage inside the calling
// process: fake-gcs-server behind a strict front.
//
// The bare fake ignores most conditions, stores a resent chunk twice and never
// pages, so code that passes against it can lose data on the real service. The
// front applies the service's rules under one lock and leaves the fake to store
// bytes and cut ranges. [Options.Bare] takes the rules away again; the request
// log and the faults work either way.
//
//	srv := gcstest.New(t, nil)
//	srv.Put(gcstest.Bucket, "a", []byte("hello"))
//	t.Setenv("STORAGE_EMULATOR_HOST", srv.URL())
//
// # Faults
//
// [Server.Inject] applies a [Fault] to the request that a [Match] picks. A sweep
// runs an operation once to count its requests, then again for each of [Faults]
// at each index, with [Server.Reset] in between.
//
// Go's HTTP transport silently repeats a GET whose reused connection broke
// before any reply, so such a fault may show only in the log.
//
// # Fake time and round trips
//
// With [Options.InMemory] the server opens no socket and can run inside a
// testing/synctest bubble, reached through [Server.HTTPClient]. There, pauses
// between retries and stall timeouts take no real time, and
// [Server.RoundTrips] is exact however busy the machine is.
package gcstest
