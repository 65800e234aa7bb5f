// Package sse reads server-sent events, as the server spells them.
package sse

import (
	"bufio"
	"bytes"
	"io"
	"iter"
)

// maxLine is past the largest event, which is one message from the CLI.
const maxLine = 512 << 20

// Frame is one server-sent event. Its bytes are good until the next is read.
type Frame struct{ ID, Name, Data []byte }

// Frames yields those that are whole. If reading fails, it yields one error, last.
func Frames(body io.Reader) iter.Seq2[Frame, error] {
	return func(yield func(Frame, error) bool) {
		lines := bufio.NewScanner(body)
		lines.Buffer(make([]byte, 16<<10), maxLine)
		// A line that lacks its end is no line.
		lines.Split(func(data []byte, _ bool) (int, []byte, error) { return bufio.ScanLines(data, false) })
		var f Frame
		for lines.Scan() {
			field, value, _ := bytes.Cut(lines.Bytes(), []byte(": "))
			switch string(field) {
			case "id":
				f.ID = append(f.ID[:0], value...)
			case "event":
				f.Name = append(f.Name[:0], value...)
			case "data":
				f.Data = append(f.Data[:0], value...)
			}
			// Only a blank line shows that what came before is whole.
			if len(lines.Bytes()) == 0 {
				if !yield(f, nil) {
					return
				}
				f = Frame{f.ID[:0], f.Name[:0], f.Data[:0]}
			}
		}
		if err := lines.Err(); err != nil {
			yield(Frame{}, err)
		}
	}
}
