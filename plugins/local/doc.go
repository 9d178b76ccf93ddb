// Package local serves plain paths and file:// URIs from the local disk.
//
// # Writing
//
// A file is written under a hidden name beside its target, flushed, and renamed,
// and then its directory is flushed. A symbolic link is followed. An overwritten
// file keeps its mode, and its owner where that is allowed; a new one honours the
// umask. Pipes and devices are written in place, so there an abort takes nothing
// back. An append is made in place too: it is cut off again if it fails, but a
// reader or a power loss may catch part of it.
//
// # Conditions
//
// Each change holds a lock on its directory across the check and the rename or
// removal. Every process that uses this package takes that lock, and other
// programs ignore it. On a network mount it may hold only within one host. A
// version is made of a file's inode, size and modification time, and that
// time is set from the clock and after the replaced file's. A renamed file keeps
// its version.
//
// # Reading
//
// An open file stays readable when it is replaced or removed. Once it is changed
// in place, appends included, reads fail with [filesystem.ErrChanged]. Files that
// the kernel makes up, as in /proc, are read whole when opened. Pipes and devices
// cannot be read.
//
// # Windows
//
// The lock is a hidden file that exists while it is held. A version has no
// inode, directories are not flushed, Map reads the file, and a file that stays
// open for two seconds cannot be replaced or removed.
package local
