package session

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/store"
)

// Each check begins its message with the promise that it stands for. One session
// can show only its own part of the sixth.
const (
	durable   = "promise 1, what is acknowledged is on disk: "
	gapless   = "promise 2, events are gapless: "
	exact     = "promise 3, recovery attaches the exact session: "
	reported  = "promise 4, interruptions are reported and nothing is repeated: "
	governed  = "promise 5, nothing runs undecided: "
	fair      = "promise 6, no tenant starves another: "
	contained = "promise 7, no process outlives its session: "
)

// ledger is what the checks remember.
type ledger struct {
	started   agent.TurnID
	finished  []agent.TurnID
	restarts  []time.Time // since the last revival
	resumeAt  time.Time   // of the turn under way
	passed    []string    // approvals whose answer has reached a keeper
	toolCalls map[agent.TurnID]int
	toolEnds  int
	run       agent.RunChanged
	iteration int
}

func (w *world) checkChange(change store.Change) {
	for _, turn := range change.Turns {
		require.False(w.t, w.turns[turn.ID].Status.Done() && w.turns[turn.ID].ID != 0, durable+"an outcome is final")
		if turn.Status == agent.TurnStatusQueued {
			require.True(w.t, slices.ContainsFunc(change.Prompts, func(p store.QueuedPrompt) bool { return p.Turn == turn.ID }), durable+"a turn has its prompt")
		}
	}
	for _, approval := range change.Approvals {
		if old := w.approvals[approval.ID]; old.Decision != nil {
			require.Equal(w.t, old.Decision, approval.Decision, durable+"a decision is final")
		} else if approval.Decision != nil {
			require.True(w.t, slices.ContainsFunc(change.Audit, func(r agent.AuditRecord) bool { return r.Approval == approval.ID }), governed+"a decision is audited")
		}
	}
	for _, record := range change.Audit {
		if record.Kind == agent.AuditToolEnd {
			w.toolEnds++
		}
	}
	if change.Info != nil && len(change.Info.Spec.AddDirs) > len(w.record.Info.Spec.AddDirs) {
		require.True(w.t, slices.ContainsFunc(change.Audit, func(r agent.AuditRecord) bool {
			return r.Tool == "request_directory_access" && r.Action == agent.Allow
		}), governed+"a folder is added by a decision")
	}
}

func (w *world) checkEvent(event agent.Event) {
	require.Equal(w.t, w.record.Seq, event.Seq, gapless+"numbers are consecutive")
	require.NotContains(w.t, w.finished, event.Turn, gapless+"%s after the turn's last event", event.Kind)
	if c := w.cli; event.Session != "" {
		c.journaled++
		require.Equal(w.t, c.stamp(c.journaled), event.Session, gapless+"output is stored once, in order")
	}
	switch p := event.Payload().(type) {
	case agent.TurnQueued:
		require.Nil(w.t, w.quota, fair+"no turn is queued beyond the quota")
		require.False(w.t, p.Text != "" && w.run.Status != agent.RunRunning, durable+"a run that is paused or over begins no iteration")
	case agent.TurnStarted:
		for id := agent.TurnID(1); id < event.Turn; id++ {
			require.Contains(w.t, w.finished, id, reported+"turns run one at a time, in order")
		}
		require.Greater(w.t, event.Turn, w.started, reported+"a turn starts once")
		require.Nil(w.t, w.quota, fair+"no turn begins beyond the quota")
		require.False(w.t, w.held, exact+"no turn begins while the conversation may be changing")
		w.started = event.Turn
	case agent.TurnThrottled:
		w.resumeAt = p.ResumeAt
	case agent.TurnFinished:
		require.Equal(w.t, event.Seq, p.LastSeq, gapless+"a turn knows its last event")
		if w.finished = append(w.finished, event.Turn); event.Turn == w.started {
			w.resumeAt = never
		}
	case agent.ApprovalDelivered:
		if a := w.approvals[p.ID]; a.Kind == agent.ApprovalTool && a.Decision.Action == agent.Allow {
			require.Contains(w.t, w.passed, p.ID, governed+"a decision is not on record as delivered unless it was sent")
		}
	case agent.ProcessExited:
		require.False(w.t, p.Fault != nil && p.Fault.Code == agent.ErrUngoverned, governed+"the model starts only what was allowed")
	case agent.RestartScheduled:
		limits := w.state.Info.Spec.Recovery.WithDefaults()
		w.restarts = append(slices.DeleteFunc(w.restarts, func(at time.Time) bool { return w.now.Sub(at) >= limits.Window }), w.now)
		require.LessOrEqual(w.t, len(w.restarts), limits.MaxRestarts, fair+"restarts stay within their budget")
	case agent.RunChanged:
		if p.ID != w.run.ID {
			w.iteration = 0
		}
		require.Equal(w.t, w.run.ID == "" || w.run.Status.Done(), p.ID != w.run.ID, durable+"runs come one at a time, and end once")
		w.run = p
	case agent.IterationFinished:
		w.iteration++
		require.Equal(w.t, w.iteration, p.Number, gapless+"each iteration is logged once")
	}
}

func (w *world) checkEffect(effect Effect, change store.Change) {
	switch e := effect.(type) {
	case Launch:
		require.Nil(w.t, w.cli, contained+"at most one process")
		require.Equal(w.t, w.record.Info.SavedSession, e.SavedID, exact+"a launch names the committed conversation")
	case ApplyChanges:
		ask := (&machine{State: w.state}).reviewAsk()
		require.Equal(w.t, agent.Allow, w.approvals[ask.ID].Decision.Action, governed+"only accepted edits are written")
	case SendPrompt:
		require.Equal(w.t, w.cli.launch.SavedID, w.record.Info.SavedSession, exact+"a prompt goes to the committed conversation")
		require.False(w.t, w.now.Before(w.resumeAt), fair+"a rate limit is waited out")
	case Answer:
		// One that is sent again after an adoption was judged when it was made.
		if e.Number > w.cli.judged {
			w.cli.judged = e.Number
			w.checkAnswer(e, change)
		}
	}
}

func (w *world) checkAnswer(e Answer, change store.Change) {
	call := w.requests[e.RequestID]
	switch approval := w.approvals[e.Approval]; {
	case e.Approval != "":
		require.Equal(w.t, approval.Decision, &e.Decision, governed+"an answer is the committed decision")
		require.Equal(w.t, approval.Call, call, governed+"a decision holds for the identical call alone")
		require.True(w.t, e.Decision.Action == agent.Deny || w.Judge(effective(call, e.Decision), w.now).Action != agent.Deny, governed+"nobody allows what policy denies")
	case e.Decision.Action == agent.Allow:
		require.Equal(w.t, agent.Allow, w.Judge(call, w.now).Action, governed+"only policy allows unasked")
		fallthrough
	default:
		require.True(w.t, slices.ContainsFunc(change.Audit, func(r agent.AuditRecord) bool { return r.Action == e.Decision.Action }), governed+"every answer is on record")
	}
}

// checkToolBudgets takes a tool call that is about to run.
func (w *world) checkToolBudgets(turn agent.TurnID) {
	w.toolCalls[turn]++
	budgets := w.record.Info.Spec.Budgets
	require.False(w.t, budgets.Turn.ToolCalls > 0 && w.toolCalls[turn] > budgets.Turn.ToolCalls, fair+"a turn stays within its budget")
	require.False(w.t, budgets.Session.ToolCalls > 0 && len(w.ran) >= budgets.Session.ToolCalls, fair+"a session stays within its budget")
}

// loseProcess gives the input that tells of a process's end.
func (w *world) loseProcess(input Input) {
	midTool := w.cli != nil && w.cli.running && w.state.attempt() != nil
	before := len(seen[agent.TurnInterrupted](w))
	w.cli = nil
	require.NoError(w.t, w.apply(input))
	if reports := seen[agent.TurnInterrupted](w)[before:]; midTool {
		require.True(w.t, len(reports) == 1 && len(reports[0].UnknownTools) > 0, reported+"a tool that was cut off is named")
	}
}

// checkEnd is for a world that has been drained.
func (w *world) checkEnd() {
	require.Len(w.t, w.finished, int(w.state.LastTurn), durable+"every accepted turn finishes")
	require.Contains(w.t, []agent.State{agent.StateIdle, agent.StateHibernated, agent.StateStopped}, w.record.Info.State)
	require.Empty(w.t, w.state.Asks, governed+"no decision waits for a later turn")
	require.Nil(w.t, w.state.Review)
	require.GreaterOrEqual(w.t, w.toolEnds, len(w.ran), reported+"every tool has an outcome on record")
	var saved int64
	for _, conversation := range w.saved {
		saved += conversation.Tokens.Total
	}
	require.LessOrEqual(w.t, w.record.Info.Tokens.Total, saved, fair+"no token is counted twice")
}
