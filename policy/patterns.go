package policy

import (
	"path"
	"regexp"
	"slices"
	"strings"

	shellpattern "mvdan.cc/sh/v3/pattern"

	"github.com/drover-runtime/drover/agent"
)

// matcher matches one word.
type matcher struct {
	text string
	glob *regexp.Regexp // nil if text is literal
}

func (m matcher) matches(text string) bool {
	if m.glob == nil {
		return m.text == text
	}
	return m.glob.MatchString(text)
}

// pattern is a program and arguments. Open means that it ends in a lone *.
type pattern struct {
	text  string
	words []matcher
	open  bool
}

// patterns are indexed by program.
type patterns struct {
	count     int
	first     string
	byProgram map[string][]pattern
	wild      []pattern
}

func compilePatterns(list string, texts []string, denying bool) (patterns, error) {
	all := patterns{count: len(texts), byProgram: map[string][]pattern{}}
	for _, text := range texts {
		parsed := parseLine(text)
		if len(parsed.commands) == 0 || parsed.fancy || slices.ContainsFunc(parsed.commands, func(c command) bool { return !slices.Equal(c, parsed.commands[0]) }) {
			return all, agent.Errorf(agent.ErrInvalid, "%s: %.200q is not one plain command; give each command its own pattern, with no variables or redirections", list, text)
		}
		p, words := pattern{text: text}, parsed.commands[0]
		if last := words[len(words)-1]; last.globs && last.text == "*" {
			if p.open = true; len(words) > 1 {
				words = words[:len(words)-1]
			}
		}
		if denying {
			words[0].text = words.program()
		}
		for _, w := range words {
			m := matcher{text: w.text}
			if w.globs {
				source, err := shellpattern.Regexp(w.text, shellpattern.EntireString)
				if err == nil {
					m.glob, err = regexp.Compile(source)
				}
				if err != nil {
					return all, agent.Errorf(agent.ErrInvalid, "%s: %.200q: %v", list, text, err)
				}
			}
			p.words = append(p.words, m)
		}
		if all.first == "" {
			all.first = text
		}
		if program := p.words[0]; program.glob != nil {
			all.wild = append(all.wild, p)
		} else {
			all.byProgram[program.text] = append(all.byProgram[program.text], p)
		}
	}
	return all, nil
}

// each calls visit for the patterns of a program, until it returns true.
func (all patterns) each(program string, visit func(*pattern) bool) bool {
	own := all.byProgram[program]
	for i := range own {
		if visit(&own[i]) {
			return true
		}
	}
	for i := range all.wild {
		if all.wild[i].words[0].matches(program) && visit(&all.wild[i]) {
			return true
		}
	}
	return false
}

// admit returns the patterns that together admit every command of the line, or
// nil. Unknowable means that no command is plainly outside them, but the line
// does more than can be seen.
func (all patterns) admit(l line) (used []string, unknowable bool) {
	if all.count == 0 {
		return nil, false
	}
	unknowable = l.opaque || l.fancy
	for _, c := range l.commands {
		if c[0].unknown() {
			unknowable = true
			continue
		}
		doubtful := false
		admitted := all.each(c[0].text, func(p *pattern) bool {
			fits, surely := p.admits(c)
			doubtful = doubtful || fits
			if surely && !slices.Contains(used, p.text) {
				used = append(used, p.text)
			}
			return surely
		})
		if !admitted && !doubtful {
			return nil, false
		}
		unknowable = unknowable || !admitted
	}
	if unknowable {
		return nil, true
	}
	return used, false
}

// admits matches word for word.
func (p *pattern) admits(c command) (fits, surely bool) {
	for i, m := range p.words {
		if i < len(c) && c[i].unknown() {
			return true, false
		}
		if i >= len(c) || !m.matches(c[i].text) {
			return false, false
		}
	}
	rest := c[len(p.words):]
	fits = p.open || len(rest) == 0
	return fits, fits && !slices.ContainsFunc(rest, func(w word) bool { return w.expands })
}

// find returns a deny pattern that the line runs, or failing that, may run.
func (all patterns) find(l line) (text string, certain bool) {
	if all.count == 0 {
		return "", false
	}
	if l.opaque {
		text = all.first
	}
	for _, c := range slices.Concat(l.commands, l.wrapped) {
		programs := len(c)
		if c.inert() {
			programs = 1
		}
		hiddenArguments := false
		for i, w := range c[:programs] {
			if w.unknown() && (i == 0 || c.wraps()) {
				text = all.first
			}
			hiddenArguments = hiddenArguments || appendsArguments(w)
			args := c[i+1:]
			doubtful := hiddenArguments || slices.ContainsFunc(args, word.unknown)
			certain = all.each(path.Base(w.text), func(p *pattern) bool {
				found := p.foundIn(args)
				if found || doubtful {
					text = p.text
				}
				return found
			})
			if certain {
				return text, true
			}
		}
	}
	return text, false
}

// foundIn looks for the pattern's flags anywhere among the arguments, and for
// its other words in order, whatever stands between them.
func (p *pattern) foundIn(args []word) bool {
	rest := args
	for _, m := range p.words[1:] {
		if !strings.HasPrefix(m.text, "-") {
			i := slices.IndexFunc(rest, func(w word) bool { return m.matches(w.text) })
			if i < 0 {
				return false
			}
			rest = rest[i+1:]
		} else if !m.flagIn(args) {
			return false
		}
	}
	return true
}

func (m matcher) flagIn(args []word) bool {
	if slices.ContainsFunc(args, func(w word) bool { return m.matches(w.text) }) {
		return true
	}
	if m.glob != nil || m.text == "-" {
		return false
	}
	if strings.HasPrefix(m.text, "--") {
		for letter, long := range longFlags {
			if long == m.text && hasFlag(args, letter) {
				return true
			}
		}
		return slices.ContainsFunc(args, func(w word) bool { return abbreviates(w.text, m.text) })
	}
	for i := 1; i < len(m.text); i++ {
		if !hasFlag(args, m.text[i]) {
			return false
		}
	}
	return true
}
