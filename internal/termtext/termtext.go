// Package termtext makes untrusted text safe to print. What a terminal would
// obey, or would not show, is spelled out instead of dropped, so that a person
// who approves a command sees all of it.
package termtext

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// hidden reports controls, and the characters that reorder text or take no room.
func hidden(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
}

// Line returns the text as one line, with escapes such as \n and \x1b.
func Line(text string) string {
	var out strings.Builder
	for _, r := range text { // bytes that are not UTF-8 come as U+FFFD
		if hidden(r) {
			out.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Short is Line for the first limit characters, with an ellipsis if there are more.
func Short(text string, limit int) string {
	for i := range text {
		if limit--; limit < 0 {
			return Line(text[:i]) + "…"
		}
	}
	return Line(text)
}

// Block keeps the text's lines and tabs. Each line starts with the prefix, so
// that none can pass for the program's own, and ends with a newline.
func Block(prefix, text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, cell := range cells {
			cells[i] = Line(cell)
		}
		out.WriteString(prefix + strings.Join(cells, "\t") + "\n")
	}
	return out.String()
}

// JSON escapes the hidden characters that JSON lets stand in a string. The
// value stays the same.
func JSON(encoded []byte) string {
	var out strings.Builder
	for _, r := range string(encoded) {
		if r < ' ' || !hidden(r) { // below a space, it is white space between tokens
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
