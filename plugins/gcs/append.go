package gcs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"cloud.google.com/go/storage"

	"github.com/tffs/tffs/filesystem"
)

var errGzipAppend = fmt.Errorf("%w: cannot append to an object stored with Content-Encoding: gzip", fs.ErrInvalid)

// An appender uploads the new bytes as parts, and composes the object from its
// old self and those.
type appender struct {
	*upload
	old *object // the target as last seen
}

// Append implements [filesystem.Appender].
func (p *Plugin) Append(ctx context.Context, u filesystem.URI, _ filesystem.AppendOptions) (filesystem.Sink, error) {
	s, key, err := p.begin(ctx, u)
	if err != nil {
		return nil, err
	}
	a := &appender{upload: s.newUpload(ctx, key, filesystem.CreateOptions{})}
	if err := a.prepare(); err != nil {
		_, err = a.conclude(nil, err)
		return nil, err
	}
	return a, nil
}

func (a *appender) prepare() error {
	if a.s.AppendMode == appendCompose {
		a.startProbe()
	}
	if a.old = a.s.plugin.names.get(a.key).last; a.old == nil || a.old.attrs == nil || a.old.gzip {
		if err := a.look(); err != nil {
			return cmp.Or(a.failure(), err)
		}
	}
	if a.old != nil {
		a.tree.storageClass = a.old.attrs.StorageClass // a compose cannot mix classes
	}
	if a.s.AppendMode != appendCompose || a.verdict(a.ctx) != nil {
		return cmp.Or(a.failure(), errors.ErrUnsupported)
	}
	return nil
}

// look brings a.old up to date.
func (a *appender) look() (err error) {
	if a.old, err = a.s.current(a.ctx, a.key); a.old != nil && a.old.gzip {
		return errGzipAppend
	}
	return err
}

func (a *appender) Commit() (filesystem.Info, error) { return a.conclude(a.commit()) }

func (a *appender) commit() (*object, error) {
	data := a.whole()
	if data != nil && (a.old == nil || data.size == 0) {
		if o, err := a.createOrKeep(data); o != nil || err != nil {
			data.release()
			return o, err
		}
	}
	if data != nil {
		a.mu.Lock()
		a.open = data
		a.dispatch()
		a.mu.Unlock()
	}
	a.background(a.look)
	parts, err := a.tree.top(maxComposeSources - 1)
	if err != nil {
		return nil, err
	}
	for retrier := a.s.newRetrier(); ; {
		o, err := a.compose(parts)
		race, raced := errors.AsType[*raceError](err)
		switch {
		case !raced:
			return o, partsGone(err)
		case a.mayHaveLanded(race):
			return nil, outcomeUnknown(race)
		}
		if err := retrier.afterRace(a.ctx, race); err != nil {
			return nil, err
		}
		if err := a.look(); err != nil {
			return nil, err
		}
	}
}

// createOrKeep handles the appends that need no compose: to a missing file, and
// of nothing. It returns neither an object nor an error for any other.
func (a *appender) createOrKeep(data *buffer) (*object, error) {
	if data.size == 0 {
		if err := a.look(); err != nil || a.old != nil {
			return a.old, err
		}
	}
	o, err := a.s.writeAt(a.ctx, a.s.newPut(a.key, storage.ObjectAttrs{}, data, nil), 0, filesystem.Condition{})
	race, raced := errors.AsType[*raceError](err)
	switch {
	case !raced:
		return o, missingBucket(a.key, err)
	case data.size == 0 && race.now != nil:
		return race.now, nil
	case data.size == 0 || a.mayHaveLanded(race):
		return nil, outcomeUnknown(race)
	}
	return nil, nil
}

// mayHaveLanded reports whether the object may already hold our bytes. It does
// not if its marks go back to its creation, and ours is not among them.
func (a *appender) mayHaveLanded(race *raceError) bool {
	creator, _ := race.now.successor(0)
	return race.doubt && (a.old != nil || creator == "")
}

// compose adds the parts to a.old, unless that has been replaced.
func (a *appender) compose(parts []*node) (*object, error) {
	var attrs storage.ObjectAttrs
	before := &object{crc: checksum(0, 0)}
	if a.old != nil {
		before, attrs = a.old, a.old.inherited()
		attrs.KMSKeyName, _, _ = strings.Cut(a.old.attrs.KMSKeyName, "/cryptoKeyVersions/")
	}
	o, err := a.s.writeAt(a.ctx, a.tree.newCompose(a.key, attrs, a.old, parts), before.gen, filesystem.Condition{})
	if err != nil {
		return nil, err
	}
	a.tree.consumed(parts)
	if !before.crc.Known {
		return o, nil
	}
	size, sum := combine(before.size, before.crc.Value, parts)
	return o, verifyPublished(o, size, sum)
}
