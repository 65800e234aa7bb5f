package session

import (
	"slices"
	"time"

	"github.com/drover-runtime/drover/agent"
)

// never is a deadline that is not set.
var never time.Time

// timer is something that happens at a time, unless the state changes first.
type timer struct {
	at   time.Time
	fire func(*machine)
}

// nextTimer is the one list of what is timed.
func (s *State) nextTimer(env Env) (next timer) {
	set := func(at time.Time, fire func(*machine)) {
		if !at.IsZero() && (next.fire == nil || at.Before(next.at)) {
			next = timer{at, fire}
		}
	}
	p := &s.Process
	set(p.KillAt, func(m *machine) { m.kill(nil) })
	if p.Phase == Down && s.Goal == Awake && !s.closing {
		set(p.RetryAt, (*machine).launch)
	}
	if t := s.Turn; t != nil && t.Limit == nil && !s.closing {
		set(t.ResumeAt, func(m *machine) { m.quiet, t.ResumeAt = false, never })
		if budgets := &s.Info.Spec.Budgets; budgets.Turn.Time > 0 || budgets.Session.Time > 0 || s.Run != nil {
			for _, a := range s.allowances(t.TurnInfo) {
				if a.limit.Time > 0 {
					set(a.deadline, func(m *machine) { m.cutOff(a.outOfTime()) })
				}
			}
		}
	}
	var waitingSince time.Time
	for _, ask := range s.Asks {
		if ask.Status == agent.ApprovalPending {
			set(ask.ExpiresAt, (*machine).expire)
			if ask.RequestID != "" && waitingSince.IsZero() {
				waitingSince = ask.CreatedAt
			}
		}
	}
	limits := s.Info.Spec.Recovery.WithDefaults()
	switch a := s.attempt(); {
	case a == nil && s.Evictable():
		set(p.lastProgress.Add(env.IdleTimeout()), func(m *machine) { m.hibernate(); m.end() })
	case a == nil || p.Phase != Up:
	case a.Halt != "":
		set(a.HaltBy, func(m *machine) { m.kill(m.stallFault()) })
	case !waitingSince.IsZero():
		// The CLI would deny the request by itself after an hour.
		set(waitingSince.Add(env.HoldTimeout()), func(m *machine) { m.hibernate(); m.end() })
	default:
		set(p.lastSign.Add(limits.SilenceTimeout), (*machine).stalled)
		set(p.lastProgress.Add(limits.StallTimeout), (*machine).stalled)
	}
	return next
}

// Deadline returns when the next Tick is due, or the zero time.
func (s *State) Deadline(env Env) time.Time { return s.nextTimer(env).at }

// Tick lets time pass.
type Tick struct {
	// Excused means that the host was not reading, so silence is not the CLI's fault.
	Excused bool
}

func (in Tick) apply(m *machine) error {
	m.quiet = true
	if in.Excused {
		m.progressed()
	}
	for next := m.nextTimer(m.env); next.fire != nil && !m.now.Before(next.at); next = m.nextTimer(m.env) {
		next.fire(m)
	}
	return nil
}

func (m *machine) progressed() { m.Process.lastSign, m.Process.lastProgress = m.now, m.now }

func (m *machine) stalled() {
	a := m.attempt()
	if silence := m.now.Sub(m.Process.lastSign); silence >= m.Info.Spec.Recovery.WithDefaults().SilenceTimeout {
		a.Fault = agent.Errorf(agent.ErrStalled, "the CLI was silent for %s", silence.Round(time.Second))
	} else {
		a.Fault = agent.Errorf(agent.ErrStalled, "the turn made no progress for %s", m.now.Sub(m.Process.lastProgress).Round(time.Second))
	}
	m.halt(HaltStall)
}

// stallFault is nil unless the attempt stalled: ignoring an abort is no crash.
func (m *machine) stallFault() *agent.Fault {
	if a := m.attempt(); a.Halt == HaltStall {
		return a.Fault
	}
	return nil
}

func (m *machine) expire() {
	for _, ask := range slices.Clone(m.Asks) {
		if ask.Status == agent.ApprovalPending && !ask.ExpiresAt.IsZero() && !m.now.Before(ask.ExpiresAt) {
			m.decide(ask, agent.Decision{Action: agent.Deny, By: "policy", Reason: "nobody decided in time"}, "approval_timeout")
		}
	}
}
