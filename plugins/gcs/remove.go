package gcs

import (
	"context"
	"errors"
	"io/fs"
	"net/http"

	"cloud.google.com/go/storage"

	"github.com/tffs/tffs/filesystem"
)

// Remove implements [filesystem.Plugin]. The request always names the
// generation that it is meant for, so that a late copy cannot remove a newer one.
func (p *Plugin) Remove(ctx context.Context, u filesystem.URI, opts filesystem.RemoveOptions) error {
	s, key, err := p.begin(ctx, u)
	if err != nil {
		return err
	}
	defer p.changed(key, nil)
	gen := wantedGeneration(opts.If)
	if opts.If.IsZero() {
		o, err := s.stat(ctx, key)
		if err != nil {
			return err
		}
		gen = o.gen
	}
	// A condition, as naming the generation would destroy it even in a bucket
	// that keeps old versions.
	req := s.deleteRequest(key, s.handle(key).If(atGeneration(gen)))
	_, err = req.do(ctx, s)
	replaced := status(err) == http.StatusPreconditionFailed
	switch {
	case err == nil, req.doubt && errors.Is(err, fs.ErrNotExist):
		return nil
	case replaced && opts.If.IsZero():
		return nil // as if the removal had come just before that write
	case req.doubt:
		return outcomeUnknown(err)
	case replaced:
		return preconditionFailed(opts.If)
	}
	return err
}

func (s *session) deleteRequest(key objectKey, h *storage.ObjectHandle) *request[struct{}] {
	return &request[struct{}]{kind: kindDelete, key: key, send: func(a *attempt) (struct{}, error) {
		return struct{}{}, h.Delete(a.ctx)
	}}
}
