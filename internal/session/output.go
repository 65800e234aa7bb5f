package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
)

// Output is what the CLI wrote.
type Output struct {
	autohand.Output
	// Progress is the saved conversation's, read if an attempt ends here.
	Progress *agent.Progress
	// Untrusted is set if a tool has left something that the CLI would run.
	Untrusted *agent.Fault
}

// steering lists the events that the machine reads. The rest only pass through.
var steering = func() map[agent.Kind]bool {
	kinds := map[agent.Kind]bool{}
	for _, payload := range []agent.Payload{
		agent.AgentTurnEnded{}, agent.AgentError{}, agent.HookSessionError{}, agent.MessageEnded{},
		agent.HookPermissionRequest{}, agent.PermissionRequested{}, agent.DirectoryRequested{},
		agent.ToolStarted{}, agent.ToolEnded{}, agent.MCPInvoked{},
		agent.ChangesStarted{}, agent.ChangeStaged{}, agent.HookContextCompacted{}, agent.HookSubagentStop{},
		agent.StepEnded{}, agent.HookRateLimit{},
	} {
		kinds[payload.Kind()] = true
	}
	return kinds
}()

func (in Output) apply(m *machine) error {
	m.quiet = true
	m.Offset = in.Offset
	m.Process.lastSign = m.now
	if slices.ContainsFunc(in.Events, isProgress) {
		m.progressed()
	}
	if !slices.ContainsFunc(in.Events, func(e agent.Event) bool { return e.Kind != agent.MessageDelta{}.Kind() && steering[e.Kind] }) {
		// The usual case in a flood: number the events where they are.
		for i := range in.Events {
			m.Seq++
			in.Events[i].Seq, in.Events[i].Turn = m.Seq, m.turnID()
		}
		m.out.Change.Events, in.Events = in.Events, nil
	}
	for _, event := range in.Events {
		event.Turn = m.turnID()
		m.journal(event)
		if steering[event.Kind] {
			m.quiet = false
			m.observe(event.Payload(), in.Progress)
		}
	}
	switch {
	case m.Process.Phase == Down:
	case in.Untrusted != nil:
		m.kill(in.Untrusted)
	case in.Overflow:
		// The lost line may have been a request, or the turn's end.
		m.kill(agent.Errorf(agent.ErrLineTooLong, "the CLI wrote a message longer than %d MiB", autohand.MaxLine>>20))
	}
	return nil
}

func isProgress(e agent.Event) bool {
	return e.Kind != agent.Ping{}.Kind() && e.Kind != agent.Noise{}.Kind()
}

func (m *machine) observe(payload agent.Payload, progress *agent.Progress) {
	switch p := payload.(type) {
	case agent.PermissionRequested:
		m.requested(agent.ApprovalTool, p.RequestID, p.Description, m.callOf(p))
	case agent.DirectoryRequested:
		m.requested(agent.ApprovalDirectory, p.RequestID, p.Reason, m.directoryCall(p))
	case agent.MCPInvoked:
		m.do(Invoke{Request: p, InTurn: m.attempt() != nil && m.attempt().Halt == ""})
	case agent.ToolStarted:
		m.toolStarted(p)
	}
	a := m.attempt()
	if a == nil {
		return
	}
	switch p := payload.(type) {
	case agent.HookPermissionRequest:
		m.announce(p)
	case agent.ToolEnded:
		m.toolEnded(p)
	case agent.ChangesStarted:
		m.beginStaging(p.BatchID)
	case agent.ChangeStaged:
		m.stage(p.Change)
	case agent.StepEnded:
		a.Step = &p
		m.do(JudgeStep{StopWhen: m.Turn.StopWhen, Step: p})
	case agent.MCPInvoked:
		a.Invocations = append(a.Invocations[max(0, len(a.Invocations)-maxOpen):], p.RequestID)
	case agent.HookRateLimit:
		a.RetryAfter = time.Duration(min(max(p.RetryAfterMS, 0), 1e9)) * time.Millisecond
	case agent.MessageEnded:
		m.Turn.Output = p.Content
	case agent.HookContextCompacted, agent.HookSubagentStop:
		m.Turn.Tokens.Incomplete = true // their model calls are counted nowhere
	case agent.AgentError, agent.HookSessionError:
		if a.Halt == "" {
			a.Fault = cmp.Or(a.Fault, autohand.TurnFailure(p))
		}
	case agent.AgentTurnEnded:
		if m.Process.Fault == nil {
			m.attemptEnded(p, progress)
		}
	}
}
