package redact

import (
	"bytes"
	"io"
	"slices"
)

// blot covers each byte of a secret where lengths must hold.
const blot = '*'

// spellings returns each secret as it is, in a JSON string, and in a JSON string
// within another, as a tool call's arguments are.
func (r *Redactor) spellings() (all [][]byte) {
	for i, secret := range r.secrets {
		all = append(all, []byte(secret), r.escaped[i], escape(string(r.escaped[i])))
	}
	return slices.CompactFunc(all, bytes.Equal)
}

// cover blots in masked the secrets that raw has, even where they overlap.
func (r *Redactor) cover(masked, raw []byte) {
	for _, secret := range r.spelled {
		for at, covered := 0, 0; ; at++ {
			found := bytes.Index(raw[at:], secret)
			if found < 0 {
				break
			}
			at += found
			for covered = max(covered, at); covered < at+len(secret); covered++ {
				masked[covered] = blot
			}
		}
	}
}

// Blot masks text without changing its length.
func (r *Redactor) Blot(text string) string {
	if r == nil {
		return text
	}
	masked := []byte(text)
	r.cover(masked, []byte(text))
	return string(masked)
}

// Blotted masks a stream without changing its length, so a binary file keeps its layout.
func (r *Redactor) Blotted(from io.Reader) io.Reader {
	if r == nil || len(r.spelled) == 0 {
		return from
	}
	longest := slices.MaxFunc(r.spelled, func(a, b []byte) int { return len(a) - len(b) })
	return &blotter{secrets: r, from: from, keep: len(longest) - 1}
}

type blotter struct {
	secrets *Redactor
	from    io.Reader
	// The last keep bytes wait for the next read, since a secret may start in them.
	keep        int
	raw, masked []byte
	err         error
}

func (b *blotter) Read(buffer []byte) (int, error) {
	for b.err == nil && len(b.raw) <= b.keep && len(buffer) > 0 {
		var n int
		n, b.err = b.from.Read(buffer)
		b.raw, b.masked = append(b.raw, buffer[:n]...), append(b.masked, buffer[:n]...)
		b.secrets.cover(b.masked, b.raw)
	}
	ready := len(b.raw)
	if b.err == nil {
		ready = max(ready-b.keep, 0)
	} else if ready == 0 {
		return 0, b.err
	}
	n := copy(buffer, b.masked[:ready])
	b.raw, b.masked = slices.Delete(b.raw, 0, n), slices.Delete(b.masked, 0, n)
	return n, nil
}
