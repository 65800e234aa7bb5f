package policy

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	securejoin "github.com/cyphar/filepath-securejoin"
)

// resolve follows symbolic links, dangling ones too, since a write would.
func resolve(path string) string {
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
	// absolute patterns are the user's word on that very place.
	absolute bool
}

func compilePath(text, workspace string) (*pathPattern, bool) {
	if text == "" || !doublestar.ValidatePattern(text) {
		return nil, false
	}
	base, glob := doublestar.SplitPattern(filepath.Clean(text))
	if !strings.ContainsAny(glob, `*?[{\`) {
		base, glob = filepath.Join(base, glob), ""
	}
	p := &pathPattern{base: base, glob: glob, absolute: filepath.IsAbs(base)}
	if !p.absolute {
		p.base = filepath.Join(workspace, base)
	}
	p.realBase = resolve(p.base)
	return p, true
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
func (p *pathPattern) names(t target) bool {
	return p.matches(t.named, p.base) || p.matches(t.real, p.base) || p.matches(t.real, p.realBase)
}

// mayHold reports whether the target is a folder that could hold a match, which
// searching, moving or deleting it would reach.
func (p *pathPattern) mayHold(t target) bool {
	deep := strings.Contains(p.glob, "/") || strings.Contains(p.glob, "**")
	if !within(p.realBase, t.real) && (!deep || !within(t.real, p.realBase)) {
		return false
	}
	info, err := os.Stat(t.real)
	return err == nil && info.IsDir()
}
