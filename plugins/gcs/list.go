package gcs

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"

	"cloud.google.com/go/storage"
	"google.golang.org/api/iterator"

	"github.com/tffs/tffs/filesystem"
)

const (
	// listWidth bounds the pages in flight, and listWindow how far ahead of the
	// caller they may be, which is further so that one slow page stops no others.
	listWidth  = 64
	listWindow = 2 * listWidth
	fullPage   = 1000
)

// A listing reads the names under a prefix. A token leads only to the next page,
// so a long listing is cut into spans of names that are read at the same time
// and yielded in order. Where to cut is a guess, and affects only the speed.
type listing struct {
	ctx    context.Context
	s      *session
	bucket string
	prefix string
	opts   filesystem.ListOptions
	tasks  sync.WaitGroup
	done   chan *span // spans whose task has ended

	spans   []*span // what is left to yield, in order
	running int
	held    int // pages that wait for their turn
}

// A span is the names from start up to end, where "" is no limit.
type span struct {
	start, end string
	token      string
	pages      int    // how many came before it since the last cut
	scouted    int    // folders with names shorter than this have been searched for cuts
	open       bool   // it is the last of its cuts, and may hold any number of pages
	guess      *guess // the cuts that start is one of, if it was guessed

	// A task reads the span's first page, or with after set, looks for cuts.
	after   *page
	started bool
	ended   bool
	page    *page
	cuts    []*span
	err     error
}

// rest returns what is left of sp from a token on.
func (sp *span) rest(token string) *span {
	return &span{start: sp.start, end: sp.end, token: token, scouted: sp.scouted, open: sp.open, guess: sp.guess}
}

// A page is the entries of one reply, sorted, under their full names.
type page struct {
	entries []filesystem.Info
	token   string
}

// List implements [filesystem.Plugin].
func (p *Plugin) List(ctx context.Context, u filesystem.URI, opts filesystem.ListOptions) iter.Seq2[filesystem.Info, error] {
	return func(yield func(filesystem.Info, error) bool) {
		s, dir, err := p.begin(ctx, u)
		if err != nil {
			yield(filesystem.Info{}, err)
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		l := &listing{
			ctx: ctx, s: s, bucket: dir.bucket, prefix: dir.name + opts.Prefix, opts: opts,
			done: make(chan *span, listWidth+1), spans: []*span{{open: true}},
		}
		defer l.tasks.Wait()
		defer cancel()
		last := ""
		for len(l.spans) > 0 {
			entries, err := l.nextPage()
			if err != nil {
				yield(filesystem.Info{}, err)
				return
			}
			for _, info := range entries {
				if info.Name == last {
					continue // a cut repeats the name or the folder at which it falls
				}
				if info.Name < last {
					yield(filesystem.Info{}, fmt.Errorf("the service listed %q after %q", info.Name, last))
					return
				}
				last, info.Name = info.Name, strings.TrimPrefix(info.Name, dir.name)
				if !yield(info, nil) {
					return
				}
			}
		}
	}
}

// nextPage returns the entries of the first span, and takes that off the list.
func (l *listing) nextPage() ([]filesystem.Info, error) {
	for l.launch(); !l.spans[0].ended || len(l.done) > 0; l.launch() {
		l.collect(<-l.done)
		if l.spans[0].ended && len(l.done) == 0 {
			break // launching no more, so that a caller who stops within this page pays for no other
		}
	}
	first := l.spans[0]
	l.spans, l.held = slices.Delete(l.spans, 0, 1), l.held-1
	if first.err != nil {
		return nil, first.err
	}
	return first.page.entries, nil
}

// launch starts the tasks of the spans inside the window.
func (l *listing) launch() {
	for i, sp := range l.spans[:min(len(l.spans), listWindow)] {
		// New cuts push pages out of the window, so those are counted too.
		if sp.started || i > 0 && (l.running >= listWidth || l.held >= listWindow) {
			continue
		}
		sp.started = true
		l.running++
		guesses := sp.guess.next()
		l.tasks.Go(func() {
			if sp.after != nil {
				sp.cuts = l.cut(sp, guesses)
			} else {
				sp.page, sp.err = l.fetch(l.query(sp), sp.token)
			}
			l.done <- sp
		})
	}
}

// collect takes in the result of a span's task.
func (l *listing) collect(sp *span) {
	l.running--
	at := slices.Index(l.spans, sp)
	if sp.after != nil {
		l.spans = slices.Replace(l.spans, at, at+1, sp.cuts...)
		if sp.cuts[0].ended {
			l.held++
		}
		return
	}
	sp.ended = true
	l.held++
	if sp.err != nil {
		return
	}
	telling := len(sp.page.entries) >= minPageToCut
	if sp.guess != nil && sp.pages == 0 && !telling {
		sp.guess.good--
	}
	if sp.page.token == "" {
		return
	}
	rest := sp.rest(sp.page.token)
	rest.pages = sp.pages + 1
	// Most spans are cut to hold about a page, so one more is no surprise.
	if l.opts.Expect == 0 && telling && (sp.open || rest.pages > 1) {
		rest.after = sp.page
	}
	l.spans = slices.Insert(l.spans, at+1, rest)
}

func (l *listing) query(sp *span) *storage.Query {
	q := &storage.Query{Prefix: l.prefix, StartOffset: sp.start, EndOffset: sp.end}
	if !l.opts.Recursive {
		q.Delimiter = "/"
	}
	return q
}

// fetch returns the first page from token on that is not empty.
func (l *listing) fetch(q *storage.Query, token string) (*page, error) {
	fields := []string{"Name", "Size", "Generation", "Updated", "CRC32C"}
	if l.opts.NamesOnly {
		fields = fields[:1]
	}
	q.Projection = storage.ProjectionNoACL
	if err := q.SetAttrSelection(fields); err != nil {
		return nil, err
	}
	req := request[*page]{kind: kindList, key: objectKey{l.bucket, q.Prefix}, send: func(a *attempt) (*page, error) {
		it := l.s.bucket(l.bucket).Objects(a.ctx, q)
		it.PageInfo().Token = token
		// Given a size, emulators page folders out of order.
		if token == "" && q.Delimiter == "" && l.opts.Expect < fullPage {
			it.PageInfo().MaxSize = max(l.opts.Expect, 0)
		}
		return l.readPage(it)
	}}
	return req.do(l.ctx, l.s)
}

func (l *listing) readPage(it *storage.ObjectIterator) (*page, error) {
	p := &page{}
	for len(p.entries) == 0 || it.PageInfo().Remaining() > 0 {
		attrs, err := it.Next()
		if errors.Is(err, iterator.Done) {
			break
		}
		if err != nil {
			return nil, err
		}
		if p.entries == nil {
			p.entries = make([]filesystem.Info, 0, it.PageInfo().Remaining()+1)
		}
		p.entries = append(p.entries, l.entry(attrs))
	}
	p.token = it.PageInfo().Token
	// The library gives a page's objects first and its prefixes after them.
	slices.SortFunc(p.entries, func(a, b filesystem.Info) int { return strings.Compare(a.Name, b.Name) })
	return p, nil
}

func (l *listing) entry(attrs *storage.ObjectAttrs) filesystem.Info {
	name := attrs.Prefix + attrs.Name // it has one or the other
	info := filesystem.Info{IsDir: strings.HasSuffix(name, "/")}
	if attrs.Prefix == "" && !l.opts.NamesOnly {
		info = newObject(attrs).info(name)
	}
	info.Name = name
	return info
}
