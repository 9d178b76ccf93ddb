package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"golang.org/x/term"
)

// An output is standard output or standard error. It is safe for concurrent use.
//
// Printing returns no error: the first failed write cancels the command, and is
// reported when it ends.
type output struct {
	file      io.Writer
	terminal  bool
	fd        int  // of the terminal
	escape    bool // control characters in names
	eager     bool // flush after every write
	onFailure func()

	mu  sync.Mutex
	buf *bufio.Writer
	err error
}

// An outputError is a failure to write to an output.
type outputError struct{ error }

func (e outputError) Unwrap() error { return e.error }

func newOutput(w io.Writer) *output {
	fd, terminal := terminalFd(w)
	return &output{file: w, fd: fd, terminal: terminal, escape: terminal, eager: terminal, buf: bufio.NewWriterSize(w, 32<<10)}
}

// terminalFd reports whether a reader or a writer is a terminal, and its descriptor.
func terminalFd(stream any) (int, bool) {
	f, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(f.Fd()), term.IsTerminal(int(f.Fd()))
}

// Write passes bytes on unchanged.
func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	n, err := o.buf.Write(p)
	if err == nil && o.eager {
		err = o.buf.Flush()
	}
	return n, o.note(err)
}

// flush sends what is buffered, and returns the first error that the output met.
func (o *output) flush() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.note(o.buf.Flush())
}

func (o *output) note(err error) error {
	if err != nil && o.err == nil {
		o.err = outputError{err}
		if o.onFailure != nil {
			o.onFailure()
		}
	}
	return o.err
}

// divert sends what follows to w.
func (o *output) divert(w io.Writer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = o.note(o.buf.Flush())
	o.buf.Reset(w)
}

// printf escapes every string and error among args for a terminal, so line ends
// and tabs belong in the format.
func (o *output) printf(format string, args ...any) {
	if o.escape {
		args = slices.Clone(args)
		for i, arg := range args {
			switch arg := arg.(type) {
			case string:
				args[i] = escape(arg)
			case error:
				args[i] = escape(arg.Error())
			}
		}
	}
	_, _ = fmt.Fprintf(o, format, args...)
}

// json prints v as one line. Names in it should be of type [jsonText].
func (o *output) json(v any) {
	enc := json.NewEncoder(o)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		_ = o.note(err)
	}
}
