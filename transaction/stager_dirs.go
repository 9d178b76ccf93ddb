package transaction

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// This file stages the making and removing of directories. The root itself, and
// those above it, come into being with the transaction's folder and are never removed.

func (s *stager) holdsRoot(u filesystem.URI) bool {
	name, inside := s.nameOf(u)
	return inside && name == "" || s.hasRoot && strings.HasPrefix(s.root.key, asDir(s.root.keyOf(u)))
}

func (s *stager) Mkdir(ctx context.Context, u filesystem.URI, opts filesystem.MkdirOptions) error {
	info, err := s.Stat(ctx, u, filesystem.StatOptions{})
	switch {
	case err == nil && !opts.Parents:
		return fs.ErrExist
	case err == nil && !info.IsDir:
		return filesystem.ErrNotDir
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case s.holdsRoot(u):
		return s.root.fsys.Mkdir(ctx, u.String(), &opts)
	}
	name, inside := s.nameOf(u)
	if !inside {
		return s.tx.errOutside()
	}
	if parent := parentOf(name); !opts.Parents && parent != "" {
		if _, err := s.Stat(ctx, filesystem.ParseURI(s.root.at(parent)), filesystem.StatOptions{}); err != nil {
			return err
		}
	}
	if err = s.tx.stageDir(ctx, name+"/", record.Put); opts.Parents && errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func (s *stager) removeDir(ctx context.Context, u filesystem.URI) error {
	name, inside := s.nameOf(u)
	if !inside {
		return s.tx.errOutside()
	}
	if s.root.isTree() {
		for _, err := range s.List(ctx, u, filesystem.ListOptions{Hidden: true, NamesOnly: true, Expect: 1}) {
			if err == nil {
				err = filesystem.ErrNotEmpty
			}
			return err
		}
	}
	if name == "" {
		return s.tx.usable()
	}
	return s.tx.stageDir(ctx, asDir(name), record.Delete)
}

func (tx *Tx) stageDir(ctx context.Context, dir string, op record.Op) error {
	if err := tx.checkWritable(dir, true); err != nil {
		return err
	}
	if err := tx.checkDirs(ctx, dir); err != nil {
		return err
	}
	return tx.update(ctx, []string{dir}, func(bool) ([]record.Entry, error) {
		entries := []record.Entry{{Path: dir, Op: op}}
		if old, _ := tx.entry(dir); op == record.Delete {
			entries = append(entries, tx.keepParent(old)...)
		} else if old.Op == record.Put {
			return nil, fs.ErrExist
		}
		return entries, nil
	})
}

// A markerSink is the empty object with which FS makes a directory on flat storage.
type markerSink struct {
	ctx    context.Context
	stager *stager
	uri    filesystem.URI
}

func (markerSink) Write([]byte) (int, error) { return 0, filesystem.ErrIsDir }

func (markerSink) Abort() error { return nil }

func (m markerSink) Commit() (filesystem.Info, error) {
	name, inside := m.stager.nameOf(m.uri)
	switch {
	case m.stager.holdsRoot(m.uri):
		return filesystem.Info{IsDir: true}, nil
	case !inside:
		return filesystem.Info{}, m.stager.tx.errOutside()
	}
	return filesystem.Info{IsDir: true}, m.stager.tx.stageDir(m.ctx, name, record.Put)
}
