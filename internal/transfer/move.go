package transfer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/txname"
)

// Move is a recursive [Copy] that then removes each source whose copy is durable
// and verified, in the version that was copied. It renames where that is as safe.
// If any listing fails it moves nothing.
func Move(ctx context.Context, fsys *filesystem.FS, sources Paths, dst string, opts Options) (Summary, error) {
	opts.Recursive, opts.Atomic, opts.Exclude = true, false, Filter{}
	j := newJob(fsys, opts)
	j.moving = true
	return j.end(ctx, j.copy(ctx, sources, dst))
}

func (c *copier) move(ctx context.Context) error {
	if c.blind {
		return &stoppedError{"nothing was moved"}
	}
	// Renames could take a file from under a link. And if they stopped halfway, as
	// slow ones well may, a checkpoint would be whole in neither place.
	renames := !c.staged && (c.files == 1 || !c.links && (!c.ranked || !c.dst.flat))
	if err := (&publisher{planner: c.planner, renames: renames}).publish(ctx); err != nil {
		return err
	}
	if err := c.run(ctx, &c.removals, c.removeMoved); err != nil || c.sum.Failed > 0 {
		return err
	}
	return c.run(ctx, &c.oldDirs, c.removeEmptied)
}

// checkReplaced refuses a move onto a local file that would not keep the bytes,
// or that is the source under another name, which a rename would leave in place.
func (p *publisher) checkReplaced(it item) error {
	target, ok := statLocal(it.Target)
	if !ok {
		return nil
	}
	if !target.Mode().IsRegular() {
		return refuse("move", it.Source, fmt.Errorf("%s is a pipe or a device, and would not keep the file", it.Target))
	}
	// On a disk that ignores case, this is how a name's case is changed.
	respelled := p.renames && strings.EqualFold(it.Source, it.Target)
	if source, ok := statLocal(it.Source); ok && os.SameFile(source, target) && !respelled {
		return refuse("move", it.Source, errSameFile)
	}
	return nil
}

// verifyCopy compares a copy with its source as listed. The bytes have already
// been checked against each checksum that the two sides keep.
func verifyCopy(source item, copied filesystem.Info) error {
	if source.Size != copied.Size || source.CRC32C.Known && copied.CRC32C.Known && source.CRC32C != copied.CRC32C {
		return refuse("move", source.Source, fmt.Errorf("%w: the copy at %s differs, so the source was kept", filesystem.ErrCorrupt, source.Target))
	}
	return nil
}

func (c *copier) removeMoved(ctx context.Context, it item) {
	event := Event{Action: Moved, Source: it.Source, Target: it.Target, Size: it.Size}
	if err := c.removeFile(ctx, it); err != nil {
		event.Action = Copied
		if !errors.Is(err, ErrWithheld) { // what holds it back has been reported
			c.fail(fmt.Errorf("copied, but the source stays: %w", err))
		}
	}
	c.did(event)
}

// noteMoved plans to clear away what a moved tree leaves: its directories, and
// the records of its past transactions.
func (c *copier) noteMoved(top string, info filesystem.Info) error {
	if err := checkIdle(top, info); err != nil {
		return err
	}
	if info.IsDir && !info.IsLink {
		c.addOldDir(info)
	} else if txname.IsHead(info.Name) {
		c.oldDirs.add(-depth(info.URI)-1, item{Source: info.URI})
	}
	return nil
}

func (c *copier) removeEmptied(ctx context.Context, it item) {
	if strings.HasSuffix(it.Source, "/") {
		c.removeDir(ctx, it)
	} else if c.sum.Skipped == 0 && !c.opts.DryRun {
		if err := c.removeFile(ctx, it); err != nil {
			c.fail(err)
		}
	}
}

// renameTree moves a local directory to a new name in one step, which also keeps
// its links and modes. If it reports false, nothing has been moved.
func (c *copier) renameTree(ctx context.Context, s *source) bool {
	name := c.topFor(s)
	from, local := localPath(s.URI)
	if !local || c.dst.path == "" || s.err != nil || !s.IsDir || c.staged || c.opts.DryRun {
		return false
	}
	if state, _ := c.dst.vet(name); state != absent || c.checkTree(s, name) != nil {
		return false
	}
	var moved Summary
	for info, err := range c.walk(ctx, s.URI, true) {
		if err != nil || checkIdle(s.URI, info) != nil {
			return false
		}
		if !info.IsDir && !isHidden(info.Name) {
			moved.Moved++
			moved.Bytes += info.Size
		}
	}
	to, _ := localPath(c.target(name))
	from, to = resolve(from), resolve(to)
	if os.Rename(from, to) != nil {
		return false
	}
	c.sum = moved
	c.opts.Observer.Did(Event{Action: Moved, Source: asDir(s.URI), Target: asDir(c.target(name)), Size: moved.Bytes})
	for _, dir := range []string{filepath.Dir(to), filepath.Dir(from)} {
		if err := c.fsys.SyncDir(ctx, dir, nil); err != nil {
			c.fail(err)
		}
	}
	return true
}

func asDir(uri string) string { return strings.TrimSuffix(uri, "/") + "/" }
