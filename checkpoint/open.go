package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction"
)

const (
	// openAttempts is how often Open starts again when files change under it.
	openAttempts = 5
	// headSize is how much of a file comes with the request that opens it: enough
	// for most safetensors headers, and quicker to fetch than to ask for again.
	headSize = 128 << 10
	// indexPrefetch is the same for a V2 index, all of which is needed.
	indexPrefetch = 4 << 20
)

// OpenOptions adjust [Open].
type OpenOptions struct {
	// Exact makes a state file stand only for the checkpoint that it calls the
	// latest. By default, if that one is gone, the newest earlier one that is
	// present is opened, with a warning.
	Exact bool
}

// Open opens the checkpoint at uri, in any format. uri may be its prefix, any of
// its files, a state file, a SavedModel, or a folder that has a state file or
// just one checkpoint. It reads only what listing the tensors needs, past any
// cache, and writes nothing. ctx covers only this call.
//
// It fails with [fs.ErrNotExist] or [ErrAmbiguous], naming the checkpoints
// nearby; with [errors.ErrUnsupported] for another format or one past a limit;
// and with [filesystem.ErrCorrupt] for a damaged index or header. Missing or
// damaged data fails only the reads that need it: see [Reader.CheckComplete].
func Open(ctx context.Context, fsys *filesystem.FS, uri string, opts *OpenOptions) (*Reader, error) {
	if uri == "" {
		return nil, openError(uri, errorOfKind(fs.ErrInvalid, "the path is empty"))
	}
	if opts == nil {
		opts = &OpenOptions{}
	}
	site := site{fsys: fsys, folders: foldersOf(uri)}
	for attempt := 1; ; attempt++ {
		r, err := site.open(ctx, uri, *opts)
		if attempt == openAttempts || !errors.Is(err, filesystem.ErrChanged) {
			return r, err
		}
	}
}

// open makes one attempt, reading through any commit that was left half done.
func (s *site) open(ctx context.Context, uri string, opts OpenOptions) (r *Reader, err error) {
	var o *opener
	err = transaction.ReadThrough(ctx, s.fsys, s.folders, func(view *filesystem.FS) (err error) {
		if o != nil {
			o.closeAllBut(nil)
		}
		o = &opener{fsys: view, opts: opts, files: map[string]*filesystem.File{}}
		r, err = o.locate(ctx, uri)
		return err
	})
	if err == nil {
		if dir := filesystem.Dir(r.uri); !slices.Contains(s.folders, dir) {
			// A state file has led to a folder that was not looked at for commits.
			o.closeAllBut(nil)
			s.folders = append(s.folders, dir)
			return s.open(ctx, uri, opts)
		}
		r.site, r.fsys, r.warnings = *s, o.fsys, o.warnings
		err = r.confirmAtOpen(ctx)
	} else if looksChanged(err) && len(o.opened) > 0 {
		if changed := s.unchanged(ctx, o.opened); errors.Is(changed, filesystem.ErrChanged) {
			err = changed
		}
	}
	if err != nil {
		r = nil
	}
	o.closeAllBut(r)
	return r, err
}

// An opener is one search for a checkpoint. It owns every file that it opens,
// until a Reader takes its members.
type opener struct {
	fsys     *filesystem.FS
	opts     OpenOptions
	warnings []string

	mu     sync.Mutex
	opened []*member
	files  map[string]*filesystem.File // by URI
}

func (o *opener) closeAllBut(r *Reader) {
	kept := map[*filesystem.File]bool{}
	if r != nil {
		for _, m := range r.members() {
			kept[m.file] = true
		}
	}
	for _, m := range o.opened {
		if !kept[m.file] {
			m.file.Close()
		}
	}
}

func (o *opener) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(o.warnings, warning) {
		o.warnings = append(o.warnings, warning)
	}
}

// pin opens a file. A failure is left in the member.
func (o *opener) pin(ctx context.Context, uri string, prefetch int64) *member {
	m := &member{uri: uri}
	o.adopt(ctx, m, prefetch)
	return m
}

// adopt gives m its file, which a probe may have opened already.
func (o *opener) adopt(ctx context.Context, m *member, prefetch int64) {
	o.mu.Lock()
	m.file = o.files[m.uri]
	o.mu.Unlock()
	if m.file == nil {
		m.file, m.err = o.fsys.Open(ctx, m.uri, &filesystem.OpenOptions{Fresh: true, FileOnly: true, Prefetch: prefetch})
	}
	if m.err == nil {
		m.info = m.file.Info()
		o.mu.Lock()
		defer o.mu.Unlock()
		o.files[m.uri], o.opened = m.file, append(o.opened, m)
	}
}

// readHead reads the first bytes of a member, unless it could not be opened.
func (m *member) readHead(ctx context.Context) (err error) {
	if m.err != nil {
		return m.err
	}
	m.head, err = m.read(ctx, 0, min(headSize, m.info.Size))
	return err
}

// eachShard pins n files at once, reads the head of each and passes it to load.
func (o *opener) eachShard(ctx context.Context, n int, name func(int) string, load func(context.Context, *member) error) ([]*member, error) {
	members := make([]*member, n)
	g, groupCtx := errgroup.WithContext(ctx)
	g.SetLimit(filesAtOnce)
	for i := 0; i < n && groupCtx.Err() == nil; i++ {
		g.Go(func() error {
			m := o.pin(groupCtx, name(i), headSize)
			m.number, members[i] = i, m
			if errors.Is(m.err, fs.ErrNotExist) {
				return openError(m.uri, errorOfKind(fs.ErrNotExist, "shard %d of %d is missing", i+1, n))
			}
			if err := m.readHead(groupCtx); err != nil {
				return err
			}
			return load(groupCtx, m)
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return members, ctx.Err()
}

// unreadable is the error for a file that its format's parser refused.
func (m *member) unreadable(err error) error {
	if what := foreignFormat(m.head); what != "" {
		return openError(m.uri, errorOfKind(errors.ErrUnsupported, "the file is %s", what))
	}
	return openError(m.uri, undecodable(err))
}
