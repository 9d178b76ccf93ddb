package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/checkpoint/internal/naming"
	"github.com/tffs/tffs/checkpoint/internal/safetensors"
	"github.com/tffs/tffs/checkpoint/internal/statefile"
	"github.com/tffs/tffs/checkpoint/internal/table"
	v1 "github.com/tffs/tffs/checkpoint/internal/v1"
	"github.com/tffs/tffs/filesystem"
)

// A probe looks for one thing that a path could mean, in one round trip. If it
// finds it, it returns the rest of the work.
type probe func(context.Context) (loader, error)

type loader func(context.Context) (*Reader, error)

// missed reports whether a probe's error leaves the way open for the next. A
// caller who may read objects but not list them is denied what does not exist.
func missed(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) ||
		errors.Is(err, filesystem.ErrIsDir) || errors.Is(err, filesystem.ErrNotDir)
}

// firstFound runs the probes at once, and picks the first in order that does not
// miss, however quick the others were.
func firstFound(ctx context.Context, probes ...probe) (loader, error) {
	type result struct {
		load loader
		err  error
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make([]chan result, len(probes))
	for i, p := range probes {
		results[i] = make(chan result, 1)
		running.Go(func() {
			load, err := p(ctx)
			results[i] <- result{load, err}
		})
	}
	miss := fs.ErrNotExist
	for _, next := range results {
		r := <-next
		if !missed(r.err) {
			return r.load, r.err
		}
		if errors.Is(r.err, fs.ErrPermission) && !errors.Is(miss, fs.ErrPermission) {
			miss = r.err
		}
	}
	return nil, miss
}

// find runs the probes of uri. Most V2 checkpoints have one data file, so it is
// pinned along with the index, which saves a round trip.
func (o *opener) find(ctx context.Context, uri string, probes []probe) (loader, error) {
	var guess sync.WaitGroup
	defer guess.Wait()
	name := naming.Parse(uri)
	if slices.Contains([]naming.Kind{naming.Other, naming.Index, naming.Data, naming.Graph}, name.Kind) && !spelledAsFolder(uri) {
		guess.Go(func() { o.pin(ctx, bundle.DataName(name.Stem, 0, 1), -1) })
	}
	return firstFound(ctx, probes...)
}

func (o *opener) locate(ctx context.Context, uri string) (*Reader, error) {
	load, err := o.find(ctx, uri, o.spellings(uri))
	if hint := hostHint(o.fsys, uri); hint != "" && errors.Is(err, fs.ErrNotExist) {
		err = errorOfKind(fs.ErrNotExist, "no such folder%s", hint)
	} else if missed(err) {
		load, err = o.searchBeside(ctx, uri, err)
	}
	if err != nil {
		return nil, openError(uri, err)
	}
	r, err := load(ctx)
	if err != nil {
		return nil, err
	}
	if name := naming.Parse(uri); name.Shards > 0 && name.Shards != len(r.data) && r.uri != uri {
		o.warnf("%s is left over from another save: %s now has %d data files", uri, r.uri, len(r.data))
	}
	return r, nil
}

// spellings returns what uri could mean, in order of precedence.
func (o *opener) spellings(uri string) []probe {
	switch base := filesystem.Base(uri); {
	case spelledAsFolder(uri):
		return o.inFolder(uri)
	case base == "saved_model.pb" || base == "saved_model.pbtxt":
		return []probe{o.savedModel(filesystem.Dir(uri))}
	case naming.Parse(uri).Kind == naming.Other:
		return append([]probe{o.bundleAt(uri), o.fileAt(uri, true)}, o.inFolder(uri)...)
	}
	return o.named(uri)
}

func spelledAsFolder(uri string) bool {
	base := filesystem.Base(uri)
	return base == "" || base == "." || base == ".." || strings.HasSuffix(filesystem.ParseURI(uri).Path, "/")
}

// foldersOf returns the folders that the spellings of uri look in.
func foldersOf(uri string) []string {
	dir := filesystem.Dir(uri)
	switch {
	case spelledAsFolder(uri):
		dir = filesystem.Dir(filesystem.Join(uri, statefile.Name))
		return []string{dir, filesystem.Join(dir, "variables")}
	case naming.Parse(uri).Kind == naming.Other:
		return []string{dir, uri, filesystem.Join(uri, "variables")}
	}
	return []string{dir}
}

// named returns the checkpoints that uri could be the prefix or a file of. As in
// TensorFlow, a V2 prefix comes first, whatever it looks like.
func (o *opener) named(uri string) []probe {
	probes := []probe{o.bundleAt(uri)}
	switch name := naming.Parse(uri); name.Kind {
	case naming.Index, naming.Data:
		return append(probes, o.bundleAt(name.Stem))
	case naming.Graph:
		return append(probes, o.bundleAt(name.Stem), o.fileAt(name.Stem, false))
	case naming.V1Shard:
		return append(probes, o.v1Shards(uri, name))
	case naming.SafetensorsShard:
		return append(probes, o.fileAt(name.Stem+safetensors.IndexSuffix, false), o.safetensorsShards(uri, name))
	case naming.Safetensors:
		return append(probes, o.fileAt(uri, false), o.fileAt(name.Stem+safetensors.IndexSuffix, false))
	}
	return append(probes, o.fileAt(uri, false))
}

func (o *opener) inFolder(dir string) []probe {
	return []probe{o.savedModel(dir), o.stateFileIn(dir), o.onlyOneIn(dir)}
}

func (o *opener) savedModel(dir string) probe {
	return o.bundleAt(filesystem.Join(dir, "variables", "variables"))
}

func (o *opener) stateFileIn(dir string) probe {
	return func(ctx context.Context) (loader, error) {
		m := o.pin(ctx, filesystem.Join(dir, statefile.Name), headSize)
		return func(ctx context.Context) (*Reader, error) { return o.followState(ctx, m) }, m.err
	}
}

func (o *opener) bundleAt(prefix string) probe {
	return func(ctx context.Context) (loader, error) {
		m := o.pin(ctx, prefix+bundle.IndexSuffix, indexPrefetch)
		return func(ctx context.Context) (*Reader, error) { return o.loadV2(ctx, prefix, m) }, m.err
	}
}

func (o *opener) v1Shards(uri string, name naming.Name) probe {
	shard := func(i int) string { return v1.ShardName(name.Stem, i, name.Shards) }
	return o.shards(uri, name, shard, func(ctx context.Context) (*Reader, error) {
		return o.loadV1Shards(ctx, v1.Pattern(name.Stem, name.Shards), name.Shards, shard)
	})
}

func (o *opener) safetensorsShards(uri string, name naming.Name) probe {
	shard := func(i int) string { return safetensors.ShardName(name.Stem, i, name.Shards) }
	return o.shards(uri, name, shard, func(ctx context.Context) (*Reader, error) {
		return o.loadSafetensorsShards(ctx, &Reader{uri: shard(0)}, name.Shards, shard, nil)
	})
}

// shards finds a checkpoint that has no index by the shard that uri names, or by
// its first if uri is a pattern.
func (o *opener) shards(uri string, name naming.Name, shard func(int) string, load loader) probe {
	return func(ctx context.Context) (loader, error) {
		if name.Shards == 0 {
			return nil, fs.ErrNotExist
		}
		if strings.Contains(uri[len(name.Stem):], "?") {
			uri = shard(0)
		}
		return load, o.pin(ctx, uri, headSize).err
	}
}

// fileAt finds a file, and goes by its content. State files do not lead to others.
func (o *opener) fileAt(uri string, mayBeState bool) probe {
	return func(ctx context.Context) (loader, error) {
		m := o.pin(ctx, uri, headSize)
		return func(ctx context.Context) (*Reader, error) { return o.loadFile(ctx, m, mayBeState) }, m.err
	}
}

func (o *opener) loadFile(ctx context.Context, m *member, mayBeState bool) (*Reader, error) {
	if err := m.readHead(ctx); err != nil {
		return nil, err
	}
	base := filesystem.Base(m.uri)
	switch ext := strings.ToLower(path.Ext(base)); {
	case ext == ".json":
		return o.loadSafetensorsIndex(ctx, m)
	case ext == safetensors.Suffix || looksLikeSafetensors(m.head):
		return o.loadSafetensors(ctx, m)
	case mayBeState && looksLikeState(base, m.head):
		return o.followState(ctx, m)
	}
	r, err := o.loadV1(ctx, m)
	// A table starts with a key that is empty, unless it is compressed.
	if errors.Is(err, table.ErrNotTable) && len(m.head) > 0 && !bytes.HasPrefix(m.head, []byte{0, 0}) {
		what := "not a TensorFlow checkpoint or a safetensors file"
		if kind := foreignName(base); kind != "" {
			what = "probably in " + kind + " format" + exportAdvice
		}
		return nil, openError(m.uri, errorOfKind(errors.ErrUnsupported, "the file is %s", what))
	}
	return r, err
}

// looksLikeSafetensors looks for a length under 4 GiB and then a JSON object.
func looksLikeSafetensors(head []byte) bool {
	return len(head) > safetensors.PrefixSize && string(head[4:safetensors.PrefixSize]) == "\x00\x00\x00\x00" &&
		bytes.HasPrefix(bytes.TrimSpace(head[safetensors.PrefixSize:]), []byte("{"))
}

func looksLikeState(base string, head []byte) bool {
	binary := slices.Contains(head, 0)
	return base == statefile.Name && !bytes.HasPrefix(head, []byte{0, 0}) || !binary && bytes.Contains(head, []byte("model_checkpoint_path"))
}
