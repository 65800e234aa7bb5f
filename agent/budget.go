package agent

import "time"

// Budget bounds some work. A zero field is no bound.
type Budget struct {
	// Time is wall time, waits for a decision or a rate limit included.
	Time time.Duration `json:"time,omitzero"`
	// ToolCalls counts requests, whether or not they were allowed.
	ToolCalls int `json:"tool_calls,omitzero"`
	// Tokens is checked as a turn ends, which is when the CLI reports them.
	Tokens int64 `json:"tokens,omitzero"`
}

// Budgets bound each of a session's turns, and the sum of them.
type Budgets struct {
	Turn    Budget `json:"turn,omitzero"`
	Session Budget `json:"session,omitzero"`
}

// Validate refuses negative bounds.
func (b Budget) Validate() error {
	if b.Time < 0 || b.ToolCalls < 0 || b.Tokens < 0 {
		return Errorf(ErrInvalid, "a budget cannot be negative")
	}
	return nil
}
