package fleet

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
)

// Limits on a file.
const (
	maxFileBytes = 1 << 20
	maxDepth     = 32
	// maxWeight bounds the values that aliases and defaults expand to.
	maxWeight = 500_000
)

type kind string

const (
	null     kind = "nothing"
	scalar   kind = "a single value"
	sequence kind = "a list"
	mapping  kind = "a mapping"
)

// node is YAML with its aliases resolved and its scalars as they were typed, so
// that the ID 007 and the version 1.10 stay what they are.
type node struct {
	kind kind
	// key is set on the children of a mapping, whose line is that of the key.
	key      string
	line     int
	text     string
	children []*node
	weight   int
}

// member returns a mapping's value for a key in any letter case, or nil.
func (n *node) member(key string) *node {
	if n != nil {
		for _, child := range n.children {
			if strings.EqualFold(child.key, key) {
				return child
			}
		}
	}
	return nil
}

// document turns one file's syntax into nodes.
type document struct {
	file    string
	anchors map[string]*node
}

func (d document) errorf(line int, format string, args ...any) error {
	return &Problem{File: d.file, Line: line, Err: fmt.Errorf(format, args...)}
}

func parseYAML(file string, data []byte) (root *node, err error) {
	d := document{file: file, anchors: map[string]*node{}}
	defer func() {
		if recover() != nil { // the parser does not survive every malformed file
			root, err = nil, d.errorf(0, "this is not valid YAML")
		}
	}()
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	if err := d.checkText(text); err != nil {
		return nil, err
	}
	tokens := lexer.Tokenize(text)
	if err := d.checkShape(tokens); err != nil {
		return nil, err
	}
	parsed, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		// Its full message quotes the lines around, which may hold secrets.
		return nil, d.errorf(syntax.GetToken().Position.Line,
			"this is not valid YAML: %.200s; indent with spaces, and quote text that holds \": \" or starts with a symbol", syntax.GetMessage())
	} else if err != nil {
		return nil, d.errorf(0, "this is not valid YAML: %w", err)
	}
	for _, doc := range parsed.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if root != nil {
			return nil, d.errorf(doc.Body.GetToken().Position.Line, "a second YAML document starts here; keep one in a file")
		}
		if root, err = d.convert(doc.Body, 0); err != nil {
			return nil, err
		}
	}
	if root == nil || root.kind == null {
		return nil, d.errorf(0, "the file is empty")
	}
	return root, nil
}

// oddSpace finds a space that YAML takes for text, before a key or after its colon.
var oddSpace = regexp.MustCompile(`^[ -]*([\x{A0}\x{3000}][ \x{A0}\x{3000}-]*\w+:|\w+:[\x{A0}\x{3000}])`)

func (d document) checkText(text string) error {
	number := 0
	for line := range strings.Lines(text) {
		number++
		switch {
		case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
			return d.errorf(number, "this is not UTF-8 text; save the file as UTF-8")
		case oddSpace.MatchString(line):
			return d.errorf(number, "this line has a no-break or wide space beside its key; use a plain one")
		case strings.HasPrefix(line, "```"):
			return d.errorf(number, "this line is a Markdown fence; remove it")
		}
	}
	return nil
}

func (d document) convert(syntax ast.Node, depth int) (*node, error) {
	n := &node{kind: scalar, line: syntax.GetToken().Position.Line}
	if depth > maxDepth {
		return nil, d.errorf(n.line, "values are nested more than %d deep", maxDepth)
	}
	switch syntax := syntax.(type) {
	case *ast.AnchorNode:
		value, err := d.convert(syntax.Value, depth+1)
		d.anchors[syntax.Name.GetToken().Value] = value
		return value, err
	case *ast.AliasNode:
		name := syntax.Value.GetToken().Value
		if d.anchors[name] == nil {
			return nil, d.errorf(n.line, "there is no anchor %.40q before this alias; quote text that starts with *", name)
		}
		return d.anchors[name], nil
	case *ast.TagNode:
		return nil, d.errorf(n.line, "YAML tags are not supported; quote text that starts with !")
	case *ast.NullNode:
		n.kind = null
	case *ast.LiteralNode:
		n.text = syntax.Value.Value
	case *ast.SequenceNode:
		n.kind = sequence
		for _, item := range syntax.Values {
			child, err := d.convert(item, depth+1)
			if err != nil {
				return nil, err
			}
			n.children = append(n.children, child)
		}
	case *ast.MappingNode:
		if err := d.convertMapping(n, syntax.Values, depth); err != nil {
			return nil, err
		}
	case *ast.MappingValueNode:
		if err := d.convertMapping(n, []*ast.MappingValueNode{syntax}, depth); err != nil {
			return nil, err
		}
	case ast.ScalarNode:
		n.text = syntax.GetToken().Value
	default:
		return nil, d.errorf(n.line, "this YAML construct is not supported")
	}
	n.weight += 1 + len(n.text)/256
	for _, child := range n.children {
		n.weight += child.weight
	}
	if n.weight > maxWeight {
		return nil, d.errorf(n.line, "the file expands to more than %d values", maxWeight)
	}
	return n, nil
}

func (d document) convertMapping(n *node, pairs []*ast.MappingValueNode, depth int) error {
	n.kind = mapping
	var merged []*node
	lines := map[string]int{}
	for _, pair := range pairs {
		key, err := d.convert(pair.Key, depth+1)
		if err != nil {
			return err
		}
		value, err := d.convert(pair.Value, depth+1)
		switch {
		case err != nil:
			return err
		case key.kind != scalar:
			return d.errorf(key.line, "a key must be a name, and this is %s", key.kind)
		case lines[key.text] != 0:
			return d.errorf(key.line, "duplicate key %.100q; it is also on line %d", key.text, lines[key.text])
		}
		lines[key.text] = key.line
		switch {
		case !pair.Key.IsMergeKey():
			member := *value // an anchor's node is shared
			member.key, member.line = key.text, key.line
			n.children = append(n.children, &member)
		case value.kind == sequence:
			merged = value.children
		default:
			merged = []*node{value}
		}
	}
	for _, source := range merged {
		if source.kind != mapping {
			return d.errorf(lines["<<"], "<< merges mappings, and this is %s", source.kind)
		}
		for _, member := range source.children {
			if lines[member.key] == 0 {
				lines[member.key], n.children = member.line, append(n.children, member)
			}
		}
		// Charged even where overridden, since it took time.
		n.weight += len(source.children)
	}
	return nil
}
