package gcs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"cloud.google.com/go/storage"

	"github.com/tffs/tffs/filesystem"
)

const (
	// marksKey names the custom metadata by which a write is recognised after its
	// reply was lost. The value is a list of marks, oldest first, each
	// "generation:token": the generation that a write replaced and that write's
	// random token. An append keeps the marks before its own; other writes do not.
	marksKey = "tffs-writes"
	maxMarks = 32
)

// A write makes a new generation of an object. It is always sent on condition
// of the generation that it replaces, its base, so that a repeat or a late copy
// cannot take effect a second time.
type write struct {
	request[*object]
	token string
	// apply makes one attempt on target, which carries the condition.
	apply func(a *attempt, target *storage.ObjectHandle, base int64) (*object, error)
	// recognise, if set, replaces the search for the token.
	recognise func(ctx context.Context, now *object) bool
	// sourced says that the request has sources, whose absence or change is also a
	// reason for it to be refused.
	sourced bool
}

func newToken() string { return rand.Text()[:16] }

func newWrite(k kind, key objectKey) *write {
	return &write{request: request[*object]{kind: k, key: key}, token: newToken()}
}

// marked returns a copy of metadata with the write's mark after the earlier ones.
func (w *write) marked(metadata map[string]string, base int64, earlier []string) map[string]string {
	marked := map[string]string{}
	maps.Copy(marked, metadata)
	earlier = earlier[max(len(earlier)-maxMarks+1, 0):len(earlier):len(earlier)]
	marked[marksKey] = strings.Join(append(earlier, fmt.Sprint(base, ":", w.token)), " ")
	return marked
}

func (o *object) marks() []string {
	if o == nil {
		return nil
	}
	return strings.Fields(o.attrs.Metadata[marksKey])
}

// successor returns the token of the write that replaced generation base, or ""
// if o does not say, and the generation that it made.
func (o *object) successor(base int64) (token string, gen int64) {
	marks := o.marks()
	for i, mark := range marks {
		if token, ok := strings.CutPrefix(mark, fmt.Sprint(base, ":")); ok {
			if gen = o.gen; i+1 < len(marks) {
				next, _, _ := strings.Cut(marks[i+1], ":")
				gen, _ = strconv.ParseInt(next, 10, 64) // a damaged mark gives a version that matches nothing
			}
			return token, gen
		}
	}
	return "", 0
}

// A raceError says that a write's target is no longer at its base.
type raceError struct {
	now *object
	// doubt says that the write may have come first, and been replaced since.
	doubt bool
}

func (e *raceError) Error() string {
	if e.doubt {
		return "a reply was lost, and another writer has changed the object since"
	}
	return "other writers keep changing the object"
}

// publish carries out a write under the caller's condition. Where there is
// none, it guesses the base, and corrects itself when the service says no.
func (s *session) publish(ctx context.Context, w *write, cond filesystem.Condition) (*object, error) {
	base := wantedGeneration(cond)
	if cond.IsZero() {
		base = s.plugin.names.get(w.key).last.generation()
	}
	doubt := false
	for retrier := s.newRetrier(); ; {
		o, err := s.writeAt(ctx, w, base, cond)
		race, raced := errors.AsType[*raceError](err)
		if raced {
			doubt = doubt || race.doubt
			if cond.IsZero() {
				base, err = race.now.generation(), retrier.afterRace(ctx, race)
				if err == nil {
					continue
				}
			} else if !doubt {
				err = cmp.Or(race.now.check(cond), preconditionFailed(cond))
			}
		}
		if err != nil && doubt {
			err = outcomeUnknown(err)
		}
		return o, err
	}
}

// writeAt carries out a write on condition that the target is at base. cond is
// the caller's own condition, if base comes from one.
func (s *session) writeAt(ctx context.Context, w *write, base int64, cond filesystem.Condition) (o *object, err error) {
	if !w.scratch {
		defer func() { s.plugin.changed(w.key, o) }()
	}
	w.doubt = false
	w.send = func(a *attempt) (*object, error) { return w.apply(a, s.handle(w.key).If(atGeneration(base)), base) }
	req := w.request // a lingering upload keeps this copy
	if base == 0 && w.kind == kindUpload {
		req.surplus = func(late *object) { s.undo(req.key, late) }
	}
	o, err = req.do(ctx, s)
	w.doubt = req.doubt
	failed := status(err) == http.StatusPreconditionFailed
	refused := failed || status(err) == http.StatusNotFound && w.sourced
	switch {
	case err == nil || !w.doubt && !refused:
		return o, err
	case !w.doubt && failed && !w.sourced && !cond.IsZero():
		return nil, preconditionFailed(cond)
	}
	return s.investigate(ctx, w, base, err, refused)
}

// investigate looks at the target to learn what became of a write that failed.
func (s *session) investigate(ctx context.Context, w *write, base int64, failure error, refused bool) (*object, error) {
	if ctx.Err() != nil && w.doubt {
		return nil, outcomeUnknown(failure)
	}
	now, err := orAbsent(s.statWith(ctx, &request[*object]{kind: kindStat, key: w.key, urgent: w.urgent}))
	switch {
	case err != nil && w.doubt:
		return nil, outcomeUnknown(fmt.Errorf("%w; then, looking at the object: %w", failure, err))
	case errors.Is(err, fs.ErrPermission) && base != 0 && status(failure) == http.StatusPreconditionFailed:
		return nil, &raceError{} // without the right to list, this is how an absent object looks
	case err != nil:
		return nil, fmt.Errorf("looking at the object to be replaced: %w", err)
	}
	token, gen := now.successor(base)
	switch {
	case token == w.token && gen == now.gen, w.doubt && now.generation() != base && w.recognise != nil && w.recognise(ctx, now):
		return now, nil
	case token == w.token: // others have appended since
		return &object{gen: gen, size: w.size, modified: now.modified}, nil
	case now.generation() != base:
		// A generation is replaced only once, but a name can be absent many times.
		return nil, &raceError{now: now, doubt: w.doubt && (token == "" || base == 0)}
	case !refused:
		return nil, outcomeUnknown(failure)
	case !w.sourced: // created and removed again since we were refused
		return nil, &raceError{now: now, doubt: w.doubt}
	}
	return nil, failure
}

func preconditionFailed(cond filesystem.Condition) error {
	if version, ok := cond.Version(); ok {
		return fmt.Errorf("%w: the object is not at version %s", filesystem.ErrPrecondition, version)
	}
	return cond.Check("", true)
}

// undo removes an object made by a second copy of an upload, which can succeed
// only if somebody has removed what the first made.
func (s *session) undo(key objectKey, late *object) {
	ctx, cancel := context.WithTimeout(context.Background(), settleGrace)
	defer cancel()
	req := s.deleteRequest(key, s.handle(key).Generation(late.gen))
	req.scratch, req.urgent = true, true
	if _, err := req.do(ctx, s); err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.logger().WarnContext(ctx, "gcs could not undo a duplicate upload", "object", key.String(), "error", err)
	}
	s.plugin.changed(key, nil)
}
