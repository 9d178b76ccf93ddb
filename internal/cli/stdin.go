package cli

import (
	"context"
	"io"
	"time"
)

// pipeName stands for standard input or output where a path is expected.
const pipeName = "-"

// interruptGrace is how long the end of the input waits for an interrupt. Ctrl-C
// reaches a whole pipeline, and the writer's death must not pass for the end of
// its data just because we hear of that first.
const interruptGrace = 20 * time.Millisecond

// input returns standard input as a reader that gives up when ctx ends. A read
// of the file itself cannot be interrupted.
func (a *app) input(ctx context.Context) io.Reader {
	_, terminal := terminalFd(a.stdin)
	a.typing.Store(terminal)
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(w, a.stdin)
		time.Sleep(interruptGrace)
		w.CloseWithError(err)
	}()
	return r
}
