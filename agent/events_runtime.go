package agent

import "time"

// The events in this file come from Drover itself.

// StateChanged reports a new session state.
type StateChanged struct {
	State State  `json:"state"`
	Fault *Fault `json:"fault,omitzero"`
}

// ProcessReady reports a CLI that is ready for prompts.
type ProcessReady struct {
	PID          int    `json:"pid"`
	SavedSession string `json:"saved_session"`
	Attached     bool   `json:"attached"` // false for a new conversation
	Messages     int    `json:"messages"`
}

// ProcessAdopted reports that a CLI has outlived its host, and has a new one.
type ProcessAdopted struct {
	PID int `json:"pid"`
}

// ProcessExited reports that a CLI and all its descendants are gone.
type ProcessExited struct {
	Status string `json:"status"`          // such as "exit status 1" or "signal: killed"
	Fault  *Fault `json:"fault,omitzero"`  // nil if Drover ended it on purpose
	Stderr string `json:"stderr,omitzero"` // the end of it
}

// RestartScheduled reports the decision to start the CLI again.
type RestartScheduled struct {
	DelayMS int64  `json:"delay_ms"`
	Reason  string `json:"reason"`
}

// ConversationRepaired reports that cut-off messages were dropped from the saved
// conversation.
type ConversationRepaired struct {
	DroppedMessages int    `json:"dropped_messages"`
	DroppedBytes    int    `json:"dropped_bytes"`
	Backup          string `json:"backup"` // a copy of the file as it was
}

// Noise is output that was not a protocol message.
type Noise struct {
	Text string `json:"text"` // its first 4 KiB
}

// TurnQueued reports an accepted prompt.
type TurnQueued struct {
	Text   string   `json:"text"`
	Files  []string `json:"files,omitzero"`
	Images int      `json:"images,omitzero"`
}

// TurnStarted reports that a prompt left the queue.
type TurnStarted struct{}

// TurnInterrupted reports that the process ended in mid-turn.
type TurnInterrupted struct {
	Reason       string        `json:"reason"`
	UnknownTools []UnknownTool `json:"unknown_tools,omitzero"`
}

// TurnContinued reports the prompt that carries an interrupted turn on.
type TurnContinued struct {
	Text string `json:"text,omitzero"` // empty if the original prompt was sent again
}

// TurnThrottled reports that a turn waits out the provider's rate limit.
type TurnThrottled struct {
	Reason   string    `json:"reason"`
	ResumeAt time.Time `json:"resume_at"`
}

// ConversationChanged reports that the session left one saved conversation for
// another, or for a new one.
type ConversationChanged struct {
	From string `json:"from,omitzero"`
	To   string `json:"to,omitzero"`
}

// SessionMoved reports that the session has come from another data directory. The
// events before it came along.
type SessionMoved struct {
	Cause MoveCause `json:"cause"`
	// From and To name the nodes of a cluster.
	From      string `json:"from,omitzero"`
	To        string `json:"to,omitzero"`
	Workspace string `json:"workspace"`
}

// MoveCause is why a session moved.
type MoveCause string

// The causes of a move.
const (
	MoveImported MoveCause = "imported"
	MoveDrained  MoveCause = "drained"   // nothing was lost
	MoveNodeLost MoveCause = "node_lost" // it is as its last checkpoint had it
)

// TurnFinished is the last event of a turn, with its true outcome.
type TurnFinished struct {
	TurnInfo
}

// ToolDecided reports a call that policy decided without asking.
type ToolDecided struct {
	Tool string `json:"tool"`
	Verdict
}

// ApprovalRequested reports a new pending approval.
type ApprovalRequested struct {
	Approval Approval `json:"approval"`
}

// ApprovalResolved reports that an approval is no longer pending.
type ApprovalResolved struct {
	ID       string         `json:"id"`
	Status   ApprovalStatus `json:"status"`
	Decision *Decision      `json:"decision,omitzero"`
}

// ApprovalDelivered reports that a decision took effect.
type ApprovalDelivered struct {
	ID        string   `json:"id"`
	Conflicts []string `json:"conflicts,omitzero"` // paths of accepted changes that were not applied
}

// PolicyChanged reports a new policy. The audit log has all of it.
type PolicyChanged struct {
	Mode Mode   `json:"mode"`
	Yolo string `json:"yolo,omitzero"`
}

// UnknownTool is a tool call that may have run wholly, partly or not at all.
type UnknownTool struct {
	Tool string `json:"tool"`
	// Summary is its command or arguments, shortened.
	Summary string `json:"summary"`
}

func (StateChanged) Kind() Kind         { return "session.state" }
func (ProcessReady) Kind() Kind         { return "process.ready" }
func (ProcessAdopted) Kind() Kind       { return "process.adopted" }
func (ProcessExited) Kind() Kind        { return "process.exited" }
func (RestartScheduled) Kind() Kind     { return "process.restart_scheduled" }
func (ConversationRepaired) Kind() Kind { return "session.repaired" }
func (Noise) Kind() Kind                { return "process.noise" }
func (TurnQueued) Kind() Kind           { return "turn.queued" }
func (TurnStarted) Kind() Kind          { return "turn.started" }
func (TurnInterrupted) Kind() Kind      { return "turn.interrupted" }
func (TurnContinued) Kind() Kind        { return "turn.continued" }
func (TurnThrottled) Kind() Kind        { return "turn.throttled" }
func (ConversationChanged) Kind() Kind  { return "session.conversation" }
func (SessionMoved) Kind() Kind         { return "session.moved" }
func (TurnFinished) Kind() Kind         { return "turn.finished" }
func (ToolDecided) Kind() Kind          { return "tool.decided" }
func (ApprovalRequested) Kind() Kind    { return "approval.requested" }
func (ApprovalResolved) Kind() Kind     { return "approval.resolved" }
func (ApprovalDelivered) Kind() Kind    { return "approval.delivered" }
func (PolicyChanged) Kind() Kind        { return "session.policy" }

func init() {
	register[StateChanged]()
	register[ProcessReady]()
	register[ProcessAdopted]()
	register[ProcessExited]()
	register[RestartScheduled]()
	register[ConversationRepaired]()
	register[Noise]()
	register[TurnQueued]()
	register[TurnStarted]()
	register[TurnInterrupted]()
	register[TurnContinued]()
	register[TurnThrottled]()
	register[ConversationChanged]()
	register[SessionMoved]()
	register[TurnFinished]()
	register[ToolDecided]()
	register[ApprovalRequested]()
	register[ApprovalResolved]()
	register[ApprovalDelivered]()
	register[PolicyChanged]()
}
