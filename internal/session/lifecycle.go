package session

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

// Create is the first input of a new State, whose Info and Dir are filled in.
type Create struct {
	// Digest is the spec's, if it has a key.
	Digest string
	By     string
	// YoloUntil is the deadline of the session that this is a fork of.
	YoloUntil time.Time
}

func (in Create) apply(m *machine) error {
	m.Goal, m.Info.CreatedAt = Asleep, m.now
	m.out.Change.Created = in.Digest
	m.setSpec(m.Info.Spec)
	m.adopt(m.Info.Spec.Policy, in.By)
	m.Info.YoloUntil, m.out.Change.Saved = cmp.Or(in.YoloUntil, m.Info.YoloUntil), m.Info.SavedSession
	return nil
}

// Recover is the first input of a restored State: its process, if it had one,
// and every effect that was under way are gone.
type Recover struct {
	// Fault is set if the session's own actor failed, which counts as a crash.
	Fault *agent.Fault
	// Closing means that Shutdown had been given.
	Closing bool
}

func (in Recover) apply(m *machine) error {
	m.quiet, m.closing = m.Info.State.Dormant(), in.Closing
	m.Asks = slices.DeleteFunc(m.Asks, func(ask *Ask) bool { return ask.Sent })
	m.resumeJobs()
	if m.Process.Phase != Down {
		m.exited(agent.ProcessExited{Status: "lost with the host", Fault: in.Fault}, "the host ended unexpectedly")
	}
	m.restIfIdle()
	return nil
}

// resumeJobs repeats the host's own work that was under way when it ended.
func (m *machine) resumeJobs() {
	m.resumeReview()
	if m.checkpointing() {
		m.do(Checkpoint{})
	}
	for _, ask := range m.Asks {
		m.consult(ask)
	}
}

// restIfIdle spares a session that has nothing to do from being started again.
func (m *machine) restIfIdle() {
	if m.Goal == Awake && (!m.hasWork() || m.blocked()) {
		m.Goal = Asleep
	}
}

// Shutdown ends the process because the host is closing. Work goes on when the
// session is next restored.
type Shutdown struct{}

func (Shutdown) apply(m *machine) error {
	m.quiet = m.Info.State.Dormant()
	m.closing = true
	m.restIfIdle()
	return nil
}

func (m *machine) usable() error {
	switch {
	case m.closing:
		return agent.ErrClosed
	case m.Goal == Stopped:
		return agent.Errorf(agent.ErrStopped, "session %s is stopped; revive it first", m.Info.ID)
	case m.Goal == Parked:
		return ParkedError(m.Info)
	}
	return nil
}

// ParkedError is both ErrParked and the fault that parked the session.
func ParkedError(info agent.SessionInfo) error {
	return fmt.Errorf("session %s is %w: %w", info.ID, agent.ErrParked, info.Fault)
}

// Wake gives the session a process. Revive also wakes one that is stopped or
// parked, with a fresh restart budget.
type Wake struct{ Revive bool }

func (in Wake) apply(m *machine) error {
	if in.Revive && !m.closing && (m.Goal == Stopped || m.Goal == Parked) {
		m.Goal, m.Info.Fault, m.Crashes = Awake, nil, nil
		m.Process.RetryAt = never
	}
	if err := m.usable(); err != nil {
		return err
	}
	m.Goal = Awake
	return nil
}

// Hibernate gives up the process of a session that is idle or waiting.
type Hibernate struct{}

func (Hibernate) apply(m *machine) error {
	if err := m.usable(); err != nil {
		return err
	}
	if m.hasWork() && !m.blocked() || m.checkpointing() {
		return m.needIdle()
	}
	m.hibernate()
	return nil
}

// Evictable reports whether the session has a process that it could do without.
func (s *State) Evictable() bool {
	if a := s.attempt(); a != nil && (a.Halt != "" || len(a.Open) > 0) {
		return false
	}
	return s.Process.Phase == Up && !s.held && !s.busy() && (!s.hasWork() || s.blocked())
}

// Evict is Hibernate if the session is Evictable, and otherwise nothing.
type Evict struct{}

func (Evict) apply(m *machine) error {
	if m.quiet = true; m.Evictable() {
		m.hibernate()
	}
	return nil
}

func (m *machine) hibernate() {
	m.quiet, m.Goal = false, Asleep
	if a := m.attempt(); a != nil && a.Halt == "" {
		a.Halt = HaltHold
	}
}

// Stop aborts all turns and ends the process.
type Stop struct{}

func (Stop) apply(m *machine) error {
	m.Goal, m.Info.Fault = Stopped, nil
	if m.Run != nil {
		m.Run.Cancelled = true
	}
	if m.Turn != nil {
		m.abortTurn()
	}
	for len(m.Queue) > 0 {
		m.dropQueued(0, nil)
	}
	return nil
}

func (m *machine) park(fault *agent.Fault) {
	m.Goal, m.Info.Fault, m.Process.RetryAt = Parked, fault, never
	if m.Turn != nil {
		m.finish(agent.TurnStatusFailed, fault)
	}
}

// SetPolicy replaces the policy, and applies it to what is pending.
type SetPolicy struct {
	Policy agent.Policy
	By     string
	// RestartYolo starts the yolo timeout anew, even if the pattern is the same.
	RestartYolo bool
}

func (in SetPolicy) apply(m *machine) error {
	old, until := m.Info.Spec.Policy, m.Info.YoloUntil
	m.adopt(in.Policy, in.By)
	granted := in.Policy.Yolo != "" && in.Policy.Yolo != old.Yolo || in.Policy.Mode == agent.ModeUnrestricted && old.Mode != in.Policy.Mode
	if !in.RestartYolo && !granted && old.YoloTimeout == in.Policy.YoloTimeout {
		m.Info.YoloUntil = until
	}
	if old.AllowSetup != in.Policy.AllowSetup || !slices.Equal(old.EnableTools, in.Policy.EnableTools) {
		m.outdate()
	}
	m.emitFor(0, agent.PolicyChanged{Mode: in.Policy.Mode, Yolo: in.Policy.Yolo})
	for _, ask := range slices.Clone(m.Asks) {
		if ask.Status != agent.ApprovalPending || ask.Kind == agent.ApprovalChanges {
			continue
		}
		if verdict := m.env.Judge(ask.Call, m.now); verdict.Action != agent.Ask {
			m.decide(ask, agent.Decision{Action: verdict.Action, By: "policy", Reason: verdict.Reason}, verdict.Rule)
		} else if old.Mode != in.Policy.Mode || old.Decider != in.Policy.Decider {
			m.consult(ask)
		}
	}
	return nil
}

func (m *machine) adopt(policy agent.Policy, by string) {
	m.Info.Spec.Policy, m.Info.YoloUntil = policy, never
	if policy.YoloTimeout > 0 {
		m.Info.YoloUntil = m.now.Add(policy.YoloTimeout)
	}
	m.audit(agent.AuditRecord{Kind: agent.AuditPolicy, Args: codec.MustMarshal(policy), By: by})
}

// outdate has the process replaced before the next attempt.
func (m *machine) outdate() { m.Process.Outdated = m.Process.Phase != Down }
