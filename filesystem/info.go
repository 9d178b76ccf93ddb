package filesystem

import "time"

// Info describes a file or a directory.
type Info struct {
	// URI names it in full. In a listing a directory's ends in "/".
	URI string
	// Name is its last part, or in a listing its path from the listed directory,
	// again ending in "/" for a directory.
	Name string

	IsDir bool
	// IsLink marks a symbolic link. The other fields describe what it points to,
	// if that exists.
	IsLink bool

	// Size is a file's length in bytes, and 0 for a directory.
	Size int64
	// ModTime is zero where the storage keeps none.
	ModTime time.Time
	// Version is opaque text that changes whenever the file does. See [IfVersion].
	Version string
	// CRC32C covers the whole file, where the storage keeps one.
	CRC32C Checksum
}

// A Checksum is a CRC32C (Castagnoli) that may be unknown.
type Checksum struct {
	Value uint32
	Known bool
}

// A Setting is one option of a plugin, as text.
type Setting struct {
	Name, Value, Description string
	// Source says where the value came from, such as "default" or the name of an
	// environment variable.
	Source string
}
