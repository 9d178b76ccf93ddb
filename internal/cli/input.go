package cli

import (
	"context"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/tffs/tffs/filesystem"
)

// pipeName stands for standard input or output where a path is expected.
const pipeName = "-"

// interruptGrace is how long the end of the input waits for an interrupt. Ctrl-C
// reaches a whole pipeline, and the writer's death must not pass for the end of
// its data just because we hear of that first.
const interruptGrace = 20 * time.Millisecond

// isStream reports whether arg can only be read from start to end: standard input,
// or a local pipe such as the shell makes for <(command).
func isStream(arg string) bool {
	if arg == pipeName {
		return true
	}
	if filesystem.ParseURI(arg).Scheme != "" {
		return false
	}
	info, err := os.Stat(arg)
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}

// input returns a stream as a reader that gives up when ctx ends. Opening or
// reading the file itself cannot be interrupted.
func (a *app) input(ctx context.Context, stream string) io.Reader {
	_, terminal := terminalFd(a.stdin)
	a.typing.Store(terminal && stream == pipeName)
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		err := a.drain(w, stream)
		time.Sleep(interruptGrace)
		w.CloseWithError(err)
	}()
	return r
}

func (a *app) drain(w io.Writer, stream string) error {
	from := a.stdin
	if stream != pipeName {
		f, err := os.Open(stream)
		if err != nil {
			return err
		}
		defer f.Close()
		from = f
	}
	_, err := io.Copy(w, from)
	return err
}
