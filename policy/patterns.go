package policy

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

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
	byProgram map[string]*programPatterns
	wild      []*pattern
}

// programPatterns are one program's, indexed by a word that a match must have.
type programPatterns struct {
	all, rest []*pattern
	byWord    map[string][]*pattern
}

func (own *programPatterns) add(p *pattern) {
	own.all = append(own.all, p)
	for _, m := range slices.Backward(p.words[1:]) {
		if m.glob == nil && !strings.HasPrefix(m.text, "-") {
			own.byWord[m.text] = append(own.byWord[m.text], p)
			return
		}
	}
	own.rest = append(own.rest, p)
}

func compilePatterns(list string, texts []string, denying bool) (patterns, error) {
	all := patterns{count: len(texts), byProgram: map[string]*programPatterns{}}
	for _, text := range texts {
		parsed := parseLine(text)
		if len(parsed.commands) == 0 || parsed.fancy || slices.ContainsFunc(parsed.commands, func(c command) bool { return !slices.Equal(c, parsed.commands[0]) }) {
			return all, agent.Errorf(agent.ErrInvalid, "%s: %.200q is not one plain command; give each command its own pattern, with no variables or redirections", list, text)
		}
		p, words := &pattern{text: text}, parsed.commands[0]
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
			if all.byProgram[program.text] == nil {
				all.byProgram[program.text] = &programPatterns{byWord: map[string][]*pattern{}}
			}
			all.byProgram[program.text].add(p)
		}
	}
	return all, nil
}

// each calls visit for the patterns that could match a command, until it
// returns true. With doubtful arguments that is all of the program's.
func (all patterns) each(program string, args []word, doubtful bool, visit func(*pattern) bool) bool {
	found := false
	switch own := all.byProgram[program]; {
	case own == nil:
	case doubtful:
		found = slices.ContainsFunc(own.all, visit)
	default:
		found = slices.ContainsFunc(own.rest, visit) ||
			slices.ContainsFunc(args, func(w word) bool { return slices.ContainsFunc(own.byWord[w.text], visit) })
	}
	return found || slices.ContainsFunc(all.wild, func(p *pattern) bool { return p.words[0].matches(program) && visit(p) })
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
		admitted := all.each(c[0].text, c[1:], slices.ContainsFunc(c, word.unknown), func(p *pattern) bool {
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
		if i >= len(c) || !m.matches(c[i].text) || climbs(c[i].text) && !climbs(m.text) && m.text != "*" {
			return false, false
		}
	}
	rest := c[len(p.words):]
	fits = p.open || len(rest) == 0
	return fits, fits && !slices.ContainsFunc(rest, func(w word) bool { return w.expands }) && !p.leavesCommandOpen(c)
}

// climbs reports whether a path goes up, and so out of what "docs/*" means.
func climbs(text string) bool {
	return strings.Contains(text, "..") && strings.Contains("/"+text+"/", "/../")
}

// leavesCommandOpen reports whether the closing * would stand for a second
// command, as in "xargs *", which the pattern then has not admitted.
func (p *pattern) leavesCommandOpen(c command) bool {
	named, rest := c[:len(p.words)], c[len(p.words):]
	switch {
	case len(rest) == 0 || p.words[0].text == "*":
		return false
	case c.program() == "find":
		// A wildcard could match a file that is named like an option.
		return slices.ContainsFunc(rest, func(w word) bool { return findRuns(w) || w.globs })
	case !runsArguments(c.program()):
		return false
	case takesCode(c.program(), rest) && slices.Contains(shells, c.program()):
		return !namesScript(named[1:]) || slices.Contains(evaluators, c.program())
	}
	return c.wraps() && !slices.ContainsFunc(named[1:], func(w word) bool {
		return w.text != "" && unicode.IsLetter(rune(path.Base(w.text)[0])) && !strings.Contains(w.text, "=") && !runsArguments(path.Base(w.text))
	})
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
		wraps, hiddenArguments, lastUnknown := c.wraps(), false, -1
		for i, w := range c {
			if w.unknown() {
				lastUnknown = i
			}
		}
		for i, w := range c[:programs] {
			if w.unknown() && (i == 0 || wraps) {
				text = all.first
			}
			hiddenArguments = hiddenArguments || appendsArguments(w)
			args, doubtful := c[i+1:], hiddenArguments || i < lastUnknown
			certain = all.each(path.Base(w.text), args, doubtful, func(p *pattern) bool {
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
