package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/crc"
)

// Flushing a small file to disk takes longer than fetching it. So in a job of
// more than fewFiles, new files of up to smallFile bytes share one flush.
const (
	fewFiles  = 16
	smallFile = 1 << 20
)

// A publisher carries out the puts of a plan.
type publisher struct {
	*planner
	// renames says that a move may rename instead of copying.
	renames   bool
	unflushed atomic.Bool
}

func (p *planner) publish(ctx context.Context) error { return (&publisher{planner: p}).publish(ctx) }

func (p *publisher) publish(ctx context.Context) error {
	if err := p.run(ctx, &p.newDirs, p.makeDir); err != nil {
		return err
	}
	for stage := range p.puts.inOrder {
		p.runStage(ctx, stage, p.put)
		// Before the next rank, and after an interrupt too.
		if p.unflushed.Swap(false) {
			if err := p.fsys.SyncDir(context.WithoutCancel(ctx), p.dst.uri, &filesystem.SyncOptions{Tree: true}); err != nil {
				return err
			}
		}
	}
	return cmp.Or(ctx.Err(), p.puts.err())
}

func (p *publisher) makeDir(ctx context.Context, it item) {
	if !p.opts.DryRun {
		if err := p.fsys.Mkdir(ctx, it.Target, &filesystem.MkdirOptions{Parents: true}); err != nil {
			p.fail(err)
			return
		}
	}
	p.did(Event{Action: MadeDir, Target: it.Target})
}

func (p *publisher) put(ctx context.Context, it item) {
	var sent atomic.Int64
	defer func() {
		p.opts.Observer.Expect(0, sent.Load()-it.Size)
		p.opts.Observer.Advance(1, 0)
	}()
	event := Event{Action: Skipped, Source: it.Source, Target: it.Target, Size: it.Size}
	var err error
	if event.Reason, err = p.reasonToSkip(ctx, it); event.Reason == "" && err == nil {
		err = p.checkPut(it)
	}
	if event.Reason == "" && err == nil {
		event.Action, event.Size, err = p.send(ctx, it, func(n int64) {
			sent.Add(n)
			p.opts.Observer.Advance(0, n)
		})
	}
	if p.opts.NoClobber && errors.Is(err, fs.ErrExist) && errors.Is(err, filesystem.ErrPrecondition) {
		event.Action, event.Size, event.Reason, err = Skipped, it.Size, Exists, nil
	}
	switch {
	case err != nil:
		p.failPut(it, err)
	case p.moving && event.Action == Copied:
		p.removals.add(-int(it.Rank), it)
	default:
		p.did(event)
	}
}

func (p *publisher) reasonToSkip(ctx context.Context, it item) (Reason, error) {
	switch {
	case it.Compare:
		if same, err := p.sameBytes(ctx, it); same || err != nil {
			return Unchanged, err
		}
	case !p.opts.NoClobber:
	case it.TargetState == isFile:
		return Exists, nil
	case it.TargetState == unknown && (p.opts.DryRun || p.staged || it.Size > smallFile):
		// The condition on the write decides. This only saves sending much in vain.
		if found, _ := p.fsys.Exists(ctx, it.Target, &filesystem.StatOptions{FileOnly: true}); found {
			return Exists, nil
		}
	}
	return "", nil
}

func (p *publisher) sameBytes(ctx context.Context, it item) (bool, error) {
	if p.opts.SizeOnly {
		return true, nil
	}
	source, err := p.checksum(ctx, it.Source, it.CRC32C)
	if err != nil {
		return false, err
	}
	// A target that cannot be read is one more reason to replace it.
	target, err := p.checksum(ctx, it.Target, it.TargetCRC32C)
	return err == nil && source == target, ctx.Err()
}

// checksum reads a file only if the storage keeps no checksum of it.
func (j *job) checksum(ctx context.Context, uri string, listed filesystem.Checksum) (uint32, error) {
	if listed.Known {
		return listed.Value, nil
	}
	f, err := j.fsys.Open(ctx, uri, nil)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	var sum runningSum
	_, err = f.NewReader(ctx).WriteTo(&sum)
	return uint32(sum), err
}

type runningSum uint32

func (s *runningSum) Write(p []byte) (int, error) {
	*s = runningSum(crc.Update(uint32(*s), p))
	return len(p), nil
}

// checkPut makes the checks that had to wait for the whole plan, or the last rank.
func (p *publisher) checkPut(it item) error {
	switch {
	case it.Refusal != "":
		return refuse(p.verb(), it.Source, errors.New(it.Refusal))
	case p.sources[it.TargetKey]:
		return refuse(p.verb(), it.Source, fmt.Errorf("%s is a source too, and would be overwritten", it.Target))
	case !p.order.mayPublish(it.Target, it.Rank):
		return refuse(p.verb(), it.Source, fmt.Errorf("%w, as files that it may refer to did not arrive", ErrWithheld))
	case p.moving && it.TargetState == isFile:
		return p.checkReplaced(it)
	}
	return nil
}

// send copies or renames one file, and returns which, and the size.
func (p *publisher) send(ctx context.Context, it item, progress func(int64)) (Action, int64, error) {
	if p.opts.DryRun {
		return Copied, it.Size, nil
	}
	opts := filesystem.CopyOptions{Rank: it.Rank, Progress: progress}
	// On a disk that ignores case, the condition also keeps two sources off one file.
	isNew := it.TargetState == absent && p.dst.path != ""
	if p.opts.NoClobber || isNew {
		opts.If = filesystem.IfAbsent()
	} else if it.TargetVersion != "" && p.dst.flat {
		// A write to a bucket needs the version to be safe to repeat, and would look it up.
		opts.If = filesystem.IfVersion(it.TargetVersion)
	}
	// A move removes the version that was listed. A ranked file that is newer than
	// the listing may refer to files which are not in the plan.
	if (p.moving || it.Rank > 0) && it.Version != "" {
		opts.IfSource = filesystem.IfVersion(it.Version)
	}
	if p.renames {
		_, err := p.fsys.Rename(ctx, it.Source, it.Target, &filesystem.RenameOptions{
			If: opts.If, IfSource: opts.IfSource, Atomic: true, Progress: progress,
		})
		if !errors.Is(err, errors.ErrUnsupported) {
			return Moved, it.Size, err
		}
	}
	// A power loss then costs only files that were not there before, and whose sources remain.
	opts.NoSync = isNew && !p.moving && p.files > fewFiles && it.Size <= smallFile
	info, err := p.fsys.Copy(ctx, it.Source, it.Target, &opts)
	if err == nil && opts.NoSync {
		p.unflushed.Store(true)
	}
	if err == nil && p.moving {
		err = verifyCopy(it, info)
	}
	return Copied, info.Size, err
}
