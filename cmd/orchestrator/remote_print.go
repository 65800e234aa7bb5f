package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/internal/termtext"
	"github.com/drover-runtime/drover/server/client"
)

// printer writes for people, or with --json, one object a line.
type printer struct {
	cmd  *cobra.Command
	json bool
}

func newPrinter(cmd *cobra.Command) *printer {
	p := &printer{cmd: cmd}
	cmd.Flags().BoolVar(&p.json, "json", false, "print one JSON object a line")
	return p
}

// one prints a value, or the text that stands for it, which must be safe already.
func (p *printer) one(value any, text string) error {
	if p.json {
		text = jsonLine(value)
	}
	_, err := fmt.Fprint(p.cmd.OutOrStdout(), text)
	return err
}

// note tells a person something that is not the result.
func (p *printer) note(format string, args ...any) {
	fmt.Fprintln(p.cmd.ErrOrStderr(), termtext.Line(fmt.Sprintf(format, args...)))
}

// printTable prints a row for each item, under headings that spaces separate.
func printTable[T any](p *printer, items iter.Seq2[T, error], headings string, row func(T) []string) error {
	const rowsInMemory = 10_000
	out := bufio.NewWriter(p.cmd.OutOrStdout())
	table, rows := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), 0
	flush := func() error { return cmp.Or(table.Flush(), out.Flush()) }
	for item, err := range items {
		if _, partial := errors.AsType[*client.Incomplete](err); partial {
			defer p.note("Warning: %v", err) // after the table, where it is seen
			return flush()
		} else if err != nil {
			return cmp.Or(err, flush())
		}
		if rows++; p.json {
			_, _ = out.WriteString(jsonLine(item)) // a failure shows at the flush
		} else {
			cells := row(item)
			for i, cell := range cells {
				cells[i] = cmp.Or(termtext.Line(cell), "-")
			}
			if rows == 1 {
				fmt.Fprintln(table, strings.ReplaceAll(headings, " ", "\t"))
			}
			fmt.Fprintln(table, strings.Join(cells, "\t"))
		}
		if rows%rowsInMemory == 0 {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	if rows == 0 && !p.json {
		p.note("There are none.")
	}
	return flush()
}

// each is a list that was read at once, in the form that printTable takes.
func each[T any](items []T, err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err != nil {
			yield(*new(T), err)
			return
		}
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

func clockTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}
