package memory

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tffs/tffs/filesystem"
)

// A node is a directory, or one version of a file. Only children ever changes.
type node struct {
	info     filesystem.Info
	content  content
	children map[string]*node
}

func newDir() *node {
	return &node{info: filesystem.Info{IsDir: true, ModTime: time.Now()}, children: map[string]*node{}}
}

// A tree has no lock of its own.
type tree struct {
	root     *node
	versions uint64
}

// pathOf returns the names from the root down to u.
func pathOf(u filesystem.URI) []string {
	return strings.FieldsFunc(path.Clean("/"+u.Host+"/"+u.Path), func(c rune) bool { return c == '/' })
}

func (t *tree) find(path []string) (*node, error) {
	n := t.root
	for _, name := range path {
		if !n.info.IsDir {
			return nil, filesystem.ErrNotDir
		}
		if n = n.children[name]; n == nil {
			return nil, fs.ErrNotExist
		}
	}
	return n, nil
}

func (t *tree) findDir(path []string) (*node, error) {
	n, err := t.find(path)
	if err == nil && !n.info.IsDir {
		return nil, filesystem.ErrNotDir
	}
	return n, err
}

// findFile returns an existing file that meets the condition.
func (t *tree) findFile(path []string, cond filesystem.Condition) (*node, error) {
	n, err := t.find(path)
	switch {
	case err != nil:
		return nil, err
	case n.info.IsDir:
		return nil, filesystem.ErrIsDir
	}
	return n, cond.Check(n.info.Version, true)
}

// target returns the file that a write to path would replace, or nil.
func (t *tree) target(path []string, cond filesystem.Condition) (*node, error) {
	n, err := t.findFile(path, cond)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, cond.Check("", false)
	}
	return n, err
}

func (t *tree) makeDirs(path []string) (*node, error) {
	n := t.root
	for _, name := range path {
		if n.children[name] == nil {
			n.children[name] = newDir()
		}
		if n = n.children[name]; !n.info.IsDir {
			return nil, filesystem.ErrNotDir
		}
	}
	return n, nil
}

// put stores a new version at a path that target has accepted.
func (t *tree) put(path []string, c content) (filesystem.Info, error) {
	dir, err := t.makeDirs(path[:len(path)-1])
	if err != nil {
		return filesystem.Info{}, err
	}
	t.versions++
	info := filesystem.Info{
		Size:    c.size(),
		ModTime: time.Now(),
		Version: strconv.FormatUint(t.versions, 10),
		CRC32C:  filesystem.Checksum{Value: c.sum, Known: true},
	}
	dir.children[path[len(path)-1]] = &node{info: info, content: c}
	return info, nil
}

func (t *tree) copy(from, to []string, ifSource, ifTarget filesystem.Condition) (filesystem.Info, error) {
	n, err := t.findFile(from, ifSource)
	if err == nil {
		_, err = t.target(to, ifTarget)
	}
	switch {
	case err != nil:
		return filesystem.Info{}, err
	case slices.Equal(from, to):
		return n.info, nil
	}
	return t.put(to, n.content)
}

func (t *tree) unlink(path []string) error {
	if len(path) == 0 {
		return fmt.Errorf("%w: the root cannot be removed", fs.ErrInvalid)
	}
	dir, err := t.findDir(path[:len(path)-1])
	if err == nil {
		delete(dir.children, path[len(path)-1])
	}
	return err
}
