package policy

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/drover-runtime/drover/internal/lazy"

	"mvdan.cc/sh/v3/syntax"
)

// Past these limits a line counts as unknowable.
const (
	maxParsedBytes = 512 << 10
	maxWords       = 2048
	maxNesting     = 1000
)

// word is a shell word after quote removal.
type word struct {
	text string
	// expands means that it has a variable or a substitution, and globs that it
	// has a wildcard, braces or a tilde. Either way text is not its final value.
	expands, globs bool
}

func (w word) unknown() bool { return w.expands || w.globs }

// command is a program and its arguments. It is never empty.
type command []word

// line is what a command line would run.
type line struct {
	// commands are those that the shell itself runs, wherever they stand.
	commands []command
	// wrapped are those found in strings that a command may hand to a shell.
	wrapped []command
	// inputs and outputs are the files of redirections.
	inputs, outputs []word
	// fancy means that the line does more than run its commands: it assigns,
	// redirects or defines. Opaque means that it may run anything.
	fancy, opaque bool
}

type lineParser struct {
	line
	budget int
	seen   map[string]bool
}

// /bin/sh may be either dialect, and they split some lines differently.
var dialects = [...]*sync.Pool{parsers(syntax.LangBash), parsers(syntax.LangPOSIX)}

func parsers(dialect syntax.LangVariant) *sync.Pool {
	return &sync.Pool{New: func() any { return syntax.NewParser(syntax.Variant(dialect), syntax.KeepComments(true)) }}
}

func parseLine(text string) line {
	p := lineParser{budget: maxParsedBytes}
	p.script(text, true, true)
	return p.line
}

// script adds the commands of some shell code. If the text only may be code, it
// is no matter that it does not parse.
func (p *lineParser) script(text string, top, surely bool) {
	p.budget -= len(text)
	if p.budget < 0 || strings.Count(text, "(")+strings.Count(text, "{") > maxNesting {
		p.opaque = true
		return
	}
	// The parser takes these for spaces; shells do not.
	p.opaque = p.opaque || surely && strings.ContainsAny(text, "\r\x00")
	p.opaque = p.opaque || surely && strings.Contains(text, "[") && subscriptCode().MatchString(unquoting.Replace(text))
	for i, dialect := range dialects {
		if i > 0 && (!surely || !p.fancy && !strings.ContainsAny(text, "$([{<>\\!")) {
			break // the dialects agree on plain commands
		}
		stmts, err := statements(dialect, text)
		p.opaque = p.opaque || surely && err != nil
		for _, stmt := range stmts {
			syntax.Walk(stmt, func(node syntax.Node) bool { return p.visit(node, top, surely) })
		}
	}
}

// statements returns those before any error. Each is whole only at the end,
// since the body of a here-document comes after the rest of its line.
func statements(dialect *sync.Pool, text string) (stmts []*syntax.Stmt, err error) {
	parser := dialect.Get().(*syntax.Parser)
	defer dialect.Put(parser)
	for stmt, stmtErr := range parser.StmtsSeq(strings.NewReader(text)) {
		if err = cmp.Or(err, stmtErr); stmt != nil && stmtErr == nil {
			stmts = append(stmts, stmt)
		}
	}
	return stmts, err
}

// In bash, builtins and arithmetic run a substitution in an array's subscript,
// even one that was quoted.
var subscriptCode = lazy.Regexp("\\w\\[[^\\]]*(\\$\\(|`)")

var unquoting = strings.NewReplacer(`\`, "", `'`, "", `"`, "")

func (p *lineParser) visit(node syntax.Node, top, surely bool) bool {
	switch n := node.(type) {
	case nil, *syntax.Stmt, *syntax.BinaryCmd, *syntax.Subshell, *syntax.Block, *syntax.IfClause, *syntax.WhileClause,
		*syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
	case *syntax.Comment:
		p.opaque = p.opaque || surely && strings.Contains(n.Text, `\`) // shells differ on where it ends
	case *syntax.CallExpr:
		p.call(n, top, surely)
	case *syntax.Redirect:
		p.redirect(n, surely)
	case *syntax.Assign:
		p.fancy = p.fancy || surely
		if n.Value != nil {
			p.maybeScript(literal(n.Value), false)
		}
	default:
		p.fancy = p.fancy || surely
	}
	return true
}

func (p *lineParser) redirect(r *syntax.Redirect, surely bool) {
	file := literal(r.Word)
	switch r.Op {
	case syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc:
	case syntax.DplIn, syntax.DplOut:
		if !file.unknown() && (file.text == "-" || strings.Trim(file.text, "0123456789") == "") {
			return
		}
		p.outputs = append(p.outputs, file)
	case syntax.RdrIn:
		p.inputs = append(p.inputs, file)
	default:
		p.outputs = append(p.outputs, file)
	}
	p.fancy = p.fancy || surely && (file != word{text: "/dev/null"} || r.Hdoc != nil)
}

func (p *lineParser) call(call *syntax.CallExpr, top, surely bool) {
	if len(call.Args) == 0 {
		return
	}
	if len(call.Args) > maxWords {
		p.opaque = true
	}
	words := make(command, min(len(call.Args), maxWords))
	for i := range words {
		words[i] = literal(call.Args[i])
	}
	switch {
	case top && p.repeated(words):
		return
	case top:
		p.commands = append(p.commands, words)
	case surely || !words[0].unknown():
		p.wrapped = append(p.wrapped, words)
	}
	if words.inert() {
		return
	}
	runsCode, wraps, fed := false, words.wraps(), false
	for i, w := range words {
		if i > 0 {
			p.maybeScript(w, runsCode && surely && !strings.HasPrefix(w.text, "-"))
		}
		if i > 0 && !wraps {
			continue
		}
		name, args := path.Base(w.text), words[i+1:]
		hidden := hidesCommand(name, args) || fed && runsArguments(name)
		if fed = fed || feeds(w); words.shellAt(i) {
			runsCode = takesCode(name, args)
			hidden = hidden || !runsCode && !namesScript(args)
			if name == "eval" && len(args) > 1 {
				p.maybeScript(join(args), surely)
			}
		}
		p.opaque = p.opaque || surely && hidden
	}
}

// repeated spots most of what the second dialect finds again.
func (p *lineParser) repeated(words command) bool {
	return slices.ContainsFunc(p.commands[:min(len(p.commands), 16)], func(c command) bool { return slices.Equal(c, words) })
}

// maybeScript looks inside an argument that could be run as shell code.
func (p *lineParser) maybeScript(w word, surely bool) {
	p.opaque = p.opaque || surely && w.unknown()
	if !surely && !strings.ContainsAny(w.text, " \t\n;|&=") {
		return
	}
	if sure, done := p.seen[w.text]; done && (sure || !surely) {
		return
	}
	if p.seen == nil {
		p.seen = map[string]bool{}
	}
	p.seen[w.text] = surely
	p.script(w.text, false, surely)
	// As in --exec=COMMAND, or git's alias.x=!COMMAND.
	if name, value, ok := strings.Cut(w.text, "="); ok && !strings.ContainsAny(name, " \t\n") {
		p.script(strings.TrimPrefix(value, "!"), false, false)
	}
	// As in -cCOMMAND.
	if len(w.text) > 2 && w.text[0] == '-' && w.text[1] != '-' {
		p.script(w.text[2:], false, false)
	}
}

func join(words []word) (joined word) {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i], joined.expands = w.text, joined.expands || w.unknown()
	}
	joined.text = strings.Join(texts, " ")
	return joined
}

// literal removes a word's quotes, and notes what the shell would expand.
func literal(w *syntax.Word) (result word) {
	var text strings.Builder
	var add func(parts []syntax.WordPart, quoted bool)
	add = func(parts []syntax.WordPart, quoted bool) {
		for _, part := range parts {
			switch part := part.(type) {
			case *syntax.Lit:
				result.globs = unescape(&text, part.Value, quoted) || result.globs
			case *syntax.SglQuoted:
				result.expands = result.expands || part.Dollar
				text.WriteString(part.Value)
			case *syntax.DblQuoted:
				result.expands = result.expands || part.Dollar
				add(part.Parts, true)
			default:
				result.expands = true
			}
		}
	}
	add(w.Parts, false)
	result.text = text.String()
	result.globs = result.globs && result.text != "[" && result.text != "{}"
	return result
}

func unescape(text *strings.Builder, raw string, quoted bool) (globs bool) {
	for i := 0; i < len(raw); i++ {
		c := raw[i]
		if c == '\\' && i+1 < len(raw) && (!quoted || strings.IndexByte("$`\"\\\n", raw[i+1]) >= 0) {
			i++
			if c = raw[i]; c == '\n' {
				continue
			}
		} else if !quoted && (strings.IndexByte("*?[{", c) >= 0 || c == '~' && i == 0) {
			globs = true
		}
		text.WriteByte(c)
	}
	return globs
}
