// Package redact keeps known secrets out of what Drover records.
package redact

import (
	"bytes"
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/internal/lazy"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/drover-runtime/drover/internal/codec"
)

// Mask stands in for a secret.
const Mask = "[redacted]"

// shortest keeps values such as "1" or "true" from masking ordinary text.
const shortest = 8

var secretName = lazy.Regexp(`(?i)(key|token|secret|password|passwd|credentials?|authorization|cookie)$|(secret|password|token|api_?key)_`)

var urlPassword = lazy.Regexp(`^[a-zA-Z][\w+.:-]*://[^:/@]*:([^/]*)@`)

// Secrets returns what is secret in a named setting: its value if the name
// says so, or the password of a URL, as written and decoded.
func Secrets(name, value string) []string {
	value = strings.TrimSpace(value)
	if parts := urlPassword().FindStringSubmatch(value); parts != nil {
		decoded, _ := url.PathUnescape(parts[1])
		return slices.Compact([]string{parts[1], cmp.Or(decoded, parts[1])})
	}
	if !secretName().MatchString(name) || strings.HasPrefix(value, "/") && strings.Contains(strings.ToUpper(name), "CREDENTIALS") {
		return nil
	}
	return []string{strings.TrimPrefix(value, "Bearer ")}
}

// Redactor masks a fixed set of secrets. The nil Redactor masks nothing.
type Redactor struct {
	secrets  []string
	escaped  [][]byte // as they appear inside a JSON string
	spelled  [][]byte // in every way that Blot knows
	replacer *strings.Replacer
}

// With returns a Redactor that also masks the given secrets.
func (r *Redactor) With(secrets ...string) *Redactor {
	all := slices.DeleteFunc(slices.Clone(secrets), func(s string) bool {
		return len(s) < shortest || r != nil && slices.Contains(r.secrets, s)
	})
	if len(all) == 0 {
		return r
	}
	if r != nil {
		all = append(all, r.secrets...)
	}
	// Longest first, so that a secret that contains another is masked whole.
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	next := &Redactor{secrets: slices.Compact(all)}
	var pairs []string
	for _, secret := range next.secrets {
		next.escaped = append(next.escaped, escape(secret))
		pairs = append(pairs, secret, Mask)
	}
	next.replacer, next.spelled = strings.NewReplacer(pairs...), next.spellings()
	return next
}

func escape(text string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, text)
	return quoted[1 : len(quoted)-1]
}

// Text masks plain text.
func (r *Redactor) Text(text string) string {
	if r == nil || r.replacer == nil {
		return text
	}
	return r.replacer.Replace(text)
}

// Found reports whether data holds a secret as JSON would spell it.
func (r *Redactor) Found(data []byte) bool {
	return r != nil && slices.ContainsFunc(r.escaped, func(secret []byte) bool { return bytes.Contains(data, secret) })
}

// JSON masks the strings of a JSON value, which stays valid.
func (r *Redactor) JSON(data []byte) []byte {
	if !r.Found(data) {
		return data
	}
	var out bytes.Buffer
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), codec.Lenient)
	enc := jsontext.NewEncoder(&out, codec.Lenient)
	for {
		token, err := dec.ReadToken()
		if err != nil {
			return bytes.TrimSpace(out.Bytes())
		}
		if token.Kind() == '"' {
			token = jsontext.String(r.Text(token.String()))
		}
		_ = enc.WriteToken(token) // tokens of a valid value, in order
	}
}
