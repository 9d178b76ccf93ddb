package transfer

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"strings"

	"github.com/tffs/tffs/filesystem"
)

// Sync makes the directory dst hold what the directory src does, and copies only
// the files that differ in size or CRC32C. With [Options.Delete] it then removes
// what src lacks, unless anything at all has failed or src has no file.
func Sync(ctx context.Context, fsys *filesystem.FS, src, dst string, opts Options) (Summary, error) {
	j := newJob(fsys, opts)
	return j.end(ctx, j.sync(ctx, src, dst))
}

func (j *job) sync(ctx context.Context, src, dst string) error {
	state, err := j.probe(ctx, dst)
	if err != nil {
		return err
	}
	if state == isFile {
		return refuse("sync to", dst, filesystem.ErrNotDir)
	}
	p := j.newPlanner(j.newDestination(dst, state))
	canonical := j.canonical(src)
	if within(canonical, p.dst.canonical) || within(p.dst.canonical, canonical) {
		return refuse("sync", src, fmt.Errorf("%w: it overlaps the destination %s", fs.ErrInvalid, dst))
	}
	if err := j.begin(ctx, dst); err != nil {
		return err
	}
	p.planSync(ctx, src, canonical)
	if err := j.planned(ctx); err != nil {
		return err
	}
	if err := p.publish(ctx); err != nil || !j.opts.Delete {
		return err
	}
	if j.sum.Failed > 0 {
		return &stoppedError{"nothing was deleted"}
	}
	// More often a disk that is not mounted, or an upload that died, than a wish.
	if !p.sawFile && len(j.removals.spools) > 0 {
		return refuse("sync", src, ErrEmptySource)
	}
	return j.removeAll(ctx)
}

// A cursor is the head of a listing.
type cursor struct {
	next func() (filesystem.Info, error, bool)
	info filesystem.Info
	err  error
	more bool
}

func (c *cursor) advance() { c.info, c.err, c.more = c.next() }

// planSync walks the two listings side by side, which their order allows.
func (p *planner) planSync(ctx context.Context, src, canonical string) {
	var from, to cursor
	var stop func()
	from.next, stop = iter.Pull2(p.walk(ctx, src, false))
	defer stop()
	if from.advance(); p.dst.state == absent {
		p.openDir = &item{Source: filesystem.ParseURI(src).String()}
	} else if from.err == nil {
		to.next, stop = iter.Pull2(p.walk(ctx, p.dst.uri, false))
		defer stop()
		to.advance()
	}
	// unentered is the last link to a directory that the source had.
	last, unentered := "", ""
	for from.more || to.more {
		for _, side := range []*cursor{&from, &to} {
			if side.err != nil {
				p.fail(side.err)
				p.abandonTree(last)
				return
			}
		}
		if to.more && (!from.more || to.info.Name < from.info.Name) {
			p.addExtra(to.info, unentered)
			to.advance()
			continue
		}
		last, p.sawFile = from.info.Name, p.sawFile || !from.info.IsDir
		e := pair{from: from.info, canonical: canonical + last, name: last}
		if to.more && to.info.Name == last {
			e.old = new(to.info)
			to.advance()
		}
		if e.from.IsDir && e.from.IsLink {
			unentered = last
		}
		p.addEntry(e)
		from.advance()
	}
	p.closeDir()
}

// addExtra plans for what only the destination has. What lies below the source's
// last link to a directory was not listed there, and so is not known to be extra.
func (p *planner) addExtra(info filesystem.Info, unentered string) {
	spared := unentered != "" && strings.HasPrefix(info.Name, unentered) || p.opts.Exclude.matches(info.Name)
	if p.opts.Delete && !spared {
		p.addRemoval(info, true)
	}
}
