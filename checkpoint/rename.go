package checkpoint

import (
	"io/fs"
	"regexp"
	"strconv"
	"strings"

	"github.com/tffs/tffs/checkpoint/internal/objectgraph"
)

// A Rename is a rule for new names: each match of the regular expression Pattern
// becomes Replacement, in which $1 or ${name} stands for a group. A name is tried
// without its "/.ATTRIBUTES/VARIABLE_VALUE" first, so "weights$" finds a variable.
type Rename struct{ Pattern, Replacement string }

type renameRule struct {
	Rename
	re   *regexp.Regexp
	used bool
}

// A renamer applies rules one after another.
type renamer []renameRule

var (
	// numberedGroup matches $$, which is a dollar, or a group such as $1.
	numberedGroup = regexp.MustCompile(`\$\$|\$\d+`)
	anyGroup      = regexp.MustCompile(`\$\$|\$\{?(\w+)|\\\d`)
)

func newRenamer(rules []Rename) (renamer, error) {
	r := make(renamer, len(rules))
	for i, rule := range rules {
		re, err := regexp.Compile(rule.Pattern)
		if err != nil || rule.Pattern == "" {
			return nil, invalidf("rename rule %q is not a regular expression that can be used: %v", rule.Pattern, err)
		}
		// Go would read "$1_new" as a group named "1_new", and put nothing there.
		rule.Replacement = numberedGroup.ReplaceAllStringFunc(rule.Replacement, func(group string) string {
			if group == "$$" {
				return group
			}
			return "${" + group[1:] + "}"
		})
		for _, m := range anyGroup.FindAllStringSubmatch(rule.Replacement, -1) {
			number, err := strconv.Atoi(m[1])
			if m[0] != "$$" && re.SubexpIndex(m[1]) < 0 && (err != nil || number > re.NumSubexp()) {
				return nil, invalidf("rename rule %q: %q refers to no group; the first in parentheses is $1", rule.Pattern, rules[i].Replacement)
			}
		}
		r[i] = renameRule{Rename: rule, re: re}
	}
	return r, nil
}

// apply returns the rule's result for text, and whether it matched.
func (r *renameRule) apply(text string) (string, bool) {
	if !r.re.MatchString(text) {
		return text, false
	}
	return r.re.ReplaceAllString(text, r.Replacement), true
}

// tensor renames a tensor in a checkpoint that has no object graph to keep true.
func (r renamer) tensor(name string) string {
	for i := range r {
		rule := &r[i]
		stem := strings.TrimSuffix(name, objectgraph.ValueSuffix)
		renamed, matched := rule.apply(stem)
		if matched {
			renamed += name[len(stem):]
		} else {
			renamed, matched = rule.apply(name)
		}
		name, rule.used = renamed, rule.used || matched
	}
	return name
}

// object is an [objectgraph.Rewrite]. It also tries each rule with the text that
// follows the path in a key, so that "^old/" moves the object called old.
func (r renamer) object(path, next string) (string, error) {
	for i := range r {
		rule := &r[i]
		renamed, matched := rule.apply(path)
		if !matched {
			long, _ := rule.apply(path + next)
			if renamed, matched = strings.CutSuffix(long, next); !matched && next != "/" {
				return "", invalidf("rule %q changes %s, which TensorFlow needs; exclude %s to write plain names", rule.Pattern, next, objectgraph.Key)
			} else if !matched && long != "" {
				continue // it cuts through this object's name and its children's, and is applied to them
			}
		}
		rule.used = rule.used || renamed != path
		path = renamed
	}
	return path, nil
}

// checkUsed refuses a rule that matched nothing: its tensors would keep names
// under which the model finds, and loads, nothing.
func (r renamer) checkUsed() error {
	for _, rule := range r {
		if !rule.used {
			return errorOfKind(fs.ErrNotExist, "rename rule %q matches no stored name and no path in the object graph", rule.Pattern)
		}
	}
	return nil
}
