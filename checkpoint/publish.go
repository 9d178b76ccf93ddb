package checkpoint

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction"
)

const (
	// writeBuffer gathers small tensors into few writes. Larger ones pass it by.
	writeBuffer = 128 << 10
	// cleanupTime bounds the removal of scratch files, which outlives the caller's context.
	cleanupTime = 30 * time.Second
)

// A publisher changes several files as one: in a transaction of its own, in its
// caller's, or failing those directly and in rank order.
type publisher struct {
	ctx    context.Context
	cancel context.CancelFunc
	fsys   *filesystem.FS
	owned  *transaction.Tx // nil unless the publisher began it
	staged bool            // whether fsys is a transaction's

	background errgroup.Group
	mu         sync.Mutex
	failure    error // the first in the background
}

// newPublisher begins a transaction on dir, unless fsys is in one or direct is set.
func newPublisher(ctx context.Context, fsys *filesystem.FS, dir string, direct bool) (*publisher, error) {
	caps, err := fsys.Capabilities(dir)
	if err != nil {
		return nil, err
	}
	p := &publisher{fsys: fsys, staged: inTransaction(fsys)}
	if !p.staged && !direct {
		p.owned, err = transaction.Begin(ctx, fsys, dir, nil)
		if errors.Is(err, errors.ErrUnsupported) {
			return nil, fmt.Errorf("%w (NoTransaction writes without one, but not atomically)", err)
		} else if err != nil {
			return nil, err
		}
		p.fsys, p.staged = p.owned.FS(), true
	}
	p.ctx, p.cancel = context.WithCancel(ctx)
	p.background.SetLimit(caps.Concurrency)
	return p, nil
}

func inTransaction(fsys *filesystem.FS) bool {
	_, ok := transaction.From(fsys)
	return ok
}

// start runs step alongside the caller.
func (p *publisher) start(step func() error) {
	p.background.Go(func() error {
		err := step()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.failure = cmp.Or(p.failure, err)
		return err
	})
}

// err returns the first failure so far of what was started.
func (p *publisher) err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failure
}

// wait returns once everything started has ended.
func (p *publisher) wait() error { return p.background.Wait() }

// endRank keeps what follows from appearing before what has been started. A
// transaction sees to that by itself.
func (p *publisher) endRank() error {
	if p.staged {
		return p.err()
	}
	return p.wait()
}

// remove removes files, indexes before data, and passes over those already gone.
func (p *publisher) remove(files []filesystem.Info) error {
	for _, rank := range []filesystem.Rank{rankOldIndex, rankOldData} {
		if err := p.endRank(); err != nil {
			return err
		}
		for _, file := range files {
			if removeRank(file.URI) == rank {
				p.start(func() error { return removeIfPresent(p.ctx, p.fsys, file.URI, filesystem.Condition{}) })
			}
		}
	}
	return nil
}

func removeIfPresent(ctx context.Context, fsys *filesystem.FS, uri string, cond filesystem.Condition) error {
	err := fsys.Remove(ctx, uri, &filesystem.RemoveOptions{If: cond, Rank: removeRank(uri), FileOnly: true})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// commit publishes everything, or with the caller's transaction leaves it staged.
func (p *publisher) commit() error {
	if err := p.wait(); err != nil || p.owned == nil {
		return err
	}
	tx := p.owned
	p.owned = nil
	err := tx.Commit(p.ctx)
	if err == nil || errors.Is(err, transaction.ErrCommitted) {
		return err
	}
	// Aborting clears away what was staged, and settles an outcome that was in doubt.
	if errors.Is(tx.Abort(p.ctx), transaction.ErrCommitted) {
		return tx.Commit(p.ctx)
	}
	return err
}

// abort stops the work under way and discards the publisher's own transaction.
// It must be called in the end, and after commit has nothing left to discard.
func (p *publisher) abort() error {
	p.cancel()
	_ = p.wait() // commit has reported it, or the work is being given up
	tx := p.owned
	if p.owned = nil; tx == nil {
		return nil
	}
	return tx.Abort(p.ctx)
}

// A fileSeries writes files one after another. Each is finished in the
// background while the next is written.
type fileSeries struct {
	*publisher
	cond filesystem.Condition
	file *filesystem.Writer // nil between files
	buf  *bufio.Writer
	// scratch lists the files that are to be renamed, if no transaction would discard them.
	scratch []string
}

// scratchName returns a name beside uri for a file that is renamed before the commit.
func (s *fileSeries) scratchName(uri string) string {
	if s.staged {
		return sibling(uri, "scratch-"+rand.Text()) // never published, and a transaction keeps hidden names for itself
	}
	name := sibling(uri, filesystem.TempPrefix+rand.Text())
	s.scratch = append(s.scratch, name)
	return name
}

// next finishes the current file and starts another.
func (s *fileSeries) next(uri string, sizeHint int64) (err error) {
	if err := s.finish(); err != nil {
		return err
	}
	opts := filesystem.CreateOptions{If: s.cond, Rank: PublishRank(uri), SizeHint: sizeHint}
	if s.file, err = s.fsys.Create(s.ctx, uri, &opts); err != nil {
		return err
	}
	if s.buf == nil {
		s.buf = bufio.NewWriterSize(s.file, writeBuffer)
	}
	s.buf.Reset(s.file)
	return nil
}

func (s *fileSeries) Write(p []byte) (int, error) { return s.buf.Write(p) }

// written returns the size of the current file so far.
func (s *fileSeries) written() int64 { return s.file.Written() + int64(s.buf.Buffered()) }

// finish hands the current file, if there is one, to the background.
func (s *fileSeries) finish() error {
	if s.file == nil {
		return s.err()
	}
	if err := s.buf.Flush(); err != nil {
		return err
	}
	file := s.file
	s.file = nil
	s.start(func() error {
		_, err := file.Commit()
		return err
	})
	return s.err()
}

// finishRank finishes the current file, which the next must not overtake.
func (s *fileSeries) finishRank() error {
	if err := s.finish(); err != nil {
		return err
	}
	return s.endRank()
}

func (s *fileSeries) abort() error {
	if s.file != nil {
		s.file.Abort()
	}
	err := s.publisher.abort()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), cleanupTime)
	defer cancel()
	for _, uri := range s.scratch {
		err = cmp.Or(err, removeIfPresent(ctx, s.fsys, uri, filesystem.Condition{}))
	}
	return err
}

// release is abort for a deferred call, where the error that led there, or the
// commit's success, matters more than leftover scratch.
func release(work interface{ abort() error }) { _ = work.abort() }

// discard says that there is nothing to publish, so that commit writes nothing.
func (p *publisher) discard() { release(p) }
