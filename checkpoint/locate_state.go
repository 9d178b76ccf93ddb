package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/tffs/tffs/checkpoint/internal/statefile"
	"github.com/tffs/tffs/filesystem"
)

// followState loads the checkpoint that a state file calls the latest.
func (o *opener) followState(ctx context.Context, m *member) (*Reader, error) {
	if m.err != nil {
		return nil, m.err
	}
	if m.info.Size > statefile.MaxSize {
		return nil, m.unreadable(statefile.ErrTooLarge)
	}
	var err error
	if m.head, err = m.read(ctx, 0, m.info.Size); err != nil {
		return nil, err
	}
	state, err := statefile.Parse(m.head)
	if err != nil {
		return nil, m.unreadable(err)
	}
	load, err := o.findPlaces(ctx, m.uri, state.Latest)
	if errors.Is(err, fs.ErrNotExist) {
		// A trainer may have saved and pruned since the state file was read.
		if err = sameVersions(ctx, o.fsys, []*member{m}); err == nil {
			load, err = o.findEarlier(ctx, m.uri, state)
		}
	}
	if err != nil {
		return nil, openError(m.uri, err)
	}
	return load(ctx)
}

// findPlaces finds a checkpoint by the path that a state file records for it.
func (o *opener) findPlaces(ctx context.Context, stateURI, recorded string) (loader, error) {
	miss := fs.ErrNotExist
	for _, place := range statefile.Places(recorded) {
		uri := place.Path
		if !place.Absolute {
			uri = relativeTo(stateURI, place.Path)
		} else if schemeOf(uri) != schemeOf(stateURI) {
			continue // a file in a bucket must not make us read the local disk, nor the reverse
		}
		load, err := o.find(ctx, uri, o.named(uri))
		if err == nil && place.Moved && !sameLocation(uri, recorded) {
			o.warnf("%s names %q; using the files beside it, %s", stateURI, recorded, uri)
		}
		if !missed(err) {
			return load, err
		}
		if errors.Is(err, fs.ErrPermission) && !place.Absolute {
			miss = err
		}
	}
	return nil, miss
}

// findEarlier finds the newest recorded checkpoint in the folder, the latest being gone.
func (o *opener) findEarlier(ctx context.Context, stateURI string, state *statefile.State) (loader, error) {
	s, err := o.survey(ctx, filesystem.Dir(stateURI), "")
	if missed(err) {
		s = &survey{}
	} else if err != nil {
		return nil, err
	}
	present := map[string]bool{}
	for _, c := range s.candidates {
		present[c.name] = true
	}
	for _, earlier := range slices.Backward(state.All) {
		here := func(p statefile.Place) bool { return present[p.Path] || s.names[p.Path] }
		if o.opts.Exact || earlier.Path == state.Latest || !slices.ContainsFunc(statefile.Places(earlier.Path), here) {
			continue
		}
		o.warnf("%s names %q as the latest checkpoint, but it is missing; using %q", stateURI, state.Latest, earlier.Path)
		return o.findPlaces(ctx, stateURI, earlier.Path)
	}
	return nil, errorOfKind(fs.ErrNotExist, "it names %q as the latest checkpoint, which is missing%s", state.Latest, s.hint("the folder"))
}

// relativeTo resolves a clean relative path against the directory of a file.
func relativeTo(file, relative string) string {
	u := filesystem.ParseURI(sibling(file, relative))
	if schemeOf(file) != "" && relative != path.Base(relative) {
		u.Path = path.Clean(u.Path) // an object store gives ".." no meaning
	}
	return u.String()
}

// schemeOf returns a URI's scheme, which is empty for the local disk.
func schemeOf(uri string) string {
	if scheme := filesystem.ParseURI(uri).Scheme; scheme != "file" {
		return scheme
	}
	return ""
}

// sameLocation reports whether two URIs are one name in one folder, which on a
// disk may be reached through a link. The name itself need not exist.
func sameLocation(a, b string) bool {
	if schemeOf(a) != "" || schemeOf(b) != "" {
		return filesystem.ParseURI(a) == filesystem.ParseURI(b)
	}
	pathA, errA := filepath.Abs(filesystem.ParseURI(a).Path)
	pathB, errB := filepath.Abs(filesystem.ParseURI(b).Path)
	if errA != nil || errB != nil || filepath.Base(pathA) != filepath.Base(pathB) {
		return false
	}
	dirA, errA := os.Stat(filepath.Dir(pathA))
	dirB, errB := os.Stat(filepath.Dir(pathB))
	return pathA == pathB || errA == nil && errB == nil && os.SameFile(dirA, dirB)
}
