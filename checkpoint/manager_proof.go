package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/checkpoint/internal/history"
	"github.com/tffs/tffs/checkpoint/internal/naming"
	"github.com/tffs/tffs/checkpoint/internal/safetensors"
	"github.com/tffs/tffs/checkpoint/internal/table"
	"github.com/tffs/tffs/filesystem"
)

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

// spareShared empties each list of doomed files of which one is needed by a file
// that stays: a symbolic link, or a safetensors index, which unlike a V2 index can
// name the shards of any checkpoint.
func spareShared(ctx context.Context, fsys *filesystem.FS, folder history.Folder, doomed [][]filesystem.Info) error {
	owner, anySafetensors := map[string]int{}, false
	byVersion := map[string][]string{} // a link has the version of what it points to
	for i, files := range doomed {
		for _, file := range files {
			owner[file.Name], byVersion[file.Version] = i, append(byVersion[file.Version], file.Name)
			anySafetensors = anySafetensors || FormatFor(file.Name) == Safetensors
		}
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
		var needed []string
		var err error
		if anySafetensors {
			if needed, err = shardsNamedBy(ctx, fsys, staying[0]); err != nil {
				return err
			}
		}
		if staying[0].IsLink {
			needed = append(needed, byVersion[staying[0].Version]...)
		}
		for _, name := range needed {
			if i, ok := owner[name]; ok {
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
