package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/checkpoint/internal/naming"
	"github.com/tffs/tffs/checkpoint/internal/safetensors"
	"github.com/tffs/tffs/checkpoint/internal/statefile"
	v1 "github.com/tffs/tffs/checkpoint/internal/v1"
	"github.com/tffs/tffs/filesystem"
)

const (
	// maxSearched is how many names of a folder are looked through.
	maxSearched = 20_000
	// maxNamed is how many candidates an error spells out.
	maxNamed = 8
)

// A survey is what the names in a folder suggest that it holds.
type survey struct {
	candidates []candidate
	orphans    []string // prefixes that have data files and no index
	foreign    []string
	folders    []string
	names      map[string]bool
	partial    bool // the folder has more than maxSearched names
}

// A candidate is a checkpoint in a folder.
type candidate struct {
	name string // as people are told it
	file string // that it is opened by
	stem string
}

func (o *opener) survey(ctx context.Context, dir, prefix string) (*survey, error) {
	s := &survey{names: map[string]bool{}}
	var files []string
	for info, err := range o.fsys.List(ctx, dir, &filesystem.ListOptions{Prefix: prefix, NamesOnly: true}) {
		if err != nil {
			return nil, err
		}
		if s.partial = len(s.names) == maxSearched; s.partial {
			break
		}
		s.names[info.Name] = true
		if info.IsDir {
			s.folders = append(s.folders, info.Name)
		} else if !strings.HasPrefix(info.Name, "._") { // macOS leaves one beside each file it copies
			files = append(files, info.Name)
		}
	}
	for _, file := range files {
		s.add(file)
	}
	slices.SortFunc(s.candidates, func(a, b candidate) int { return strings.Compare(a.name, b.name) })
	s.candidates = slices.CompactFunc(s.candidates, func(a, b candidate) bool { return a.name == b.name })
	s.orphans = slices.Compact(s.orphans)
	return s, nil
}

func (s *survey) add(file string) {
	name := naming.Parse(file)
	found := func(spelling string) { s.candidates = append(s.candidates, candidate{spelling, file, name.Stem}) }
	switch name.Kind {
	case naming.Index:
		found(name.Stem)
	case naming.Data:
		if !s.names[name.Stem+bundle.IndexSuffix] {
			s.orphans = append(s.orphans, name.Stem)
		}
	case naming.V1Shard:
		found(v1.Pattern(name.Stem, name.Shards))
	case naming.Safetensors, naming.SafetensorsIndex:
		found(file)
	case naming.SafetensorsShard:
		if !s.names[name.Stem+safetensors.IndexSuffix] {
			found(safetensors.ShardName(name.Stem, 0, name.Shards))
		}
	case naming.Other:
		if foreignName(file) != "" {
			s.foreign = append(s.foreign, file)
		} else if s.names[file+".meta"] || strings.HasSuffix(strings.TrimRight(file, "-0123456789"), ".ckpt") {
			found(file)
		}
	}
}

func namesOf(candidates []candidate) []string {
	names := make([]string, len(candidates))
	for i, c := range candidates {
		names[i] = c.name
	}
	return names
}

func (s *survey) isSavedModel() bool {
	return s.names["saved_model.pb"] || s.names["saved_model.pbtxt"]
}

// hint tells someone who named no checkpoint what there is instead.
func (s *survey) hint(dir string) string {
	switch {
	case len(s.candidates) > 0:
		return fmt.Sprintf("; %s has %s", dir, someOf(namesOf(s.candidates)))
	case len(s.orphans) > 0:
		return fmt.Sprintf("; %s has data files but no index for %s", dir, someOf(s.orphans))
	case s.isSavedModel():
		return fmt.Sprintf("; %s is a SavedModel with no variables", dir)
	case len(s.folders) > 0:
		return fmt.Sprintf("; %s has the folders %s", dir, someOf(s.folders))
	}
	return ""
}

// onlyOneIn finds a folder, which must then hold exactly one checkpoint.
func (o *opener) onlyOneIn(dir string) probe {
	return func(ctx context.Context) (loader, error) {
		s, err := o.survey(ctx, dir, "")
		if err == nil && s.names[statefile.Name] {
			// Its own probe was too early or was denied, which is the thing to report.
			return func(ctx context.Context) (*Reader, error) {
				return o.followState(ctx, o.pin(ctx, filesystem.Join(dir, statefile.Name), headSize))
			}, nil
		}
		if err == nil && len(s.candidates) == 0 && !strings.HasSuffix(dir, "/") {
			// A folder and a prefix can have one name.
			return func(ctx context.Context) (*Reader, error) { return o.besideOr(ctx, dir, s) }, nil
		}
		return func(ctx context.Context) (*Reader, error) { return o.loadOnly(ctx, dir, s) }, err
	}
}

func (o *opener) besideOr(ctx context.Context, dir string, s *survey) (*Reader, error) {
	if load, err := o.searchBeside(ctx, dir, fs.ErrNotExist); err == nil {
		return load(ctx)
	}
	return o.loadOnly(ctx, dir, s)
}

func (o *opener) loadOnly(ctx context.Context, dir string, s *survey) (*Reader, error) {
	var err error
	switch {
	case s.partial:
		err = errorOfKind(ErrAmbiguous, "the folder has no state file and over %d entries; name a checkpoint in it", maxSearched)
	case len(s.candidates) == 1:
		return o.loadNamed(ctx, filesystem.Join(dir, s.candidates[0].file))
	case len(s.candidates) > 1:
		err = errorOfKind(ErrAmbiguous, "the folder has no state file and %d checkpoints; name one of %s", len(s.candidates), someOf(namesOf(s.candidates)))
	case len(s.foreign) > 0 && !s.isSavedModel():
		err = errorOfKind(errors.ErrUnsupported, "the folder has no checkpoint, and %q is probably in %s format%s", s.foreign[0], foreignName(s.foreign[0]), exportAdvice)
	default:
		err = errorOfKind(fs.ErrNotExist, "no checkpoint there%s", s.hint("the folder"))
	}
	return nil, openError(dir, err)
}

// loadNamed loads a checkpoint that a listing has just shown.
func (o *opener) loadNamed(ctx context.Context, uri string) (*Reader, error) {
	load, err := o.find(ctx, uri, o.named(uri))
	if err != nil {
		return nil, openError(uri, err)
	}
	return load(ctx)
}

// searchBeside looks for files that continue the name that no probe found, as
// V1 shards do their prefix. Failing that it explains the miss.
func (o *opener) searchBeside(ctx context.Context, uri string, miss error) (loader, error) {
	dir, stem := filesystem.Dir(uri), filesystem.Base(uri)
	name := naming.Parse(stem)
	if name.Kind == naming.Graph || name.Kind == naming.V1Shard && name.Shards == 0 {
		stem = name.Stem
	}
	s, err := o.survey(ctx, dir, name.Stem)
	if err == nil {
		matches := slices.DeleteFunc(slices.Clone(s.candidates), func(c candidate) bool {
			return c.stem != stem && c.name != stem && c.name != stem+".index.json"
		})
		if len(matches) == 1 {
			return func(ctx context.Context) (*Reader, error) { return o.loadNamed(ctx, sibling(uri, matches[0].file)) }, nil
		}
		if len(matches) > 1 {
			return nil, errorOfKind(ErrAmbiguous, "it is the start of %d checkpoints; name one of %s", len(matches), someOf(namesOf(matches)))
		}
		if len(s.candidates)+len(s.orphans) == 0 {
			s, err = o.survey(ctx, dir, "")
		}
	}
	switch {
	case errors.Is(miss, fs.ErrPermission):
		return nil, miss
	case err == nil:
		return nil, errorOfKind(fs.ErrNotExist, "no checkpoint there%s", s.hint(dir))
	case errors.Is(err, fs.ErrNotExist):
		return nil, errorOfKind(fs.ErrNotExist, "no checkpoint there; %w", err)
	case missed(err):
		return nil, errorOfKind(fs.ErrNotExist, "no checkpoint there")
	}
	return nil, err
}

// sibling returns the URI of a name in the directory that holds uri.
func sibling(uri, name string) string {
	return strings.TrimSuffix(strings.TrimSuffix(uri, "/"), filesystem.Base(uri)) + name
}

// someOf quotes the first few names.
func someOf(names []string) string {
	var quoted []string
	for _, name := range names[:min(len(names), maxNamed)] {
		quoted = append(quoted, strconv.Quote(name))
	}
	text := strings.Join(quoted, ", ")
	if len(names) > maxNamed {
		text += fmt.Sprintf(" and %d more", len(names)-maxNamed)
	}
	return text
}
