package transaction_test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"iter"
	"strings"

	"github.com/tffs/tffs/filesystem"
)

type fullPlugin interface {
	filesystem.Plugin
	filesystem.Capable
	filesystem.Mover
	filesystem.Copier
	filesystem.Appender
}

// A call is one request of a process: a stat, open, list, create, remove or
// publish, which is a move or a copy.
type call struct{ op, path string }

func (c call) changes() bool { return c.op == "create" || c.op == "remove" || c.op == "publish" }

type match func(call) bool

func calling(op, part string) match {
	return func(c call) bool { return c.op == op && strings.Contains(c.path, part) }
}

func publishing(name string) match {
	return func(c call) bool { return c.changes() && strings.HasSuffix(c.path, "/run/"+name) }
}

// nth matches the request with this number, from 0.
func nth(n int) match {
	return func(call) bool {
		n--
		return n == -1
	}
}

var errDead = errors.New("the process is dead")

type hook struct {
	match match
	after bool
	do    func() error
	fired bool
}

// A tap is a plugin that can pause, fail or kill its process at any request. While
// it has hooks, requests take turns, so a hook that is running holds up them all.
// Hooks are set only while no request is under way.
type tap struct {
	fullPlugin
	noMove   bool
	readOnly bool

	turn  chan struct{}
	hooks []*hook
	dead  bool
	// created is told of each create that succeeds.
	created func(filesystem.URI, filesystem.CreateOptions, []byte)
}

func newTap(base fullPlugin, noMove bool) *tap {
	return &tap{fullPlugin: base, noMove: noMove, turn: make(chan struct{}, 1)}
}

func (t *tap) add(h *hook) *hook {
	t.hooks = append(t.hooks, h)
	return h
}

// before runs do ahead of the first matching request, which an error from do replaces.
func (t *tap) before(m match, do func() error) *hook { return t.add(&hook{match: m, do: do}) }

// after runs do once that request has had its effect.
func (t *tap) after(m match, do func() error) *hook {
	return t.add(&hook{match: m, after: true, do: do})
}

func (t *tap) pauseBefore(m match, meanwhile func()) *hook {
	return t.before(m, func() error { meanwhile(); return nil })
}

func (t *tap) die() error {
	t.dead = true
	return errDead
}

func (t *tap) dieBefore(m match) *hook { return t.before(m, t.die) }

func (t *tap) revive() { t.hooks, t.dead = nil, false }

// recordCreate returns a function that sends the next matching create again.
func (t *tap) recordCreate(part string) func(context.Context) error {
	replay := func(context.Context) error { return errors.New("no create matched " + part) }
	t.created = func(u filesystem.URI, opts filesystem.CreateOptions, data []byte) {
		if !strings.Contains(u.Path, part) {
			return
		}
		t.created = nil
		replay = func(ctx context.Context) error {
			s, err := t.fullPlugin.Create(ctx, u, opts)
			if err == nil {
				_, _ = s.Write(data)
				_, err = s.Commit()
			}
			if errors.Is(err, filesystem.ErrPrecondition) {
				return nil
			}
			return err
		}
	}
	return func(ctx context.Context) error { return replay(ctx) }
}

func (t *tap) request(op string, u filesystem.URI, send func() error) error {
	c := call{op, u.Path}
	if t.readOnly && c.changes() {
		return fs.ErrPermission
	}
	if len(t.hooks) == 0 {
		return send()
	}
	t.turn <- struct{}{}
	defer func() { <-t.turn }()
	if t.dead {
		return errDead
	}
	if err := t.fire(c, false); err != nil {
		return err
	}
	err := send()
	if hookErr := t.fire(c, true); hookErr != nil {
		return hookErr
	}
	return err
}

func (t *tap) fire(c call, after bool) error {
	for _, h := range t.hooks {
		if h.after == after && !h.fired && h.match(c) {
			h.fired = true
			if err := h.do(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *tap) Stat(ctx context.Context, u filesystem.URI, opts filesystem.StatOptions) (info filesystem.Info, err error) {
	err = t.request("stat", u, func() (err error) { info, err = t.fullPlugin.Stat(ctx, u, opts); return err })
	return info, err
}

func (t *tap) Open(ctx context.Context, u filesystem.URI, opts filesystem.OpenOptions) (s filesystem.Source, err error) {
	err = t.request("open", u, func() (err error) { s, err = t.fullPlugin.Open(ctx, u, opts); return err })
	if err != nil && s != nil {
		s.Close()
	}
	return s, err
}

func (t *tap) List(ctx context.Context, u filesystem.URI, opts filesystem.ListOptions) iter.Seq2[filesystem.Info, error] {
	return func(yield func(filesystem.Info, error) bool) {
		var infos []filesystem.Info
		err := t.request("list", u, func() error {
			for info, err := range t.fullPlugin.List(ctx, u, opts) {
				if err != nil {
					return err
				}
				infos = append(infos, info)
			}
			return nil
		})
		for _, info := range infos {
			if !yield(info, nil) {
				return
			}
		}
		if err != nil {
			yield(filesystem.Info{}, err)
		}
	}
}

func (t *tap) Remove(ctx context.Context, u filesystem.URI, opts filesystem.RemoveOptions) error {
	return t.request("remove", u, func() error { return t.fullPlugin.Remove(ctx, u, opts) })
}

func (t *tap) Rename(ctx context.Context, src, dst filesystem.URI, opts filesystem.RenameOptions) (info filesystem.Info, err error) {
	if t.noMove {
		return info, errors.ErrUnsupported
	}
	err = t.request("publish", dst, func() (err error) { info, err = t.fullPlugin.Rename(ctx, src, dst, opts); return err })
	return info, err
}

func (t *tap) Copy(ctx context.Context, src, dst filesystem.URI, opts filesystem.CopyOptions) (info filesystem.Info, err error) {
	err = t.request("publish", dst, func() (err error) { info, err = t.fullPlugin.Copy(ctx, src, dst, opts); return err })
	return info, err
}

func (t *tap) Mkdir(ctx context.Context, u filesystem.URI, opts filesystem.MkdirOptions) error {
	return t.request("create", u, func() error { return t.fullPlugin.(filesystem.DirMaker).Mkdir(ctx, u, opts) })
}

func (t *tap) SyncDir(ctx context.Context, u filesystem.URI, opts filesystem.SyncOptions) error {
	if s, ok := t.fullPlugin.(filesystem.DirSyncer); ok {
		return s.SyncDir(ctx, u, opts)
	}
	return nil
}

func (t *tap) Create(ctx context.Context, u filesystem.URI, opts filesystem.CreateOptions) (filesystem.Sink, error) {
	s, err := t.fullPlugin.Create(ctx, u, opts)
	if err != nil {
		return nil, err
	}
	return &tapSink{Sink: s, tap: t, uri: u, opts: opts}, nil
}

type tapSink struct {
	filesystem.Sink
	tap  *tap
	uri  filesystem.URI
	opts filesystem.CreateOptions
	data bytes.Buffer
}

func (s *tapSink) Write(p []byte) (int, error) {
	if s.tap.created != nil {
		s.data.Write(p)
	}
	return s.Sink.Write(p)
}

func (s *tapSink) Commit() (info filesystem.Info, err error) {
	sent := false
	err = s.tap.request("create", s.uri, func() (err error) {
		sent = true
		if info, err = s.Sink.Commit(); err == nil && s.tap.created != nil {
			s.tap.created(s.uri, s.opts, s.data.Bytes())
		}
		return err
	})
	if !sent {
		_ = s.Abort()
	}
	return info, err
}
