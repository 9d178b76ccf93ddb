package slab

import "golang.org/x/sys/unix"

// adviseHuge ignores failure, which costs only speed: the kernel may lack huge
// pages, or have pages larger than those the runtime aligns b to.
func adviseHuge(b []byte) { _ = unix.Madvise(b, unix.MADV_HUGEPAGE) }
