//go:build unix

package transaction_test

import (
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/spf13/afero"
)

// An inode is what has been flushed of a file or a directory.
type inode struct {
	data    []byte
	modTime time.Time
	entries map[string]*inode // nil for a file
}

// An edit sets one entry of a directory, or with no inode removes it.
type edit struct {
	dir     *inode
	name    string
	to      *inode
	flushed bool
}

// A crashFs is a disk that knows what a power loss would leave of it. Flushing a
// file keeps its contents, and flushing a directory keeps its own entries and no
// others: not even the other half of a rename.
type crashFs struct {
	afero.Fs
	// changed is called after every change and flush, while no other can be made.
	changed func()

	mu    sync.Mutex
	live  map[string]*inode
	calls [][]*edit // the edits of each call, oldest first
	// failAfter counts down the changes and flushes that succeed, unless negative.
	failAfter int
}

func newCrashFs() *crashFs {
	root := &inode{entries: map[string]*inode{}}
	return &crashFs{Fs: afero.NewMemMapFs(), changed: func() {}, live: map[string]*inode{"/": root}, failAfter: -1}
}

func (c *crashFs) step(do func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failAfter == 0 {
		return errDead
	}
	c.failAfter--
	err := do()
	if err == nil {
		c.changed()
	}
	return err
}

func (c *crashFs) link(name string, to *inode) *edit {
	c.live[name] = to
	return &edit{dir: c.live[path.Dir(name)], name: path.Base(name), to: to}
}

func (c *crashFs) Mkdir(name string, perm os.FileMode) error {
	return c.step(func() error {
		err := c.Fs.Mkdir(name, perm)
		if err == nil {
			c.calls = append(c.calls, []*edit{c.link(name, &inode{entries: map[string]*inode{}})})
		}
		return err
	})
}

func (c *crashFs) Remove(name string) error {
	return c.step(func() error {
		err := c.Fs.Remove(name)
		if err == nil {
			c.calls = append(c.calls, []*edit{c.link(name, nil)})
		}
		return err
	})
}

func (c *crashFs) Rename(from, to string) error {
	return c.step(func() error {
		err := c.Fs.Rename(from, to)
		if err == nil {
			c.calls = append(c.calls, []*edit{c.link(to, c.live[from]), c.link(from, nil)})
		}
		return err
	})
}

func (c *crashFs) OpenFile(name string, flag int, perm os.FileMode) (f afero.File, err error) {
	if flag&os.O_CREATE == 0 {
		f, err = c.Fs.OpenFile(name, flag, perm)
	} else {
		err = c.step(func() error {
			if f, err = c.Fs.OpenFile(name, flag, perm); err == nil {
				c.calls = append(c.calls, []*edit{c.link(name, &inode{})})
			}
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return crashFile{f, c, name}, nil
}

type crashFile struct {
	afero.File
	disk *crashFs
	path string
}

// Close keeps the file's time, which the in-memory file would renew.
func (crashFile) Close() error { return nil }

func (f crashFile) Sync() error {
	return f.disk.step(func() error {
		switch n := f.disk.live[f.path]; {
		case n == nil:
		case n.entries != nil:
			f.disk.flushDir(n)
		default:
			info, err := f.Stat()
			if err != nil {
				return err
			}
			n.data, n.modTime = make([]byte, info.Size()), info.ModTime()
			_, _ = f.ReadAt(n.data, 0)
		}
		return nil
	})
}

func (c *crashFs) flushDir(dir *inode) {
	for _, edits := range c.calls {
		for _, e := range edits {
			if e.dir == dir && !e.flushed {
				dir.entries[e.name], e.flushed = e.to, true
			}
		}
	}
}

// A writeback picks the unflushed calls that reach the disk all the same.
type writeback func(edits []*edit) bool

func nothing([]*edit) bool { return false }

// onlyPublishing is the worst for a commit: its moves last, and nothing that they depend on.
func onlyPublishing(edits []*edit) bool {
	return len(edits) == 2 && strings.HasPrefix(edits[1].name, "data-")
}

func randomHalf(seed uint64) writeback {
	random := rand.New(rand.NewPCG(seed, 0))
	return func([]*edit) bool { return random.IntN(2) == 0 }
}

// image returns what a power loss leaves.
func (c *crashFs) image(survives writeback) afero.Fs {
	extra := map[*inode]map[string]*inode{}
	for _, edits := range c.calls {
		if !survives(edits) {
			continue
		}
		for _, e := range edits {
			if !e.flushed {
				if extra[e.dir] == nil {
					extra[e.dir] = map[string]*inode{}
				}
				extra[e.dir][e.name] = e.to
			}
		}
	}
	image := afero.NewMemMapFs()
	var restore func(name string, n *inode)
	restore = func(name string, n *inode) {
		if n.entries == nil {
			_ = afero.WriteFile(image, name, n.data, 0o666)
			_ = image.Chtimes(name, n.modTime, n.modTime)
			return
		}
		_ = image.MkdirAll(name, 0o777)
		entries := maps.Clone(n.entries)
		maps.Copy(entries, extra[n])
		for base, child := range entries {
			if child != nil {
				restore(path.Join(name, base), child)
			}
		}
	}
	restore("/", c.live["/"])
	return image
}
