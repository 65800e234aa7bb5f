package report

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/termtext"
)

// maxCell is within what spreadsheets take, even if every character needs an escape.
const maxCell = 3000

// cell keeps text on one line, and a spreadsheet from taking it for a formula.
// One that splits on semicolons would start a new cell after each.
func cell(text string) string {
	parts := strings.Split(termtext.Short(text, maxCell), ";")
	for i, part := range parts {
		rest := strings.TrimLeftFunc(part, func(r rune) bool { return unicode.IsSpace(r) || r == '"' })
		if strings.IndexAny(rest, "=+-@＝＋－＠") == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}

func errorText(result fleet.Result) string {
	if result.Err == nil {
		return ""
	}
	return result.Err.Error()
}

// WriteCSV writes a row for each trial that has a result. What is unknown is empty.
func (r *Report) WriteCSV(w io.Writer) error {
	out := csv.NewWriter(w)
	// An error shows again at the end.
	_ = out.Write(strings.Fields(`id variant repeat outcome duration_ms tokens input_tokens output_tokens tokens_lower_bound
		cost attempts restarts denied simulated model cli_version node error output`))
	err := r.each(func(result fleet.Result) error {
		var total, input, output, cost string
		if t := result.Tokens; t.Known() {
			total, input, output = fmt.Sprint(t.Total), fmt.Sprint(t.Input), fmt.Sprint(t.Output)
		}
		if amount := r.cost(result); amount != nil {
			cost = strconv.FormatFloat(*amount, 'f', 6, 64)
		}
		return out.Write([]string{
			cell(result.ID), cell(result.Variant), fmt.Sprint(result.Repeat), string(result.Outcome), fmt.Sprint(result.Duration.Milliseconds()),
			total, input, output, fmt.Sprint(result.Tokens.Incomplete), cost, fmt.Sprint(result.Attempts), fmt.Sprint(result.Restarts),
			fmt.Sprint(result.Denied), fmt.Sprint(result.Simulated), cell(result.Model), cell(result.CLIVersion), cell(result.Node), cell(errorText(result)), cell(result.Output),
		})
	})
	if out.Flush(); err != nil {
		return err
	}
	return out.Error()
}
