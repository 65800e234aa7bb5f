package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/termtext"
)

const (
	longestNews = 300
	barWidth    = 20
)

// board shows what each running trial is doing: as a row that changes on a
// terminal, and otherwise as a line for each step.
type board struct {
	screen *screen
	began  time.Time
	// earlier is how many of the total an earlier run finished.
	total, earlier, idWidth, mostParallel int
	mark                                  string

	mu       sync.Mutex
	rows     []*row
	finished fleet.Summary
	parallel int
}

type row struct {
	trial fleet.Trial
	began time.Time
	doing string
	// asked has the subject of each pending approval.
	asked map[string]string
}

func newBoard(screen *screen, plan *fleet.Plan, parallel int, simulated bool) *board {
	b := &board{
		screen: screen, began: time.Now(), total: plan.Len(), earlier: plan.Counts[fleet.StandingFinished],
		idWidth: labelWidth(plan), mostParallel: parallel, parallel: parallel,
	}
	if simulated {
		b.mark = " (simulated)"
	}
	screen.setStatus(b.status)
	return b
}

func labelWidth(plan *fleet.Plan) (width int) {
	for trial := range plan.Trials() {
		width = max(width, min(utf8.RuneCountInString(trial.Label()), 48))
	}
	return width
}

func (b *board) update(progress fleet.Progress) {
	if news, notable := b.record(progress); news != "" && (notable || !b.screen.live) {
		b.screen.log(fmt.Sprintf("%s   %-*s  %s\n", time.Now().Format(time.TimeOnly), b.idWidth, progress.Trial.Label(), news))
	}
}

func (b *board) record(progress fleet.Progress) (news string, notable bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.parallel = progress.Parallel
	mine := func(r *row) bool { return r.trial == progress.Trial }
	switch progress.Stage {
	case fleet.StageStarting:
		b.rows = append(b.rows, &row{trial: progress.Trial, began: time.Now(), asked: map[string]string{}})
		news = "starting"
	case fleet.StageSettingUp:
		news = "setting up: " + termtext.Short(strings.TrimSpace(progress.Task.Setup), longestNews)
	case fleet.StageVerifying:
		news = "verifying: " + termtext.Short(strings.TrimSpace(progress.Task.Verify), longestNews)
	case fleet.StageRetrying:
		news, notable = "retrying after: "+termtext.Short(progress.Fault.Error(), longestNews), true
	case fleet.StageFinished:
		b.rows = slices.DeleteFunc(b.rows, mine)
		if b.finished.Add(*progress.Result); progress.Result.Attempts == 0 || progress.Result.Resumed {
			return "", false
		}
		return string(progress.Result.Outcome) + "; " + b.tally(), false
	}
	r := b.rows[slices.IndexFunc(b.rows, mine)]
	if progress.Event != nil {
		news, notable = r.describe(progress.Event)
	}
	r.doing = cmp.Or(news, r.doing)
	return news, notable
}

// describe words an event, safe to print. A notable one stays on the screen.
func (r *row) describe(event agent.Payload) (news string, notable bool) {
	short := func(text string) string { return termtext.Short(text, longestNews) }
	switch e := event.(type) {
	case agent.TurnStarted:
		return "working", false
	case agent.ToolStarted:
		return short(e.ToolName + " " + string(e.Args)), false
	case agent.ToolEnded:
		r.doing = "working"
	case agent.ToolDecided:
		if e.Action == agent.Deny {
			return fmt.Sprintf("denied %s: %s (%s)", short(e.Tool), short(e.Reason), short(e.Rule)), true
		}
	case agent.ApprovalRequested:
		call := e.Approval.Call
		subject := strings.TrimSpace(call.Tool + " " + cmp.Or(call.Command, strings.Join(slices.Concat(call.Reads, call.Writes), " ")))
		r.asked[e.Approval.ID] = short(subject) + " (" + short(e.Approval.Reason) + ")"
		r.doing = "waiting for a decision on " + short(subject)
	case agent.ApprovalResolved:
		subject := r.asked[e.ID]
		delete(r.asked, e.ID)
		if e.Decision != nil && e.Decision.Action == agent.Deny {
			return "denied " + subject + ": " + short(e.Decision.Reason), true
		} else if e.Decision != nil {
			return "allowed " + subject, false
		}
	case agent.ProcessExited:
		if e.Fault != nil {
			return short(e.Fault.Message), true
		}
	case agent.TurnThrottled:
		return "rate limited until " + e.ResumeAt.Local().Format(time.TimeOnly), true
	case agent.RestartScheduled:
		return short(e.Reason), false
	case agent.ProcessReady:
		if e.Attached {
			return "recovered, with " + plural(e.Messages, "message") + " of its conversation", true
		}
	}
	return "", false
}

func (b *board) status(rows int) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var lines []string
	for _, r := range b.rows[:min(len(b.rows), rows-1)] {
		lines = append(lines, fmt.Sprintf("%9s  %-*s  %s", roundTime(time.Since(r.began)), b.idWidth, r.trial.Label(), r.doing))
	}
	filled := barWidth * b.finished.Trials / b.total
	return append(lines, strings.Repeat("█", filled)+strings.Repeat("░", barWidth-filled)+" "+b.tally())
}

func (b *board) tally() string {
	done := b.finished.Trials
	text := fmt.Sprintf("%d of %d finished, %d running%s", done, b.total, len(b.rows), b.mark)
	if b.parallel < b.mostParallel {
		text += fmt.Sprintf("; %d at once for rate limits", b.parallel)
	}
	if ours := done - b.earlier; ours > 0 && done < b.total {
		left := time.Since(b.began) / time.Duration(ours) * time.Duration(b.total-done)
		text += "; about " + max(left.Round(time.Second), time.Second).String() + " left"
	}
	if done > 0 {
		text += "; " + describeOutcomes(b.finished)
	}
	return text
}
