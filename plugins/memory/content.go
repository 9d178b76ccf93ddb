package memory

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/crc"
)

// maxReserve bounds what a size hint can allocate before any byte is written.
const maxReserve = 1 << 30

// content is the bytes of a file, which never change once stored.
type content struct {
	data []byte
	sum  uint32
	// used is shared by the versions that use one array, and holds the length of
	// the longest. Only that one may append into the spare capacity.
	used *int
}

func (c content) size() int64 { return int64(len(c.data)) }

// followedBy keeps many small appends linear by growing in place where it can.
func (c content) followedBy(more content) content {
	if c.used == nil || *c.used != len(c.data) {
		c.data, c.used = slices.Clip(c.data), new(int)
	}
	c.data = append(c.data, more.data...)
	c.sum = crc.Combine(c.sum, more.sum, more.size())
	*c.used = len(c.data)
	return c
}

type source struct{ file *node }

func (s source) Info() filesystem.Info { return s.file.info }

func (s source) ReadRange(_ context.Context, off, n int64) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(s.file.content.data[off : off+n])), nil
}

func (s source) ReadAt(_ context.Context, p []byte, off int64) error {
	copy(p, s.file.content.data[off:])
	return nil
}

func (source) Close() error { return nil }

type sink struct {
	plugin  *Plugin
	path    []string
	cond    filesystem.Condition
	appends bool
	written content
}

// start refuses at once a path that no commit could write to.
func (p *Plugin) start(s *sink, sizeHint int64) (filesystem.Sink, error) {
	s.plugin = p
	p.mu.RLock()
	_, err := p.tree.target(s.path, filesystem.Condition{})
	p.mu.RUnlock()
	if err != nil {
		return nil, err
	}
	s.written.data = make([]byte, 0, max(0, min(sizeHint, maxReserve)))
	return s, nil
}

func (s *sink) Write(p []byte) (int, error) {
	s.written.data = append(s.written.data, p...)
	s.written.sum = crc.Update(s.written.sum, p)
	return len(p), nil
}

func (s *sink) Commit() (filesystem.Info, error) {
	s.plugin.mu.Lock()
	defer s.plugin.mu.Unlock()
	old, err := s.plugin.tree.target(s.path, s.cond)
	switch {
	case err != nil:
		return filesystem.Info{}, err
	case old == nil || !s.appends:
		return s.plugin.tree.put(s.path, s.written)
	case s.written.size() == 0:
		return old.info, nil
	}
	return s.plugin.tree.put(s.path, old.content.followedBy(s.written))
}

func (*sink) Abort() error { return nil }
