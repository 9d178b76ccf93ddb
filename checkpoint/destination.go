package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tffs/tffs/checkpoint/internal/naming"
	"github.com/tffs/tffs/checkpoint/internal/safetensors"
	"github.com/tffs/tffs/filesystem"
)

// FormatFor returns the format in which [Save] writes uri unless told otherwise:
// safetensors if it ends in .safetensors or .safetensors.index.json, else V2.
func FormatFor(uri string) Format {
	if hasSuffixFold(uri, safetensors.Suffix) || hasSuffixFold(uri, safetensors.IndexSuffix) {
		return Safetensors
	}
	return V2
}

func hasSuffixFold(s, suffix string) bool {
	return len(s) >= len(suffix) && strings.EqualFold(s[len(s)-len(suffix):], suffix)
}

// A destination is where a checkpoint is saved.
type destination struct {
	uri    string // as the caller gave it
	format Format
	// prefix starts the URI of every file. For safetensors it lacks the suffix.
	prefix string
	// indexed is set if uri names the index of a safetensors checkpoint.
	indexed bool
}

func parseDestination(fsys *filesystem.FS, uri string, format Format) (destination, error) {
	d, base := destination{uri: uri, format: format, prefix: uri}, filesystem.Base(uri)
	if format == "" {
		d.format = FormatFor(uri)
	}
	switch {
	case base == "" || base == "." || base == ".." || !strings.HasSuffix(uri, base):
		return d, invalidf("that is a folder: name the checkpoint in it, as in %s%s", filesystem.Join(uri, "model"), hostHint(fsys, uri))
	case strings.HasPrefix(base, filesystem.HiddenPrefix):
		return d, invalidf("names that start with %s are reserved", filesystem.HiddenPrefix)
	case d.format != V1 && d.format != V2 && d.format != Safetensors:
		return d, invalidf("unknown format %q", format)
	case (d.format == Safetensors) != (FormatFor(uri) == Safetensors):
		return d, invalidf("safetensors checkpoints, and no others, have names that end in %s", safetensors.Suffix)
	case d.format == V1 && PublishRank(base) != rankData:
		return d, invalidf("a V1 file of that name would be taken for an index or a state file")
	case format == "" && foreignName(base) != "":
		return d, invalidf("tffs does not write %s files: give a TensorFlow prefix without %s, or a name that ends in %s",
			foreignName(base), path.Ext(base), safetensors.Suffix)
	}
	switch member := naming.Parse(base); {
	case d.format == Safetensors && hasSuffixFold(uri, safetensors.IndexSuffix):
		d.prefix, d.indexed = uri[:len(uri)-len(safetensors.IndexSuffix)], true
	case d.format == Safetensors:
		d.prefix = uri[:len(uri)-len(safetensors.Suffix)]
	case d.format == V2 && (member.Kind == naming.Index || member.Kind == naming.Data):
		d.prefix = strings.TrimSuffix(uri, base) + member.Stem
	}
	// Open takes such a name for the shards, and would not find what was saved under it.
	if shard := naming.Parse(d.prefix); shard.Kind == naming.V1Shard && strings.Contains(d.prefix[len(shard.Stem):], "?") {
		return d, invalidf("that is a pattern for reading shards: name the checkpoint, as in %s", shard.Stem+uri[len(d.prefix):])
	}
	return d, nil
}

// hostHint respells a URI such as mem://model, whose host may be meant as a
// checkpoint's name. Only in a tree is a host a name like any other.
func hostHint(fsys *filesystem.FS, uri string) string {
	u := filesystem.ParseURI(uri)
	if caps, err := fsys.Capabilities(uri); err != nil || caps.Layout != filesystem.Tree || u.Host == "" || u.Path != "" {
		return ""
	}
	return fmt.Sprintf("; a checkpoint at the top takes three slashes: %s:///%s", u.Scheme, u.Host)
}

func (d destination) dir() string { return filesystem.Dir(d.uri) }

// stem is the part of the prefix that follows the folder.
func (d destination) stem() string {
	return strings.TrimSuffix(filesystem.Base(d.uri), d.uri[len(d.prefix):])
}

// endangers reports whether a save at d overwrites or removes the file at uri, or
// the one it links to. single is set for a lone safetensors file, which removes nothing.
func (d destination) endangers(uri string, single bool) bool {
	names := []string{uri}
	if schemeOf(uri) == "" {
		if target, err := filepath.EvalSymlinks(filesystem.ParseURI(uri).Path); err == nil {
			names = append(names, target)
		}
	}
	return slices.ContainsFunc(names, func(uri string) bool {
		if single {
			return sameLocation(uri, d.uri)
		}
		name := filesystem.Base(uri)
		return d.replaces(name, d.stem()) && sameLocation(uri, sibling(d.uri, name))
	})
}

// replaced lists the files of whatever checkpoint is at d now. Those that a save
// does not write again must go, or they would hide it or be mistaken for its own.
func (d destination) replaced(ctx context.Context, fsys *filesystem.FS) ([]filesystem.Info, error) {
	prefix := d.stem()
	var files []filesystem.Info
	for info, err := range fsys.List(ctx, d.dir(), &filesystem.ListOptions{Prefix: prefix}) {
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return nil, err
		}
		if !info.IsDir && d.replaces(info.Name, prefix) {
			files = append(files, info)
		}
	}
	return files, nil
}

// refuseShardName is for a checkpoint that is saved as shards. Under the name of a
// shard it would remove that file from another checkpoint, and Open would not find it.
func (d destination) refuseShardName() error {
	name := naming.Parse(filesystem.Base(d.uri))
	if name.Kind == naming.SafetensorsShard || name.Kind == naming.V1Shard && d.format == V1 {
		return invalidf("that is the name of one shard: name a whole checkpoint")
	}
	return nil
}

// refuseOverwrite fails if a checkpoint is at d. Otherwise it returns the
// condition that keeps one from being replaced should it appear meanwhile.
func (d destination) refuseOverwrite(ctx context.Context, fsys *filesystem.FS) (cond filesystem.Condition, err error) {
	old, err := d.replaced(ctx, fsys)
	if err != nil {
		return cond, err
	}
	if len(old) > 0 {
		return cond, fmt.Errorf("%s: %w", old[0].Name, fs.ErrExist)
	}
	caps, err := fsys.Capabilities(d.uri)
	if caps.Conditions {
		cond = filesystem.IfAbsent()
	}
	return cond, err
}

// refuseLinks keeps a direct save from writing through a symbolic link, as a
// transaction does by itself. What it points to belongs to another checkpoint.
func (d destination) refuseLinks(p *publisher, single bool) error {
	if p.staged || schemeOf(d.uri) != "" {
		return nil
	}
	// A failure to look is met again by the save, if it matters.
	var old []filesystem.Info
	if !single {
		old, _ = d.replaced(p.ctx, p.fsys)
	} else if info, err := p.fsys.Stat(p.ctx, d.uri, &filesystem.StatOptions{Fresh: true, FileOnly: true}); err == nil {
		old = append(old, info)
	}
	for _, file := range old {
		if file.IsLink {
			return invalidf("%s is a symbolic link: remove it, or name the file that it points to", filesystem.Base(file.URI))
		}
	}
	return nil
}

// removeLeftovers removes what was at d and is not among the files just written.
func (d destination) removeLeftovers(p *publisher, written []string) error {
	old, err := d.replaced(p.ctx, p.fsys)
	if errors.Is(err, fs.ErrPermission) && d.format == V2 {
		return nil // nothing can hide a V2 index, so an account that may not list can still save
	} else if err != nil {
		return err
	}
	keep := make(map[string]bool, len(written))
	for _, uri := range written {
		keep[filesystem.Base(uri)] = true
	}
	return p.remove(slices.DeleteFunc(old, func(file filesystem.Info) bool { return keep[file.Name] }))
}

func (d destination) replaces(name, prefix string) bool {
	member := naming.Parse(name)
	if d.format != V2 && name == filesystem.Base(d.uri) {
		return true
	}
	if member.Stem != prefix {
		return false
	}
	switch member.Kind {
	case naming.Index, naming.Data:
		return d.format != Safetensors
	case naming.V1Shard:
		return d.format == V1
	}
	return d.format == Safetensors && (member.Kind == naming.SafetensorsIndex || member.Kind == naming.SafetensorsShard)
}
