package transfer

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/tffs/tffs/filesystem"
)

// CopyStream writes all of the stream named src to the file dst, or nothing. It
// calls open only if the bytes are wanted.
func CopyStream(ctx context.Context, fsys *filesystem.FS, src string, open func() io.Reader, dst string, opts Options) (Summary, error) {
	j := newJob(fsys, opts)
	opts.Observer.Planned()
	event := Event{Action: Copied, Source: src, Target: dst}
	state, err := j.probe(ctx, dst)
	switch {
	case err != nil:
	case state == isDir:
		err = refuse("copy to", dst, filesystem.ErrIsDir)
	case state == isFile && opts.NoClobber:
		err = fs.ErrExist
	case !opts.DryRun:
		event.Size, err = j.writeStream(ctx, open(), dst)
	}
	if opts.NoClobber && errors.Is(err, fs.ErrExist) {
		event.Action, event.Reason, err = Skipped, Exists, nil
	}
	if err == nil {
		j.did(event)
	}
	return j.end(ctx, err)
}

func (j *job) writeStream(ctx context.Context, r io.Reader, dst string) (int64, error) {
	opts := &filesystem.CreateOptions{Rank: j.rank(dst)}
	if j.opts.NoClobber {
		opts.If = filesystem.IfAbsent()
	}
	w, err := j.fsys.Create(ctx, dst, opts)
	if err != nil {
		return 0, err
	}
	defer w.Abort()
	n, err := io.Copy(io.MultiWriter(w, byteCounter{j.opts.Observer}), r)
	if err == nil {
		_, err = w.Commit()
	}
	return n, err
}

type byteCounter struct{ Observer }

func (c byteCounter) Write(p []byte) (int, error) {
	c.Advance(0, int64(len(p)))
	return len(p), nil
}
