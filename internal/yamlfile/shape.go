package yamlfile

import (
	"slices"

	"github.com/goccy/go-yaml/token"
)

// The parser's time grows with products of these, and with the square of the depth.
const (
	maxKeys     = 1000 // in one mapping
	maxKeyBytes = 256
	maxEmpty    = 10_000
	maxTokens   = 300_000
)

// shape measures a file from its tokens, before it is parsed.
type shape struct {
	// blocks are the open collections that indentation makes, and flows those in brackets.
	blocks []block
	flows  []token.Type
	// keyed is whether the latest entry in brackets has had its colon.
	keyed bool
	empty int
}

type block struct{ column, keys int }

func (d document) checkShape(tokens token.Tokens) error {
	var s shape
	tokens = slices.DeleteFunc(slices.Clone(tokens), func(t *token.Token) bool { return t.Type == token.CommentType })
	if len(tokens) > maxTokens {
		return d.errorf(0, "the file has more than %d keys, values and separators; split it", maxTokens)
	}
	for i, t := range tokens {
		previous, next := tokens[max(i-1, 0)], tokens[min(i+1, len(tokens)-1)]
		s.take(previous, t, next)
		switch line := t.Position.Line; {
		case t.Type == token.MappingValueType && len(previous.Value) > maxKeyBytes:
			return d.errorf(line, `what stands before this colon is too long for a key; quote text that holds ": "`)
		case len(s.blocks)+len(s.flows) > maxDepth:
			return d.errorf(line, "values are nested more than %d deep", maxDepth)
		case len(s.blocks) > 0 && s.blocks[len(s.blocks)-1].keys > maxKeys:
			return d.errorf(line, "a mapping has more than %d keys", maxKeys)
		case s.empty > maxEmpty:
			return d.errorf(line, "more than %d values are left empty", maxEmpty)
		}
	}
	return nil
}

func (s *shape) take(previous, t, next *token.Token) {
	switch t.Type {
	case token.SequenceStartType, token.MappingStartType:
		s.flows, s.keyed = append(s.flows, t.Type), false
	case token.CollectEntryType, token.SequenceEndType, token.MappingEndType:
		if len(s.flows) == 0 {
			return
		}
		bare := s.flows[len(s.flows)-1] == token.MappingStartType && !s.keyed && previous.Type != token.MappingStartType
		if bare || previous.Type == token.MappingValueType {
			s.empty++
		}
		if s.keyed = t.Type != token.CollectEntryType; s.keyed {
			s.flows = s.flows[:len(s.flows)-1]
		}
	case token.MappingValueType, token.MappingKeyType, token.SequenceEntryType:
		if len(s.flows) > 0 {
			s.keyed = true
			return
		}
		column := t.Position.Column
		if t.Type == token.MappingValueType {
			column = previous.Position.Column
		}
		s.enter(column, t.Type != token.SequenceEntryType)
		// A list may stand level with its key.
		level := next.Position.Column == column && (t.Type == token.SequenceEntryType || next.Type != token.SequenceEntryType)
		if next.Position.Line > t.Position.Line && (next.Position.Column < column || level) {
			s.empty++
		}
	}
}

func (s *shape) enter(column int, key bool) {
	s.blocks = slices.DeleteFunc(s.blocks, func(b block) bool { return b.column > column })
	if len(s.blocks) == 0 || s.blocks[len(s.blocks)-1].column < column {
		s.blocks = append(s.blocks, block{column: column})
	}
	if key {
		s.blocks[len(s.blocks)-1].keys++
	}
}
