package session

import (
	"cmp"
	"hash/fnv"
	"slices"
	"time"

	"github.com/drover-runtime/drover/agent"
)

// Grace is how long a CLI has to obey an abort, or to exit, before it is killed.
const Grace = 3 * time.Second

// incurable are the faults that a restart would only repeat.
var incurable = []agent.Code{
	agent.ErrCLINotFound, agent.ErrNotSignedIn, agent.ErrBadWorkspace, agent.ErrBadFlag, agent.ErrBadConfig,
	agent.ErrUntrustedWorkspace, agent.ErrAttach, agent.ErrInvalid, agent.ErrConflict,
}

func (m *machine) launch() {
	p := &m.Process
	p.Phase, p.Outdated = Launching, false
	p.Generation++
	m.Offset = 0
	m.do(m.Launched())
}

// Launched describes the latest launch, as it would be made now.
func (s *State) Launched() Launch {
	launch := Launch{Generation: s.Process.Generation, Spec: s.FullSpec(), SavedID: s.Info.SavedSession, Committed: s.Saved.Messages}
	launch.Spec.Workspace = s.Info.Workspace
	if t := s.Turn; t != nil {
		launch.Interrupted, launch.Reached, launch.Base = true, t.Reached, t.Base
	}
	return launch
}

// end lets the CLI save its state and exit.
func (m *machine) end() {
	m.Process.Phase, m.Process.KillAt = Ending, m.now.Add(Grace)
	m.do(End{})
}

// kill ends the process now, for a fault of its own or, with nil, for none.
func (m *machine) kill(fault *agent.Fault) {
	p := &m.Process
	p.Phase, p.KillAt, p.Fault = Ending, never, cmp.Or(p.Fault, fault)
	m.do(Kill{})
}

// Ready reports a CLI that has attached the session's conversation, or begun it.
type Ready struct {
	PID         int
	SavedID     string
	Progress    agent.Progress
	HoldsPrompt bool
}

func (in Ready) apply(m *machine) error {
	if m.Process.Phase != Launching {
		return nil
	}
	m.emit(agent.ProcessReady{PID: in.PID, SavedSession: in.SavedID, Attached: m.Info.SavedSession != "", Messages: in.Progress.Messages})
	m.Process.Phase, m.Process.RetryAt = Up, never
	if m.Info.SavedSession == "" {
		m.out.Change.Saved = in.SavedID
	}
	m.Info.PID, m.Info.SavedSession = in.PID, in.SavedID
	m.account(in.Progress)
	m.progressed()
	if t := m.Turn; t != nil {
		t.Held, t.Base = in.HoldsPrompt, min(t.Base, in.Progress.Messages)
	}
	return nil
}

// Repaired reports that the saved conversation has lost cut-off messages,
// which may have been counted.
type Repaired struct{ agent.ConversationRepaired }

func (in Repaired) apply(m *machine) error {
	m.emit(in.ConversationRepaired)
	m.Saved.Messages = max(m.Saved.Messages-in.DroppedMessages, 0)
	return nil
}

// maxCount keeps a count that an agent can forge from overflowing its tenant's sums.
const maxCount = 1_000_000_000

func grown(was, is int64) int64 { return min(max(is-was, 0), maxCount) }

// account gives the turn the tokens that the saved totals have grown by, and
// returns them.
func (m *machine) account(progress agent.Progress) agent.Tokens {
	was, is := m.Saved.Tokens, progress.Tokens
	used := agent.Tokens{Input: grown(was.Input, is.Input), Output: grown(was.Output, is.Output), Total: grown(was.Total, is.Total)}
	m.Saved = progress
	if m.Turn != nil {
		m.Turn.Tokens = m.Turn.Tokens.Plus(used)
	}
	return used
}

// Exited reports that the process and all its descendants are gone, and that
// all its output has been given to the machine.
type Exited struct {
	Status, Stderr string
	// Fault is why the launch failed, if it did.
	Fault *agent.Fault
}

func (in Exited) apply(m *machine) error {
	fault := m.Process.Fault
	if m.Process.Phase != Ending {
		fault = cmp.Or(in.Fault, agent.Errorf(agent.ErrCrashed, "the CLI ended unexpectedly (%s)", in.Status))
	}
	why := ""
	if fault != nil {
		why = fault.Message
	}
	m.exited(agent.ProcessExited{Status: in.Status, Stderr: in.Stderr, Fault: fault}, why)
	return nil
}

// exited takes why, if the end was not planned.
func (m *machine) exited(exit agent.ProcessExited, why string) {
	m.emit(exit)
	m.Process = Process{Generation: m.Process.Generation, RetryAt: m.Process.RetryAt}
	m.Info.PID = 0
	if m.attempt() != nil {
		m.interrupt(exit.Fault, why)
	}
	switch fault := exit.Fault; {
	case fault == nil || m.Goal == Stopped || m.Goal == Parked:
	case fault.Code == agent.ErrUnavailable: // the node's fault, not the CLI's
		m.restIfIdle()
	case slices.Contains(incurable, fault.Code):
		m.park(fault)
	default:
		restart := m.Crashes.Spend(m.Info.Spec.Recovery, m.now, m.seed())
		if !restart.Allowed {
			m.park(agent.Errorf(agent.ErrRestartBudget, "%s; the last: %s", restart.Reason, fault.Message))
			return
		}
		m.Info.Restarts++
		m.Process.RetryAt = m.now.Add(restart.Delay)
		m.emit(agent.RestartScheduled{DelayMS: restart.Delay.Milliseconds(), Reason: restart.Reason})
	}
}

// seed differs between sessions and between moments, which staggers their retries.
func (m *machine) seed() uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(m.Info.ID))
	return hash.Sum64() + m.Seq
}
