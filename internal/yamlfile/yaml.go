// Package yamlfile reads the YAML files that people type, strictly and within
// limits, and names the line of each mistake.
package yamlfile

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/drover-runtime/drover/internal/lazy"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"

	"github.com/drover-runtime/drover/internal/textfile"
)

// Limits on a file.
const (
	maxFileBytes = 1 << 20
	maxDepth     = 32
	// MaxWeight bounds the values that aliases and defaults expand to.
	MaxWeight = 500_000
)

// Kind is what a Node holds.
type Kind string

// The kinds, as messages name them.
const (
	Null     Kind = "nothing"
	Scalar   Kind = "a single value"
	Sequence Kind = "a list"
	Mapping  Kind = "a mapping"
)

// Node is YAML with its aliases resolved and its scalars as they were typed, so
// that the ID 007 and the version 1.10 stay what they are.
type Node struct {
	Kind Kind
	// Key is set on the children of a mapping, whose Line is that of the key.
	Key      string
	Line     int
	Text     string
	Children []*Node
	// Weight counts the values that it expands to.
	Weight int
}

// Member returns a mapping's value for a key in any letter case, or nil.
func (n *Node) Member(key string) *Node {
	if n != nil {
		for _, child := range n.Children {
			if strings.EqualFold(child.Key, key) {
				return child
			}
		}
	}
	return nil
}

// Read parses a file, and returns the folder that its relative paths start in.
// Its errors are Problems.
func Read(path string) (*Node, Folder, error) {
	data, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		return nil, "", &Problem{Err: err} // it names the file
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, "", &Problem{File: path, Err: err}
	}
	root, err := parseYAML(path, data)
	return root, Folder(dir), err
}

// document turns one file's syntax into nodes.
type document struct {
	file    string
	anchors map[string]*Node
}

func (d document) errorf(line int, format string, args ...any) error {
	return &Problem{File: d.file, Line: line, Err: fmt.Errorf(format, args...)}
}

func parseYAML(file string, data []byte) (root *Node, err error) {
	d := document{file: file, anchors: map[string]*Node{}}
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
	if root == nil || root.Kind == Null {
		return nil, d.errorf(0, "the file is empty")
	}
	return root, nil
}

// oddSpace finds a space that YAML takes for text, before a key or after its colon.
var oddSpace = lazy.Regexp(`^[ -]*([\x{A0}\x{3000}][ \x{A0}\x{3000}-]*\w+:|\w+:[\x{A0}\x{3000}])`)

func (d document) checkText(text string) error {
	number := 0
	for line := range strings.Lines(text) {
		number++
		switch {
		case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
			return d.errorf(number, "this is not UTF-8 text; save the file as UTF-8")
		case oddSpace().MatchString(line):
			return d.errorf(number, "this line has a no-break or wide space beside its key; use a plain one")
		case strings.HasPrefix(line, "```"):
			return d.errorf(number, "this line is a Markdown fence; remove it")
		}
	}
	return nil
}

func (d document) convert(syntax ast.Node, depth int) (*Node, error) {
	n := &Node{Kind: Scalar, Line: syntax.GetToken().Position.Line}
	if depth > maxDepth {
		return nil, d.errorf(n.Line, "values are nested more than %d deep", maxDepth)
	}
	switch syntax := syntax.(type) {
	case *ast.AnchorNode:
		value, err := d.convert(syntax.Value, depth+1)
		d.anchors[syntax.Name.GetToken().Value] = value
		return value, err
	case *ast.AliasNode:
		name := syntax.Value.GetToken().Value
		if d.anchors[name] == nil {
			return nil, d.errorf(n.Line, "there is no anchor %.40q before this alias; quote text that starts with *", name)
		}
		return d.anchors[name], nil
	case *ast.TagNode:
		return nil, d.errorf(n.Line, "YAML tags are not supported; quote text that starts with !")
	case *ast.NullNode:
		n.Kind = Null
	case *ast.LiteralNode:
		n.Text = syntax.Value.Value
	case *ast.SequenceNode:
		n.Kind = Sequence
		for _, item := range syntax.Values {
			child, err := d.convert(item, depth+1)
			if err != nil {
				return nil, err
			}
			n.Children = append(n.Children, child)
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
		n.Text = syntax.GetToken().Value
	default:
		return nil, d.errorf(n.Line, "this YAML construct is not supported")
	}
	n.Weight += 1 + len(n.Text)/256
	for _, child := range n.Children {
		n.Weight += child.Weight
	}
	if n.Weight > MaxWeight {
		return nil, d.errorf(n.Line, "the file expands to more than %d values", MaxWeight)
	}
	return n, nil
}

func (d document) convertMapping(n *Node, pairs []*ast.MappingValueNode, depth int) error {
	n.Kind = Mapping
	var merged []*Node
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
		case key.Kind != Scalar:
			return d.errorf(key.Line, "a key must be a name, and this is %s", key.Kind)
		case lines[key.Text] != 0:
			return d.errorf(key.Line, "duplicate key %.100q; it is also on line %d", key.Text, lines[key.Text])
		}
		lines[key.Text] = key.Line
		switch {
		case !pair.Key.IsMergeKey():
			member := *value // an anchor's node is shared
			member.Key, member.Line = key.Text, key.Line
			n.Children = append(n.Children, &member)
		case value.Kind == Sequence:
			merged = value.Children
		default:
			merged = []*Node{value}
		}
	}
	for _, source := range merged {
		if source.Kind != Mapping {
			return d.errorf(lines["<<"], "<< merges mappings, and this is %s", source.Kind)
		}
		for _, member := range source.Children {
			if lines[member.Key] == 0 {
				lines[member.Key], n.Children = member.Line, append(n.Children, member)
			}
		}
		// Charged even where overridden, since it took time.
		n.Weight += len(source.Children)
	}
	return nil
}
