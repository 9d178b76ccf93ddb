// Package cache holds the two caches that a plugin for remote storage needs.
//
// [Expiring] keeps small values, such as the results of a stat, for a limited
// time. [Blocks] keeps pieces of files under a byte budget, and reads ahead of
// sequential readers.
//
// Both follow the same rules:
//
//   - Callers that miss on the same entry share one load. Each waits only as
//     long as its own context allows, and one that gives up does not fail the
//     others.
//   - Errors are never stored.
//   - A load that began before an invalidation is not stored after it, nor
//     shared with callers that arrive after it.
//   - Nothing runs in the background except read-ahead, which belongs to a
//     [Reader] and ends when that is closed. The caches need no closing.
package cache
