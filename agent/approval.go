package agent

import (
	"slices"
	"time"
)

// ApprovalKind is what an approval is about.
type ApprovalKind string

// The kinds of approval, which share one inbox.
const (
	ApprovalTool      ApprovalKind = "tool"
	ApprovalDirectory ApprovalKind = "directory"
	ApprovalChanges   ApprovalKind = "changes"
)

// ApprovalStatus is how far an approval has come.
type ApprovalStatus string

// The statuses of an approval.
const (
	ApprovalPending   ApprovalStatus = "pending"
	ApprovalDecided   ApprovalStatus = "decided"
	ApprovalWithdrawn ApprovalStatus = "withdrawn" // its turn ended first
)

// Approval is a question for a person. It outlives the CLI and the host.
type Approval struct {
	ID          string         `json:"id"`
	Session     string         `json:"session"`
	Turn        TurnID         `json:"turn,omitzero"`
	Kind        ApprovalKind   `json:"kind"`
	Status      ApprovalStatus `json:"status"`
	Description string         `json:"description"`
	// Reason is why policy asked.
	Reason string   `json:"reason"`
	Call   ToolCall `json:"call"`
	// Changes are the files of a batch under review.
	Changes   []Change  `json:"changes,omitzero"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	Decision  *Decision `json:"decision,omitzero"`
	DecidedAt time.Time `json:"decided_at,omitzero"`
	// DeliveredAt is when the decision took effect. It stays zero if the agent
	// never came back to the action.
	DeliveredAt time.Time `json:"delivered_at,omitzero"`
}

// Change is one file in a batch under review.
type Change struct {
	ID   string `json:"id"`
	Path string `json:"path"`
	// Type is "create", "modify" or "delete".
	Type string `json:"type"`
	// Diff is a unified diff.
	Diff string `json:"diff"`
	// Applied or Conflict is set on an accepted change once it was delivered.
	Applied  bool   `json:"applied,omitzero"`
	Conflict string `json:"conflict,omitzero"`
}

// Scope is how long and how widely a decision is remembered.
type Scope string

// The scopes. The zero Scope is ScopeOnce.
const (
	ScopeOnce    Scope = "once"
	ScopeSession Scope = "session"
	ScopeProject Scope = "project" // the tenant's sessions made from the same folder
	ScopeTenant  Scope = "tenant"
)

// Decision answers an approval.
type Decision struct {
	// Action is Allow or Deny.
	Action   Action `json:"decision"`
	Remember Scope  `json:"remember,omitzero"`
	// Advice, with Deny, is told to the agent. It is never run.
	Advice string `json:"advice,omitzero"`
	// RunInstead, with Allow, replaces a shell command. Policy checks it.
	RunInstead string `json:"run_instead,omitzero"`
	// Selected, with Allow, accepts only these changes of a batch. Nil accepts
	// all; empty is an error.
	Selected []string `json:"selected,omitzero"`
	// By and Reason go on record.
	By     string `json:"by,omitzero"`
	Reason string `json:"reason,omitzero"`
}

// MaxDecisionBytes bounds the texts of a Decision together.
const MaxDecisionBytes = 64 << 10

// Validate checks that the decision fits the approval.
func (d Decision) Validate(a Approval) error {
	batch := a.Kind == ApprovalChanges
	switch {
	case d.Action != Allow && d.Action != Deny:
		return Errorf(ErrInvalid, "decision is %q; use allow or deny", d.Action)
	case !slices.Contains([]Scope{"", ScopeOnce, ScopeSession, ScopeProject, ScopeTenant}, d.Remember):
		return Errorf(ErrInvalid, "remember is %q; use once, session, project or tenant", d.Remember)
	case len(d.Advice)+len(d.RunInstead)+len(d.By)+len(d.Reason) > MaxDecisionBytes:
		return Errorf(ErrInvalid, "the decision's texts are longer than %d KiB", MaxDecisionBytes>>10)
	case d.Advice != "" && (d.Action != Deny || batch):
		return Errorf(ErrInvalid, "advice goes with denying a tool call")
	case d.RunInstead != "" && (d.Action != Allow || a.Call.Class != ClassShell):
		return Errorf(ErrInvalid, "run_instead goes with allowing a shell command")
	case d.Remembered() && (batch || d.RunInstead != ""):
		return Errorf(ErrInvalid, "a change review or a replaced command cannot be remembered")
	case d.Selected != nil && (d.Action != Allow || !batch):
		return Errorf(ErrInvalid, "selected goes with allowing a batch of changes")
	case d.Selected != nil && len(d.Selected) == 0:
		return Errorf(ErrInvalid, "select at least one change, or deny the batch")
	}
	for _, id := range d.Selected {
		if !slices.ContainsFunc(a.Changes, func(c Change) bool { return c.ID == id }) {
			return Errorf(ErrInvalid, "the batch has no change %q", id)
		}
	}
	return nil
}

// Remembered reports whether the decision outlasts its approval.
func (d Decision) Remembered() bool { return d.Remember != "" && d.Remember != ScopeOnce }

// Same reports whether two decisions have the same effect, whoever made them.
func (d Decision) Same(e Decision) bool {
	set := func(ids []string) []string { return slices.Compact(slices.Sorted(slices.Values(ids))) }
	return d.Action == e.Action && d.Advice == e.Advice && d.RunInstead == e.RunInstead &&
		(d.Remember == e.Remember || !d.Remembered() && !e.Remembered()) &&
		slices.Equal(set(d.Selected), set(e.Selected))
}

// ApprovalFilter selects approvals, oldest first.
type ApprovalFilter struct {
	Session string
	// All includes those that are no longer pending.
	All bool
	Paging
}

// Grant is a remembered decision. It covers the same command in the same
// folder, the same tool on the same paths, or else the same arguments.
type Grant struct {
	ID     string `json:"id"`
	Action Action `json:"action"`
	Scope  Scope  `json:"scope"`
	// Owner is the session's ID or the project's folder.
	Owner     string    `json:"owner,omitzero"`
	Subject   string    `json:"subject"`
	By        string    `json:"by,omitzero"`
	CreatedAt time.Time `json:"created_at"`
}
