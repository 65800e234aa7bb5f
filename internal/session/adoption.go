package session

import (
	"slices"

	"github.com/drover-runtime/drover/agent"
)

// Command is an effect that the CLI must get exactly once. It is stored with the
// change that caused it, so that the next host can send it if this one did not.
type Command struct {
	Number       uint64        `json:"number"`
	Prompt       *SendPrompt   `json:"prompt,omitzero"`
	Answer       *Answer       `json:"answer,omitzero"`
	WriteThrough *WriteThrough `json:"write_through,omitzero"`
}

func (c Command) effect() Effect {
	switch {
	case c.Prompt != nil:
		prompt := *c.Prompt
		prompt.Number = c.Number
		return prompt
	case c.Answer != nil:
		answer := *c.Answer
		answer.Number = c.Number
		return answer
	}
	return WriteThrough{BatchID: c.WriteThrough.BatchID, Number: c.Number}
}

func (m *machine) command(c Command) {
	p := &m.Process
	p.Commands++
	c.Number = p.Commands
	p.Outbox = append(p.Outbox, c)
	m.do(c.effect())
}

// Written drops the commands up to a number, which have left the host. That need
// not be committed, since the keeper knows which it has had.
func (s *State) Written(number uint64) {
	s.Process.Outbox = slices.DeleteFunc(s.Process.Outbox, func(c Command) bool { return c.Number <= number })
}

// Adoptable reports whether the session's process is worth taking over.
func (s *State) Adoptable() bool { return s.Info.PID != 0 && s.Process.Phase != Down }

// Adopted takes the place of Recover for a session whose process lives on.
type Adopted struct {
	// Received is the number of the last command that reached its keeper.
	Received uint64
	Outdated bool
}

func (in Adopted) apply(m *machine) error {
	p := &m.Process
	m.emit(agent.ProcessAdopted{PID: m.Info.PID})
	m.progressed() // the host's absence was no stall
	m.resumeJobs()
	m.Written(in.Received)
	p.Outdated = p.Outdated || in.Outdated
	for _, c := range p.Outbox {
		m.do(c.effect())
	}
	for _, ask := range slices.Clone(m.Asks) {
		again := slices.ContainsFunc(p.Outbox, func(c Command) bool { return c.Answer != nil && c.Answer.Approval == ask.ID })
		switch {
		case ask.Sent && ask.SentTo != p.Generation:
			m.forget(ask) // nobody knows whether that process got it
		case ask.Sent && !again:
			m.delivered(ask, nil)
		case ask.Status == agent.ApprovalPending && ask.RequestID != "":
			// The keeper stops acknowledging as a host arrives, and may not have come to it.
			m.do(Acknowledge{Kind: ask.Kind, RequestID: ask.RequestID})
		}
	}
	// What follows does no harm if the CLI has had it before.
	switch a := m.attempt(); {
	case p.Phase == Ending && p.KillAt.IsZero():
		m.do(Kill{})
	case p.Phase == Ending:
		m.end()
	case a == nil:
	case !a.HaltBy.IsZero():
		a.HaltBy = m.now.Add(Grace)
		m.do(SendAbort{})
	default:
		if a.Step != nil {
			m.do(JudgeStep{StopWhen: m.Turn.StopWhen, Step: *a.Step})
		}
		for _, id := range a.Invocations {
			m.do(Invoke{Request: agent.MCPInvoked{RequestID: id}}) // it may have run, so it fails
		}
	}
	return nil
}
