package gcs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"sync"

	"cloud.google.com/go/storage"

	"github.com/tffs/tffs/filesystem"
)

// Copy implements [filesystem.Copier]. The copy keeps the source's content
// headers and custom metadata.
func (p *Plugin) Copy(ctx context.Context, src, dst filesystem.URI, opts filesystem.CopyOptions) (filesystem.Info, error) {
	t, err := p.newTransfer(ctx, src, dst, opts.IfSource, opts.If)
	if err != nil {
		return filesystem.Info{}, err
	}
	// Looking costs no time beside the stat of the source. It spares a long copy
	// that cannot succeed, and emulators ignore a copy's conditions.
	var look sync.WaitGroup
	var unmet error
	if !opts.If.IsZero() {
		look.Go(func() { unmet = t.s.precheck(ctx, t.dst, opts.If) })
	}
	source, err := t.source(ctx)
	if look.Wait(); err == nil {
		err = unmet
	}
	if err != nil {
		return filesystem.Info{}, err
	}
	return t.run(ctx, source, t.rewrite)
}

// Rename implements [filesystem.Mover] with objects.move, where the bucket has it.
func (p *Plugin) Rename(ctx context.Context, src, dst filesystem.URI, opts filesystem.RenameOptions) (filesystem.Info, error) {
	t, err := p.newTransfer(ctx, src, dst, opts.IfSource, opts.If)
	if err != nil {
		return filesystem.Info{}, err
	}
	if can, known := t.s.moves.Lookup(t.src.bucket); known && !can || t.src.bucket != t.dst.bucket {
		return filesystem.Info{}, errors.ErrUnsupported
	}
	source := p.names.get(t.src).last
	if opts.IfSource.IsZero() || source == nil || source.attrs == nil || source.check(opts.IfSource) != nil {
		if source, err = t.source(ctx); err != nil {
			return filesystem.Info{}, err
		}
	}
	if err := p.names.awaitTurn(ctx, t.src, t.s.writeInterval()); err != nil {
		return filesystem.Info{}, err
	}
	defer p.changed(t.src, nil)
	info, err := t.run(ctx, source, t.move)
	if unoffered(err) {
		// If the bucket has no move, an attempt that got no answer did nothing either.
		if can, probeErr := t.s.canMove(ctx, t.dst); !can {
			err = cmp.Or(probeErr, errors.ErrUnsupported)
		}
	}
	return info, err
}

// CanMove implements [filesystem.Mover]. It asks once an hour for each bucket.
func (p *Plugin) CanMove(ctx context.Context, u filesystem.URI) (bool, error) {
	s, dir, err := p.begin(ctx, u)
	if err != nil {
		return false, err
	}
	dir.name = filesystem.Join(dir.name, "probe")
	return s.canMove(ctx, dir)
}

// canMove tries to move an object that does not exist, beside the given one.
func (s *session) canMove(ctx context.Context, beside objectKey) (bool, error) {
	return s.moves.Get(ctx, beside.bucket, func(ctx context.Context) (bool, error) {
		key := objectKey{beside.bucket, partPrefix(beside.name)}
		if len(key.name) >= maxNameLength {
			key.name = partPrefix("")
		}
		req := request[*object]{kind: kindMove, key: key, scratch: true, send: func(a *attempt) (*object, error) {
			return described(s.handle(key).Move(a.ctx, storage.MoveObjectDestination{Object: key.name + "0"}))
		}}
		_, err := req.do(ctx, s)
		switch code := status(err); {
		case unoffered(err):
			return false, nil
		case code == http.StatusNotFound, code == http.StatusForbidden: // without the right to list, missing is 403
			return true, nil
		}
		return false, err
	})
}

// precheck returns the error for a condition that the object does not meet now.
// If it cannot look, it leaves the matter to the write.
func (s *session) precheck(ctx context.Context, key objectKey, cond filesystem.Condition) error {
	if now, err := s.current(ctx, key); err == nil {
		return now.check(cond)
	}
	return nil
}

// A transfer is a copy or a move inside the service.
type transfer struct {
	s                  *session
	src, dst           objectKey
	ifSource, ifTarget filesystem.Condition
}

func (p *Plugin) newTransfer(ctx context.Context, src, dst filesystem.URI, ifSource, ifTarget filesystem.Condition) (*transfer, error) {
	s, from, err := p.begin(ctx, src)
	if err != nil {
		return nil, err
	}
	t := &transfer{s, from, objectKey{dst.Host, dst.Key()}, ifSource, ifTarget}
	return t, t.dst.check()
}

// source returns the live source, if it meets its condition.
func (t *transfer) source(ctx context.Context) (*object, error) {
	o, err := t.s.stat(ctx, t.src)
	if err != nil {
		return nil, err
	}
	return o, o.check(t.ifSource)
}

// run publishes the write made from source, and starts again if the source is
// replaced first and the caller does not mind.
func (t *transfer) run(ctx context.Context, source *object, from func(*object) *write) (filesystem.Info, error) {
	for retrier := t.s.newRetrier(); ; {
		o, err := t.s.publish(ctx, from(source), t.ifTarget)
		if err == nil {
			return o.info(t.dst.name), nil
		}
		refused := errors.Is(err, filesystem.ErrPrecondition) || errors.Is(err, fs.ErrNotExist) || status(err) == http.StatusPreconditionFailed
		if !refused || errors.Is(err, filesystem.ErrOutcomeUnknown) {
			return filesystem.Info{}, err
		}
		// The service does not say which side it refused.
		now, sourceErr := t.source(ctx)
		switch {
		case sourceErr != nil:
			return filesystem.Info{}, sourceErr
		case errors.Is(err, filesystem.ErrPrecondition):
			return filesystem.Info{}, err
		case now.gen == source.gen && errors.Is(err, fs.ErrNotExist):
			return filesystem.Info{}, fmt.Errorf("bucket %s: %w", t.dst.bucket, err)
		}
		if err := retrier.afterRace(ctx, &raceError{}); err != nil {
			return filesystem.Info{}, err
		}
		source = now
	}
}

func (t *transfer) rewrite(source *object) *write {
	w := newWrite(kindRewrite, t.dst)
	w.sourced, w.size = true, source.size
	from := t.s.handle(t.src).Generation(source.gen)
	if !t.ifSource.IsZero() {
		from = from.If(atGeneration(source.gen)) // a bucket that keeps old versions would serve one
	}
	// A long copy takes many calls. A retry carries on from the last, if nothing
	// else in the request has changed.
	var resume struct {
		base  int64
		token string
	}
	lastToken := ""
	w.advanced = func() bool {
		defer func() { lastToken = resume.token }()
		return resume.token != lastToken
	}
	w.apply = func(a *attempt, target *storage.ObjectHandle, base int64) (*object, error) {
		copier := target.CopierFrom(from)
		copier.ObjectAttrs = source.inherited()
		copier.Metadata = w.marked(copier.Metadata, base, nil)
		if base == resume.base {
			copier.RewriteToken = resume.token
		}
		copier.ProgressFunc = func(_, _ uint64) { resume.base, resume.token = base, copier.RewriteToken }
		return described(copier.Run(a.ctx))
	}
	return w
}

func (t *transfer) move(source *object) *write {
	w := newWrite(kindMove, t.dst)
	w.sourced = true
	from := t.s.handle(t.src).If(atGeneration(source.gen))
	w.apply = func(a *attempt, _ *storage.ObjectHandle, base int64) (*object, error) {
		return described(from.Move(a.ctx, storage.MoveObjectDestination{Object: t.dst.name, Conditions: new(atGeneration(base))}))
	}
	// A move can add no mark, but it carries the source's along.
	w.recognise = func(ctx context.Context, now *object) bool {
		if now == nil || now.size != source.size || now.crc != source.crc || !slices.Equal(now.marks(), source.marks()) {
			return false
		}
		left, err := t.s.current(ctx, t.src)
		return err == nil && left.generation() != source.gen
	}
	return w
}
