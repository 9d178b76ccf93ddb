//go:build race

package gcstest

import (
	"runtime"
	"sync"
)

var oneThread struct {
	sync.Mutex
	holders, previous int
}

// serializeTimers runs goroutines one at a time until release is called.
//
// The race detector crashes when two threads fire timers of one synctest bubble
// at once (go.dev/issue/78156), and Google's client starts every upload with a
// timer that is already due. Races are still found, as the detector goes by
// synchronization and not by what overlaps in time.
func serializeTimers() (release func()) {
	oneThread.Lock()
	defer oneThread.Unlock()
	if oneThread.holders++; oneThread.holders == 1 {
		oneThread.previous = runtime.GOMAXPROCS(1)
	}
	return func() {
		oneThread.Lock()
		defer oneThread.Unlock()
		if oneThread.holders--; oneThread.holders == 0 {
			runtime.GOMAXPROCS(oneThread.previous)
		}
	}
}
