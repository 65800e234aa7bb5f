// Package codec is the one JSON dialect that Drover stores and serves.
package codec

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Lenient accepts what JavaScript programs write: halves of surrogate pairs
// and repeated member names.
var Lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Options is Lenient with durations spelled like "1m30s" and sorted map keys.
var Options = json.JoinOptions(
	Lenient,
	json.Deterministic(true),
	json.WithMarshalers(json.MarshalToFunc(func(enc *jsontext.Encoder, d time.Duration) error {
		return enc.WriteToken(jsontext.String(d.String()))
	})),
	json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, d *time.Duration) (err error) {
		var text string
		if err := json.UnmarshalDecode(dec, &text); err != nil {
			return err
		}
		*d, err = time.ParseDuration(text)
		return err
	})),
)

// Marshal encodes v.
func Marshal(v any) ([]byte, error) { return json.Marshal(v, Options) }

// MustMarshal encodes one of Drover's own types, for which failure is a bug.
func MustMarshal(v any) []byte {
	data, err := Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

// Unmarshal decodes data into v, ignoring unknown members.
func Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v, Options) }
