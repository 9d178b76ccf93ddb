package disk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/afero"
	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/filesystem"
)

// raceAttempts bounds how often a step is repeated because somebody removed the
// empty directory that it had just made or found.
const raceAttempts = 16

const unmakeTime = 5 * time.Second

// Mkdir implements [filesystem.DirMaker].
func (d *Disk) Mkdir(_ context.Context, u filesystem.URI, opts filesystem.MkdirOptions) error {
	path, err := d.path(u)
	if err != nil {
		return err
	}
	if opts.Parents {
		_, err = d.makeDirs(path, false)
		return err
	}
	// Not every afero.Fs refuses a missing parent or a file in the way.
	if _, err := d.lstat(path); err == nil {
		return fs.ErrExist
	} else if !missing(err) {
		return err
	}
	if _, err := d.stat(parent(path)); err != nil {
		return err
	}
	if err := d.fs.Mkdir(path, 0o777); err != nil {
		return translate(err)
	}
	return unsynced(d.syncDir(parent(path)))
}

// makeDirs makes a directory with its parents, and returns those that it made,
// outermost first, even after an error.
func (d *Disk) makeDirs(path string, noSync bool) (made []string, err error) {
	e, err := d.stat(path)
	switch {
	case err == nil && !e.mode.IsDir():
		return nil, filesystem.ErrNotDir
	case !missing(err) || parent(path) == path:
		return nil, err
	}
	if made, err = d.makeDirs(parent(path), noSync); err != nil {
		return made, err
	}
	if err = translate(d.fs.Mkdir(path, 0o777)); err == nil {
		made = append(made, path)
	} else if !errors.Is(err, fs.ErrExist) {
		return made, err
	} else if e, err := d.lookup(path); err != nil {
		return made, err
	} else if !e.mode.IsDir() {
		return made, filesystem.ErrNotDir
	}
	if noSync {
		return made, nil
	}
	return made, d.syncDir(parent(path))
}

// inDir makes a directory and runs do, again if the directory vanishes meanwhile.
func (d *Disk) inDir(dir string, noSync bool, do func() error) (made []string, err error) {
	for range raceAttempts {
		var more []string
		more, err = d.makeDirs(dir, noSync)
		if made = append(made, more...); err == nil {
			err = do()
		}
		if !missing(err) {
			break
		}
	}
	return made, err
}

// unmake takes back the directories of a failed change, unless they are in use.
// The change's context may have ended, but a stopped process may hold a lock for ever.
func (d *Disk) unmake(made []string) {
	if len(made) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), unmakeTime)
	defer cancel()
	for _, dir := range slices.Backward(made) {
		if d.removeDir(ctx, dir, true) != nil {
			return
		}
	}
}

// Remove implements [filesystem.Plugin].
func (d *Disk) Remove(ctx context.Context, u filesystem.URI, opts filesystem.RemoveOptions) error {
	path, err := d.path(u)
	if err != nil {
		return err
	}
	if opts.Dir {
		return d.removeDir(ctx, path, opts.NoSync)
	}
	c := change{dirs: []string{parent(path)}, conditional: !opts.If.IsZero(), noSync: opts.NoSync}
	return d.apply(ctx, c, func() error {
		e, err := d.lstat(path)
		if err == nil && e.isLink() && c.conditional {
			e, err = d.stat(path)
		}
		if err == nil {
			err = e.check(opts.If)
		}
		if err != nil {
			return err
		}
		return d.remove(path)
	})
}

func (d *Disk) removeDir(ctx context.Context, path string, noSync bool) error {
	if parent(path) == path {
		return fmt.Errorf("%w: a root or the current directory cannot be removed", fs.ErrInvalid)
	}
	return d.apply(ctx, change{dirs: []string{parent(path)}, noSync: noSync}, func() error {
		e, err := d.lstat(path)
		if err != nil {
			return err
		}
		if !e.mode.IsDir() {
			return filesystem.ErrNotDir
		}
		if !d.native {
			// afero.MemMapFs would remove a full directory.
			if err := d.checkEmpty(path); err != nil {
				return err
			}
		}
		return d.remove(path)
	})
}

func (d *Disk) checkEmpty(path string) error {
	dir, err := d.open(path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(1)
	if len(names) > 0 {
		return filesystem.ErrNotEmpty
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return translate(err)
}

// SyncDir implements [filesystem.DirSyncer].
func (d *Disk) SyncDir(ctx context.Context, u filesystem.URI, opts filesystem.SyncOptions) error {
	path, err := d.path(u)
	if err != nil {
		return err
	}
	dir, err := d.openDir(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if !opts.Tree {
		return syncDirectory(dir)
	}
	if d.native {
		if err := syncMount(descriptor(dir.File)); !declined(err) {
			return err
		}
	}
	return d.syncTree(ctx, path)
}

// syncTree flushes all below a directory, and the way to it, which may be as new.
func (d *Disk) syncTree(ctx context.Context, root string) error {
	var g errgroup.Group
	g.SetLimit(d.Capabilities().Concurrency)
	all := filesystem.ListOptions{Recursive: true, Hidden: true}
	err := d.walk(ctx, root, "", all, func(path string, e *entry, _ string) bool {
		g.Go(func() (err error) {
			if e.mode.IsDir() && !e.viaLink {
				err = d.syncDir(path)
			} else if e.mode.IsRegular() {
				err = d.syncFile(path)
			}
			if missing(err) {
				return nil
			}
			return err
		})
		return true
	})
	if err = errors.Join(err, g.Wait()); err != nil {
		return err
	}
	for dir := root; ; dir = parent(dir) {
		if err := d.syncDir(dir); err != nil || parent(dir) == dir {
			return err
		}
	}
}

func (d *Disk) syncDir(path string) error {
	dir, err := d.open(path, os.O_RDONLY, 0)
	if err != nil {
		return unlessDeclined(err)
	}
	defer dir.Close()
	return syncDirectory(dir)
}

func syncDirectory(dir afero.File) error {
	if runtime.GOOS == "windows" {
		return nil // it flushes only what is open for writing
	}
	return unlessDeclined(dir.Sync())
}

func (d *Disk) syncFile(path string) error {
	flag := os.O_RDONLY
	if runtime.GOOS == "windows" {
		flag = os.O_WRONLY
	}
	f, err := d.open(path, flag, 0)
	if err != nil {
		return unlessDeclined(err)
	}
	defer f.Close()
	return syncData(f)
}

// syncData accepts storage that has no flush, but not one that refuses this one.
func syncData(f afero.File) error {
	err := translate(f.Sync())
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrInvalid) {
		return nil
	}
	return err
}
