// Package wildcard splits a glob pattern into the listings that answer it.
package wildcard

import (
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxDeep bounds the ** in a pattern, as matching time is exponential in them.
const maxDeep = 8

// A Pattern is a fixed directory and the steps that lead from it to the matches.
type Pattern struct {
	// Base is empty or ends in a slash.
	Base string
	// Steps has at least one step, and only the last can be deep.
	Steps []Step
	// DirsOnly says that the pattern ended in a slash.
	DirsOnly bool
}

// A Step matches one name, or if Deep a path of any depth.
type Step struct {
	// Prefix is the fixed text that every match starts with.
	Prefix string
	// Literal says that Prefix is the only match.
	Literal bool
	Deep    bool
	glob    string // in doublestar's syntax
}

// Match reports whether the step matches a name that has no final slash.
func (s Step) Match(name string) bool {
	return s.Literal || doublestar.MatchUnvalidated(s.glob, name)
}

// token matches an escape, a set, a run of stars or any other character.
var token = regexp.MustCompile(`(?s)\\.|\[[!^]?(?:\\.|[^\]\\])+\]|\*+|.`)

// Parse splits a pattern.
func Parse(pattern string) (Pattern, error) {
	var p Pattern
	if !strings.HasSuffix(pattern, "://") && len(pattern) > 1 {
		pattern, p.DirsOnly = strings.CutSuffix(pattern, "/")
	}
	parts := strings.Split(pattern, "/")
	for i, part := range parts {
		if isDeep(part) {
			parts = append(parts[:i], strings.Join(parts[i:], "/"))
			break
		}
	}
	for i, part := range parts {
		step, err := parseStep(part)
		if err != nil {
			return Pattern{}, err
		}
		if step.Literal && len(p.Steps) == 0 && i < len(parts)-1 {
			p.Base += step.Prefix + "/"
		} else {
			p.Steps = append(p.Steps, step)
		}
	}
	return p, nil
}

func isDeep(part string) bool {
	for _, t := range token.FindAllString(part, -1) {
		if strings.HasPrefix(t, "**") {
			return true
		}
	}
	return false
}

func parseStep(part string) (Step, error) {
	step := Step{Literal: true}
	var glob strings.Builder
	deep := 0
	tokens := token.FindAllString(part, -1)
	for i, t := range tokens {
		switch {
		case t == "[" || t == `\`:
			return Step{}, fmt.Errorf("%w: unfinished %s in the pattern; write %s for the character itself", fs.ErrInvalid, t, Quote(t))
		case strings.HasPrefix(t, "**"):
			deep++
			t = deepGlob(i == 0 || tokens[i-1] == "/", i == len(tokens)-1 || tokens[i+1] == "/", i == len(tokens)-1)
			step.Literal = false
		case isWild(t):
			step.Literal = false
		case step.Literal:
			step.Prefix += strings.TrimPrefix(t, `\`)
		}
		if t == "{" || t == "}" {
			t = `\` + t // alternatives to doublestar, but not to TensorFlow or gcloud
		}
		glob.WriteString(t)
	}
	if deep > maxDeep {
		return Step{}, fmt.Errorf("%w: a pattern may have ** at most %d times", fs.ErrInvalid, maxDeep)
	}
	step.Deep, step.glob = deep > 0, glob.String()
	return step, nil
}

// deepGlob spells a ** for doublestar, where it crosses directories only as a
// whole name, and at the end also matches the directory before it.
func deepGlob(startsName, endsName, last bool) string {
	switch {
	case startsName && last:
		return "**/*"
	case startsName && endsName:
		return "**"
	}
	return "{*,*/**/*}"
}

func isWild(t string) bool { return t[0] == '*' || t[0] == '?' || t[0] == '[' }

// Has reports whether s has a wildcard.
func Has(s string) bool {
	for _, t := range token.FindAllString(s, -1) {
		if isWild(t) && t != "[" {
			return true
		}
	}
	return false
}

// Quote uses sets, as a backslash separates names on Windows.
func Quote(s string) string {
	return strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]", `\`, `\\`).Replace(s)
}
