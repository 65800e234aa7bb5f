package rows

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
)

// separatorHint is the first line that tells Excel how a file is separated.
var separatorHint = regexp.MustCompile(`^"?(?i:sep)=([,;\t|])"?\r?`)

func newReader(text []byte, separator rune) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

func isFilled(cell string) bool { return strings.TrimSpace(cell) != "" }

// next returns the next record that holds something.
func next(reader *csv.Reader) (record []string, line int, err error) {
	for !slices.ContainsFunc(record, isFilled) {
		if record, err = reader.Read(); err != nil {
			if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
				err = errorf(syntax.StartLine, `%w; put the whole value in quotes, and write a quote inside it as ""`, syntax.Err)
			}
			return nil, 0, err
		}
	}
	line, _ = reader.FieldPos(0)
	return record, line, nil
}

// open reads with the separator that splits the header into the most columns.
func open(text []byte) *csv.Reader {
	if hint := separatorHint.FindSubmatch(text); hint != nil {
		return newReader(text[len(hint[0]):], rune(hint[1][0]))
	}
	best, most := ',', 0
	for _, separator := range ",;\t|" {
		header, _, _ := next(newReader(text, separator))
		if count := len(slices.DeleteFunc(header, func(cell string) bool { return Name(cell) == "" })); count > most {
			best, most = separator, count
		}
	}
	return newReader(text, best)
}

func parseCSV(text []byte, yield func(Row) bool) error {
	reader := open(text)
	var header []string
	for {
		record, line, err := next(reader)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case header == nil:
			if header, err = names(record, line); err != nil {
				return err
			}
			continue
		case len(record) < len(header):
			return errorf(line, "this row has %d of the header's %d values; check that the file is whole, and has no notes below its rows", len(record), len(header))
		case slices.ContainsFunc(record[len(header):], isFilled):
			return errorf(line, "this row has more values than the header's %d; the header must be the first row, and a value that holds %q needs quotes", len(header), reader.Comma)
		}
		row := Row{line, map[string]string{}}
		for i, name := range header {
			if name != "" {
				row.Values[name] = record[i]
			}
		}
		if !yield(row) {
			return nil
		}
	}
}

// names reads the header, without the empty cells at its end.
func names(record []string, line int) (header []string, err error) {
	seen, width := map[string]bool{}, 0
	for i, heading := range record {
		name := Name(heading)
		if seen[name] {
			return nil, errorf(line, "two columns are named %.100q", name)
		}
		if header = append(header, name); name != "" {
			seen[name], width = true, i+1
		}
	}
	return header[:width], nil
}
