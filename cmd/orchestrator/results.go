package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/termtext"
)

const detailIndent = "    "

// describeResult is a result for people. Kept says whether the data directory outlasts the run.
func describeResult(r fleet.Result, idWidth int, kept bool) string {
	facts := []string{roundTime(r.Duration), describeTokens(r.Tokens)}
	if r.Restarts > 0 {
		facts = append(facts, plural(r.Restarts, "restart"))
	}
	if r.Attempts > 1 {
		facts = append(facts, plural(r.Attempts, "attempt"))
	}
	if r.Denied > 0 {
		facts = append(facts, fmt.Sprint(r.Denied, " denied"))
	}
	if r.Node != "" {
		facts = append(facts, "on "+termtext.Line(r.Node))
	}
	if r.Simulated {
		facts = append(facts, "simulated")
	}
	text := fmt.Sprintf("%-9s  %-*s  %s\n", r.Outcome, idWidth, r.Label(), strings.Join(facts, ", ")) + excerpt(r.Output)
	if r.Err != nil {
		text += excerpt(r.Err.Error())
	}
	patch := filepath.Join(r.Artifacts, fleet.PatchFile)
	if _, err := os.Stat(patch); err == nil && kept && r.Artifacts != "" {
		text += detailIndent + "patch: " + termtext.Line(patch) + "\n"
	}
	if kept && r.Workspace != "" {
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

func describePlan(plan *fleet.Plan) string {
	var parts []string
	for _, part := range []struct {
		standing fleet.Standing
		words    string
	}{
		{fleet.StandingFinished, "already finished"}, {fleet.StandingNew, "to run"}, {fleet.StandingAgain, "to run again"},
		{fleet.StandingChanged, "to run because the task or variant has changed"},
	} {
		if count := plan.Counts[part.standing]; count > 0 {
			parts = append(parts, fmt.Sprint(count, " ", part.words))
		}
	}
	var changed []string
	for trial := range plan.Trials() {
		if trial.Standing == fleet.StandingChanged && len(changed) < 10 && !slices.Contains(changed, trial.ID) {
			changed = append(changed, trial.ID)
		}
	}
	text := plural(plan.Len(), "trial") + ": " + strings.Join(parts, ", ")
	if changed != nil {
		text += ", as in " + strings.Join(changed, ", ")
	}
	return text + ".\n"
}

func describeOutcomes(s fleet.Summary) string {
	var outcomes []string
	for _, outcome := range fleet.Outcomes() {
		if s.Outcomes[outcome] > 0 {
			outcomes = append(outcomes, fmt.Sprint(s.Outcomes[outcome], " ", outcome))
		}
	}
	return strings.Join(outcomes, ", ")
}

func summarize(s fleet.Summary, f *fleet.Fleet, simulated bool, elapsed time.Duration) string {
	noun := "task"
	if len(f.Variants) > 1 || f.Repeats > 1 {
		noun = "trial"
	}
	if simulated {
		noun = "simulated " + noun
	}
	return fmt.Sprintf("\n%s in %s: %s; %s, %s denied, %s\n", plural(s.Trials, noun), roundTime(elapsed),
		describeOutcomes(s), plural(s.Restarts, "restart"), plural(s.Denied, "request"), describeTokens(s.Tokens))
}

func adviseNext(s fleet.Summary, dir string) string {
	if quoted, err := syntax.Quote(dir, syntax.LangBash); err == nil {
		dir = quoted
	}
	text := "For statistics: orchestrator report " + dir + "\n"
	if s.Outcomes[fleet.OutcomeError] > 0 {
		return text + "To resume, and run the errors again, use: --data " + dir + " --rerun-errors\n"
	}
	if s.Outcomes[fleet.OutcomeCancelled] > 0 {
		return text + "To resume, use: --data " + dir + "\n"
	}
	return text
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
