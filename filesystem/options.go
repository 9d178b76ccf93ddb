package filesystem

// Rank is the order in which a transaction publishes its changes, lowest first.
// Outside a transaction it is ignored.
type Rank int

// StatOptions adjust [FS.Stat].
type StatOptions struct {
	// Fresh goes past the caches.
	Fresh bool
	// FileOnly says that only a file is of interest. On flat storage a missing
	// name then costs one request, as FS does not look for a directory there.
	FileOnly bool
}

// OpenOptions adjust [FS.Open] and [FS.ReadFile].
type OpenOptions struct {
	// Fresh goes past the caches.
	Fresh bool
	// FileOnly is as in [StatOptions].
	FileOnly bool

	// Prefetch is a hint that this many bytes from PrefetchOffset will be read
	// first, so that remote storage can send them with the request that opens the
	// file. They may reach past its end. 0 leaves the amount to the plugin, and a
	// negative value asks for none.
	Prefetch, PrefetchOffset int64
}

// CreateOptions adjust [FS.Create] and [FS.WriteFile].
type CreateOptions struct {
	// If must hold for the target at the moment of the commit.
	If   Condition
	Rank Rank
	// CRC32C, if known, must match the bytes written, or nothing is published.
	CRC32C Checksum
	// SizeHint is the expected size, or 0. A wrong one costs only time.
	SizeHint int64
	// ContentType is the media type, for storage that keeps one.
	ContentType string
	// NoSync lets a local disk skip its flushes. The change is as atomic as ever
	// for other processes, but a power loss may undo it or leave the file empty
	// until [FS.SyncDir] has covered it.
	NoSync bool
}

// AppendOptions adjust [FS.Append].
type AppendOptions struct {
	Rank Rank
}

// ListOptions adjust [FS.List].
type ListOptions struct {
	// Recursive lists the files at every depth.
	Recursive bool
	// Dirs adds the directories to a recursive listing, each before its contents.
	Dirs bool
	// Prefix keeps the entries whose Name starts with it, and only those are
	// fetched. With a prefix, listing what is no directory yields nothing
	// instead of an error.
	Prefix string
	// Hidden includes the names that start with [HiddenPrefix], and what is below them.
	Hidden bool
	// NamesOnly is a hint that only URI, Name, IsDir and IsLink will be used.
	NamesOnly bool
	// Expect is a hint that the caller will stop after this many entries, or 0.
	Expect int
}

// RemoveOptions adjust [FS.Remove].
type RemoveOptions struct {
	// If must hold for the file at the moment it is removed.
	If   Condition
	Rank Rank
	// Dir removes an empty directory instead of a file.
	Dir bool
	// FileOnly is as in [StatOptions].
	FileOnly bool
	// NoSync is as in [CreateOptions].
	NoSync bool
}

// CopyOptions adjust [FS.Copy].
type CopyOptions struct {
	// If must hold for the target, and IfSource for the source.
	If, IfSource Condition
	Rank         Rank
	// NoSync is as in [CreateOptions].
	NoSync bool
	// Progress, if set, is told each number of bytes newly copied.
	Progress func(n int64)
}

// RenameOptions adjust [FS.Rename].
type RenameOptions struct {
	// If must hold for the target, and IfSource for the source.
	If, IfSource Condition
	Rank         Rank
	// Atomic refuses, with [errors.ErrUnsupported], to copy and remove where the
	// storage cannot move.
	Atomic bool
	// NoSync lets a local disk skip flushing the two directories of a move, which a
	// power loss may then undo until [FS.SyncDir] has covered both.
	NoSync bool
	// Progress, if set, is told each number of bytes newly moved.
	Progress func(n int64)
}

// MkdirOptions adjust [FS.Mkdir].
type MkdirOptions struct {
	// Parents makes missing parents too, and accepts an existing directory.
	Parents bool
}

// SyncOptions adjust [FS.SyncDir].
type SyncOptions struct {
	// Tree also covers every file and directory below, such as those written
	// with NoSync. One such call is far cheaper than a flush for each small file.
	Tree bool
}

// orZero lets every options pointer be nil.
func orZero[T any](opts *T) T {
	if opts == nil {
		return *new(T)
	}
	return *opts
}
