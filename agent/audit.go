package agent

import (
	"encoding/json"
	"time"
)

// AuditKind is what an audit record is about.
type AuditKind string

// The kinds of audit record.
const (
	AuditDecision  AuditKind = "decision"
	AuditToolStart AuditKind = "tool_start"
	AuditToolEnd   AuditKind = "tool_end"
	AuditPolicy    AuditKind = "policy" // a policy was set, or a grant revoked
	AuditMove      AuditKind = "move"   // the session was imported, or changed nodes
)

// AuditRecord is one line of the audit log, which outlives its session.
type AuditRecord struct {
	Time    time.Time `json:"time"`
	Kind    AuditKind `json:"kind"`
	Tenant  string    `json:"tenant"`
	Session string    `json:"session,omitzero"`
	Turn    TurnID    `json:"turn,omitzero"`
	Tool    string    `json:"tool,omitzero"`
	// ToolID pairs a tool's start with its end.
	ToolID string `json:"tool_id,omitzero"`
	// Args are the call's arguments, or the policy that was set.
	Args     json.RawMessage `json:"args,omitzero"`
	Approval string          `json:"approval,omitzero"`
	Action   Action          `json:"action,omitzero"`
	// By is who decided, or Rule which rule did; Reason is why.
	By     string `json:"by,omitzero"`
	Rule   string `json:"rule,omitzero"`
	Reason string `json:"reason,omitzero"`
	// Outcome ends a tool: "ok", "error" or "unknown".
	Outcome string `json:"outcome,omitzero"`
}

// AuditFilter selects audit records, oldest first.
type AuditFilter struct {
	Session string
	Tool    string
	// Since is inclusive and Until exclusive.
	Since, Until time.Time
	Paging
}
