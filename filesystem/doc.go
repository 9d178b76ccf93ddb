// Package filesystem reads and writes files by URI, on whatever storage a
// plugin serves.
//
// An [FS] is a registry from URI schemes to plugins, and carries the calls that
// programs make. Package plugins builds one that knows local paths, mem:// and
// gs://; [New] builds an empty one.
//
// # Names
//
// A URI is scheme://host/path or a plain path. The scheme ignores case. Nothing
// is percent-decoded, and ? # * [ are ordinary characters everywhere but in
// [FS.Glob]. Names that start with [HiddenPrefix] belong to tffs, and listings
// leave them out.
//
// # Reading and writing
//
// [FS.Open] pins a [File] to one version, so no read mixes two. A file made by
// [FS.Create] appears whole at [Writer.Commit] or not at all. A [Condition]
// makes a change depend on what is there now.
//
// # Errors
//
// Every error from storage is an [*io/fs.PathError] that holds the URI. Test it
// with [errors.Is] against [io/fs.ErrNotExist], [io/fs.ErrExist],
// [io/fs.ErrPermission], [io/fs.ErrInvalid], [errors.ErrUnsupported] and the
// values of this package.
//
// Every options pointer may be nil.
package filesystem
