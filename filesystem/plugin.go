package filesystem

import (
	"context"
	"io"
	"iter"
	"time"
)

// A Plugin talks to one kind of storage. It must be safe for concurrent use.
//
// [FS] checks arguments, plans reads, compares checksums, falls back when an
// optional interface is missing, and adds the operation and the URI to errors.
// A plugin returns only the cause, wrapping the matching error of this package
// or of io/fs. Package fstest checks a plugin against this contract.
type Plugin interface {
	// Stat describes what is at u. FS fills in Info.URI and Info.Name.
	Stat(ctx context.Context, u URI, opts StatOptions) (Info, error)

	// Open pins the current version of the file at u. ctx covers only this call.
	Open(ctx context.Context, u URI, opts OpenOptions) (Source, error)

	// Create starts a file that replaces u when committed, and whose missing
	// parents are then made. ctx covers the whole life of the Sink. opts.If is
	// decided atomically with the commit.
	Create(ctx context.Context, u URI, opts CreateOptions) (Sink, error)

	// List yields what is in the directory u, in byte order of Info.Name, and
	// stops after an error. Names are relative to u, use "/" between their
	// parts, and end in "/" for directories. FS fills in Info.URI.
	//
	// Without opts.Recursive it yields the files and directories directly in u.
	// With it, it yields every file below u and every directory that the storage
	// keeps, and does not enter symbolic links. It may ignore every other
	// option, as FS filters again; honouring them saves time.
	List(ctx context.Context, u URI, opts ListOptions) iter.Seq2[Info, error]

	// Remove removes the file or symbolic link at u, or with opts.Dir the empty
	// directory. A missing one is fs.ErrNotExist whatever the condition. FS
	// never passes IfAbsent.
	Remove(ctx context.Context, u URI, opts RemoveOptions) error

	// Close releases what the plugin holds and stops its goroutines.
	Close() error
}

// A Source is one version of a file. It must be safe for concurrent use.
//
// When that version can no longer be read, because the file was replaced or
// removed, reads fail with [ErrChanged]. They never return another's bytes.
//
// A Source may also implement [SmallReader].
type Source interface {
	// Info describes the version. It does no I/O.
	Info() Info

	// ReadRange streams exactly n > 0 bytes from off; FS keeps the range within
	// the file. This is the bulk path: it should go round any block cache. FS
	// reads each stream to its end or to an error without waiting for anything
	// else, and closes it, so a plugin may bound how many are open.
	ReadRange(ctx context.Context, off, n int64) (io.ReadCloser, error)

	// Close releases the version. FS calls it once.
	Close() error
}

// A SmallReader is a [Source] with a better way to serve small reads than one
// ReadRange each, such as a block cache.
type SmallReader interface {
	// ReadAt fills all of p from off, or fails. FS keeps the range within the file.
	ReadAt(ctx context.Context, p []byte, off int64) error
}

// A Sink takes the bytes of a file that nobody can see yet. FS calls it from one
// goroutine at a time and ends it with exactly one call of Commit or Abort.
type Sink interface {
	// Write must not change p or keep it after it returns.
	io.Writer

	// Commit publishes the bytes at once and durably. If it fails it cleans up
	// as Abort does, and nothing is published unless the error is
	// [ErrOutcomeUnknown].
	Commit() (Info, error)

	// Abort discards the bytes, even when the context of Create has ended.
	Abort() error
}

// A Capable plugin says what it guarantees and how it is best read. Any other
// is taken to have the zero [Capabilities], so an object store needs this to say
// that it is [Flat].
type Capable interface {
	// Capabilities does no I/O.
	Capabilities() Capabilities
}

// Capabilities are a plugin's guarantees and its hints for speed.
type Capabilities struct {
	// Conditions says that every change decides its [Condition] atomically.
	// Without it FS refuses conditional calls.
	Conditions bool
	// UniqueVersions says that a path never has the same version twice,
	// unless one file is renamed away and back unchanged.
	UniqueVersions bool
	// Layout says who answers for directories.
	Layout Layout

	// Concurrency is how many requests at once keep the storage busy. 0 means 4.
	Concurrency int
	// PieceSize is the most that one ReadRange should carry. 0 means 8 MiB.
	PieceSize int64
	// Gap is the most unwanted bytes that are cheaper to read than to skip with
	// another request.
	Gap int64
	// WriteInterval is how long the storage wants between changes of one name.
	WriteInterval time.Duration
}

// Layout is the way in which storage keeps directories.
type Layout int

const (
	// Tree storage has directories, and its plugin reports [ErrIsDir],
	// [ErrNotDir] and [ErrNotEmpty] itself.
	Tree Layout = iota

	// Flat storage, such as an object store, has only names. Its plugin treats
	// every URI as an object's name, and FS makes directories out of shared
	// prefixes and markers: empty objects whose names end in "/", which FS
	// creates and removes through the plugin's Create and Remove.
	//
	// The plugin reports a marker with Info.IsDir. Its List gives the marker of u
	// itself the empty name, and for a prefix that nothing has it yields nothing.
	//
	// So that a write stays one request, FS does not look for what a disk would
	// refuse: a file may be created beside a directory of its name, or below
	// another file.
	Flat

	// FlatChecked is Flat, but FS spends the requests to refuse those two cases.
	// The check and the write are not atomic.
	FlatChecked
)

// The interfaces below are optional. A method that returns
// [errors.ErrUnsupported], having changed nothing, counts as absent.

// A Mover renames files atomically. Without it FS copies and then removes.
type Mover interface {
	// Rename moves the file src onto dst, making missing parents, and describes
	// the result. It checks, in this order, that the source exists
	// (fs.ErrNotExist), opts.IfSource and opts.If. Two names for the same file
	// must leave that file in place.
	Rename(ctx context.Context, src, dst URI, opts RenameOptions) (Info, error)

	// CanMove reports whether Rename works in the directory u, which need not
	// exist. It changes nothing.
	CanMove(ctx context.Context, u URI) (bool, error)
}

// A Copier copies without moving bytes through this process. Without it FS
// reads and writes.
type Copier interface {
	// Copy makes the checks of [Mover.Rename], then copies one version of src
	// onto dst, which changes at once or not at all. FS reports the progress.
	Copy(ctx context.Context, src, dst URI, opts CopyOptions) (Info, error)
}

// An Appender adds to a file without rewriting it. Without it FS rewrites the
// file under a condition.
type Appender interface {
	// Append returns a Sink whose Commit adds its bytes, once and in one piece,
	// to whatever the file then holds. A missing file is created, even by no
	// bytes; an existing one is left alone by none.
	Append(ctx context.Context, u URI, opts AppendOptions) (Sink, error)
}

// A DirMaker makes directories on [Tree] storage.
type DirMaker interface {
	// Mkdir behaves as [FS.Mkdir] says.
	Mkdir(ctx context.Context, u URI, opts MkdirOptions) error
}

// A DirSyncer has changes that others can see before they are durable.
type DirSyncer interface {
	// SyncDir makes the entries of the directory u durable, whoever changed them.
	SyncDir(ctx context.Context, u URI, opts SyncOptions) error
}

// A Mapper shows a file as memory without copying it. Without it FS reads the file.
type Mapper interface {
	// Map returns the bytes of the file at u, which last until unmap is called,
	// and describes the version that they belong to.
	Map(ctx context.Context, u URI) (data []byte, info Info, unmap func() error, err error)
}

// A CacheFlusher has caches.
type CacheFlusher interface {
	// FlushCaches forgets all that is cached, and what is being loaded.
	FlushCaches()
}

// A Configurable plugin has settings.
type Configurable interface {
	// Settings returns every setting with its value in force.
	Settings() []Setting

	// Configure changes all of the named settings or none. An unknown name is
	// fs.ErrNotExist, and a value that does not parse fs.ErrInvalid.
	Configure(values map[string]string) error
}
