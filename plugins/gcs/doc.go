// Package gcs is the [filesystem] plugin for Google Cloud Storage: gs://bucket/name.
//
// plugins.NewFS registers it, set up from the environment. Call [New] to set it
// up in code, or to keep a handle for [Plugin.Stats].
//
//   - Every read is pinned to one generation of the object, resumes when its
//     connection breaks or stalls, and is sent twice if it straggles.
//   - Every write is conditional on the generation that it replaces and carries a
//     random token, so it can be repeated safely and recognised after a lost reply.
//   - A small file is one request. A large one streams as parallel parts that the
//     service composes, under one memory budget for all writers.
//   - Long listings fetch many pages at once, and still come in order.
//
// It needs permissions on objects only, never on the bucket. docs/gcs.md covers
// set-up, settings, consistency and costs.
package gcs
