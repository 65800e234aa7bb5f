package policy

import (
	"cmp"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	securejoin "github.com/cyphar/filepath-securejoin"
)

const maxPathBytes = 4096

// resolve follows symbolic links, dangling ones too, since a write would.
func resolve(path string) string {
	if filepath.IsAbs(path) && !climbs(path) && surelyNoLinks(path) {
		return filepath.Clean(path)
	}
	resolved, err := securejoin.SecureJoin("/", path)
	if err != nil {
		return "/\x00" + path // inside no workspace
	}
	return resolved
}

func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// target is a path that a call names, and where it leads.
type target struct{ named, real string }

func newTarget(path, dir string) target {
	if !filepath.IsAbs(path) {
		path = dir + "/" + path // not cleaned: after a link, ".." is the parent of its target
	}
	return target{filepath.Clean(path), resolve(path)}
}

// pathPattern is a folder, and a glob below it. What matches, matches with all
// that is under it.
type pathPattern struct {
	base, realBase string
	glob           string
	needle         string // is in every match of the glob, and far cheaper to look for
	// absolute patterns are the user's word on that very place.
	absolute bool
}

func compilePath(text, workspace string) (*pathPattern, bool) {
	// A tilde could be the host's home or the session's, and is neither.
	if text == "" || text[0] == '~' || !doublestar.ValidatePattern(text) {
		return nil, false
	}
	base, glob := doublestar.SplitPattern(filepath.Clean(text))
	if !strings.ContainsAny(glob, `*?[{\`) {
		base, glob = filepath.Join(base, glob), ""
	}
	p := &pathPattern{base: base, glob: glob, needle: needleOf(glob), absolute: filepath.IsAbs(base)}
	if !p.absolute {
		p.base = filepath.Join(workspace, base)
	}
	p.realBase = resolve(p.base)
	return p, true
}

func needleOf(glob string) (longest string) {
	if i := strings.IndexAny(glob, `[{\`); i >= 0 {
		glob = glob[:i]
	}
	for run := range strings.FieldsFuncSeq(glob, func(r rune) bool { return strings.ContainsRune("*?/", r) }) {
		if len(run) >= len(longest) {
			longest = run
		}
	}
	return longest
}

func (p *pathPattern) matches(path, base string) bool {
	if !within(path, base) {
		return false
	}
	rest := strings.TrimPrefix(path[len(base):], "/")
	return p.glob == "" || doublestar.MatchUnvalidated(p.glob, rest) || doublestar.MatchUnvalidated(p.glob+"/**", rest)
}

// covers is for allowing: only where the path really leads counts, and a link
// that the repository put in place of the pattern's folder widens nothing.
func (p *pathPattern) covers(t target) bool {
	return p.matches(t.real, p.base) || p.absolute && p.matches(t.real, p.realBase)
}

// names is for denying: either spelling counts.
func names(rule *toolRule, t target) bool {
	p := rule.path
	return p.matches(t.named, p.base) || p.matches(t.real, p.base) || p.matches(t.real, p.realBase)
}

// pathRules are rules with a path, by their folder, so that a call is compared
// only with those along its own path.
type pathRules struct {
	at map[string][]*toolRule
	// below has a rule for each folder that is or holds a rule's folder, and
	// deep for each whose glob reaches into its subfolders.
	below, deep map[string]*toolRule
}

// upwards yields a clean, absolute path and each folder above it.
func upwards(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(path) && len(path) > 1 {
			path = path[:max(strings.LastIndexByte(path, '/'), 1)]
		}
	}
}

func (r *pathRules) add(rule *toolRule) {
	if r.at == nil {
		*r = pathRules{map[string][]*toolRule{}, map[string]*toolRule{}, map[string]*toolRule{}}
	}
	p := rule.path
	for _, base := range slices.Compact([]string{p.base, p.realBase}) {
		r.at[base] = append(r.at[base], rule)
	}
	for dir := range upwards(p.realBase) {
		r.below[dir] = cmp.Or(r.below[dir], rule)
	}
	if strings.Contains(p.glob, "/") || strings.Contains(p.glob, "**") {
		r.deep[p.realBase] = cmp.Or(r.deep[p.realBase], rule)
	}
}

func (r *pathRules) find(t target, match func(*toolRule, target) bool) *toolRule {
	if r.at == nil {
		return nil
	}
	for _, path := range slices.Compact([]string{t.real, t.named}) {
		for dir := range upwards(path) {
			for _, rule := range r.at[dir] {
				if strings.Contains(path[len(dir):], rule.path.needle) && match(rule, t) {
					return rule
				}
			}
		}
	}
	return nil
}

// touching returns a rule that names one of the targets, or whose matches one
// could hold: searching, moving or deleting a folder reaches all that is in it.
func (r *pathRules) touching(targets []target) *toolRule {
	for _, t := range targets {
		if rule := r.find(t, names); rule != nil {
			return rule
		}
		rule := r.below[t.real]
		for dir := range upwards(t.real) {
			rule = cmp.Or(rule, r.deep[dir])
		}
		if rule == nil {
			continue
		}
		if info, err := os.Stat(t.real); err == nil && info.IsDir() {
			return rule
		}
	}
	return nil
}
