package agent

import "time"

// State is what a session is doing.
type State string

// The states of a session.
const (
	StateStarting   State = "starting"   // its CLI is being started
	StateIdle       State = "idle"       // its CLI is up, with nothing to do
	StateRunning    State = "running"    // in a turn
	StateWaiting    State = "waiting"    // an approval is pending
	StateThrottled  State = "throttled"  // its turn waits out the provider's rate limit
	StateRestarting State = "restarting" // between a crash and the next start
	StateStopping   State = "stopping"   // its process tree is being ended
	StateHibernated State = "hibernated" // no process; the next prompt wakes it
	StateParked     State = "parked"     // no process, because of Fault; revive it
	StateStopped    State = "stopped"    // no process, on request; revive it
)

// States lists every State.
func States() []State {
	return []State{
		StateStarting, StateIdle, StateRunning, StateWaiting, StateThrottled, StateRestarting,
		StateStopping, StateHibernated, StateParked, StateStopped,
	}
}

// Dormant reports whether a session in this state does nothing until asked.
func (s State) Dormant() bool { return s == StateHibernated || s == StateParked || s == StateStopped }

// SessionInfo is a session as last committed.
type SessionInfo struct {
	ID     string `json:"id"`
	Tenant string `json:"tenant"`
	State  State  `json:"state"`
	// Fault is why the session is parked.
	Fault *Fault `json:"fault,omitzero"`
	Spec  Spec   `json:"spec"`
	// Workspace is the real path that the agent works in.
	Workspace string `json:"workspace"`
	// Branch is its worktree's.
	Branch string `json:"branch,omitzero"`
	// SavedSession is the CLI's ID for the conversation on disk.
	SavedSession string `json:"saved_session,omitzero"`
	// Node is the name of the cluster's node that has it.
	Node string `json:"node,omitzero"`
	// PID is the CLI's process, while there is one.
	PID      int `json:"pid,omitzero"`
	Restarts int `json:"restarts"`
	// Turn is the turn under way, and Queued the number that wait behind it.
	Turn    TurnID `json:"turn,omitzero"`
	Queued  int    `json:"queued"`
	Pending int    `json:"pending_approvals"`
	Tokens  Tokens `json:"tokens"`
	// ToolCalls and Worked sum up its turns that have ended, as Tokens does.
	ToolCalls int           `json:"tool_calls"`
	Worked    time.Duration `json:"worked"`
	// Run is its latest auto-mode run.
	Run string `json:"run,omitzero"`
	// YoloUntil is when the policy's yolo pattern lapses, if it has a timeout.
	YoloUntil time.Time `json:"yolo_until,omitzero"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
}

// SessionFilter selects sessions, oldest first.
type SessionFilter struct {
	State State
	// Search is part of a name or an ID, in any letter case.
	Search string
	// Newest reverses the order.
	Newest bool
	Paging
}

// Paging selects one page of a list.
type Paging struct {
	// After is the Next of the page before.
	After string
	// Limit defaults to 100, and is at most 1,000.
	Limit int
}

// Size returns the number of items on a full page.
func (p Paging) Size() int {
	if p.Limit <= 0 {
		return 100
	}
	return min(p.Limit, 1000)
}

// Page is part of a list. Next is empty on the last page.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitzero"`
	// Missing names the nodes of a cluster whose items are not in it.
	Missing []string `json:"missing_nodes,omitzero"`
}
