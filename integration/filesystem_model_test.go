package integration

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tffs/tffs/filesystem"
)

// A treeModel says, from the documented rules alone, what each call must answer.
// Paths are relative to the root, and a directory's key ends in "/".
type treeModel struct {
	entries map[string]string
	// implied says that only Mkdir makes a directory that outlives its contents.
	implied bool
}

// A guard is a condition that means the same on every plugin.
type guard string

const (
	unguarded guard = "always"
	ifAbsent  guard = "if absent"
	ifCurrent guard = "if current"
	ifStale   guard = "if stale"
)

var errBelowFile = errors.Join(fs.ErrNotExist, filesystem.ErrNotDir)

// answer renders the outcome of a call, an error by all the kinds that it has.
func answer(result string, err error) string {
	if err == nil {
		return "ok " + result
	}
	var kinds []string
	for _, kind := range []error{
		fs.ErrNotExist, fs.ErrExist, filesystem.ErrIsDir, filesystem.ErrNotDir, filesystem.ErrNotEmpty, filesystem.ErrPrecondition,
	} {
		if errors.Is(err, kind) {
			kinds = append(kinds, kind.Error())
		}
	}
	if kinds == nil {
		return "unexpected: " + err.Error()
	}
	return strings.Join(kinds, " and ")
}

func parentsOf(name string) (dirs []string) {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	return dirs
}

func (m *treeModel) isFile(name string) bool {
	_, ok := m.entries[name]
	return ok
}

func (m *treeModel) below(dir string) (names []string) {
	for name := range m.entries {
		if strings.HasPrefix(name, dir+"/") {
			names = append(names, name)
		}
	}
	return names
}

func (m *treeModel) isDir(name string) bool { return name == "" || len(m.below(name)) > 0 }

func (m *treeModel) belowFile(name string) bool {
	return slices.ContainsFunc(parentsOf(name), m.isFile)
}

func (m *treeModel) check(name string, g guard) error {
	switch {
	case g == ifAbsent && m.isFile(name):
		return errors.Join(filesystem.ErrPrecondition, fs.ErrExist)
	case g == ifStale || g == ifCurrent && !m.isFile(name):
		return filesystem.ErrPrecondition
	}
	return nil
}

// source is the error for wanting a file, and target for wanting to write one.
func (m *treeModel) source(name string, g guard) error {
	switch {
	case m.belowFile(name):
		return errBelowFile
	case m.isDir(name):
		return filesystem.ErrIsDir
	case !m.isFile(name):
		return fs.ErrNotExist
	}
	return m.check(name, g)
}

func (m *treeModel) target(name string, g guard) error {
	switch {
	case m.belowFile(name):
		return filesystem.ErrNotDir
	case m.isDir(name):
		return filesystem.ErrIsDir
	}
	return m.check(name, g)
}

func (m *treeModel) dir(name string) error {
	switch {
	case m.belowFile(name):
		return errBelowFile
	case m.isFile(name):
		return filesystem.ErrNotDir
	case !m.isDir(name):
		return fs.ErrNotExist
	}
	return nil
}

func (m *treeModel) keepDirs(dirs ...string) {
	for _, dir := range dirs {
		m.entries[dir+"/"] = ""
	}
}

func (m *treeModel) write(name, text string, g guard) (string, error) {
	if err := m.target(name, g); err != nil {
		return "", err
	}
	if m.entries[name] = text; !m.implied {
		m.keepDirs(parentsOf(name)...)
	}
	return fmt.Sprint(len(text)), nil
}

func (m *treeModel) transfer(src, dst string, ifSource, ifTarget guard, move bool) (string, error) {
	if err := m.source(src, ifSource); err != nil {
		return "", err
	}
	size, err := m.write(dst, m.entries[src], ifTarget)
	if err == nil && move && src != dst {
		delete(m.entries, src)
	}
	return size, err
}

func (m *treeModel) stat(name string) (string, error) {
	if m.isDir(name) {
		return "true 0", nil
	}
	return fmt.Sprint(false, " ", len(m.entries[name])), m.source(name, unguarded)
}

func (m *treeModel) remove(name string, g guard) error {
	err := m.source(name, g)
	if err == nil {
		delete(m.entries, name)
	} else if g == ifAbsent && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (m *treeModel) removeDir(name string) error {
	if err := m.dir(name); err != nil {
		return err
	}
	if !slices.Equal(m.below(name), []string{name + "/"}) {
		return filesystem.ErrNotEmpty
	}
	delete(m.entries, name+"/")
	return nil
}

func (m *treeModel) removeAll(name string) error {
	_, err := m.stat(name)
	for _, entry := range append(m.below(name), name) {
		delete(m.entries, entry)
	}
	return err
}

func (m *treeModel) mkdir(name string, parents bool) error {
	dirs := parentsOf(name)
	switch {
	case m.belowFile(name) || parents && m.isFile(name):
		return filesystem.ErrNotDir
	case parents:
		m.keepDirs(dirs...)
	case m.isFile(name) || m.isDir(name):
		return fs.ErrExist
	case len(dirs) > 0 && !m.isDir(dirs[0]):
		return fs.ErrNotExist
	}
	m.keepDirs(name)
	return nil
}

// all returns every file and directory in order.
func (m *treeModel) all() []string {
	whole := treeModel{entries: maps.Clone(m.entries)}
	for name := range m.entries {
		whole.keepDirs(parentsOf(strings.TrimSuffix(name, "/"))...)
	}
	return slices.Sorted(maps.Keys(whole.entries))
}

func (m *treeModel) list(dir string, opts filesystem.ListOptions) (string, error) {
	if err := m.dir(dir); err != nil && opts.Prefix == "" {
		return "", err
	}
	var lines []string
	for _, entry := range m.all() {
		name, inside := strings.CutPrefix(entry, strings.TrimPrefix(dir+"/", "/"))
		trimmed, isDir := strings.CutSuffix(name, "/")
		wanted := opts.Recursive && (opts.Dirs || !isDir) || !opts.Recursive && !strings.Contains(trimmed, "/")
		if inside && name != "" && wanted && strings.HasPrefix(name, opts.Prefix) {
			lines = append(lines, fmt.Sprint(name, ":", len(m.entries[entry])))
		}
	}
	return fmt.Sprint(lines), nil
}

func (m *treeModel) glob(pattern string) (string, error) {
	var lines []string
	for _, entry := range m.all() {
		if matched, _ := path.Match(pattern, strings.TrimSuffix(entry, "/")); matched {
			lines = append(lines, fmt.Sprint(entry, ":", len(m.entries[entry])))
		}
	}
	return fmt.Sprint(lines), nil
}
