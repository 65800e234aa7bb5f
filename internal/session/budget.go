package session

import (
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/supervisor"
)

// allowance is a budget, and what has been spent of it by turns that have ended.
type allowance struct {
	owner     string
	limit     agent.Budget
	toolCalls int
	tokens    int64
	// deadline is when its time is up.
	deadline time.Time
}

// allowances returns the budgets that bear on a turn that has started.
func (s *State) allowances(turn agent.TurnInfo) []allowance {
	info, budgets := &s.Info, s.Info.Spec.Budgets
	all := []allowance{
		{"turn", budgets.Turn, 0, 0, turn.StartedAt.Add(budgets.Turn.Time)},
		{"session", budgets.Session, info.ToolCalls, info.Tokens.Total, turn.StartedAt.Add(budgets.Session.Time - info.Worked)},
	}
	if r := s.Run; r != nil && r.ID == turn.Run {
		all = append(all, r.allowance())
	}
	return all
}

func (a allowance) outOfTime() *agent.Fault {
	return agent.Errorf(agent.ErrTimeBudget, "the %s's budget of %s is spent", a.owner, a.limit.Time)
}

func (a allowance) outOfToolCalls() *agent.Fault {
	return agent.Errorf(agent.ErrToolBudget, "the %s's budget of %d tool calls is spent", a.owner, a.limit.ToolCalls)
}

func (a allowance) outOfTokens() *agent.Fault {
	return agent.Errorf(agent.ErrTokenBudget, "the %s's budget of %d tokens is spent", a.owner, a.limit.Tokens)
}

// spent returns why the allowance has no room for another turn.
func (a allowance) spent(now time.Time) *agent.Fault {
	switch {
	case a.limit.Time > 0 && !now.Before(a.deadline):
		return a.outOfTime()
	case a.limit.ToolCalls > 0 && a.toolCalls >= a.limit.ToolCalls:
		return a.outOfToolCalls()
	case a.limit.Tokens > 0 && a.tokens >= a.limit.Tokens:
		return a.outOfTokens()
	}
	return nil
}

// noRoom returns why no turn may begin now.
func (m *machine) noRoom() *agent.Fault {
	for _, a := range m.allowances(agent.TurnInfo{StartedAt: m.now}) {
		if fault := a.spent(m.now); fault != nil {
			return fault
		}
	}
	return m.env.Quota(m.now, m.out.Change.Turns)
}

// countToolCall returns a fault if the call is one too many.
func (m *machine) countToolCall() *agent.Fault {
	for _, a := range m.allowances(m.Turn.TurnInfo) {
		if a.limit.ToolCalls > 0 && a.toolCalls+m.Turn.ToolCalls >= a.limit.ToolCalls {
			return a.outOfToolCalls()
		}
	}
	m.Turn.ToolCalls++
	return nil
}

// overTokens returns a fault if the turn has used more than its own budget.
func (m *machine) overTokens() *agent.Fault {
	if own := m.allowances(m.Turn.TurnInfo)[0]; own.limit.Tokens > 0 && m.Turn.Tokens.Total > own.limit.Tokens {
		return own.outOfTokens()
	}
	return nil
}

// cutOff ends the turn for a limit.
func (m *machine) cutOff(limit *agent.Fault) {
	m.quiet, m.Turn.Limit = false, limit
	m.abortTurn()
}

// throttle has a rate-limited turn go on later, unless it has waited enough.
func (m *machine) throttle(a *Attempt) bool {
	t, limits := m.Turn, m.Info.Spec.Recovery.WithDefaults()
	if t.Throttles == 0 {
		t.ThrottledAt = m.now
	}
	// The jitter comes on top of the provider's own figure, which all sessions share.
	t.ResumeAt = m.now.Add(a.RetryAfter + supervisor.Backoff(limits.RateLimitBackoff, 30*limits.RateLimitBackoff, t.Throttles, m.seed()))
	if t.Command || t.ResumeAt.Sub(t.ThrottledAt) > limits.RateLimitPatience {
		return false
	}
	t.Throttles++
	m.emit(agent.TurnThrottled{Reason: a.Fault.Message, ResumeAt: t.ResumeAt})
	return true
}

func (s *State) throttled() bool { return s.Turn != nil && !s.Turn.ResumeAt.IsZero() }
