package agent

import "time"

// Quota bounds a tenant. A zero field is no bound.
type Quota struct {
	// LiveProcesses bounds its CLIs. Idle ones are hibernated to make room.
	LiveProcesses int `json:"live_processes,omitzero"`
	Sessions      int `json:"sessions,omitzero"`
	// QueuedPrompts bounds those that wait, in all its sessions together.
	QueuedPrompts int `json:"queued_prompts,omitzero"`
	// TokensPerDay is for a day in UTC. No turn begins once it is reached.
	TokensPerDay int64 `json:"tokens_per_day,omitzero"`
	// MemoryBytes bounds each CLI together with its descendants.
	MemoryBytes int64 `json:"memory_bytes,omitzero"`
}

// Validate refuses negative bounds.
func (q Quota) Validate() error {
	if min(q.LiveProcesses, q.Sessions, q.QueuedPrompts) < 0 || min(q.TokensPerDay, q.MemoryBytes) < 0 {
		return Errorf(ErrInvalid, "a quota cannot be negative")
	}
	return nil
}

// OverQuota returns an ErrQuota.
func OverQuota(retryAfter time.Duration, format string, args ...any) *Fault {
	fault := Errorf(ErrQuota, format, args...)
	fault.RetryAfter = retryAfter
	return fault
}

// Usage sums up a tenant's turns that ended on one day.
type Usage struct {
	// Day is in UTC, as 2006-01-02.
	Day       string `json:"day"`
	Turns     int    `json:"turns"`
	Failed    int    `json:"failed"`
	ToolCalls int    `json:"tool_calls"`
	// Interruptions counts the times that a process ended in mid-turn.
	Interruptions int    `json:"interruptions"`
	Tokens        Tokens `json:"tokens"`
}
