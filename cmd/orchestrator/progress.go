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

const longestNews = 300

// board shows what each running task is doing: as a row that changes on a
// terminal, and otherwise as a line for each step.
type board struct {
	screen         *screen
	total, idWidth int
	mark           string

	mu       sync.Mutex
	rows     []*row
	finished int
}

type row struct {
	task  *fleet.Task
	began time.Time
	doing string
	// asked has the subject of each pending approval.
	asked map[string]string
}

func newBoard(screen *screen, f *fleet.Fleet, simulated bool) *board {
	b := &board{screen: screen, total: len(f.Tasks)}
	for i := range f.Tasks {
		b.idWidth = max(b.idWidth, min(utf8.RuneCountInString(f.Tasks[i].ID), 32))
	}
	if simulated {
		b.mark = " (simulated)"
	}
	screen.setStatus(b.status)
	return b
}

func (b *board) update(progress fleet.Progress) {
	if news, notable := b.record(progress); news != "" && (notable || !b.screen.live) {
		b.screen.log(fmt.Sprintf("%s   %-*s  %s\n", time.Now().Format(time.TimeOnly), b.idWidth, progress.Task.ID, news))
	}
}

func (b *board) record(progress fleet.Progress) (news string, notable bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	mine := func(r *row) bool { return r.task == progress.Task }
	switch progress.Stage {
	case fleet.StageStarting:
		b.rows = append(b.rows, &row{task: progress.Task, began: time.Now(), asked: map[string]string{}})
		news = "starting"
	case fleet.StageVerifying:
		news = "verifying: " + termtext.Short(strings.TrimSpace(progress.Task.Verify), longestNews)
	case fleet.StageFinished:
		b.rows, b.finished = slices.DeleteFunc(b.rows, mine), b.finished+1
		return "", false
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
		lines = append(lines, fmt.Sprintf("%9s  %-*s  %s", roundTime(time.Since(r.began)), b.idWidth, r.task.ID, r.doing))
	}
	return append(lines, fmt.Sprintf("%d of %d finished, %d running%s", b.finished, b.total, len(b.rows), b.mark))
}
