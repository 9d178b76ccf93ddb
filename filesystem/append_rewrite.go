package filesystem

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"time"
)

const (
	// rewriteBuffer is the most that an append keeps in order to try again after
	// losing a race. A larger one streams, and reports such a race instead.
	rewriteBuffer   = 16 << 20
	rewriteAttempts = 100
	rewriteMaxPause = time.Second
)

// rewriteSink appends on storage that cannot: it writes the old bytes and the
// new ones as another file, on condition that the old one is still there.
type rewriteSink struct {
	ctx     context.Context
	fsys    *FS
	at      place
	rank    Rank
	pending []byte
	w       *Writer // set once the bytes no longer fit in pending
}

func newRewriteSink(ctx context.Context, fsys *FS, at place, opts AppendOptions) (Sink, error) {
	if !at.caps.Conditions {
		return nil, fmt.Errorf("%w: this storage can neither append nor write conditionally", errors.ErrUnsupported)
	}
	return &rewriteSink{ctx: ctx, fsys: fsys, at: at, rank: opts.Rank}, nil
}

func (s *rewriteSink) Write(p []byte) (int, error) {
	if s.w == nil && len(s.pending)+len(p) <= rewriteBuffer {
		s.pending = append(s.pending, p...)
		return len(p), nil
	}
	if s.w == nil {
		w, err := s.rewrite()
		if err != nil {
			return 0, err
		}
		s.w, s.pending = w, nil
	}
	return s.w.Write(p)
}

func (s *rewriteSink) Commit() (Info, error) {
	if s.w != nil {
		return s.w.Commit()
	}
	for attempt := 1; ; attempt++ {
		info, err := s.commitPending()
		raced := errors.Is(err, ErrPrecondition) || errors.Is(err, ErrChanged)
		if !raced || errors.Is(err, ErrOutcomeUnknown) || attempt == rewriteAttempts {
			return info, err
		}
		select {
		case <-time.After(rand.N(min(time.Duration(attempt*attempt)*time.Millisecond, rewriteMaxPause))):
		case <-s.ctx.Done():
			return Info{}, s.ctx.Err()
		}
	}
}

func (s *rewriteSink) commitPending() (Info, error) {
	if len(s.pending) == 0 {
		info, err := s.at.stat(s.ctx, StatOptions{Fresh: true, FileOnly: true})
		if err == nil && info.IsDir {
			return Info{}, ErrIsDir
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return info, err
		}
	}
	w, err := s.rewrite()
	if err != nil {
		return Info{}, err
	}
	return w.Commit()
}

// rewrite returns a Writer that holds the current file and the pending bytes.
func (s *rewriteSink) rewrite() (*Writer, error) {
	opts := CreateOptions{If: IfAbsent(), Rank: s.rank}
	old, err := s.fsys.open(s.ctx, s.at, OpenOptions{Fresh: true, FileOnly: true})
	if err == nil {
		defer old.Close()
		opts.If = IfVersion(old.Info().Version)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	w, err := s.at.create(s.ctx, opts)
	if err != nil {
		return nil, err
	}
	if old != nil {
		_, err = old.NewReader(s.ctx).WriteTo(w)
	}
	if err == nil {
		_, err = w.Write(s.pending)
	}
	if err != nil {
		w.Abort()
		return nil, err
	}
	return w, nil
}

func (s *rewriteSink) Abort() error {
	if s.w == nil {
		return nil
	}
	return s.w.Abort()
}
