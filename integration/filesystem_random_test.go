package integration

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"iter"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/tffs/tffs/filesystem"
)

var randomCallSeeds = flag.Int("call-seeds", 3, "how many seeds the tests of random filesystem calls try")

const callsPerSeed = 250

// TestPluginsGiveTheSameAnswers follows each write with a Mkdir of its parent, so
// that directories last in a bucket as they do on a disk and one model fits all.
func TestPluginsGiveTheSameAnswers(t *testing.T) {
	for _, p := range pluginsUnderTest(t) {
		t.Run(p.name, func(t *testing.T) { runRandomCalls(t, p, false) })
	}
}

func TestImpliedDirectoriesGoWithTheirContents(t *testing.T) {
	for _, p := range pluginsUnderTest(t) {
		if strings.HasPrefix(p.root, "gs://") {
			t.Run(p.name, func(t *testing.T) { runRandomCalls(t, p, true) })
		}
	}
}

func runRandomCalls(t *testing.T, p pluginUnderTest, implied bool) {
	fsys := p.connect()
	for seed := range *randomCallSeeds {
		r := &randomCaller{
			ctx: t.Context(), fsys: fsys, root: filesystem.Join(p.root, fmt.Sprint(seed)),
			rand: rand.New(rand.NewPCG(uint64(seed), 0)), model: treeModel{map[string]string{}, implied},
			versions: map[string]string{},
		}
		if err := r.start(); err != nil {
			t.Fatal(err)
		}
		var history []string
		for step := range callsPerSeed {
			for _, c := range []call{r.next(step), r.list("", filesystem.ListOptions{Recursive: true, Dirs: true})} {
				if history = append(history, c.what+": "+c.got); c.got != c.want {
					t.Fatalf("seed %d, step %d:\n%s\nwant %s", seed, step, strings.Join(history[max(0, len(history)-3):], "\n"), c.want)
				}
			}
		}
		if _, err := fsys.RemoveAll(t.Context(), r.root, nil); err != nil {
			t.Fatal(err)
		}
	}
}

// A randomCaller makes each call on both a plugin and the model. Its choices depend
// only on the seed and the model.
type randomCaller struct {
	ctx   context.Context
	fsys  *filesystem.FS
	root  string
	rand  *rand.Rand
	model treeModel

	versions map[string]string // of each file, as its last change reported
	stale    string            // a version that has been overwritten
}

type call struct{ what, got, want string }

func (r *randomCaller) start() error {
	info, err := r.fsys.WriteFile(r.ctx, r.uri("gone"), nil, nil)
	r.stale = info.Version
	return errors.Join(err, r.fsys.Mkdir(r.ctx, r.root, &filesystem.MkdirOptions{Parents: true}), r.fsys.Remove(r.ctx, r.uri("gone"), nil))
}

func (r *randomCaller) uri(name string) string { return filesystem.Join(r.root, name) }

func oneOf[T any](r *randomCaller, choices ...T) T { return choices[r.rand.IntN(len(choices))] }

// name is often one that exists, and otherwise likely to collide with one.
func (r *randomCaller) name() string {
	if known := slices.Sorted(maps.Keys(r.model.entries)); len(known) > 0 && r.rand.IntN(2) == 0 {
		return strings.TrimSuffix(oneOf(r, known...), "/")
	}
	parts := make([]string, 1+r.rand.IntN(3))
	for i := range parts {
		parts[i] = oneOf(r, "a", "a.b", "a0", "é #")
	}
	return path.Join(parts...)
}

func (r *randomCaller) guard() guard {
	return oneOf(r, unguarded, unguarded, unguarded, ifAbsent, ifCurrent, ifCurrent, ifStale)
}

func (r *randomCaller) condition(name string, g guard) filesystem.Condition {
	switch {
	case g == unguarded:
		return filesystem.Condition{}
	case g == ifAbsent:
		return filesystem.IfAbsent()
	case g == ifCurrent && r.model.isFile(name):
		return filesystem.IfVersion(r.versions[name])
	}
	return filesystem.IfVersion(r.stale)
}

func (r *randomCaller) next(step int) call {
	name, text := r.name(), strings.Repeat(fmt.Sprint(step, ";"), r.rand.IntN(4))
	switch oneOf(r, "write", "write", "write", "append", "copy", "rename", "read", "stat", "remove", "rmdir", "remove all", "mkdir", "list", "glob") {
	case "write":
		return r.write(name, text, r.guard())
	case "append":
		return r.append(name, text)
	case "copy":
		return r.transfer(name, r.name(), false)
	case "rename":
		return r.transfer(name, r.name(), true)
	case "read":
		data, err := r.fsys.ReadFile(r.ctx, r.uri(name), nil)
		return call{"read " + name, answer(string(data), err), answer(r.model.entries[name], r.model.source(name, unguarded))}
	case "stat":
		info, err := r.fsys.Stat(r.ctx, r.uri(name), nil)
		return call{"stat " + name, answer(fmt.Sprint(info.IsDir, " ", info.Size), err), answer(r.model.stat(name))}
	case "remove":
		g := r.guard()
		err := r.fsys.Remove(r.ctx, r.uri(name), &filesystem.RemoveOptions{If: r.condition(name, g)})
		return call{fmt.Sprint("remove ", name, " ", g), answer("", err), answer("", r.model.remove(name, g))}
	case "rmdir":
		err := r.fsys.Remove(r.ctx, r.uri(name), &filesystem.RemoveOptions{Dir: true})
		return call{"rmdir " + name, answer("", err), answer("", r.model.removeDir(name))}
	case "remove all":
		_, err := r.fsys.RemoveAll(r.ctx, r.uri(name), nil)
		return call{"remove all " + name, answer("", err), answer("", r.model.removeAll(name))}
	case "mkdir":
		parents := oneOf(r, false, true)
		err := r.fsys.Mkdir(r.ctx, r.uri(name), &filesystem.MkdirOptions{Parents: parents})
		return call{fmt.Sprint("mkdir ", name, " ", parents), answer("", err), answer("", r.model.mkdir(name, parents))}
	case "list":
		return r.list(name, filesystem.ListOptions{Recursive: oneOf(r, false, true), Dirs: oneOf(r, false, true), Prefix: oneOf(r, "", "", "a", "a.", "a/", "a/a")})
	}
	pattern := oneOf(r, "*", "a*/*", "*/a?", "a/*/a", "*/*/[^a]*", name)
	got := answer(describeAll(r.fsys.Glob(r.ctx, filesystem.Join(filesystem.QuotePattern(r.root), pattern), nil), r.root))
	return call{"glob " + pattern, got, answer(r.model.glob(pattern))}
}

// changed takes the outcome of a call that wrote to name.
func (r *randomCaller) changed(name string, info filesystem.Info, err error) string {
	if dir := path.Dir(name); err == nil && dir != "." && !r.model.implied {
		err = r.fsys.Mkdir(r.ctx, r.uri(dir), &filesystem.MkdirOptions{Parents: true})
	}
	if err == nil {
		r.versions[name] = info.Version
	}
	return answer(fmt.Sprint(info.Size), err)
}

func (r *randomCaller) write(name, text string, g guard) call {
	info, err := r.fsys.WriteFile(r.ctx, r.uri(name), []byte(text), &filesystem.CreateOptions{If: r.condition(name, g)})
	if err == nil && r.model.isFile(name) {
		r.stale = r.versions[name]
	}
	return call{fmt.Sprintf("write %s %q %s", name, text, g), r.changed(name, info, err), answer(r.model.write(name, text, g))}
}

func (r *randomCaller) append(name, text string) call {
	var info filesystem.Info
	w, err := r.fsys.Append(r.ctx, r.uri(name), nil)
	if err == nil {
		_, _ = io.WriteString(w, text) // Close repeats the error
		err = w.Close()
	}
	if err == nil {
		info, err = r.fsys.Stat(r.ctx, r.uri(name), nil)
	}
	return call{fmt.Sprintf("append %s %q", name, text), r.changed(name, info, err), answer(r.model.write(name, r.model.entries[name]+text, unguarded))}
}

func (r *randomCaller) transfer(src, dst string, move bool) call {
	ifSource, ifTarget := oneOf(r, unguarded, unguarded, ifCurrent, ifCurrent, ifStale), r.guard()
	opts := filesystem.CopyOptions{IfSource: r.condition(src, ifSource), If: r.condition(dst, ifTarget)}
	var info filesystem.Info
	var err error
	if move {
		info, err = r.fsys.Rename(r.ctx, r.uri(src), r.uri(dst), &filesystem.RenameOptions{IfSource: opts.IfSource, If: opts.If})
	} else {
		info, err = r.fsys.Copy(r.ctx, r.uri(src), r.uri(dst), &opts)
	}
	what := fmt.Sprintf("copy %s %s to %s %s, moving %v", src, ifSource, dst, ifTarget, move)
	return call{what, r.changed(dst, info, err), answer(r.model.transfer(src, dst, ifSource, ifTarget, move))}
}

func (r *randomCaller) list(dir string, opts filesystem.ListOptions) call {
	got := answer(describeAll(r.fsys.List(r.ctx, r.uri(dir), &opts), r.uri(dir)))
	return call{fmt.Sprintf("list %s %+v", dir, opts), got, answer(r.model.list(dir, opts))}
}

func describeAll(entries iter.Seq2[filesystem.Info, error], dir string) (string, error) {
	var lines []string
	for info, err := range entries {
		if err != nil {
			return "", err
		}
		lines = append(lines, fmt.Sprint(strings.TrimPrefix(info.URI, filesystem.ParseURI(dir).String()+"/"), ":", info.Size))
	}
	return fmt.Sprint(lines), nil
}
