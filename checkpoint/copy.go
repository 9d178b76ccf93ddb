package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/checkpoint/internal/naming"
	"github.com/tffs/tffs/checkpoint/internal/safetensors"
	v1 "github.com/tffs/tffs/checkpoint/internal/v1"
	"github.com/tffs/tffs/filesystem"
)

// metaSuffix ends the graph that TensorFlow 1 saves beside a checkpoint.
const metaSuffix = ".meta"

// CopyOptions adjust [Copy].
type CopyOptions struct {
	// Verify reads every tensor of the source first, so that a damaged checkpoint
	// cannot replace a good one. The copy itself is always checksummed.
	Verify bool
	// These are as in [SaveOptions].
	NoOverwrite, NoTransaction bool
	// DryRun makes the checks and writes nothing.
	DryRun bool
	// Progress, if set, is told how many bytes have been copied.
	Progress func(done, total int64)
}

// A CopyReport says what [Copy] did, or would do.
type CopyReport struct {
	// Source and URI name the two checkpoints as [Reader.URI] does.
	Source, URI string
	Files       []CopiedFile
	// Notes tell a person how the source was found, and what was left out.
	Notes []string
}

// A CopiedFile is one file of a copied checkpoint.
type CopiedFile struct {
	// From is empty for an index that the source lacked.
	From, To string
	Size     int64
}

// Copy copies one version of the checkpoint at src, with its .meta graph if it has
// one, as a unit: atomically as [Save] is, and only if it is complete. dst names
// the copy, or is a folder to put it in, which exists or ends in a slash. The bytes
// stay as they are, except that safetensors shards get a new index if their names
// change or they had none.
func Copy(ctx context.Context, fsys *filesystem.FS, src, dst string, opts *CopyOptions) (*CopyReport, error) {
	c := copier{fsys: fsys, opts: orDefault(opts)}
	var err error
	if c.src, err = Open(ctx, fsys, src, nil); err != nil {
		return nil, err
	}
	defer c.src.Close()
	if err := c.checkSource(ctx); err != nil {
		return nil, err
	}
	if err := c.plan(ctx, dst); err != nil {
		return nil, saveError(dst, err)
	}
	if err := c.run(ctx); err != nil {
		return nil, saveError(c.report.URI, err)
	}
	return &c.report, nil
}

type copier struct {
	fsys   *filesystem.FS
	src    *Reader
	opts   CopyOptions
	dest   destination
	report CopyReport
	steps  []copyStep // in the order of their ranks

	mu       sync.Mutex
	progress meter
}

// A copyStep makes one file, from a member or else from data.
type copyStep struct {
	from *member
	data []byte
	to   string
}

func (c *copier) checkSource(ctx context.Context) error {
	if err := c.src.CheckComplete(); err != nil {
		return err
	}
	if c.opts.Verify {
		if _, err := c.src.Verify(ctx, nil); err != nil {
			return err
		}
	}
	return c.src.confirm(ctx)
}

func (c *copier) plan(ctx context.Context, dst string) (err error) {
	r := c.src
	prefix := r.uri
	if name := naming.Parse(prefix); r.format == V1 && name.Kind == naming.V1Shard {
		prefix = name.Stem
	} else if name.Kind == naming.SafetensorsShard && len(r.data) > 1 {
		prefix = name.Stem + safetensors.IndexSuffix
	}
	if dst = markFolder(ctx, c.fsys, dst); strings.HasSuffix(dst, "/") {
		dst += filesystem.Base(prefix)
	}
	if !spelledAsFolder(dst) && (FormatFor(dst) == Safetensors) != (r.format == Safetensors) {
		return invalidf("the source is %v, and a name ends in %s just if it is safetensors: rename the copy, or convert", r.format, safetensors.Suffix)
	}
	if c.dest, err = parseDestination(c.fsys, dst, r.format); err != nil {
		return err
	}
	c.report = CopyReport{Source: r.uri, Notes: r.Warnings()}
	if r.inSavedModel(ctx) {
		c.report.Notes = append(c.report.Notes, "only the SavedModel's variables are copied, not its graph or assets")
	}
	if c.dest.indexed {
		single := c.dest.prefix + safetensors.Suffix
		if _, err := c.fsys.Stat(ctx, single, &filesystem.StatOptions{Fresh: true, FileOnly: true}); err == nil {
			c.report.Notes = append(c.report.Notes, single+" stays, and is read in place of the copy's index: copy to that name to replace it")
		}
	}
	if r.format != Safetensors {
		if err := c.planGraph(ctx, prefix+metaSuffix); err != nil {
			return err
		}
	}
	if c.report.URI, err = c.planMembers(r.format == V1 && prefix != r.uri); err != nil {
		return err
	}
	c.progress.report = c.opts.Progress
	for _, s := range c.steps {
		if c.dest.endangers(s.from.uri, c.single()) && !sameLocation(s.from.uri, s.to) {
			return invalidf("the copy would replace %s, a file of the source: give it another name or folder", s.from.uri)
		}
		c.report.Files = append(c.report.Files, CopiedFile{s.from.uri, s.to, s.size()})
		c.progress.total += s.size()
	}
	if c.report.URI != c.dest.uri {
		return c.dest.refuseShardName()
	}
	return nil
}

// single reports whether the copy is one safetensors file, which needs no transaction.
func (c *copier) single() bool {
	return c.src.format == Safetensors && len(c.steps) == 1
}

func (s copyStep) size() int64 { return cmp.Or(int64(len(s.data)), s.from.info.Size) }

func (c *copier) planGraph(ctx context.Context, uri string) error {
	info, err := c.fsys.Stat(ctx, uri, &filesystem.StatOptions{Fresh: true, FileOnly: true})
	if err == nil && !info.IsDir {
		c.steps = append(c.steps, copyStep{from: &member{uri: uri, info: info}, to: c.dest.prefix + metaSuffix})
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

// planMembers names the copy of each member, and returns the URI of the whole.
func (c *copier) planMembers(shardedV1 bool) (string, error) {
	r, prefix, shards := c.src, c.dest.prefix, len(c.src.data)
	addData := func(name func(prefix string, i, n int) string) {
		for i, m := range r.data {
			c.steps = append(c.steps, copyStep{from: m, to: name(prefix, i, shards)})
		}
	}
	switch {
	case r.format == V2:
		addData(bundle.DataName)
		c.steps = append(c.steps, copyStep{from: r.index, to: prefix + bundle.IndexSuffix})
		return prefix, nil
	case shardedV1:
		addData(v1.ShardName)
		return v1.Pattern(prefix, shards), nil
	case r.index != nil || shards > 1 || c.dest.indexed:
		addData(safetensors.ShardName)
		index, err := c.renamedIndex()
		c.steps = append(c.steps, copyStep{from: cmp.Or(r.index, &member{}), data: index, to: prefix + safetensors.IndexSuffix})
		return prefix + safetensors.IndexSuffix, err
	}
	c.steps = append(c.steps, copyStep{from: r.data[0], to: c.dest.uri})
	return c.dest.uri, nil
}

// renamedIndex returns the index for the planned safetensors shards, or nil if
// the source's own will do.
func (c *copier) renamedIndex() ([]byte, error) {
	names, same := map[*member]string{}, c.src.index != nil
	for _, s := range c.steps {
		names[s.from] = filesystem.Base(s.to)
		same = same && s.from.uri == strings.TrimSuffix(c.src.uri, filesystem.Base(c.src.uri))+names[s.from]
	}
	if same {
		return nil, nil
	}
	index, total := safetensors.Index{WeightMap: map[string]string{}}, int64(0)
	for _, rec := range c.src.records {
		index.WeightMap[rec.name], total = names[rec.pieces[0].member], total+rec.pieces[0].size
	}
	return index.Encode(total)
}

func (c *copier) run(ctx context.Context) error {
	p, err := newPublisher(ctx, c.fsys, c.dest.dir(), c.opts.NoTransaction || c.opts.DryRun || c.single())
	if err != nil {
		return err
	}
	defer release(p)
	var cond filesystem.Condition
	if c.opts.NoOverwrite {
		cond, err = c.dest.refuseOverwrite(p.ctx, p.fsys)
	} else {
		err = c.dest.refuseLinks(p, c.single())
	}
	if err != nil || c.opts.DryRun {
		return err
	}
	var written []string
	for _, s := range c.steps {
		if PublishRank(s.to) != rankData {
			if err := p.endRank(); err != nil {
				return err
			}
		}
		p.start(func() error { return c.copyFile(p, s, cond) })
		written = append(written, s.to)
	}
	if !c.single() {
		if err := c.dest.removeLeftovers(p, written); err != nil {
			return err
		}
	}
	return p.commit()
}

func (c *copier) copyFile(p *publisher, s copyStep, cond filesystem.Condition) error {
	caps, err := c.fsys.Capabilities(c.src.uri)
	if err != nil {
		return err
	}
	rank := PublishRank(s.to)
	// The storage can copy by itself, unless the bytes are new, cannot be pinned by
	// a condition, or wait under another name in a commit that was cut short.
	if s.data == nil && (s.from.file == nil || caps.Conditions && c.src.fsys == c.fsys) {
		opts := filesystem.CopyOptions{If: cond, Rank: rank, Progress: c.addProgress}
		if caps.Conditions {
			opts.IfSource = filesystem.IfVersion(s.from.info.Version)
		}
		_, err := p.fsys.Copy(p.ctx, s.from.uri, s.to, &opts)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, filesystem.ErrPrecondition) {
			return cmp.Or(sameVersions(p.ctx, c.fsys, []*member{s.from}), err)
		}
		return err
	}
	w, err := p.fsys.Create(p.ctx, s.to, &filesystem.CreateOptions{If: cond, Rank: rank, SizeHint: s.size()})
	if err != nil {
		return err
	}
	defer w.Abort()
	if s.data != nil {
		_, err = w.Write(s.data)
	} else {
		_, err = io.Copy(w, s.from.file.NewReader(p.ctx))
	}
	if err != nil {
		return err
	}
	c.addProgress(w.Written())
	_, err = w.Commit()
	return err
}

func (c *copier) addProgress(n int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.progress.addBytes(n)
}
