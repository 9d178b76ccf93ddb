package disk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"
	"strings"

	"github.com/spf13/afero"

	"github.com/tffs/tffs/filesystem"
)

// readDirBatch bounds the entries held at once that a prefix then rules out.
const readDirBatch = 1024

var errStopped = errors.New("the caller has stopped")

// List implements [filesystem.Plugin]. To sort them, it holds the names of one
// directory at each depth.
func (d *Disk) List(ctx context.Context, u filesystem.URI, opts filesystem.ListOptions) iter.Seq2[filesystem.Info, error] {
	return func(yield func(filesystem.Info, error) bool) {
		path, err := d.path(u)
		if err == nil {
			err = d.checkDir(path)
		}
		if err == nil {
			err = d.walk(ctx, path, "", opts, func(_ string, e *entry, name string) bool {
				info := filesystem.Info{IsDir: e.mode.IsDir(), IsLink: e.viaLink}
				if !opts.NamesOnly && !e.isLink() {
					info = e.info()
				}
				info.Name = name
				return yield(info, nil)
			})
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(filesystem.Info{}, err)
		}
	}
}

func (d *Disk) checkDir(path string) error {
	e, err := d.stat(path)
	if err == nil && !e.mode.IsDir() {
		return filesystem.ErrNotDir
	}
	return err
}

// A listed entry has its name in the listing, and as much as is known without a stat.
type listed struct {
	name  string
	entry *entry // of a link, which must be followed to be sorted
}

// walk visits what is in dir, whose own name in the listing is at.
func (d *Disk) walk(ctx context.Context, dir, at string, opts filesystem.ListOptions, visit func(path string, e *entry, name string) bool) error {
	entries, err := d.readDir(ctx, dir, at, opts)
	if err != nil {
		return below(at, err)
	}
	for _, l := range entries {
		path := child(dir, strings.TrimSuffix(l.name[len(at):], "/"))
		e, err := d.describe(path, l, opts)
		if err != nil {
			if err = below(l.name, err); err != nil {
				return err
			}
			continue
		}
		if !visit(path, e, l.name) {
			return errStopped
		}
		if opts.Recursive && e.mode.IsDir() && !e.viaLink {
			if err := d.walk(ctx, path, l.name, opts, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// below says which entry an error is about. One that has gone since its
// directory was read is none.
func below(name string, err error) error {
	switch {
	case name == "":
		return err
	case missing(err) || errors.Is(err, filesystem.ErrNotDir):
		return nil
	}
	return fmt.Errorf("%q: %w", name, err)
}

func (d *Disk) describe(path string, l listed, opts filesystem.ListOptions) (*entry, error) {
	isDir := strings.HasSuffix(l.name, "/")
	switch {
	case l.entry != nil:
		return l.entry, nil
	case opts.NamesOnly && isDir:
		return &entry{mode: fs.ModeDir}, nil
	case opts.NamesOnly:
		return &entry{}, nil
	}
	e, err := d.lookup(path)
	if err == nil && e.mode.IsDir() != isDir {
		return nil, fs.ErrNotExist // what is there now sorts elsewhere
	}
	return e, err
}

// readDir returns, in order, the entries that the options want or lead through.
func (d *Disk) readDir(ctx context.Context, path, at string, opts filesystem.ListOptions) ([]listed, error) {
	dir, err := d.openDir(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	var entries []listed
	for ctx.Err() == nil {
		batch, err := readDirEntries(dir.File)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, translate(err)
		}
		for _, de := range batch {
			if name := at + de.Name(); wanted(name, de.Name(), opts) {
				entries = append(entries, d.newListed(path, name, de))
			}
		}
		if err != nil {
			break
		}
	}
	slices.SortFunc(entries, func(a, b listed) int { return strings.Compare(a.name, b.name) })
	// A name that is replaced while its directory is read may come twice.
	return slices.CompactFunc(entries, func(a, b listed) bool { return a.name == b.name }), ctx.Err()
}

func wanted(name, base string, opts filesystem.ListOptions) bool {
	if !opts.Hidden && strings.HasPrefix(base, filesystem.HiddenPrefix) {
		return false
	}
	return strings.HasPrefix(name, opts.Prefix) || strings.HasPrefix(opts.Prefix, name+"/")
}

func (d *Disk) newListed(dir, name string, de fs.DirEntry) listed {
	l, isDir := listed{name: name}, de.IsDir()
	if isLink(de) {
		var err error
		if l.entry, err = d.stat(child(dir, de.Name())); err != nil {
			l.entry = &entry{mode: fs.ModeSymlink} // it leads nowhere that we can see
		}
		l.entry.viaLink, isDir = true, l.entry.mode.IsDir()
	}
	if isDir {
		l.name += "/"
	}
	return l
}

// isLink looks twice at an irregular entry, which on Windows may be a junction.
func isLink(de fs.DirEntry) bool {
	if de.Type()&fs.ModeIrregular != 0 {
		e, err := newEntry(de.Info())
		return err == nil && e.isLink()
	}
	return de.Type()&fs.ModeSymlink != 0
}

// readDirEntries prefers ReadDir, which needs no stat for each name.
func readDirEntries(dir afero.File) ([]fs.DirEntry, error) {
	if r, ok := dir.(fs.ReadDirFile); ok && descriptor(dir) != nil {
		return r.ReadDir(readDirBatch)
	}
	infos, err := dir.Readdir(-1)
	entries := make([]fs.DirEntry, len(infos))
	for i, fi := range infos {
		entries[i] = fs.FileInfoToDirEntry(fi)
	}
	if err == nil {
		err = io.EOF
	}
	return entries, err
}
