package checkpoint

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/tffs/tffs/checkpoint/internal/objectgraph"
)

// A Selection picks tensors by shell patterns, in which * also matches slashes.
// A pattern is tried on a tensor's name, on that name without its
// "/.ATTRIBUTES/VARIABLE_VALUE", and on its [Role]'s name and path. One that
// matches the start of any of these, up to a slash, matches too: "encoder" picks
// all of "encoder/...". The zero Selection picks every tensor.
type Selection struct {
	// Include, unless empty, keeps only the tensors that match one of its patterns.
	// A pattern that matches nothing is [fs.ErrNotExist].
	Include []string
	// Exclude then leaves out those that match one of its own.
	Exclude []string
}

// Select returns the names of the tensors that s picks, in byte order. Unless s
// is empty it reads the object graph, as [Reader.Roles] does.
func (r *Reader) Select(ctx context.Context, s Selection) ([]string, error) {
	picker, err := newPicker(s)
	if err != nil {
		return nil, nameError("select", r.uri, err)
	}
	var roles map[string]Role
	if !picker.empty() {
		if roles, err = r.Roles(ctx); err != nil {
			return nil, err
		}
	}
	names := make([]string, 0, len(r.records))
	for _, rec := range r.records {
		if role := roles[rec.name]; picker.includes(rec.name, role) && !picker.excludes(rec.name, role) {
			names = append(names, rec.name)
		}
	}
	return names, nameError("select", r.uri, picker.checkIncludesUsed())
}

// Resolve returns the stored name of the tensor that a person calls name: that
// name itself, or a variable's without "/.ATTRIBUTES/VARIABLE_VALUE", or the name
// or path of its [Role]. If there is none, the error suggests some.
func (r *Reader) Resolve(ctx context.Context, name string) (string, error) {
	bare := strings.TrimSuffix(name, ":0") // as TensorFlow prints a variable's name
	for _, stored := range []string{name, name + objectgraph.ValueSuffix, bare} {
		if r.Has(stored) {
			return stored, nil
		}
	}
	roles, err := r.Roles(ctx)
	if err != nil {
		return "", err
	}
	var found []string
	for _, rec := range r.records {
		if role := roles[rec.name]; role.Name == bare || role.Path == bare {
			found = append(found, rec.name)
		}
	}
	switch len(found) {
	case 0:
		_, err = r.lookup(name)
		return "", err
	case 1:
		return found[0], nil
	}
	return "", r.tensorError(name, invalidf("the name could stand for %s", someOf(found)))
}

type namePattern struct {
	text, glob string
	used       bool
}

// A picker applies a Selection, and remembers which patterns have matched.
type picker struct{ include, exclude []namePattern }

func newPicker(s Selection) (p *picker, err error) {
	p = &picker{}
	if p.include, err = compilePatterns(s.Include); err == nil {
		p.exclude, err = compilePatterns(s.Exclude)
	}
	return p, err
}

// flatten hides slashes from path.Match, whose * would stop at them.
func flatten(name string) string { return strings.ReplaceAll(name, "/", "\x00") }

func compilePatterns(texts []string) ([]namePattern, error) {
	patterns := make([]namePattern, len(texts))
	for i, text := range texts {
		patterns[i] = namePattern{text: text, glob: flatten(strings.ReplaceAll(strings.TrimSuffix(text, "/"), "[!", "[^"))}
		if _, err := path.Match(patterns[i].glob, ""); err != nil {
			return nil, invalidf("pattern %q: %w", text, err)
		}
	}
	return patterns, nil
}

func (p *picker) empty() bool { return len(p.include)+len(p.exclude) == 0 }

func (p *picker) includes(name string, role Role) bool {
	return len(p.include) == 0 || matchAny(p.include, name, role)
}

func (p *picker) excludes(name string, role Role) bool { return matchAny(p.exclude, name, role) }

func matchAny(patterns []namePattern, name string, role Role) (matched bool) {
	for i, p := range patterns {
		spellings := []string{name, strings.TrimSuffix(name, objectgraph.ValueSuffix), role.Name, role.Path}
		if slices.ContainsFunc(spellings, p.matches) {
			patterns[i].used, matched = true, true
		}
	}
	return matched
}

func (p namePattern) matches(name string) bool {
	whole, _ := path.Match(p.glob, flatten(name))
	start, _ := path.Match(p.glob+flatten("/*"), flatten(name))
	return whole || start || name == p.text
}

func unusedPatterns(patterns []namePattern) (texts []string) {
	for _, p := range patterns {
		if !p.used {
			texts = append(texts, p.text)
		}
	}
	return texts
}

func (p *picker) checkIncludesUsed() error {
	if unused := unusedPatterns(p.include); len(unused) > 0 {
		return errorOfKind(fs.ErrNotExist, "no tensor matches %q", unused[0])
	}
	return nil
}
