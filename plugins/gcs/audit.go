package gcs

import (
	"sync"

	"github.com/tffs/tffs/internal/crc"
)

// maxAudited bounds the pieces that an audit keeps while those before them are missing.
const maxAudited = 256

// An audit combines the checksums of the blocks fetched of one generation,
// whichever open files fetch them. Ranges have no checksums of their own, so
// damage shows only once they cover the object.
type audit struct {
	gen int64

	mu      sync.Mutex
	covered int64 // how much of the object's start is in sum
	sum     uint32
	waiting map[int64]piece // by offset
}

type piece struct {
	size int64
	sum  uint32
}

// add reports false if p completes the object and the whole is damaged.
func (a *audit) add(o *object, off int64, p []byte) bool {
	next := piece{int64(len(p)), crc.Checksum(p)}
	if !o.crc.Known || next.size == o.size {
		return !o.crc.Known || next.sum == o.crc.Value
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.waiting == nil {
		a.waiting = map[int64]piece{}
	}
	if off == a.covered || off > a.covered && len(a.waiting) < maxAudited {
		a.waiting[off] = next
	}
	for next, ok := a.waiting[a.covered]; ok; next, ok = a.waiting[a.covered] {
		delete(a.waiting, a.covered)
		a.sum, a.covered = crc.Combine(a.sum, next.sum, next.size), a.covered+next.size
	}
	if a.covered < o.size {
		return true
	}
	intact := a.sum == o.crc.Value
	a.covered, a.sum, a.waiting = 0, 0, nil
	return intact
}

// audit returns the audit of a generation.
func (n *names) audit(key objectKey, gen int64) (a *audit) {
	n.update(key, func(e *note) {
		if e.audit == nil || e.audit.gen != gen {
			e.audit = &audit{gen: gen}
		}
		a = e.audit
	})
	return a
}
