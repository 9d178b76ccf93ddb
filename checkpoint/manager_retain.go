package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/checkpoint/internal/history"
	"github.com/tffs/tffs/checkpoint/internal/naming"
	"github.com/tffs/tffs/checkpoint/internal/safetensors"
	"github.com/tffs/tffs/checkpoint/internal/statefile"
	"github.com/tffs/tffs/checkpoint/internal/table"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction"
)

// folderAttempts is how often a Manager starts again when the folder changes under it.
const folderAttempts = 8

// change runs edit as one transaction on the folder, and again after a conflict.
func (m *Manager) change(ctx context.Context, edit func(*publisher) error) error {
	once := func() error {
		p, err := newPublisher(ctx, m.fsys, m.dir, m.opts.NoTransaction)
		if err != nil {
			return err
		}
		defer release(p)
		if err := edit(p); err != nil {
			return err
		}
		return p.commit()
	}
	for attempt := 1; ; attempt++ {
		err := once()
		overtaken := errors.Is(err, transaction.ErrConflict) || errors.Is(err, filesystem.ErrChanged)
		if !overtaken || attempt == folderAttempts || inTransaction(m.fsys) {
			return err
		}
	}
}

// publish is one save. The caller has the turn.
func (m *Manager) publish(ctx context.Context, step int64, write saveFunc) error {
	if step <= m.lastSwept {
		// The run has gone back to a step whose old files may still be on their way out.
		if err := m.awaitSweeps(ctx); err != nil {
			return err
		}
	}
	var later []filesystem.Info
	err := m.change(ctx, func(p *publisher) (err error) {
		if err := write(p.ctx, p.fsys, m.Prefix(step)); err != nil {
			return err
		}
		later, err = m.record(p, step)
		return err
	})
	if err != nil || inTransaction(m.fsys) {
		return err
	}
	m.sweep(ctx, later)
	return nil
}

// record makes the checkpoint of a step the latest and unpublishes those that are
// retired. It returns their data files, which the state file notes until they are
// gone: a crash then leaves nothing that cannot be shown to be garbage.
func (m *Manager) record(p *publisher, step int64) (later []filesystem.Info, err error) {
	// A damaged state file is replaced, since refusing would lose the new weights.
	view, err := m.look(p.ctx, p.fsys)
	if err = cmp.Or(err, view.unlisted); err != nil {
		return nil, err
	}
	name := filesystem.Base(m.Prefix(step))
	if !view.Folder[name].Complete() {
		return nil, invalidf("no complete checkpoint was saved at the prefix")
	}
	view.Record(name, time.Now())
	policy := history.Policy{Keep: m.opts.Keep, Every: m.opts.KeepEvery, Like: name}
	old, _, err := view.Retire(policy, func(history.Item) (bool, error) { return true, nil })
	if err != nil {
		return nil, err
	}
	proven, err := provenFiles(p.ctx, p.fsys, view.Folder, old)
	if err != nil {
		return nil, err
	}
	var now []filesystem.Info
	for _, file := range append(slices.Concat(proven...), view.Leftovers()...) {
		if naming.Parse(file.Name).Kind == naming.Data && !inTransaction(m.fsys) {
			later = append(later, file)
		} else {
			now = append(now, file)
		}
	}
	if err := m.writeState(p, view.State(later)); err != nil {
		return nil, err
	}
	return later, p.remove(now)
}

func (m *Manager) writeState(p *publisher, state *statefile.State) error {
	text, err := state.Marshal()
	if err != nil {
		return invalidf("%w", err)
	}
	p.start(func() error {
		_, err := p.fsys.WriteFile(p.ctx, m.stateURI(), text, &filesystem.CreateOptions{Rank: rankState})
		return err
	})
	return nil
}

// sweep removes retired data in the background. After the first save it also
// clears away what saves that were killed a day or more ago had staged.
func (m *Manager) sweep(ctx context.Context, files []filesystem.Info) {
	recovering := !m.hasSaved && !m.opts.NoTransaction
	m.hasSaved = true
	if len(files) == 0 && !recovering || !m.sweeps.TryAcquire(1) {
		return
	}
	for _, file := range files {
		m.lastSwept = max(m.lastSwept, history.Step(file.Name))
	}
	m.inBackground(ctx, m.sweeps, func(ctx context.Context) {
		err := m.removeRetired(ctx, files)
		if recovering && err == nil {
			_, err = transaction.Recover(ctx, m.fsys, m.dir, nil)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		if err != nil && m.sweepFailed == nil {
			m.sweepFailed = fmt.Errorf("the save succeeded, but old files remain: %w", err)
		}
	})
}

// removeRetired removes each file unless it has been written anew.
func (m *Manager) removeRetired(ctx context.Context, files []filesystem.Info) error {
	caps, err := m.fsys.Capabilities(m.dir)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(caps.Concurrency)
	for _, file := range files {
		var cond filesystem.Condition
		if caps.Conditions && file.Version != "" && !file.IsLink {
			cond = filesystem.IfVersion(file.Version)
		}
		group.Go(func() error {
			if err := removeIfPresent(ctx, m.fsys, file.URI, cond); !errors.Is(err, filesystem.ErrPrecondition) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}

// provenFiles returns, for each item, the files that are certainly parts of a
// checkpoint. A name is not proof: a state file can be made to list any file.
// An item gets none if a checkpoint that stays needs one of them.
func provenFiles(ctx context.Context, fsys *filesystem.FS, folder history.Folder, items []history.Item) ([][]filesystem.Info, error) {
	proven := make([][]filesystem.Info, len(items))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(filesAtOnce)
	for i, it := range items {
		if it.Group != nil {
			group.Go(func() (err error) {
				proven[i], err = proveGroup(groupCtx, fsys, it.Group)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return proven, spareShared(ctx, fsys, folder, proven)
}

// spareShared empties each list of doomed files of which a safetensors index that
// stays names one. Unlike a V2 index, it can name the shards of any checkpoint.
func spareShared(ctx context.Context, fsys *filesystem.FS, folder history.Folder, doomed [][]filesystem.Info) error {
	owner := map[string]int{}
	for i, files := range doomed {
		for _, file := range files {
			if FormatFor(file.Name) == Safetensors {
				owner[file.Name] = i
			}
		}
	}
	if len(owner) == 0 {
		return nil
	}
	var staying []filesystem.Info
	for _, g := range folder {
		for _, file := range g.Files {
			if _, goes := owner[file.Name]; !goes {
				staying = append(staying, file)
			}
		}
	}
	for ; len(staying) > 0; staying = staying[1:] {
		shards, err := shardsNamedBy(ctx, fsys, staying[0])
		if err != nil {
			return err
		}
		for _, shard := range shards {
			if i, ok := owner[shard]; ok {
				staying, doomed[i] = append(staying, doomed[i]...), nil
			}
		}
	}
	return nil
}

// shardsNamedBy returns nothing unless file is a safetensors index.
func shardsNamedBy(ctx context.Context, fsys *filesystem.FS, file filesystem.Info) ([]string, error) {
	if naming.Parse(file.Name).Kind != naming.SafetensorsIndex {
		return nil, nil
	}
	text, _, err := readLimited(ctx, fsys, file.URI, safetensors.MaxHeaderSize, safetensors.ErrTooLarge)
	if err != nil {
		return nil, unlessBroken(err)
	}
	index, err := safetensors.DecodeIndex(text)
	if err != nil {
		return nil, nil // nothing can be read through it
	}
	return index.Files(), nil
}

func proveGroup(ctx context.Context, fsys *filesystem.FS, g *history.Group) ([]filesystem.Info, error) {
	if FormatFor(g.Stem) == Safetensors {
		return proveSafetensors(ctx, fsys, g)
	}
	var files, graphs []filesystem.Info
	for _, file := range g.Files {
		switch kind := naming.Parse(file.Name).Kind; kind {
		case naming.Data:
			files = append(files, file)
		case naming.Graph:
			graphs = append(graphs, file)
		default:
			ok, err := isTable(ctx, fsys, file)
			if err != nil || !ok && kind == naming.Index {
				return nil, err
			}
			if ok {
				files = append(files, file)
			}
		}
	}
	if len(files) == 0 {
		return nil, nil
	}
	return append(files, graphs...), nil
}

func proveSafetensors(ctx context.Context, fsys *filesystem.FS, g *history.Group) ([]filesystem.Info, error) {
	if !g.Complete() {
		return nil, nil
	}
	r, err := Open(ctx, fsys, sibling(g.Files[0].URI, g.Name), nil)
	if err != nil {
		return nil, unlessBroken(err)
	}
	defer r.Close()
	own := map[string]bool{}
	for _, file := range r.Files() {
		own[file.URI] = true
	}
	return slices.DeleteFunc(slices.Clone(g.Files), func(file filesystem.Info) bool { return !own[file.URI] }), nil
}

// isTable reports whether a file ends as a V2 index or a V1 file does.
func isTable(ctx context.Context, fsys *filesystem.FS, file filesystem.Info) (bool, error) {
	at := max(0, file.Size-table.FooterSize)
	f, err := fsys.Open(ctx, file.URI, &filesystem.OpenOptions{Fresh: true, FileOnly: true, Prefetch: table.FooterSize, PrefetchOffset: at})
	if errors.Is(err, fs.ErrNotExist) || err == nil && f.Info().Size != file.Size {
		err = nameError("read", file.URI, filesystem.ErrChanged)
	}
	if f != nil {
		defer f.Close()
	}
	if err != nil {
		return false, err
	}
	footer := make([]byte, file.Size-at)
	if _, err := f.ReadRanges(ctx, []filesystem.Range{{Offset: at, Data: footer}}); err != nil {
		return false, err
	}
	_, err = table.ParseFooter(footer, file.Size)
	return err == nil, nil
}
