package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/suggest"
)

var groups = []agent.Class{
	agent.ClassRead, agent.ClassWrite, agent.ClassDelete, agent.ClassShell, agent.ClassGit,
	agent.ClassWeb, agent.ClassMCP, agent.ClassInternal, agent.ClassDirectory,
}

// toolRule is one entry of a list, or part of one.
type toolRule struct {
	text  string
	class agent.Class  // of the tools that it names
	path  *pathPattern // nil for any call
}

// namedRules are the rules for one tool or group.
type namedRules struct {
	always *toolRule // has no path
	paths  pathRules
}

// toolRules is a list, indexed so that its length does not matter.
type toolRules struct {
	count    int
	byName   map[string]*namedRules // by tool, by group, and "*"
	byPrefix map[string]*toolRule
	// reads and writes guard files, whichever tool comes at them.
	reads, writes pathRules
}

func (r *toolRules) guardsFiles() bool { return r.reads.at != nil || r.writes.at != nil }

type ruleCompiler struct {
	catalog   agent.Catalog
	workspace string
}

func (c ruleCompiler) compile(list string, texts []string, denying bool) (toolRules, error) {
	rules := toolRules{count: len(texts), byName: map[string]*namedRules{}, byPrefix: map[string]*toolRule{}}
	for _, text := range texts {
		text = strings.TrimSpace(text)
		if err := c.add(&rules, list, text, text, denying); err != nil {
			return rules, err
		}
	}
	return rules, nil
}

func (c ruleCompiler) add(rules *toolRules, list, text, spelled string, denying bool) error {
	name, glob, hasPath := strings.Cut(spelled, ":")
	name = strings.ToLower(strings.TrimSpace(name))
	for _, meant := range c.catalog.Aliases[name] {
		if hasPath {
			meant, _, _ = strings.Cut(meant, ":")
			meant += ":" + glob
		}
		if err := c.add(rules, list, text, meant, denying); err != nil {
			return err
		}
	}
	if c.catalog.Aliases[name] != nil {
		return nil
	}

	rule := &toolRule{text: text, class: c.catalog.Classes[name]}
	keys := []string{name}
	isMCP := strings.HasPrefix(name, c.catalog.MCPPrefix)
	switch {
	case rule.class == agent.ClassShell: // one family
		keys = []string{string(agent.ClassShell)}
	case slices.Contains(groups, agent.Class(name)):
		if rule.class = agent.Class(name); denying && rule.class == agent.ClassWrite {
			keys = append(keys, string(agent.ClassDelete))
		}
	case rule.class == "" && name != "*" && !isMCP:
		return c.unknown(list, name)
	}
	if hasPath {
		var ok bool
		if rule.path, ok = compilePath(strings.TrimSpace(glob), c.workspace); !ok {
			return agent.Errorf(agent.ErrInvalid, "%s: %.200q needs a path pattern after its colon, absolute or relative to the workspace", list, text)
		}
		if isMCP || slices.Contains([]agent.Class{agent.ClassShell, agent.ClassWeb, agent.ClassMCP, agent.ClassInternal}, rule.class) {
			return agent.Errorf(agent.ErrInvalid, "%s: %.200q gives a path to a tool that takes none; commands go in %s_patterns", list, text, list)
		}
		if rule.class == agent.ClassRead || name == "*" {
			rules.reads.add(rule)
		}
		if rule.class == agent.ClassWrite || name == "*" {
			rules.writes.add(rule)
		}
	}
	if isMCP {
		// A server's name stands for all its tools.
		prefix, wild := strings.CutSuffix(name, "*")
		if !wild {
			prefix += "__"
		}
		if strings.Contains(prefix, "*") {
			return agent.Errorf(agent.ErrInvalid, "%s: %.200q can have * only at its end", list, text)
		}
		rules.byPrefix[prefix] = rule
	}
	for _, key := range keys {
		named := cmp.Or(rules.byName[key], &namedRules{})
		if rules.byName[key] = named; hasPath {
			named.paths.add(rule)
		} else {
			named.always = cmp.Or(named.always, rule)
		}
	}
	return nil
}

func (c ruleCompiler) unknown(list, name string) error {
	known := slices.Concat(slices.Sorted(maps.Keys(c.catalog.Classes)), slices.Sorted(maps.Keys(c.catalog.Aliases)))
	for _, group := range groups {
		known = append(known, string(group))
	}
	return agent.Errorf(agent.ErrInvalid, "%s: there is no tool or group %.100q%s", list, name, suggest.Hint(name, known))
}

// first returns the first rule that pick finds among those for a tool.
func (r *toolRules) first(tool string, class agent.Class, pick func(*namedRules) *toolRule) *toolRule {
	keys := [...]string{tool, string(class), "*"}
	if slices.Contains(groups, agent.Class(tool)) {
		keys[0] = "" // a tool cannot join a group by taking its name
	}
	for _, key := range keys {
		if named := r.byName[key]; named != nil {
			if rule := pick(named); rule != nil {
				return rule
			}
		}
	}
	return nil
}

// always returns a rule for every call of the tool.
func (r *toolRules) always(tool string, class agent.Class) *toolRule {
	rule := r.first(tool, class, func(named *namedRules) *toolRule { return named.always })
	for end := 1; rule == nil && class == agent.ClassMCP && end <= min(len(tool), 256); end++ {
		rule = r.byPrefix[tool[:end]]
	}
	return rule
}

// touching returns a deny rule that applies to the tool or to any of its paths,
// of which the first so many are read.
func (r *toolRules) touching(tool string, class agent.Class, paths []target, reads int) *toolRule {
	if rule := r.always(tool, class); rule != nil {
		return rule
	}
	// A file that may not be read may not be copied, moved or searched either.
	rule := r.reads.touching(paths[:reads])
	switch {
	case rule != nil, class == agent.ClassRead && reads == len(paths):
		return rule
	case class == agent.ClassGit, class == agent.ClassOther:
		rule = r.writes.touching(paths[reads:])
	}
	return cmp.Or(rule, r.first(tool, class, func(named *namedRules) *toolRule { return named.paths.touching(paths) }))
}

// covering returns an allow rule, if the tool and all its paths are covered.
// Pinned means that absolute patterns cover them all.
func (r *toolRules) covering(tool string, class agent.Class, paths []target) (rule *toolRule, pinned bool) {
	always := r.always(tool, class)
	rule, pinned = always, len(paths) > 0
	for _, path := range paths {
		var relative *toolRule
		absolute := r.first(tool, class, func(named *namedRules) *toolRule {
			return named.paths.find(path, func(rule *toolRule, t target) bool {
				covers := rule.path.covers(t)
				if covers && !rule.path.absolute {
					relative = cmp.Or(relative, rule)
				}
				return covers && rule.path.absolute
			})
		})
		if rule = cmp.Or(absolute, relative, always); rule == nil {
			return nil, false
		}
		pinned = pinned && absolute != nil
	}
	return rule, pinned
}

// namedIn returns a path rule that a command line plainly breaks: by naming a
// file that may not be read, or redirecting into one that may not be written.
func (r *toolRules) namedIn(l line, dir string) (rule *toolRule, path string) {
	breaks := func(rules *pathRules, words []word) bool {
		return rules.at != nil && slices.ContainsFunc(words, func(w word) bool {
			if w.expands || len(w.text) > maxPathBytes {
				return false
			}
			rule, path = rules.find(newTarget(w.text, dir), names), w.text
			if _, value, ok := strings.Cut(w.text, "="); ok && rule == nil { // as in --file=PATH
				rule, path = rules.find(newTarget(value, dir), names), value
			}
			return rule != nil
		})
	}
	if !breaks(&r.writes, l.outputs) && !breaks(&r.reads, l.inputs) {
		for _, c := range slices.Concat(l.commands, l.wrapped) {
			if breaks(&r.reads, c[1:]) {
				break
			}
		}
	}
	return rule, path
}
