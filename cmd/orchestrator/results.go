package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/termtext"
)

const detailIndent = "    "

// describeResult is a result for people. Kept says whether scratch folders outlast the run.
func describeResult(task *fleet.Task, r fleet.Result, idWidth int, kept bool) string {
	facts := []string{roundTime(r.Duration), describeTokens(r.Tokens)}
	if r.Restarts > 0 {
		facts = append(facts, plural(r.Restarts, "restart"))
	}
	if r.Denied > 0 {
		facts = append(facts, fmt.Sprint(r.Denied, " denied"))
	}
	if r.Simulated {
		facts = append(facts, "simulated")
	}
	text := fmt.Sprintf("%-9s  %-*s  %s\n", r.Outcome, idWidth, r.ID, strings.Join(facts, ", ")) + excerpt(r.Output)
	if r.Err != nil {
		text += excerpt(r.Err.Error())
	}
	if kept && task.Spec.Workspace == "" && r.Workspace != "" {
		text += detailIndent + "workspace: " + termtext.Line(r.Workspace) + "\n"
	}
	return text
}

// excerpt keeps the start and the end of a long text.
func excerpt(text string) string {
	const head, tail, longest = 10, 10, 500
	lines := slices.Collect(strings.Lines(strings.TrimSpace(text)))
	if left := len(lines) - head - tail; left > 1 {
		lines = slices.Replace(lines, head, head+left, fmt.Sprintf("… %d more lines, which --json has", left))
	}
	var out strings.Builder
	for _, line := range lines {
		out.WriteString(detailIndent + termtext.Short(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "), longest) + "\n")
	}
	return out.String()
}

func summarize(results []fleet.Result, elapsed time.Duration) string {
	var tokens agent.Tokens
	counts, restarts, denied := map[fleet.Outcome]int{}, 0, 0
	for _, r := range results {
		counts[r.Outcome]++
		tokens, restarts, denied = tokens.Plus(r.Tokens), restarts+r.Restarts, denied+r.Denied
	}
	var outcomes []string
	for _, outcome := range fleet.Outcomes() {
		if counts[outcome] > 0 {
			outcomes = append(outcomes, fmt.Sprint(counts[outcome], " ", outcome))
		}
	}
	noun := "task"
	if results[0].Simulated {
		noun = "simulated task"
	}
	return fmt.Sprintf("\n%s in %s: %s; %s, %s denied, %s\n", plural(len(results), noun), roundTime(elapsed),
		strings.Join(outcomes, ", "), plural(restarts, "restart"), plural(denied, "request"), describeTokens(tokens))
}

func describeTokens(t agent.Tokens) string {
	switch {
	case !t.Known():
		return "tokens unknown"
	case t.Incomplete:
		return fmt.Sprintf("at least %d tokens", t.Total)
	}
	return fmt.Sprintf("%d tokens", t.Total)
}

func roundTime(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
