package rows

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// parseJSON takes objects one after another, however they are laid out, or a list of them.
func parseJSON(text []byte, yield func(Row) bool) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowInvalidUTF8(true))
	line, counted := 1, 0
	for {
		kind := decoder.PeekKind()
		start := len(text) - len(bytes.TrimLeft(text[decoder.InputOffset():], " \t\r\n,"))
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start
		var object map[string]jsontext.Value
		var err error
		switch {
		case kind == '[' && decoder.StackDepth() == 0 || kind == ']' || kind == 0:
			_, err = decoder.ReadToken()
		case kind == '{':
			err = json.UnmarshalDecode(decoder, &object)
		default:
			return errorf(line, "expected a JSON object for each task")
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			err = syntax.Err
		}
		if err != nil {
			return errorf(line, "this is not valid JSON: %w", err)
		}
		if len(object) == 0 {
			continue
		}
		row, err := flatten(object, line)
		if err != nil || !yield(row) {
			return err
		}
	}
}

// flatten keeps what is not a string as JSON, and takes null for empty.
func flatten(object map[string]jsontext.Value, line int) (Row, error) {
	row := Row{line, make(map[string]string, len(object))}
	for key, value := range object {
		name := Name(key)
		if _, taken := row.Values[name]; taken {
			return row, errorf(line, "two keys are named %.100q", name)
		}
		switch value.Kind() {
		case 'n':
			value = nil
		case '"':
			value, _ = jsontext.AppendUnquote(nil, value) // half of a surrogate pair becomes U+FFFD
		default:
			_ = value.Compact() // it has been parsed
		}
		row.Values[name] = string(value)
	}
	return row, nil
}
