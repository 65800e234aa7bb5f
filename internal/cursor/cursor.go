// Package cursor holds the inside of agent.Cursor, which users cannot reach.
package cursor

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
)

// Position locates one event.
type Position struct {
	Epoch uint32 // tells apart histories that reuse a sequence number
	Seq   uint64 // in the session's journal
	Batch uint64 // in the tenant's log
}

// Cursor is an opaque Position.
type Cursor struct {
	at Position
	// spread is a Spread's text, in the stream of a tenant on several nodes.
	spread string
}

// ErrMalformed reports text that no cursor has.
var ErrMalformed = errors.New("malformed cursor")

// At wraps a position.
func At(p Position) Cursor { return Cursor{at: p} }

// Locate unwraps a cursor.
func Locate(c Cursor) Position { return c.at }

// IsZero reports whether c means "from the oldest retained event".
func (c Cursor) IsZero() bool { return c == Cursor{} }

var spelling = base64.RawURLEncoding

const maxPositionBytes = 4 + 2*binary.MaxVarintLen64

func appendPosition(raw []byte, p Position) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(binary.BigEndian.AppendUint32(raw, p.Epoch), p.Seq), p.Batch)
}

// cutPosition gives the zero Position and no rest, if raw does not start with one.
func cutPosition(raw []byte) (p Position, rest []byte) {
	if len(raw) < 4 {
		return Position{}, nil
	}
	seq, n := binary.Uvarint(raw[4:])
	batch, m := binary.Uvarint(raw[4+max(n, 0):])
	if n <= 0 || m <= 0 {
		return Position{}, nil
	}
	return Position{Epoch: binary.BigEndian.Uint32(raw), Seq: seq, Batch: batch}, raw[4+n+m:]
}

// AppendText appends the form that String returns.
func (c Cursor) AppendText(dst []byte) ([]byte, error) {
	if c.at != (Position{}) {
		dst = spelling.AppendEncode(dst, appendPosition(make([]byte, 0, maxPositionBytes), c.at))
	}
	if c.spread != "" {
		dst = append(append(dst, '.'), c.spread...)
	}
	return dst, nil
}

// MarshalText returns the form that String returns.
func (c Cursor) MarshalText() ([]byte, error) { return c.AppendText(nil) }

// String returns a short token that is safe in URLs and headers.
func (c Cursor) String() string {
	text, _ := c.MarshalText()
	return string(text)
}

// UnmarshalText reverses MarshalText.
func (c *Cursor) UnmarshalText(text []byte) error {
	if len(text) > maxText {
		return ErrMalformed
	}
	own, others, isSpread := bytes.Cut(text, []byte{'.'})
	var parsed Cursor
	raw, _ := spelling.AppendDecode(nil, own)
	if parsed.at, _ = cutPosition(raw); isSpread {
		parsed = parseSpread(string(others)).At(parsed.at)
	}
	// One spelling each, or garbage could read as "from the start".
	if parsed.String() != string(text) {
		return ErrMalformed
	}
	*c = parsed
	return nil
}
