package session

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/policy"
)

// requested answers a request by policy, or by a decision that was made for the
// same action in an earlier process, or else asks.
func (m *machine) requested(kind agent.ApprovalKind, requestID, description string, call agent.ToolCall) {
	var verdict agent.Verdict
	switch a := m.attempt(); {
	case a == nil || a.Halt != "" || m.Process.Phase != Up:
		verdict = agent.Verdict{Action: agent.Deny, Rule: "no turn", Reason: "no turn is under way"}
	case len(m.Asks) >= maxOpen:
		verdict = agent.Verdict{Action: agent.Deny, Rule: "limit", Reason: "too many requests are open"}
	default:
		m.Turn.Reached, m.Turn.Throttles = true, 0
		verdict = m.env.Judge(call, m.now)
	}
	if verdict.Action != agent.Deny {
		for _, ask := range m.carried() {
			if policy.Identical(ask.Call, call) && m.permits(ask, *ask.Decision) == nil {
				ask.RequestID = requestID
				m.deliver(ask)
				return
			}
		}
	}
	if a := m.attempt(); a != nil && a.Halt == "" && kind == agent.ApprovalTool {
		if limit := m.countToolCall(); limit != nil {
			verdict = agent.Verdict{Action: agent.Deny, Rule: "budget", Reason: limit.Message}
			defer m.cutOff(limit)
		}
	}
	if verdict.Action == agent.Ask {
		ask := m.ask(agent.Approval{Turn: m.Turn.ID, Kind: kind, Description: description, Reason: verdict.Reason, Call: call})
		ask.RequestID = requestID
		m.do(Acknowledge{Kind: kind, RequestID: requestID})
		return
	}
	m.audit(agent.AuditRecord{Kind: agent.AuditDecision, Tool: call.Tool, Args: call.Args, Action: verdict.Action, Rule: verdict.Rule, Reason: verdict.Reason})
	m.emit(agent.ToolDecided{Tool: call.Tool, Verdict: verdict})
	if verdict.Action == agent.Allow && kind == agent.ApprovalDirectory {
		m.widen(call.Writes[0])
		return
	}
	if verdict.Action == agent.Allow {
		m.clear(call, "")
	}
	acts := verdict.Action == agent.Allow && call.Class != agent.ClassRead && call.Class != agent.ClassInternal
	m.command(Command{Answer: &Answer{Kind: kind, RequestID: requestID, Decision: agent.Decision{Action: verdict.Action}, Acts: acts}})
}

func (m *machine) ask(approval agent.Approval) *Ask {
	approval.ID, approval.Session, approval.Status, approval.CreatedAt = m.env.NewID(), m.Info.ID, agent.ApprovalPending, m.now
	if timeout := m.Info.Spec.Policy.ApprovalTimeout; timeout > 0 {
		approval.ExpiresAt = m.now.Add(timeout)
	}
	ask := &Ask{Approval: approval}
	m.Asks = append(m.Asks, ask)
	m.save(ask)
	m.emitAbout(ask, agent.ApprovalRequested{Approval: approval})
	m.consult(ask)
	return ask
}

func (m *machine) consult(ask *Ask) {
	if p := m.Info.Spec.Policy; p.Mode == agent.ModeExternal && ask.Status == agent.ApprovalPending {
		m.do(Consult{Decider: p.Decider, Approval: ask.Approval})
	}
}

func (m *machine) save(ask *Ask) {
	m.out.Change.Approvals = append(m.out.Change.Approvals, ask.Approval)
}

// emitAbout keeps a review's events out of a turn that has finished.
func (m *machine) emitAbout(ask *Ask, payload agent.Payload) {
	if ask.Turn == m.turnID() {
		m.emit(payload)
	} else {
		m.emitFor(0, payload)
	}
}

func (m *machine) forget(ask *Ask) {
	m.Asks = slices.DeleteFunc(m.Asks, func(other *Ask) bool { return other == ask })
}

// Find returns an approval that is pending, or decided and not yet delivered.
func (s *State) Find(id string) *Ask {
	if i := slices.IndexFunc(s.Asks, func(ask *Ask) bool { return ask.ID == id }); i >= 0 {
		return s.Asks[i]
	}
	return nil
}

// carried returns the decisions that wait for the agent to ask again.
func (s *State) carried() (asks []*Ask) {
	for _, ask := range s.Asks {
		if ask.Status == agent.ApprovalDecided && !ask.Sent && ask.Kind != agent.ApprovalChanges {
			asks = append(asks, ask)
		}
	}
	return asks
}

// ErrNotPending is what Decide returns for an approval that is no longer
// pending. The store knows what became of it.
var ErrNotPending = errors.New("the approval is not pending")

// Decide answers an approval.
type Decide struct {
	ID       string
	Decision agent.Decision
}

func (in Decide) apply(m *machine) error {
	ask := m.Find(in.ID)
	if ask == nil || ask.Status != agent.ApprovalPending {
		return ErrNotPending
	}
	if err := cmp.Or(in.Decision.Validate(ask.Approval), m.permits(ask, in.Decision)); err != nil {
		return err
	}
	m.decide(ask, in.Decision, "")
	return nil
}

// effective returns the call that a decision would let run.
func effective(call agent.ToolCall, decision agent.Decision) agent.ToolCall {
	if decision.RunInstead != "" {
		call.Command = decision.RunInstead
	}
	return call
}

// permits keeps a person from allowing what policy denies, as it does now.
func (m *machine) permits(ask *Ask, decision agent.Decision) error {
	if decision.Action != agent.Allow || ask.Kind == agent.ApprovalChanges {
		return nil
	}
	if verdict := m.env.Judge(effective(ask.Call, decision), m.now); verdict.Action == agent.Deny {
		return agent.Errorf(agent.ErrDenied, "policy denies that (%s): %s", verdict.Rule, verdict.Reason)
	}
	return nil
}

func (m *machine) decide(ask *Ask, decision agent.Decision, rule string) {
	ask.Status, ask.Decision, ask.DecidedAt = agent.ApprovalDecided, &decision, m.now
	m.save(ask)
	m.emitAbout(ask, agent.ApprovalResolved{ID: ask.ID, Status: ask.Status, Decision: &decision})
	reason := cmp.Or(decision.Reason, decision.Advice)
	if decision.RunInstead != "" {
		reason = fmt.Sprintf("run instead: %s\n%s", decision.RunInstead, reason)
	}
	m.audit(agent.AuditRecord{
		Kind: agent.AuditDecision, Turn: ask.Turn, Tool: ask.Call.Tool, Args: ask.Call.Args, Approval: ask.ID,
		Action: decision.Action, By: decision.By, Rule: rule, Reason: reason,
	})
	if decision.Remembered() {
		grant := m.env.Grant(ask.Call, decision.Remember)
		grant.Action, grant.By, grant.CreatedAt = decision.Action, decision.By, m.now
		m.out.Change.Grants = append(m.out.Change.Grants, grant)
	}
	switch {
	case ask.Kind == agent.ApprovalChanges:
		m.reviewDecided(ask)
	case ask.Kind == agent.ApprovalDirectory && decision.Action == agent.Allow:
		m.widen(ask.Call.Writes[0])
		m.delivered(ask, nil)
	case ask.RequestID == "" || m.Process.Phase != Up:
		ask.RequestID = "" // the next attempt tells the agent
	case decision.Advice != "":
		// The CLI's answer has no place for words, so they go in a new prompt.
		m.halt(HaltRedirect)
	default:
		m.deliver(ask)
	}
}

func (m *machine) deliver(ask *Ask) {
	ask.Sent, ask.SentTo = true, m.Process.Generation
	m.progressed() // the wait was no stall
	if ask.Decision.Action == agent.Allow {
		m.clear(effective(ask.Call, *ask.Decision), ask.ID)
	}
	m.command(Command{Answer: &Answer{Kind: ask.Kind, RequestID: ask.RequestID, Decision: *ask.Decision, Approval: ask.ID}})
}

func decisionNote(ask *Ask) string {
	call := fmt.Sprintf("Your %s call (%s)", ask.Call.Tool, summary(ask.Call))
	switch decision := ask.Decision; {
	case decision.Action == agent.Allow:
		return call + " has been approved, but has not run. Make the same call again, with identical arguments."
	case decision.Advice != "":
		return call + " was denied, and did not run. The reviewer says: " + decision.Advice
	}
	return call + " was denied, and did not run."
}

// Delivered reports the CLI's response to an Answer.
type Delivered struct {
	Approval string
	Err      error
}

func (in Delivered) apply(m *machine) error {
	ask := m.Find(in.Approval)
	switch {
	case ask == nil || !ask.Sent:
	case in.Err == nil:
		m.delivered(ask, nil)
	case errors.Is(in.Err, agent.ErrRejected) && ask.Turn == m.turnID():
		// The CLI had given up on the request, so the action surely did not run.
		ask.Sent, ask.Told, ask.RequestID = false, false, ""
		if a := m.attempt(); a != nil {
			a.Open = slices.DeleteFunc(a.Open, func(t OpenTool) bool { return t.Approval == ask.ID })
		}
	default:
		m.forget(ask)
	}
	return nil
}

func (m *machine) delivered(ask *Ask, conflicts []string) {
	ask.DeliveredAt = m.now
	m.save(ask)
	m.emitAbout(ask, agent.ApprovalDelivered{ID: ask.ID, Conflicts: conflicts})
	m.forget(ask)
}

// detachAsks notes that no process waits for an answer any more.
func (m *machine) detachAsks() {
	for _, ask := range m.Asks {
		ask.RequestID = ""
	}
}

// withdrawAsks ends the questions and unused decisions of the turn.
func (m *machine) withdrawAsks() {
	for _, ask := range slices.Clone(m.Asks) {
		switch {
		case ask.Kind == agent.ApprovalChanges || ask.Sent:
		case ask.Status == agent.ApprovalPending:
			ask.Status = agent.ApprovalWithdrawn
			m.save(ask)
			m.emit(agent.ApprovalResolved{ID: ask.ID, Status: ask.Status})
			m.audit(agent.AuditRecord{
				Kind: agent.AuditDecision, Tool: ask.Call.Tool, Args: ask.Call.Args, Approval: ask.ID,
				Action: agent.Deny, Rule: "no turn", Reason: "the turn ended first",
			})
			m.forget(ask)
		case ask.Told && ask.Decision.Action == agent.Deny:
			m.delivered(ask, nil)
		default:
			m.forget(ask)
		}
	}
}
