// Package rows reads task data from CSV and JSON files, as spreadsheets, editors
// and data libraries save them.
package rows

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/drover-runtime/drover/internal/textfile"
)

// MaxBytes bounds a file.
const MaxBytes = 512 << 20

// Row is one record. Its values are text, under the Name of their column.
type Row struct {
	Line   int
	Values map[string]string
}

// Error is a mistake on one line.
type Error struct {
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

func errorf(line int, format string, args ...any) error {
	return &Error{line, fmt.Errorf(format, args...)}
}

// Name spells a column's heading the one way: "Base Commit " is base_commit.
func Name(heading string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(heading), func(r rune) bool { return !unicode.In(r, unicode.L, unicode.M, unicode.N) }), "_")
}

// Read yields a file's rows, or one error, last. The extension tells the format.
func Read(path string) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		if err := read(path, func(row Row) bool { return yield(row, nil) }); err != nil {
			yield(Row{}, err)
		}
	}
}

func read(path string, yield func(Row) bool) error {
	var parse func([]byte, func(Row) bool) error
	switch strings.ToLower(filepath.Ext(path)) {
	case ".csv", ".tsv", ".txt":
		parse = parseCSV
	case ".jsonl", ".ndjson", ".json":
		parse = parseJSON
	default:
		return errors.New("tasks are read from .csv, .tsv, .jsonl and .json files; export a workbook or a Parquet file as one of those")
	}
	text, err := textfile.Read(path, MaxBytes)
	if err != nil {
		return err
	}
	if !bytes.ContainsRune(text, '\n') {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.ContainsRune(line, 0) {
			return errorf(number, "this is not UTF-8 text; save the file as UTF-8")
		}
	}
	return parse(text, yield)
}
