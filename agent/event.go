package agent

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/cursor"
)

// Cursor marks a place in a stream of events. The zero Cursor is the oldest
// retained event. Keep one as text: it has String and is a TextMarshaler.
type Cursor = cursor.Cursor

// ParseCursor reverses Cursor.String.
func ParseCursor(text string) (Cursor, error) {
	var c Cursor
	if err := c.UnmarshalText([]byte(text)); err != nil {
		return c, Errorf(ErrInvalid, "%.40q is not a cursor", text)
	}
	return c, nil
}

// Kind names a type of event.
type Kind string

// Event is one entry of a session's journal.
type Event struct {
	Session string `json:"session"`
	// Seq counts the session's events from 1, without gaps.
	Seq uint64 `json:"seq"`
	// Cursor resumes a stream after this event.
	Cursor Cursor    `json:"cursor"`
	Turn   TurnID    `json:"turn,omitzero"`
	Time   time.Time `json:"time"`
	Kind   Kind      `json:"kind"`
	// Data is the payload as JSON, with any fields that Payload does not know.
	Data json.RawMessage `json:"data"`
}

// Payload is the typed content of an event: one of this package's structs
// with a Kind method.
type Payload interface{ Kind() Kind }

// Payload decodes Data. An event that does not fit its type comes as Unknown.
func (e Event) Payload() Payload {
	if decode, ok := decoders[e.Kind]; ok {
		if payload, err := decode(e.Data); err == nil {
			return payload
		}
	}
	return Unknown{Method: string(e.Kind), Params: e.Data}
}

var decoders = map[Kind]func([]byte) (Payload, error){}

func register[P Payload]() {
	var zero P
	if _, taken := decoders[zero.Kind()]; taken {
		panic("agent: " + reflect.TypeFor[P]().Name() + " reuses a kind")
	}
	decoders[zero.Kind()] = func(data []byte) (Payload, error) {
		var payload P
		err := jsonv2.Unmarshal(data, &payload, codec.Lenient)
		return payload, err
	}
}

// Kinds lists every kind of event, sorted.
func Kinds() []Kind { return slices.Sorted(maps.Keys(decoders)) }
