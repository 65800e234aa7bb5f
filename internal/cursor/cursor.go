// Package cursor holds the inside of agent.Cursor, which users cannot reach.
package cursor

import (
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
type Cursor struct{ at Position }

// ErrMalformed reports text that no cursor has.
var ErrMalformed = errors.New("malformed cursor")

// At wraps a position.
func At(p Position) Cursor { return Cursor{p} }

// Locate unwraps a cursor.
func Locate(c Cursor) Position { return c.at }

// IsZero reports whether c means "from the oldest retained event".
func (c Cursor) IsZero() bool { return c == Cursor{} }

// AppendText appends the form that String returns.
func (c Cursor) AppendText(dst []byte) ([]byte, error) {
	if c.IsZero() {
		return dst, nil
	}
	raw := make([]byte, 0, 4+2*binary.MaxVarintLen64)
	raw = binary.BigEndian.AppendUint32(raw, c.at.Epoch)
	raw = binary.AppendUvarint(raw, c.at.Seq)
	raw = binary.AppendUvarint(raw, c.at.Batch)
	return base64.RawURLEncoding.AppendEncode(dst, raw), nil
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
	if len(text) == 0 {
		*c = Cursor{}
		return nil
	}
	raw, err := base64.RawURLEncoding.AppendDecode(nil, text)
	if err != nil || len(raw) < 4 {
		return ErrMalformed
	}
	seq, n := binary.Uvarint(raw[4:])
	if n <= 0 {
		return ErrMalformed
	}
	batch, m := binary.Uvarint(raw[4+n:])
	parsed := At(Position{Epoch: binary.BigEndian.Uint32(raw), Seq: seq, Batch: batch})
	// One spelling each, or garbage could read as "from the start".
	if m <= 0 || parsed.String() != string(text) {
		return ErrMalformed
	}
	*c = parsed
	return nil
}
