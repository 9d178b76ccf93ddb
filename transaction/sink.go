package transaction

import (
	"context"
	"errors"
	"io/fs"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// A sink uploads the contents of a put to the transaction's folder.
type sink struct {
	filesystem.Sink
	ctx  context.Context
	tx   *Tx
	data string
	put  put
	// touched is closed once put.touched and touchErr say what is at the final name.
	touched  chan struct{}
	touchErr error
	cancel   context.CancelFunc // of the request for that
}

func (tx *Tx) newSink(ctx context.Context, name string, opts filesystem.CreateOptions) (filesystem.Sink, error) {
	touchCtx, cancel := context.WithCancel(ctx)
	s := &sink{ctx: ctx, tx: tx, put: put{cond: opts.If, rank: opts.Rank}, touched: make(chan struct{}), cancel: cancel}
	touch := func() {
		defer close(s.touched)
		s.put.touched, s.touchErr = tx.touch(touchCtx, name, record.Put)
	}
	var err error
	if tx.root.hasHierarchy() {
		touch() // a directory in the way is refused before any byte is written
		err = s.touchErr
	} else {
		go touch()
	}
	if err == nil {
		var uri string
		s.data, uri = tx.newData()
		opts.If, opts.NoSync = filesystem.IfAbsent(), tx.maySkipSync(s.data, opts.NoSync)
		s.Sink, err = tx.root.plugin.Create(ctx, filesystem.ParseURI(uri), opts)
	}
	if err != nil {
		s.stopTouch()
		return nil, err
	}
	return s, nil
}

// maySkipSync grants NoSync for staged contents in a private transaction, whose
// Commit or Share then syncs the whole folder at once.
func (tx *Tx) maySkipSync(data string, wanted bool) bool {
	tx.gate.RLock()
	defer tx.gate.RUnlock()
	if !wanted || tx.open != "" {
		return false
	}
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.unsynced[data] = true
	return true
}

func (s *sink) stopTouch() {
	s.cancel()
	<-s.touched
}

func (s *sink) Commit() (filesystem.Info, error) {
	defer s.stopTouch()
	info, err := s.Sink.Commit()
	if info, err = s.tx.root.created(s.ctx, inFolder(s.tx.id, s.data), info, err); err != nil {
		return filesystem.Info{}, s.tx.explainUpload(s.ctx, err)
	}
	if <-s.touched; s.touchErr != nil {
		s.tx.discard(s.ctx, s.data)
		return filesystem.Info{}, s.touchErr
	}
	s.put.staged = record.NewStaged(s.data, info)
	return info, s.tx.stage(s.ctx, s.data, []string{s.put.touched.Path}, func() ([]record.Entry, error) { return s.put.entries(s.tx) })
}

// explainUpload recognises the failure of an upload that the transaction's end overtook.
func (tx *Tx) explainUpload(ctx context.Context, err error) error {
	if closed := tx.usable(); closed != nil {
		return closed
	}
	return tx.explain(ctx, err)
}

func (s *sink) Abort() error {
	s.stopTouch()
	return s.Sink.Abort()
}

// appendBuffer is the most that an append keeps in order to follow another one.
// A larger one streams, and fails if the file changes meanwhile.
const appendBuffer = 16 << 20

// An appendSink has the storage copy a file to a new staged name and append
// there, so the old bytes do not travel and no staged file ever changes once an
// entry refers to it.
type appendSink struct {
	ctx    context.Context
	stager *stager
	uri    filesystem.URI
	name   string
	rank   filesystem.Rank

	pending []byte
	put     put
	data    string
	tail    *filesystem.AppendWriter // set once the copy is made
}

func (a *appendSink) Write(p []byte) (int, error) {
	if a.tail == nil && len(a.pending)+len(p) <= appendBuffer {
		a.pending = append(a.pending, p...)
		return len(p), nil
	}
	if a.tail == nil {
		if err := a.start(); err != nil {
			return 0, err
		}
		a.pending = nil
	}
	return a.tail.Write(p)
}

// start stages the file as it is now, followed by the pending bytes.
func (a *appendSink) start() (err error) {
	tx := a.stager.tx
	version, err := a.stager.copyFor(a.ctx, &a.put, a.uri, a.name, filesystem.Condition{}, false)
	switch {
	case err == nil:
		a.data = a.put.staged.Name
	case errors.Is(err, fs.ErrNotExist):
		a.data, _ = tx.newData()
		a.put.touched, _ = tx.entry(a.name)
	default:
		return err
	}
	a.put.cond, a.put.rank = at(version), a.rank
	if a.tail, err = tx.root.fsys.Append(a.ctx, tx.root.at(inFolder(tx.id, a.data)), nil); err == nil {
		_, err = a.tail.Write(a.pending)
	}
	return err
}

func (a *appendSink) Commit() (info filesystem.Info, err error) {
	if a.tail != nil {
		return a.finish()
	}
	// Appenders take turns, under a name that no file can have.
	unlock, err := a.stager.tx.names.lock(a.ctx, []string{"/" + a.name})
	if err != nil {
		return info, err
	}
	defer unlock()
	if len(a.pending) == 0 {
		if info, err = a.stager.Stat(a.ctx, a.uri, filesystem.StatOptions{FileOnly: true}); !errors.Is(err, fs.ErrNotExist) {
			return info, err
		}
	}
	if err := a.start(); err != nil {
		_ = a.Abort()
		return info, err
	}
	return a.finish()
}

func (a *appendSink) finish() (filesystem.Info, error) {
	tx := a.stager.tx
	var info filesystem.Info
	err := a.tail.Close()
	if err == nil {
		info, err = tx.root.fsys.Stat(a.ctx, tx.root.at(inFolder(tx.id, a.data)), &filesystem.StatOptions{Fresh: true, FileOnly: true})
	}
	if err != nil {
		tx.discard(a.ctx, a.data)
		return info, tx.explainUpload(a.ctx, err)
	}
	a.put.staged = record.NewStaged(a.data, info)
	return info, tx.stage(a.ctx, a.data, []string{a.name}, func() ([]record.Entry, error) { return a.put.entries(tx) })
}

func (a *appendSink) Abort() (err error) {
	if a.tail != nil {
		err = a.tail.Abort()
	}
	if a.data != "" {
		a.stager.tx.discard(a.ctx, a.data)
	}
	return err
}
