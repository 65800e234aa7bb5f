package policy

import (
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

// toolRules is a list, indexed so that its length does not matter.
type toolRules struct {
	count    int
	byName   map[string][]toolRule // by tool, by group, and "*"
	byPrefix map[string]toolRule
	byPath   []toolRule
}

type ruleCompiler struct {
	catalog   agent.Catalog
	workspace string
}

func (c ruleCompiler) compile(list string, texts []string, denying bool) (toolRules, error) {
	rules := toolRules{count: len(texts), byName: map[string][]toolRule{}, byPrefix: map[string]toolRule{}}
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

	rule := toolRule{text: text, class: c.catalog.Classes[name]}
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
			return agent.Errorf(agent.ErrInvalid, "%s: %.200q has no valid path pattern after its colon", list, text)
		}
		if isMCP || slices.Contains([]agent.Class{agent.ClassShell, agent.ClassWeb, agent.ClassMCP, agent.ClassInternal}, rule.class) {
			return agent.Errorf(agent.ErrInvalid, "%s: %.200q gives a path to a tool that takes none; commands go in %s_patterns", list, text, list)
		}
		rules.byPath = append(rules.byPath, rule)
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
		rules.byName[key] = append(rules.byName[key], rule)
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

// first returns the first rule for a tool that matches.
func (r toolRules) first(tool string, class agent.Class, match func(*pathPattern) bool) *toolRule {
	keys := [...]string{string(class), "*", tool}
	if slices.Contains(groups, agent.Class(tool)) {
		keys[2] = "" // a tool cannot join a group by taking its name
	}
	for _, key := range keys {
		rules := r.byName[key]
		for i := range rules {
			if match(rules[i].path) {
				return &rules[i]
			}
		}
	}
	for end := 1; class == agent.ClassMCP && end <= min(len(tool), 256); end++ {
		if rule, ok := r.byPrefix[tool[:end]]; ok && match(nil) {
			return &rule
		}
	}
	return nil
}

// touching returns a deny rule that applies to the tool or to any of its paths,
// of which the first so many are read.
func (r toolRules) touching(tool string, class agent.Class, paths []target, reads int) string {
	touches := func(paths []target) func(*pathPattern) bool {
		return func(p *pathPattern) bool {
			return p == nil || slices.ContainsFunc(paths, func(t target) bool { return p.names(t) || p.mayHold(t) })
		}
	}
	if rule := r.first(tool, class, touches(paths)); rule != nil {
		return rule.text
	}
	// A file that may not be read may not be copied, moved or searched either.
	for _, rule := range r.byPath {
		if reads > 0 && rule.class == agent.ClassRead && touches(paths[:reads])(rule.path) ||
			class == agent.ClassGit && rule.class == agent.ClassWrite && touches(paths[reads:])(rule.path) {
			return rule.text
		}
	}
	return ""
}

// covering returns an allow rule, if the tool and all its paths are covered.
// Pinned means that absolute patterns cover them all.
func (r toolRules) covering(tool string, class agent.Class, paths []target) (text string, pinned bool) {
	if len(paths) == 0 {
		if rule := r.first(tool, class, func(p *pathPattern) bool { return p == nil }); rule != nil {
			return rule.text, false
		}
		return "", false
	}
	pinned = true
	for _, path := range paths {
		rule := r.first(tool, class, func(p *pathPattern) bool { return p != nil && p.absolute && p.covers(path) })
		if rule == nil {
			pinned = false
			if rule = r.first(tool, class, func(p *pathPattern) bool { return p == nil || p.covers(path) }); rule == nil {
				return "", false
			}
		}
		text = rule.text
	}
	return text, pinned
}

// namedIn returns a path rule that a command line plainly breaks: by naming a
// file that may not be read, or redirecting into one that may not be written.
func (r toolRules) namedIn(l line, dir string) (text, path string) {
	check := func(class agent.Class, w word) bool {
		var t target
		for _, rule := range r.byPath {
			if rule.class != class && rule.class != "" || w.expands || len(w.text) > 4096 {
				continue
			}
			if t.real == "" {
				t = newTarget(w.text, dir)
			}
			if rule.path.names(t) {
				text, path = rule.text, w.text
				return true
			}
		}
		return false
	}
	reads := func(w word) bool { return check(agent.ClassRead, w) }
	if !slices.ContainsFunc(l.outputs, func(w word) bool { return check(agent.ClassWrite, w) }) && !slices.ContainsFunc(l.inputs, reads) {
		for _, c := range slices.Concat(l.commands, l.wrapped) {
			if slices.ContainsFunc(c[1:], reads) {
				break
			}
		}
	}
	return text, path
}
