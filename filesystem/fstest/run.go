package fstest

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tffs/tffs/filesystem"
)

// checkTimeout turns a hang into a failure that names its check.
const checkTimeout = 5 * time.Minute

// Options adjust [Run].
type Options struct {
	// Skip maps a check ("Read/Pinned") or a group ("Append"), as go test -v names
	// them, to the reason for leaving it out. An unknown name fails the test.
	Skip map[string]string
}

// A Setup returns the FS to test and the URI of a directory that the suite may
// write below. It is called for each check and may return the same two each time.
// It closes what it opens with t.Cleanup.
type Setup func(t *testing.T) (fsys *filesystem.FS, root string)

// Run runs every check as a subtest of t, one after another. opts may be nil.
func Run(t *testing.T, setup Setup, opts *Options) {
	t.Helper()
	if opts == nil {
		opts = &Options{}
	}
	all := checks()
	for name := range opts.Skip {
		if !slices.ContainsFunc(all, func(c check) bool { return c.isIn(name) }) {
			t.Errorf("Options.Skip names %q, which is no check or group", name)
		}
	}
	for _, c := range all {
		t.Run(c.name, func(t *testing.T) {
			for name, reason := range opts.Skip {
				if c.isIn(name) {
					t.Skip(reason)
				}
			}
			fsys, root := setup(t)
			c.runIn(t, fsys, root)
		})
	}
}

type check struct {
	name string
	run  func(*env)
}

func checks() []check {
	return slices.Concat(createChecks(), readChecks(), dirChecks(), listChecks(), transferChecks(), conditionChecks(), appendChecks(), generalChecks())
}

func (c check) isIn(name string) bool { return strings.HasPrefix(c.name+"/", name+"/") }

func (c check) runIn(t testing.TB, fsys *filesystem.FS, root string) {
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	e := &env{TB: t, ctx: ctx, fsys: fsys, root: filesystem.Join(root, "fstest-"+strings.ToLower(rand.Text()[:10]))}
	var err error
	e.caps, err = fsys.Capabilities(e.root)
	e.must(err)
	defer func() {
		if _, err := fsys.RemoveAll(ctx, e.root, nil); err != nil && !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("cleaning up: %v", err)
		}
	}()
	if err := fsys.Mkdir(ctx, e.root, &filesystem.MkdirOptions{Parents: true}); !errors.Is(err, errors.ErrUnsupported) {
		e.must(err)
	}
	c.run(e)
}
