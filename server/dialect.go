package server

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/suggest"
	"github.com/drover-runtime/drover/server/api"
)

const (
	jsonType     = "application/json"
	bearerScheme = "bearer"
)

// dialect has huma speak the JSON of package codec.
func dialect() huma.Config {
	schemas := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	schemas.RegisterTypeAlias(reflect.TypeFor[time.Duration](), reflect.TypeFor[duration]())
	schemas.RegisterTypeAlias(reflect.TypeFor[huma.ErrorModel](), reflect.TypeFor[api.Problem]())
	format := huma.Format{Marshal: encode, Unmarshal: decode}
	return huma.Config{
		OpenAPI: &huma.OpenAPI{
			Info: &huma.Info{Title: "Drover", Version: "1", Description: "Supervised coding-agent sessions, their events and their approvals."},
			// Relative to this document, wherever the handler is mounted.
			Servers: []*huma.Server{{URL: "."}},
			Components: &huma.Components{
				Schemas:         schemas,
				SecuritySchemes: map[string]*huma.SecurityScheme{bearerScheme: {Type: "http", Scheme: "bearer"}},
			},
		},
		Formats:                      map[string]huma.Format{jsonType: format, "json": format}, // the second is for problem+json
		Transformers:                 []huma.Transformer{restate},
		RejectUnknownQueryParameters: true,
	}
}

// duration is a time.Duration in a query or a schema.
type duration struct{ time.Duration }

var errDuration = errors.New("expected a time with a unit, such as 30s or 2h")

func (duration) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Examples: []any{"30s", "1h30m"}}
}

func (d *duration) UnmarshalText(text []byte) (err error) {
	if d.Duration, err = time.ParseDuration(string(text)); err != nil || d.Duration < 0 {
		return errDuration
	}
	return nil
}

func encode(w io.Writer, value any) error {
	data, err := codec.Marshal(value)
	if err == nil {
		_, _ = w.Write(append(data, '\n')) // huma would panic over a client that has left
	}
	return err
}

var strict = json.JoinOptions(codec.Options, json.RejectUnknownMembers(true), jsontext.AllowDuplicateNames(false),
	json.WithUnmarshalers(json.UnmarshalFunc(func(data []byte, d *time.Duration) error {
		if codec.Unmarshal(data, d) != nil {
			return errDuration
		}
		return nil
	})))

var byteOrderMark = []byte("\ufeff")

// decode refuses what the type lacks, in the caller's words and not in Go's.
func decode(data []byte, value any) error {
	err := json.Unmarshal(bytes.TrimPrefix(data, byteOrderMark), value, strict)
	wrong, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case err == nil:
		return nil
	case !ok:
		return fmt.Errorf("this is not valid JSON: %.300s", strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	field := strings.ReplaceAll(strings.TrimPrefix(string(wrong.JSONPointer), "/"), "/", ".")
	switch {
	case errors.Is(wrong.Err, json.ErrUnknownName):
		return fmt.Errorf("unknown field %.100q%s", field, advise(wrong.JSONPointer.LastToken(), wrong.GoType))
	case field == "":
		return errors.New("expected an object")
	case errors.Is(err, errDuration):
		return fmt.Errorf("field %.100q: %w", field, errDuration)
	}
	return fmt.Errorf("field %.100q: expected %s", field, describe(wrong.GoType))
}

func fieldNames(t reflect.Type) (names []string) {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name)
	}
	return names
}

func advise(name string, t reflect.Type) string {
	if t == reflect.TypeFor[api.NewSession]() {
		for _, local := range append(fieldNames(reflect.TypeFor[agent.Spec]()), fieldNames(reflect.TypeFor[agent.CLI]())...) {
			if name == local {
				return "; only the host can set that, so pick one of its profiles"
			}
		}
	}
	if t == nil || t.Kind() != reflect.Struct {
		return ""
	}
	return suggest.Hint(name, fieldNames(t))
}

func describe(t reflect.Type) string {
	switch {
	case t == nil:
		return "another value"
	case t == reflect.TypeFor[[]byte]():
		return "text in base64"
	case t.Kind() == reflect.String:
		return "text"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Slice:
		return "a list"
	case t.Kind() == reflect.Struct || t.Kind() == reflect.Map:
		return "an object"
	}
	return "a whole number"
}
