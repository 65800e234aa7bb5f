package session

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/store"
)

// Prompt queues a turn, whose ID is then LastTurn.
type Prompt struct {
	Prompt agent.Prompt
	Digest string
	// Command means that the text is a slash command, and By who gave it.
	Command bool
	By      string
}

// admit returns why the session takes no new work.
func (m *machine) admit() error {
	if err := m.usable(); err != nil {
		return err
	}
	if fault := m.noRoom(); fault != nil {
		return fault
	}
	return nil
}

// failUnaffordable ends the queued turns that the session has no budget left for.
func (m *machine) failUnaffordable() {
	for m.Turn == nil && len(m.Queue) > 0 && m.noRoom() != nil {
		m.dropQueued(0, m.noRoom())
	}
}

func (in Prompt) apply(m *machine) error {
	if err := m.admit(); err != nil {
		return err
	}
	if limit := cmp.Or(m.Info.Spec.QueueLimit, agent.DefaultQueueLimit); len(m.Queue) >= limit {
		return agent.Errorf(agent.ErrQueueFull, "session %s already has %d prompts waiting", m.Info.ID, limit)
	}
	if in.Command {
		verdict := autohand.JudgeCommand(in.Prompt.Text, m.Info.Spec.Policy)
		m.audit(agent.AuditRecord{
			Kind: agent.AuditDecision, Tool: "slash_command", Args: codec.MustMarshal(map[string]string{"command": in.Prompt.Text}),
			Action: verdict.Action, By: in.By, Rule: verdict.Rule, Reason: verdict.Reason,
		})
		if verdict.Action != agent.Allow {
			m.out.Err = agent.Errorf(agent.ErrDenied, "policy denies %.40q: %s", in.Prompt.Text, verdict.Reason)
			return nil
		}
	}
	m.enqueue(in.Prompt, in.Digest, agent.TurnInfo{Command: in.Command})
	return nil
}

func (m *machine) enqueue(prompt agent.Prompt, digest string, turn agent.TurnInfo) agent.TurnID {
	m.LastTurn++
	turn.ID, turn.Status, turn.FirstSeq, turn.QueuedAt, turn.StopWhen = m.LastTurn, agent.TurnStatusQueued, m.Seq+1, m.now, prompt.StopWhen
	m.Queue = append(m.Queue, turn)
	m.emitFor(turn.ID, agent.TurnQueued{Text: prompt.Text, Files: prompt.Files, Images: len(prompt.Images)})
	m.out.Change.Prompts = append(m.out.Change.Prompts, store.QueuedPrompt{Turn: turn.ID, Prompt: prompt, Digest: digest})
	m.saveTurn(turn)
	return turn.ID
}

func (m *machine) saveTurn(turn agent.TurnInfo) {
	m.out.Change.Turns = append(m.out.Change.Turns, turn)
}

// dispatch begins the next attempt, if there is one to make.
func (m *machine) dispatch() {
	if m.Turn == nil {
		if len(m.Queue) == 0 {
			return
		}
		m.Turn = &Turn{TurnInfo: m.Queue[0], Base: m.Saved.Messages}
		m.Queue = slices.Delete(m.Queue, 0, 1)
		m.Turn.Status, m.Turn.StartedAt = agent.TurnStatusRunning, m.now
		m.emit(agent.TurnStarted{})
		m.send("")
		return
	}
	text := ""
	if m.Turn.Held {
		text = m.continuation()
	}
	m.emit(agent.TurnContinued{Text: text})
	m.send(text)
}

func (m *machine) send(text string) {
	m.Turn.Attempt, m.Turn.Output = &Attempt{}, ""
	m.progressed()
	m.saveTurn(m.Turn.TurnInfo)
	m.command(Command{Prompt: &SendPrompt{Turn: m.Turn.ID, Text: text, Command: m.Turn.Command, StopWhen: m.Turn.StopWhen}})
}

// continuation tells the agent what it missed. The notes stay until an attempt
// ends, in case this prompt is lost too.
func (m *machine) continuation() string {
	lines := slices.Clone(m.Turn.Notes)
	for _, dir := range m.Turn.Granted {
		lines = append(lines, "You have been given access to "+dir+".")
	}
	for _, ask := range m.carried() {
		ask.Told = true
		lines = append(lines, decisionNote(ask))
	}
	return strings.Join(append(lines, "Continue with the task from where you left off."), "\n")
}

func (t *Turn) note(text string) {
	if !slices.Contains(t.Notes, text) {
		t.Notes = append(t.Notes, text)
	}
}

// PromptFailed reports that the CLI did not take a prompt.
type PromptFailed struct{ Fault *agent.Fault }

func (in PromptFailed) apply(m *machine) error {
	switch {
	case m.attempt() == nil || m.Process.Phase != Up:
	case in.Fault.Code == agent.ErrRejected:
		// It may be busy with something that Drover does not know of.
		m.finish(agent.TurnStatusFailed, in.Fault)
		m.kill(nil)
	default:
		m.kill(in.Fault)
	}
	return nil
}

// Abort ends a turn, queued or under way. With no ID it is the oldest.
type Abort struct{ Turn agent.TurnID }

func (in Abort) apply(m *machine) error {
	if m.Turn != nil && (in.Turn == 0 || in.Turn == m.Turn.ID) {
		m.abortTurn()
	} else if i := slices.IndexFunc(m.Queue, func(t agent.TurnInfo) bool { return in.Turn == 0 || t.ID == in.Turn }); i >= 0 {
		m.dropQueued(i, nil)
	}
	return nil
}

func (m *machine) abortTurn() {
	if m.attempt() == nil {
		m.finish(agent.TurnStatusAborted, nil)
		return
	}
	m.withdrawAsks()
	m.halt(HaltAbort)
}

func (m *machine) halt(why Halt) {
	a := m.attempt()
	if a.HaltBy.IsZero() && m.Process.Phase == Up {
		a.HaltBy = m.now.Add(Grace)
		m.do(SendAbort{})
	}
	a.Halt = why
	m.detachAsks() // the CLI denies its open requests
}

// dropQueued aborts a queued turn, or with a fault, fails it.
func (m *machine) dropQueued(i int, fault *agent.Fault) {
	turn := m.Queue[i]
	m.Queue = slices.Delete(m.Queue, i, i+1)
	m.close(turn, agent.TurnStatusAborted, fault)
}

// attemptEnded takes what the CLI says of the attempt, and what it has saved.
func (m *machine) attemptEnded(end agent.AgentTurnEnded, progress *agent.Progress) {
	t, a := m.Turn, m.attempt()
	var used agent.Tokens
	ran := t.Output != "" || a.Fault != nil
	if progress != nil {
		ran = ran || progress.Messages > m.Saved.Messages
		used = m.account(*progress)
	}
	if ran && (used.Total == 0 && !t.Command || end.Reason == "aborted" || a.Fault != nil) {
		t.Tokens.Incomplete = true
	}
	t.Held = t.Held || m.Saved.Messages > t.Base
	if m.Process.Phase == Ending && (end.Reason == "aborted" || a.Halt != "") {
		return // the exit settles it
	}
	if a.Halt == HaltStall {
		m.kill(a.Fault)
		return
	}
	m.closeAttempt()
	switch untold := slices.ContainsFunc(m.carried(), func(ask *Ask) bool { return !ask.Told }); {
	case a.Halt == HaltAbort:
		m.finish(agent.TurnStatusAborted, nil)
	case m.overTokens() != nil:
		t.Limit = m.overTokens()
		m.finish(agent.TurnStatusAborted, nil)
	case a.Fault != nil && a.Fault.Code == agent.ErrRateLimited && m.throttle(a):
	case a.Fault != nil:
		m.finish(agent.TurnStatusFailed, a.Fault)
	case a.Halt == HaltRedirect || untold || m.pending() > 0:
		t.Notes = nil
	case end.Reason == "aborted":
		m.finish(agent.TurnStatusAborted, nil)
	case autohand.StoppedByHost(end):
		m.finish(agent.TurnStatusStopped, nil)
	case !ran:
		m.finish(agent.TurnStatusFailed, agent.Errorf(agent.ErrTurnNotRun,
			"the CLI ended the turn without calling the model; its own set-up, such as a git fetch or an install, may have failed"))
	default:
		m.finish(agent.TurnStatusCompleted, nil)
	}
}

// closeAttempt returns the tools that had not reported their end.
func (m *machine) closeAttempt() (unknown []agent.UnknownTool) {
	for _, tool := range m.attempt().Open {
		unknown = append(unknown, tool.UnknownTool)
		m.audit(agent.AuditRecord{Kind: agent.AuditToolEnd, Tool: tool.Tool, ToolID: tool.ID, Approval: tool.Approval, Outcome: "unknown"})
	}
	m.quiet, m.Turn.Attempt = false, nil
	m.detachAsks()
	m.endStaging()
	return unknown
}

// interrupt settles an attempt whose process is gone. It takes why, if that was
// not planned.
func (m *machine) interrupt(fault *agent.Fault, why string) {
	t, halt, limits := m.Turn, m.attempt().Halt, m.Info.Spec.Recovery.WithDefaults()
	unknown := m.closeAttempt()
	t.Tokens.Incomplete = true
	if halt == HaltAbort && len(unknown) == 0 {
		m.finish(agent.TurnStatusAborted, nil)
		return
	}
	reason := cmp.Or(why, "the host shut down")
	if why == "" && !m.closing {
		reason = "Drover ended the process"
		if halt == HaltHold {
			reason += " to wait for a decision"
		}
	}
	t.Interruptions++
	m.emit(agent.TurnInterrupted{Reason: reason, UnknownTools: unknown})
	if why != "" {
		t.Continues++
	}
	switch {
	case halt == HaltAbort:
		m.finish(agent.TurnStatusAborted, nil)
	case fault != nil && (fault.Code == agent.ErrLineTooLong || fault.Code == agent.ErrMemory || fault.Code == agent.ErrUngoverned || slices.Contains(incurable, fault.Code)):
		m.finish(agent.TurnStatusFailed, fault)
	case t.Command && !t.Reached, limits.FailInterrupted && halt != HaltHold && halt != HaltRedirect:
		m.finish(agent.TurnStatusFailed, agent.Errorf(agent.ErrInterrupted, "the turn was interrupted: %s", reason))
	case t.Continues > limits.MaxContinues:
		m.finish(agent.TurnStatusFailed, agent.Errorf(agent.ErrInterrupted, "the turn was interrupted %d times; the last: %s", t.Continues, reason))
	default:
		t.note("You were interrupted, and your process has been restarted.")
		for _, tool := range unknown {
			t.note(fmt.Sprintf("This %s call may or may not have taken effect, so check before you repeat it: %s", tool.Tool, tool.Summary))
		}
		m.saveTurn(t.TurnInfo)
	}
}

func (m *machine) finish(status agent.TurnStatus, fault *agent.Fault) {
	if m.attempt() != nil {
		m.closeAttempt()
	}
	m.withdrawAsks()
	turn, limit := m.Turn.TurnInfo, m.Turn.Limit
	m.Turn = nil
	if fault != nil {
		turn.Output = "" // the CLI's own wording of the failure
	}
	m.Info.ToolCalls, m.Info.Worked = m.Info.ToolCalls+turn.ToolCalls, m.Info.Worked+m.now.Sub(turn.StartedAt)
	m.close(turn, status, cmp.Or(limit, fault))
}

func (m *machine) close(turn agent.TurnInfo, status agent.TurnStatus, fault *agent.Fault) {
	if fault != nil {
		status = agent.TurnStatusFailed
	}
	turn.Status, turn.Fault, turn.EndedAt, turn.LastSeq = status, fault, m.now, m.Seq+1
	m.Info.Tokens = m.Info.Tokens.Plus(turn.Tokens)
	m.saveTurn(turn)
	m.emitFor(turn.ID, agent.TurnFinished{TurnInfo: turn})
	m.iterationEnded(turn)
}
