package autohand

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

const maxNoise = 4 << 10

var errNotMessage = errors.New("not a JSON-RPC message")

// translator turns lines into events in one pass, which checks the JSON,
// renames the members and copies the values.
type translator struct {
	decoder jsontext.Decoder
	input   bytes.Buffer
	now     time.Time

	data      []byte // backs the Data of events
	stamp     time.Time
	events    []agent.Event
	responses [][]byte
}

var translators = sync.Pool{New: func() any { return new(translator) }}

// translate returns the events and the responses in some whole lines. It may
// overwrite the lines, and its results do not refer to them.
func translate(lines []byte, now time.Time) ([]agent.Event, [][]byte) {
	t := translators.Get().(*translator)
	defer translators.Put(t)
	t.now = now
	t.data = make([]byte, 0, len(lines))
	t.events = make([]agent.Event, 0, min(bytes.Count(lines, []byte{'\n'}), len(lines)/64+1))
	if !utf8.Valid(lines) {
		lines = bytes.ToValidUTF8(lines, []byte("\uFFFD"))
	}
	// A carriage return can only be white space, and would split an event stream.
	for rest := lines; ; {
		i := bytes.IndexByte(rest, '\r')
		if i < 0 {
			break
		}
		rest[i], rest = ' ', rest[i+1:]
	}
	for line := range bytes.Lines(lines) {
		t.line(bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))))
	}
	events, responses := t.events, t.responses
	t.data, t.events, t.responses = nil, nil, nil
	t.reset(nil)
	return events, responses
}

func (t *translator) line(line []byte) {
	if len(line) == 0 {
		return
	}
	var batch []jsontext.Value
	if line[0] != '[' || codec.Unmarshal(line, &batch) != nil {
		t.messageOrNoise(line)
		return
	}
	for _, message := range batch {
		t.messageOrNoise(message)
	}
}

func (t *translator) messageOrNoise(line []byte) {
	if t.message(line) != nil {
		t.events = append(t.events, noise(line, t.now))
	}
}

func noise(line []byte, now time.Time) agent.Event {
	return event(agent.Noise{Text: strings.ToValidUTF8(string(line[:min(len(line), maxNoise)]), "")}, now)
}

func event(payload agent.Payload, now time.Time) agent.Event {
	return agent.Event{Time: now, Kind: payload.Kind(), Data: codec.MustMarshal(payload)}
}

func (t *translator) reset(line []byte) {
	t.input = *bytes.NewBuffer(line)
	t.decoder.Reset(&t.input, codec.Lenient)
}

func (t *translator) message(line []byte) error {
	t.reset(line)
	if open, err := t.decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return errNotMessage
	}
	var method, params, data []byte
	isResponse := false
	t.stamp = t.now
	for t.decoder.PeekKind() != '}' {
		name, err := t.readString()
		if err != nil {
			return err
		}
		switch string(name) {
		case "method":
			method, err = t.readString()
		case "params":
			from, start := t.decoder.InputOffset(), len(t.data)
			err = t.copyValue(true)
			params, data = bytes.TrimLeft(line[from:t.decoder.InputOffset()], " \t:"), t.data[start:len(t.data):len(t.data)]
		case "result", "error":
			isResponse = true
			fallthrough
		default:
			_, err = t.decoder.ReadValue()
		}
		if err != nil {
			return err
		}
	}
	if _, err := t.decoder.ReadToken(); err != nil || int(t.decoder.InputOffset()) != len(line) {
		return errNotMessage
	}
	kind, known := kinds[string(method)]
	switch {
	case known && params == nil:
		t.events = append(t.events, agent.Event{Time: t.stamp, Kind: kind, Data: []byte("{}")})
	case known && params[0] == '{':
		t.events = append(t.events, agent.Event{Time: t.stamp, Kind: kind, Data: data})
	case len(method) > 0:
		t.events = append(t.events, event(agent.Unknown{Method: string(method), Params: params}, t.stamp))
	case isResponse:
		t.responses = append(t.responses, bytes.Clone(line))
	default:
		return errNotMessage
	}
	return nil
}

// readString returns the next string's text, which refers to the line unless
// it had escapes.
func (t *translator) readString() ([]byte, error) {
	quoted, err := t.decoder.ReadValue()
	if err != nil || quoted.Kind() != '"' {
		return nil, errNotMessage
	}
	return unquote(quoted), nil
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // a lone surrogate becomes U+FFFD
	return text
}

// copyValue appends the next value to t.data with its names in snake case.
func (t *translator) copyValue(top bool) error {
	open := t.decoder.PeekKind()
	if open != '{' && open != '[' {
		return t.copyVerbatim()
	}
	if _, err := t.decoder.ReadToken(); err != nil {
		return err
	}
	t.data = append(t.data, byte(open))
	closing := open + 2 // in ASCII, for both kinds of bracket
	for t.decoder.PeekKind() != closing {
		before := len(t.data)
		var err error
		if open == '[' {
			err = t.copyValue(false)
		} else {
			err = t.copyMember(top)
		}
		if err != nil {
			return err
		}
		if len(t.data) > before {
			t.data = append(t.data, ',')
		}
	}
	t.data = append(bytes.TrimSuffix(t.data, []byte{','}), byte(closing))
	_, err := t.decoder.ReadToken()
	return err
}

func (t *translator) copyMember(top bool) error {
	name, err := t.readString()
	if err != nil {
		return err
	}
	if top && string(name) == "timestamp" {
		value, err := t.decoder.ReadValue()
		var stamp time.Time
		// Years far from now do not fit the journal's nanoseconds.
		if err == nil && stamp.UnmarshalJSON(value) == nil && stamp.Unix() > 0 && stamp.Unix() < 1<<33 {
			t.stamp = stamp
		} else {
			t.data = append(append(t.data, `"timestamp":`...), value...)
		}
		return err
	}
	t.data = append(appendSnakeCase(t.data, name), ':')
	if isStructure(name) {
		return t.copyValue(false)
	}
	return t.copyVerbatim()
}

func (t *translator) copyVerbatim() error {
	if kind := t.decoder.PeekKind(); kind == '}' || kind == ']' {
		return io.ErrUnexpectedEOF
	}
	value, err := t.decoder.ReadValue()
	t.data = append(t.data, value...)
	return err
}

func appendSnakeCase(dst, name []byte) []byte {
	start := len(dst)
	dst = append(dst, '"')
	for _, c := range name {
		switch {
		case 'A' <= c && c <= 'Z':
			dst = append(dst, '_', c+'a'-'A')
		case c < ' ' || c == '"' || c == '\\':
			dst, _ = jsontext.AppendQuote(dst[:start], name)
			return dst
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}
