package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/fleet/stats"
	"github.com/drover-runtime/drover/internal/termtext"
)

const unknown = "unknown"

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
func points(share float64) string  { return fmt.Sprintf("%+.1f", 100*share) }
func count(n any) string           { return message.NewPrinter(language.English).Sprint(n) }

func span(e stats.Estimate, format func(float64) string) string {
	return format(e.Low) + " to " + format(e.High)
}

func duration(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%.2fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}

func atLeast(lowerBound bool, figure string) string {
	if lowerBound {
		return "≥ " + figure
	}
	return figure
}

func tokens(t agent.Tokens) string {
	if !t.Known() {
		return unknown
	}
	return atLeast(t.Incomplete, count(t.Total))
}

// table is figures as text, for the terminal and the page.
type table struct {
	Header []string
	Rows   [][]string
}

func (r *Report) ratesTable() table {
	t := table{Header: []string{"Variant", "Pass rate", "95% interval"}}
	for _, k := range r.ks()[1:] {
		t.Header = append(t.Header, fmt.Sprint("pass@", k))
	}
	t.Header = append(t.Header, "Completed", "Failed", "Timeout", "Error", "To run")
	for _, v := range r.Variants {
		row := []string{v.Info.Name, "-", "-"}
		if v.PassRate != nil {
			row[1], row[2] = percent(v.PassRate.Value), span(*v.PassRate, percent)
		}
		for _, k := range r.ks()[1:] {
			switch i := slices.IndexFunc(v.PassAtK, func(p PassAtK) bool { return p.K == k }); {
			case i < 0:
				row = append(row, "-")
			case v.PassAtK[i].Tasks < v.PassAtK[0].Tasks:
				row = append(row, fmt.Sprintf("%s of %d", percent(v.PassAtK[i].Rate), v.PassAtK[i].Tasks))
			default:
				row = append(row, percent(v.PassAtK[i].Rate))
			}
		}
		n := v.Summary.Outcomes
		t.Rows = append(t.Rows, append(row, count(n[fleet.OutcomeCompleted]), count(n[fleet.OutcomeFailed]), count(n[fleet.OutcomeTimeout]),
			count(n[fleet.OutcomeError]), count(n[fleet.OutcomeCancelled]+v.Pending)))
	}
	return t
}

func (r *Report) comparisonsTable() table {
	t := table{Header: []string{"Variant", "Baseline", "Points", "95% interval", "Tasks better", "Worse", "Same", "p"}}
	for _, each := range r.Comparisons {
		c := each.Result
		t.Rows = append(t.Rows, []string{
			each.Variant, each.Baseline, points(c.Difference.Value), span(c.Difference, points), count(c.Better), count(c.Worse), count(c.Same), fmt.Sprintf("%.2g", c.P),
		})
	}
	return t
}

func (r *Report) usageTable() table {
	t := table{Header: []string{"Variant", "Median time", "90th percentile", "Tokens", "Cost", "Restarts", "Retries", "CLI"}}
	for _, v := range r.Variants {
		median, slow, cost, version := "-", "-", unknown, unknown
		if v.PassRate != nil {
			median, slow = duration(time.Duration(v.MedianMS)*time.Millisecond), duration(time.Duration(v.P90MS)*time.Millisecond)
		}
		if v.Cost != nil && *v.Cost < 1 {
			cost = atLeast(v.CostLowerBound, fmt.Sprintf("%.4f", *v.Cost))
		} else if v.Cost != nil {
			cost = atLeast(v.CostLowerBound, fmt.Sprintf("%.2f", *v.Cost))
		}
		if v.CLIVersions != nil {
			version = strings.Join(v.CLIVersions, ", ")
		}
		t.Rows = append(t.Rows, []string{v.Info.Name, median, slow, tokens(v.Summary.Tokens), cost, count(v.Summary.Restarts), count(v.Summary.Retries), version})
	}
	return t
}

// scope is such as "12 tasks × 2 variants × 1 repeat".
func (r *Report) scope() string {
	var parts []string
	for i, n := range []int{len(r.Tasks), len(r.Variants), r.Repeats} {
		part := count(n) + " " + []string{"task", "variant", "repeat"}[i]
		if n != 1 {
			part += "s"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " × ")
}

// WriteTable writes the figures for a terminal.
func (r *Report) WriteTable(w io.Writer) error {
	var text strings.Builder
	out := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, r.scope())
	for _, t := range []table{r.ratesTable(), r.comparisonsTable(), r.usageTable()} {
		if t.Rows == nil {
			continue
		}
		fmt.Fprintln(out)
		for _, row := range append([][]string{t.Header}, t.Rows...) {
			for i, cell := range row {
				row[i] = termtext.Line(cell)
			}
			fmt.Fprintln(out, strings.Join(row, "\t"))
		}
	}
	_ = out.Flush() // a Builder does not fail
	if r.Notes != nil {
		text.WriteString("\n" + termtext.Block("", strings.Join(r.Notes, "\n")))
	}
	_, err := io.WriteString(w, text.String())
	return err
}
